package sizing

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

const summaryRows = 12

// Summary opens a build's log. It is one line, unless the runner chose a step's size or had to change it:
// then it has a row for each step, or for the largest of many. It ends with a newline, or is empty for no steps.
func (r Result) Summary() string {
	notes := r.ceilingNote() + r.rangeNote() + r.shownNote() + warningLines(r.Warnings)
	switch {
	case len(r.Steps) == 0:
		return ""
	case !slices.ContainsFunc(r.Steps, Sized.needsRow):
		return "Reserved for this stage: " + r.oneLine() + ".\n" + notes
	case slices.ContainsFunc(r.Steps, func(s Sized) bool { return s.Limit != quantity.Amounts{} }):
		return "Reserved for this stage (request / limit):\n" + r.table() + notes
	}
	return "Reserved for this stage:\n" + r.table() + notes
}

// needsRow reports whether the step's size differs from what the pipeline says.
func (s Sized) needsRow() bool {
	return s.Estimated != Rules{} || len(s.Warnings) > 0 || s.fittedToRange() || s.RequestRules.Storage == DiskFromHistory ||
		s.unscaledRules.Memory == AfterEviction || s.unscaledRules.Storage == AfterEviction
}

func (r Result) oneLine() string {
	text := describe(r.Total)
	if extended := listExtended(r.Extended); extended != "" {
		text += ", " + extended
	}
	switch {
	case !r.hasWrittenRequest():
		return text + " (no request set)"
	case r.Total != r.Sum:
		return text + " (" + r.whyTotal() + ")"
	}
	return text
}

func (r Result) hasWrittenRequest() bool {
	return slices.ContainsFunc(r.Steps, func(s Sized) bool { return s.OwnRequest != quantity.Amounts{} })
}

func describe(total quantity.Amounts) string {
	text := quantity.FormatCPU(total.CPU) + " of CPU, " + quantity.FormatBytes(total.Memory) + " of memory"
	if total.Storage > 0 {
		text += ", " + quantity.FormatBytes(total.Storage) + " of disk"
	}
	return text
}

// shownNote says what the history would reserve, where that is only shown and would make a difference.
func (r Result) shownNote() string {
	// Every pipeline learns some disk.
	const notableDisk = 100 * quantity.MiB
	source, would := Learned{Builds: r.Disk.Builds}, r.applied().Total
	for _, step := range r.Steps {
		if !step.Learned.Source.IsGuess() {
			source.Builds = max(source.Builds, step.Learned.Builds)
		}
	}
	if source.Builds == 0 || would.CPU == r.Total.CPU && would.Memory == r.Total.Memory && would.Storage-r.Total.Storage < notableDisk {
		return ""
	}
	return fmt.Sprintf("With learn: apply it would be %s (%s).\n", describe(would), source)
}

func (r Result) ceilingNote() string {
	var uncut []string
	for _, resource := range quantity.Resources() {
		if r.Ceiling().Get(resource) > 0 {
			uncut = append(uncut, resource.Format(r.uncut.Get(resource))+" of "+resource.Noun())
		}
	}
	if len(uncut) == 0 {
		return ""
	}
	return "Cut down from " + strings.Join(uncut, " and ") + ", as a larger pod of this pipeline has fitted no node or quota.\n"
}

func (r Result) isCutDown() bool { return r.Ceiling() != quantity.Amounts{} }

func (r Result) table() string {
	rows := [][]string{r.summaryHeader()}
	shown, others := r.largestSteps()
	for _, step := range shown {
		step = r.inRow(step)
		rows = append(rows, r.summaryRow(text.Label(step.Name), step, step.why()))
	}
	if len(others) > 0 {
		for i, step := range others {
			others[i] = r.inRow(step)
		}
		rows = append(rows, r.summaryRow(fmt.Sprintf("(%d more)", len(others)), together(others), ""))
	}
	why := r.whyTotal()
	if slices.ContainsFunc(r.Steps, func(s Sized) bool { return s.RequestRules.Storage == DiskFromHistory }) {
		why += "; disk " + r.Disk.String()
	}
	return text.Table("  ", append(rows, r.summaryRow("(pod)", Sized{Request: r.Total, Extended: r.Extended}, why)))
}

// inRow leaves the disk to the pod's row where that is learned, as a step's share of it says nothing of the step.
func (r Result) inRow(s Sized) Sized {
	s = r.promised(s)
	if rule := s.RequestRules.Storage; learnedDisk(r.input) > 0 && (rule == DiskFromHistory || rule == ShareOfTotal || rule == CutDown) {
		s.Request.Storage, s.RequestRules.Storage = 0, NoRule
	}
	return s
}

// promised shows an estimate whole, and under Apply any request. The pod has room for it
// while the step runs, whatever the step's own container requests.
func (r Result) promised(s Sized) Sized {
	for _, resource := range quantity.Resources() {
		if s.Estimated.Get(resource) != NoRule || r.Learn == Apply {
			s.Request.Set(resource, s.Unscaled.Get(resource))
			*s.RequestRules.field(resource) = s.unscaledRules.Get(resource)
		}
	}
	return s
}

func (r Result) summaryHeader() []string {
	header := []string{"STEP"}
	for _, resource := range r.resources() {
		header = append(header, strings.ToUpper(shortName(resource)))
	}
	if len(r.Extended) > 0 {
		return append(header, "OTHER", "RULE")
	}
	return append(header, "", "RULE")
}

func (r Result) summaryRow(label string, step Sized, why string) []string {
	row := []string{label}
	for _, resource := range r.resources() {
		cell := figure(resource, step.Request.Get(resource))
		if limit := step.Limit.Get(resource); limit > 0 {
			cell += " / " + resource.Format(limit)
		}
		row = append(row, cell)
	}
	return append(row, listExtended(step.Extended), why)
}

// largestSteps picks the steps with the largest part in the pod, in step order.
func (r Result) largestSteps() (shown, others []Sized) {
	if len(r.Steps) <= summaryRows {
		return r.Steps, nil
	}
	order := make([]int, len(r.Steps))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(r.part(r.Steps[b]), r.part(r.Steps[a])) })
	for i, step := range r.Steps {
		if slices.Contains(order[:summaryRows-1], i) {
			shown = append(shown, step)
		} else {
			others = append(others, step)
		}
	}
	return shown, others
}

func (r Result) part(step Sized) float64 {
	part := float64(len(step.ExtendedNames()))
	for _, resource := range quantity.Resources() {
		part += float64(r.promised(step).Request.Get(resource)) / float64(max(r.Total.Get(resource), 1))
	}
	return part
}

func together(steps []Sized) (sum Sized) {
	for _, step := range steps {
		for _, r := range quantity.Resources() {
			sum.Request.Set(r, sum.Request.Get(r)+step.Request.Get(r))
		}
		for name, n := range step.Extended {
			sum.Extended = plus(sum.Extended, name, n)
		}
	}
	return sum
}

// why gives the rules of a step's requests, and of limits that nobody wrote.
func (s Sized) why() string {
	why := groupWords(s.requestWords, func(quantity.Resource) bool { return true })
	limitWords := func(r quantity.Resource) string { return s.LimitRules.Get(r).plain() }
	if limits := groupWords(limitWords, func(r quantity.Resource) bool { return s.LimitRules.Get(r).comesFromRange() }); limits != "" {
		why = strings.TrimPrefix(why+"; limit: "+limits, "; ")
	}
	return why
}

func (s Sized) requestWords(r quantity.Resource) string {
	switch rule, estimated := s.RequestRules.Get(r), s.Estimated.Get(r); {
	case rule == AfterEviction, rule == CutDown, estimated == NoRule:
		return rule.plain()
	case estimated == FromHistory:
		return s.Learned.String()
	default:
		return estimated.plain()
	}
}

// groupWords names the resources only where their words differ.
func groupWords(wordsOf func(quantity.Resource) string, worthShowing func(quantity.Resource) bool) string {
	var distinct, shown []string
	resources := map[string][]string{}
	for _, r := range quantity.Resources() {
		words := wordsOf(r)
		if words != "" && resources[words] == nil {
			distinct = append(distinct, words)
			if worthShowing(r) {
				shown = append(shown, words)
			}
		}
		resources[words] = append(resources[words], shortName(r))
	}
	for i, words := range shown {
		if len(distinct) > 1 {
			shown[i] = fmt.Sprintf("%s (%s)", words, strings.Join(resources[words], ", "))
		}
	}
	return strings.Join(shown, ", ")
}

func (r Result) whyTotal() string {
	sum := fmt.Sprintf("the sum is %s, %s", quantity.FormatCPU(r.Sum.CPU), quantity.FormatBytes(r.Sum.Memory))
	switch {
	case r.isCutDown():
		return CutDown.plain()
	case r.Total != r.Sum && !r.hasWrittenRequest():
		return "the most that the steps need at once; " + sum
	case r.Total != r.Sum && r.Total != r.Peak:
		return "the written requests, and what the peak needs beyond them"
	case r.Total != r.Sum:
		return "the peak; " + sum
	case r.PeakIsSmaller():
		return fmt.Sprintf("the sum; the peak is %s, %s", quantity.FormatCPU(r.Peak.CPU), quantity.FormatBytes(r.Peak.Memory))
	}
	return "the sum"
}

// resources leaves out storage where no step has any.
func (r Result) resources() []quantity.Resource {
	if slices.ContainsFunc(r.Steps, func(s Sized) bool { return s.Request.Storage > 0 || s.Limit.Storage > 0 }) {
		return quantity.Resources()
	}
	return []quantity.Resource{quantity.CPU, quantity.Memory}
}

func (r Result) rangeNote() string {
	if len(r.LimitRanges) == 0 {
		return ""
	}
	return "Fitted to the namespace's LimitRange " + quoteAll(r.LimitRanges) + ".\n"
}

func warningLines(warnings []string) string {
	var b strings.Builder
	for _, warning := range warnings {
		b.WriteString("Warning: " + warning + "\n")
	}
	return b.String()
}

func listExtended(amounts map[corev1.ResourceName]int64) string {
	var parts []string
	for _, name := range askedFor(amounts) {
		parts = append(parts, text.Label(string(name))+"="+quantity.FormatExtended(string(name), amounts[name]))
	}
	return strings.Join(parts, " ")
}

func shortName(r quantity.Resource) string { return strings.TrimPrefix(string(r), "ephemeral-") }

func figure(r quantity.Resource, n int64) string {
	if n == 0 {
		return "-"
	}
	return r.Format(n)
}
