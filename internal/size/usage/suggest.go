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
	disk := diskOf(steps, sizes)
	needed, holder := false, diskHolder(steps, sizes, disk)
	for i, step := range steps {
		if step.Run.Quality.IsKilled() {
			needed = true
			out.WriteString(afterKill(step, sizes))
			continue
		}
		findings, why := judge(step, sizes), ""
		if i == holder {
			findings = append(findings, finding{quantity.Storage, need.TooLow, allowed(step.Sized, quantity.Storage, diskNeed(disk).Request)})
			why = ", which also reserves disk for " + describeDisk(disk)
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

func diskOf(steps []Step, sizes sizing.Result) need.Disk {
	var uses []need.Use
	for _, step := range steps {
		uses = append(uses, step.Use)
	}
	return need.DiskOf(uses, sizes.WorkspaceOnClaim())
}

// diskHolder gives the index of the step that should request the disk which the
// pod lacks, or -1. A request in the pipeline's own resources would give way to a policy's.
func diskHolder(steps []Step, sizes sizing.Result, disk need.Disk) int {
	if disk.Total() <= 0 {
		return -1
	}
	step := slices.MaxFunc(steps, func(a, b Step) int {
		return cmp.Or(cmp.Compare(a.Use.Layers, b.Use.Layers), cmp.Compare(a.Use.Workspace, b.Use.Workspace))
	})
	if diskNeed(disk).Fit(sizes.Total.Storage) != need.TooLow || IsLearned(sizes, step.Sized, quantity.Storage) ||
		allowed(step.Sized, quantity.Storage, disk.Total()) <= step.Sized.Unscaled.Storage {
		return -1
	}
	return slices.IndexFunc(steps, func(s Step) bool { return s.Sized.Name == step.Sized.Name })
}

func diskNeed(disk need.Disk) need.Need {
	return need.Reading{Amount: disk.Total()}.Need(quantity.Storage)
}

func describeDisk(disk need.Disk) string {
	var parts []string
	if disk.Workspace > 0 {
		parts = append(parts, "a workspace of "+quantity.Storage.About(disk.Workspace))
	}
	if disk.Layers > 0 {
		parts = append(parts, quantity.Storage.About(disk.Layers)+" of Docker's layers")
	}
	return strings.Join(parts, " and ")
}
