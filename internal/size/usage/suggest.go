package usage

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

const barWidth = 20

// Suggest is the report of exec --suggest: bars of what was needed against what
// was reserved, and the YAML to paste. It ends with a newline.
func Suggest(steps []Step, sizes sizing.Result) string {
	charts := bars(steps, quantity.Memory, "Memory") + bars(steps, quantity.CPU, "CPU")
	if charts != "" {
		charts += "  # needed   - reserved, not needed   ! needed, not reserved\n\n"
	}
	switch edits := edits(steps, sizes); {
	case edits != "":
		return charts + "Suggested resources:\n" + edits
	case charts == "":
		return "No step was measured, so there is nothing to suggest.\n"
	}
	return charts + "No request needs to change.\n"
}

func bars(steps []Step, r quantity.Resource, title string) string {
	var longest int64 = 1
	for _, step := range steps {
		if n, measured := step.need(r); measured {
			longest = max(longest, n.amount, step.Sized.Unscaled.Get(r))
		}
	}
	var rows [][]string
	for _, step := range steps {
		if n, measured := step.need(r); measured {
			held := step.Sized.Unscaled.Get(r)
			rows = append(rows, []string{text.Label(step.Name), bar(n.amount, held, longest), n.format(r) + " of " + r.Format(held)})
		}
	}
	if len(rows) == 0 {
		return ""
	}
	return title + "\n" + text.Table("  ", rows) + "\n"
}

func bar(needed, held, longest int64) string {
	cells := func(n int64) int { return int((n*barWidth + longest/2) / longest) }
	both := min(cells(needed), cells(held))
	text := strings.Repeat("#", both) + strings.Repeat("-", cells(held)-both) + strings.Repeat("!", cells(needed)-both)
	return fmt.Sprintf("[%-*s]", barWidth, text)
}

// edits rewrites nothing unless some step is far off. Then it also rewrites the
// steps that are nearly so, or that live on a share of the stage total which the
// new requests may take away, so that one round of edits is enough.
func edits(steps []Step, sizes sizing.Result) string {
	var text strings.Builder
	needed, holder := false, workspaceHolder(steps, sizes)
	for i, step := range steps {
		if step.OutOfMemory {
			needed = true
			text.WriteString(afterKill(step, sizes))
			continue
		}
		findings, why := judge(step, sizes), ""
		if i == holder {
			size := step.Sample.Workspace
			findings = append(findings, finding{quantity.Storage, risk, allowed(step.Sized, quantity.Storage, RequestFor(quantity.Storage, size))})
			why = ", which also reserves disk for a workspace of " + about(size)
		}
		if len(findings) == 0 {
			continue
		}
		proposal := propose(step.Sized, findings)
		if pasted, holds := proposal.applyTo(sizes); holds {
			sizes, needed = pasted, needed || slices.ContainsFunc(findings, finding.isFar)
			text.WriteString(edit(proposal, why))
		}
	}
	if !needed {
		return ""
	}
	return text.String()
}

func afterKill(step Step, sizes sizing.Result) string {
	if proposal, allowed := RaiseLimit(sizes, step.Sized, quantity.Memory, 2*step.Sized.Limit.Memory); allowed {
		return edit(proposal, ", which ran out of memory")
	}
	return "\n  # " + text.Quote(step.Name) + " ran out of memory: its log says what to do\n"
}

func edit(p Proposal, why string) string {
	place := "in step " + text.Quote(p.step.Name)
	if p.step.Clone {
		place = "under clone"
	}
	return "\n  # " + place + why + "\n  " + p.yaml() + "\n"
}

// workspaceHolder gives the index of the step that should request the disk which the
// pod lacks, or -1. A request in the pipeline's own resources would give way to a policy's.
func workspaceHolder(steps []Step, sizes sizing.Result) int {
	if len(steps) == 0 || sizes.WorkspaceOnClaim() {
		return -1
	}
	step := slices.MaxFunc(steps, func(a, b Step) int { return cmp.Compare(a.Sample.Workspace, b.Sample.Workspace) })
	size, held := step.Sample.Workspace, step.Sized.Unscaled.Storage
	if size < largeWorkspace || !exceeds(size, sizes.Total.Storage, riskAbove) || IsLearned(sizes, step.Sized, quantity.Storage) ||
		allowed(step.Sized, quantity.Storage, size) <= held {
		return -1
	}
	return slices.IndexFunc(steps, func(s Step) bool { return s.Name == step.Name })
}
