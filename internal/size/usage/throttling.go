package usage

import (
	"fmt"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// A step is told of its limit once that has cost it this long, and a fifth of its time.
const notableThrottling = 2 * time.Second

// Throttling is the line for a step that its CPU limit has held back, or "".
func Throttling(step Step) string {
	limit := step.Run.Limit.CPU
	held, elapsed := time.Duration(step.Use.Throttled)*time.Millisecond, time.Duration(step.Use.Elapsed)*time.Millisecond
	if limit == 0 || held < max(notableThrottling, elapsed/5) {
		return ""
	}
	length := timeline.Format(held)
	if step.Use.Waited == 0 { // cgroup v1 counts the same time once for each core
		length = "up to " + length
	}
	cure := "Raise resources.limits.cpu to make it faster."
	if step.Sized.OwnLimit.CPU != limit {
		cure = "The pipeline does not set that limit: write a higher resources.limits.cpu, or ask the runner's operator for one."
	}
	return fmt.Sprintf("Time: its CPU limit of %s held this step back for %s of its %s. %s", quantity.CPU.Format(limit), length, timeline.Format(elapsed), cure)
}
