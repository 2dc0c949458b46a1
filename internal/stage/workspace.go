package stage

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
)

// countWithin leaves the kubelet time to show the end of a container that has counted for as long as it may.
const countWithin = script.MaxLateCount + 5*time.Second

// lateCounts are the counts of a large workspace that steps have gone on with after their end.
type lateCounts struct {
	live  *livePod
	steps []plan.Step
	// disk is what the steps had measured by their ends.
	disk need.Disk
	log  *logrus.Entry
}

func newLateCounts(stage *current, live *livePod, disk need.Disk) lateCounts {
	counts := lateCounts{live: live, disk: disk, log: stage.log}
	if live == nil || stage.plan.Sizes.WorkspaceOnClaim() {
		return counts
	}
	for i, step := range stage.state.Record.Steps {
		if step.Used != nil && step.Used.Counting {
			counts.steps = append(counts.steps, live.steps[i])
		}
	}
	return counts
}

// addTo raises a stage's disk. It waits only if the stage has passed, as any other may have steps that must be stopped at once.
func (c lateCounts) addTo(ctx context.Context, stage *history.Stage) {
	if len(c.steps) == 0 {
		return
	}
	var limit time.Duration
	if stage.Reason == history.Passed {
		limit = countWithin
	}
	size, isWhole := c.live.LateCounts(ctx, c.steps, limit)
	c.disk.Workspace = max(c.disk.Workspace, size)
	stage.Disk = c.disk.Total()
	switch {
	case isWhole:
		c.log.WithField("workspace", c.disk.Workspace).Info("counted the workspace in the background")
	case limit > 0 && ctx.Err() == nil:
		c.log.Warnf("the workspace was not counted within %s, so the disk that is learned may be too small. Request ephemeral-storage in one of the pipeline's steps", script.MaxLateCount)
	}
}
