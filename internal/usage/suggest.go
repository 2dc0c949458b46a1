package usage

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/sizing/table"
)

const (
	barWidth = 20
	// A smaller workspace hardly matters to a node's disk.
	largeWorkspace = 512 * quantity.MiB
)

// Suggest is the report of exec --suggest: bars of reserved against used, and
// the blocks to paste. It ends with a newline.
func Suggest(steps []Step, sizes sizing.Result) string {
	cpu, memory := bars(steps, quantity.CPU, "CPU, mean"), bars(steps, quantity.Memory, "Memory, peak with page cache")
	if cpu == "" && memory == "" {
		return "No step was measured, so there is nothing to suggest. Only steps with commands are measured.\n"
	}
	return cpu + memory + "  # used   - reserved, not used   ! used, not reserved\n\n" + blocks(steps) + workspaceAdvice(steps, sizes)
}

func bars(steps []Step, r quantity.Resource, title string) string {
	var longest int64 = 1
	for _, step := range steps {
		if _, used, ok := step.Sample.used(r); ok {
			longest = max(longest, used, step.Sized.Unscaled.Get(r))
		}
	}
	var rows [][]string
	for _, step := range steps {
		if _, used, ok := step.Sample.used(r); ok {
			held := step.Sized.Unscaled.Get(r)
			rows = append(rows, []string{table.Label(step.Name), bar(used, held, longest), measured(r, used) + " of " + r.Format(held)})
		}
	}
	if len(rows) == 0 {
		return ""
	}
	return title + "\n" + table.Render("  ", rows) + "\n"
}

func measured(r quantity.Resource, n int64) string {
	if r == quantity.CPU {
		return quantity.FormatCPU(n)
	}
	return about(n)
}

func bar(used, held, longest int64) string {
	cells := func(n int64) int { return int((n*barWidth + longest/2) / longest) }
	both := min(cells(used), cells(held))
	text := strings.Repeat("#", both) + strings.Repeat("-", cells(held)-both) + strings.Repeat("!", cells(used)-both)
	return fmt.Sprintf("[%-*s]", barWidth, text)
}

// blocks rewrites nothing unless some step is far off. Then it also rewrites the
// steps that are nearly so, or that live on a share of the stage total which the
// new requests may take away, so that one round of edits is enough.
func blocks(steps []Step) string {
	var b strings.Builder
	needed := false
	for _, step := range steps {
		findings := judge(step)
		needed = needed || slices.ContainsFunc(findings, finding.isFar)
		if slices.ContainsFunc(findings, finding.changesRequest) {
			b.WriteString("\n# " + heading(step) + "\n" + block(step.Sized, findings))
		}
	}
	if !needed {
		return "No request is far from what its step used.\n"
	}
	return "Suggested resources:\n" + b.String()
}

func heading(step Step) string {
	if step.Sized.Clone {
		return "in the pipeline"
	}
	return "in step " + table.Quote(step.Name)
}

// workspaceAdvice is for the stage, since all steps share the workspace.
func workspaceAdvice(steps []Step, sizes sizing.Result) string {
	var size int64
	for _, step := range steps {
		size = max(size, min(step.Sample.Workspace, mostBelievable))
	}
	if size < largeWorkspace || !exceeds(size, sizes.Total.Storage, riskAbove) {
		return ""
	}
	request := quantity.Amounts{Storage: roundUp(size+size/4, largeWorkspace)}
	return fmt.Sprintf("\n# The workspace grew to %s, far more than the pod reserves on disk, so it may be evicted.\n# Add to the pipeline's own resources:\n%s\n",
		about(size), strings.Join(nest("resources", nest("requests", amountLines(request))), "\n"))
}
