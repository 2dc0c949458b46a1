package sizing

import (
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// Explain is the full account: every figure with its rule, the pod's totals, the
// steps that make the peak, and all warnings. It ends with a newline.
func (r Result) Explain() string {
	if len(r.Steps) == 0 {
		return "No step would run, so nothing is reserved.\n"
	}
	text := r.explainSteps() + "\n" + r.explainPod() + "\n" + r.explainReserve() + "\n" + r.ceilingNote() + r.rangeNote() + r.explainShown()
	var warnings strings.Builder
	for _, step := range r.Steps {
		warnings.WriteString(warningLines(step.Warnings))
	}
	if all := warningLines(r.Warnings) + warnings.String(); all != "" {
		text += "\n" + all
	}
	return text
}

func (r Result) explainSteps() string {
	rows := [][]string{{"STEP", "RESOURCE", "REQUEST", "RULE", "LIMIT", "RULE"}}
	resources := r.resources()
	for _, step := range r.Steps {
		step = r.promised(step)
		label := text.Label(step.Name)
		for _, resource := range resources {
			rows = append(rows, []string{
				label, string(resource),
				figure(resource, step.Request.Get(resource)), step.explainRequest(resource),
				figure(resource, step.Limit.Get(resource)), step.explainLimit(resource),
			})
			label = ""
		}
		for _, name := range step.ExtendedNames() {
			amount := quantity.FormatExtended(string(name), step.Extended[name])
			rows = append(rows, []string{"", text.Label(string(name)), amount, OwnRequest.String(), amount, "equal to the request"})
		}
	}
	return text.Table("", rows)
}

func (s Sized) explainRequest(r quantity.Resource) string {
	rule := s.requestWords(r)
	if own := s.OwnRequest.Get(r); own > 0 && own != s.Request.Get(r) {
		return rule + " (asked for " + r.Format(own) + ")"
	}
	return rule
}

func (s Sized) explainLimit(r quantity.Resource) string {
	if from := s.LimitFrom.Get(r); from.Kind == OfPolicy {
		return "limit of " + from.String()
	}
	return s.LimitRules.Get(r).plain()
}

func (r Result) explainPod() string {
	rows := [][]string{{"POD", "RESERVES", "SUM", "PEAK", "STEPS AT THE PEAK"}}
	const all = "(always the sum)"
	atPeak := map[quantity.Resource]string{quantity.CPU: quoteAll(r.PeakCPU), quantity.Memory: quoteAll(r.PeakMemory), quantity.Storage: all}
	for _, resource := range r.resources() {
		rows = append(rows, []string{
			string(resource), figure(resource, r.Total.Get(resource)), figure(resource, r.Sum.Get(resource)),
			figure(resource, r.Peak.Get(resource)), atPeak[resource],
		})
	}
	for _, name := range askedFor(r.Extended) {
		amount := quantity.FormatExtended(string(name), r.Extended[name])
		rows = append(rows, []string{text.Label(string(name)), amount, amount, amount, all})
	}
	return text.Table("", rows)
}

func (r Result) explainReserve() string {
	switch policy, isSet := r.ReserveFrom(); {
	case r.isCutDown():
		return "Reserve is " + string(r.Reserve) + "."
	case r.Peak == r.Sum:
		return "Reserve is " + string(r.Reserve) + ". For this stage the sum and the peak are the same."
	case r.Reserve == Peak:
		return "Reserve is peak: the pod reserves the most that can be in use at one moment."
	case r.Reserve == Sum && isSet:
		return "Reserve is sum, which " + policy.String() + " sets."
	case r.Reserve == Sum:
		return "Reserve is sum. Set resources.reserve: peak in the pipeline to reserve only the peak."
	case r.Total != r.Sum && !r.hasWrittenRequest():
		return "Reserve is auto: no request is written, so the pod reserves the most that the steps need at once."
	case r.Total != r.Sum:
		return "Reserve is auto: the pod reserves the written requests, and what the peak needs beyond them."
	}
	return "Reserve is auto: the pod reserves the sum, and the peak if the sum finds no room."
}

func (r Result) explainShown() string {
	if r.applied().Sum == r.Sum && r.applied().Total == r.Total {
		return ""
	}
	return "\nLearn is show. With learn: apply the pod would reserve:\n" + r.IfApplied.table()
}
