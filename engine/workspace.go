package engine

import (
	"context"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// LateCounts gives the workspace's highest size, or -1, from steps that went on counting it after their end.
// It waits for them for at most limit, and isWhole means that each has given a size.
func (p *Pod) LateCounts(ctx context.Context, steps []plan.Step, limit time.Duration) (size int64, isWhole bool) {
	now := p.watcher.until(ctx, limit, func(v view) bool {
		return v.fault != nil || !slices.ContainsFunc(steps, func(step plan.Step) bool { return !v.ended(step) })
	})
	size, isWhole = -1, true
	for _, step := range steps {
		counted := int64(-1)
		if end := now.own(step).Terminated; end != nil {
			counted = script.LateCount(end.Message)
		}
		size, isWhole = max(size, counted), isWhole && counted >= 0
	}
	return size, isWhole
}
