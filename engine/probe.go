package engine

import (
	"context"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

const (
	// probeStartsWithin is a little more than the time between two of the kubelet's looks at a pod.
	probeStartsWithin = 1200 * time.Millisecond
	// maxReportGap is the longest pause of a sampler, and reportLag covers a report's way and the whole seconds of a pod's status.
	maxReportGap = 30 * time.Second
	reportLag    = 5 * time.Second
)

// probeOf tells whether the runner's probe runs in a step's container, and gives the token of its lines, if it prints any.
func (v view) probeOf(step plan.Step) (token string, hasProbe bool) {
	probe := containerOf(v, step).ReadinessProbe
	if probe == nil || probe.Exec == nil {
		return "", false
	}
	return script.ReadProbe(probe.Exec.Command)
}

func (v view) hasProbe(step plan.Step) bool {
	_, has := v.probeOf(step)
	return has
}

// hurryProbe has the kubelet look at the pod again if a plugin's probe has not begun. The look
// at which the kubelet learns of a container starts its probe only at times, and the next may be a minute away.
func (p *Pod) hurryProbe(ctx context.Context, step plan.Step) {
	if step.Detached || !p.watcher.view().hasProbe(step) {
		return
	}
	retry.Sleep(ctx, probeStartsWithin)
	_, hasBegun := p.meter.reported(step)
	if ctx.Err() == nil && !hasBegun && !p.watcher.view().ended(step) {
		p.Save(0)
	}
}

// onProbe takes the figures of a container's probe, unless they say nothing or newer ones have come another way.
// A probe that the kubelet has started again has lost the highest figures.
func (p *Pod) onProbe(step plan.Step, sample usage.Sample) {
	last, _ := p.meter.reported(step)
	if sample.Memory <= 0 || !last.Coarse && sample.Elapsed < last.Elapsed {
		return
	}
	if !last.Coarse { // a working set has page cache in it
		sample.Memory = max(sample.Memory, last.Memory)
	}
	p.files.report(step, &sample)
	p.meter.report(step, sample)
}

// onRelayed takes what a step's sampler has passed on for a service.
func (p *Pod) onRelayed(number int, sample usage.Sample) {
	now := p.watcher.view()
	if number < 1 || number > len(now.Steps) {
		return
	}
	if service := now.Steps[number-1]; service.Detached && now.hasProbe(service) {
		p.onProbe(service, sample)
	}
}

// isStale reports whether a probe's last report leaves out more of its container's time than a pause between two reports.
func isStale(sample usage.Sample, ranFor time.Duration) bool {
	return ranFor-sample.Elapsed > min(sample.Elapsed/8, maxReportGap)+reportLag
}
