package usage

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

const barWidth = 20

// Suggest is the report of exec --suggest: bars of what was needed against what
// was reserved, and the YAML to paste. It ends with a newline.
func Suggest(steps []Step, sizes sizing.Result) string {
	// Whoever asks for suggestions wants them in place of guesses too.
	if unrecorded, err := sizes.Under(func(in *sizing.Input) { in.Unrecorded = true }); err == nil {
		sizes = unrecorded
	}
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
	steps = slices.DeleteFunc(slices.Clone(steps), func(s Step) bool { return s.describe(r) == "" })
	if len(steps) == 0 {
		return ""
	}
	var full int64
	for _, step := range steps {
		full = max(full, step.Run.Reading(r).Amount, step.Run.Reserved.Get(r))
	}
	var rows [][]string
	for _, step := range steps {
		needed, held := float64(step.Run.Reading(r).Amount), step.Run.Reserved.Get(r)
		bar := text.Bar(barWidth, float64(full), "#-!", min(needed, float64(held)), float64(held), needed)
		rows = append(rows, []string{text.Label(step.Sized.Name), bar, step.describe(r) + " of " + r.Format(held)})
	}
	return title + "\n" + text.Table("  ", rows) + "\n"
}

// edits rewrites nothing unless some step is far off. Then it also rewrites the
// steps that are nearly so, or that live on a share of the stage total which the
// new requests may take away, so that one round of edits is enough.
func edits(steps []Step, sizes sizing.Result) string {
	var out strings.Builder
	needed, holder := false, workspaceHolder(steps, sizes)
	for i, step := range steps {
		if step.Run.Quality.IsKilled() {
			needed = true
			out.WriteString(afterKill(step, sizes))
			continue
		}
		findings, why := judge(step, sizes), ""
		if i == holder {
			findings = append(findings, finding{quantity.Storage, need.TooLow, allowed(step.Sized, quantity.Storage, step.diskNeed().Request)})
			why = ", which also reserves disk for a workspace of " + quantity.Storage.About(step.Use.Workspace)
		}
		if len(findings) == 0 {
			continue
		}
		proposal := propose(step.Sized, findings)
		if pasted, holds := proposal.applyTo(sizes); holds {
			sizes, needed = pasted, needed || slices.ContainsFunc(findings, finding.isFar)
			out.WriteString(edit(proposal, why))
		}
	}
	if !needed {
		return ""
	}
	return out.String()
}

func afterKill(step Step, sizes sizing.Result) string {
	var proposal Proposal
	var isAllowed bool
	quality := step.Run.Quality
	switch {
	case quality == need.KilledAtLimit:
		proposal, isAllowed = RaiseLimit(sizes, step.Sized, quantity.Memory, need.LimitAfterKill(step.Run.Limit.Memory))
	case quality == need.KilledByNode && !IsLearned(sizes, step.Sized, quantity.Memory):
		proposal, isAllowed = RaiseRequest(sizes, step.Sized, quantity.Memory, step.Run.Need(quantity.Memory).Request)
	}
	if isAllowed {
		return edit(proposal, ", which ran out of memory")
	}
	return "\n  # " + text.Quote(step.Sized.Name) + " ran out of memory: its log says what to do\n"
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
	step := slices.MaxFunc(steps, func(a, b Step) int { return cmp.Compare(a.Use.Workspace, b.Use.Workspace) })
	if step.diskNeed().Fit(sizes.Total.Storage) != need.TooLow || IsLearned(sizes, step.Sized, quantity.Storage) ||
		allowed(step.Sized, quantity.Storage, step.Use.Workspace) <= step.Sized.Unscaled.Storage {
		return -1
	}
	return slices.IndexFunc(steps, func(s Step) bool { return s.Sized.Name == step.Sized.Name })
}

func (s Step) diskNeed() need.Need {
	return need.Reading{Amount: s.Use.Workspace}.Need(quantity.Storage)
}
