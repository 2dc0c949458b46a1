package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

const (
	// firstReading is the least age of a container of which metrics-server has figures.
	firstReading = 10 * time.Second
	// killsKnownWithin covers one look of a service's launcher or probe, and its way to the runner.
	killsKnownWithin = 1500 * time.Millisecond
	// minPartialSpan is the least of a longer run that is worth learning from. Less shows only how a program starts.
	minPartialSpan = 10 * time.Second
	// clocksDiffer is the most by which the API server's clock is taken to be ahead of the runner's.
	clocksDiffer = time.Minute
)

// meter keeps what each of a pod's containers has used so far: the last report
// of its launcher or its probe, or the readings of metrics.k8s.io where neither runs.
type meter struct {
	enabled bool
	api     podAPI
	watcher *watcher
	// onChange is told of news about a step's memory. It must not block.
	onChange func()
	mu       sync.Mutex
	samples  map[int]usage.Sample
	// ended has the steps whose figures are final.
	ended map[int]bool
}

func newMeter(e *Engine, api podAPI, watcher *watcher, onChange func()) *meter {
	m := &meter{enabled: e.measure, api: api, watcher: watcher, onChange: onChange, samples: map[int]usage.Sample{}, ended: map[int]bool{}}
	watcher.change(func(next *view) { next.Meter = m })
	return m
}

// Use gives a step's last figures. The watcher calls it under its lock, so it must not ask for a view.
func (m *meter) Use(step plan.Step) need.Use {
	sample, _ := m.reported(step)
	return sample.Use()
}

// HasEnded reports whether the step's end has been seen.
func (m *meter) HasEnded(step plan.Step) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ended[step.Number]
}

// LostProcess explains a kill that a step or service has outlived. It gives nil until there is a pod.
func (p *Pod) LostProcess(step plan.Step) *failure.Failure {
	now := p.watcher.view()
	if now.Pod.Pod == nil {
		return nil
	}
	return now.LostProcess(step)
}

// Kills gives the number of the step's processes that are known to have been killed for lack of
// memory. A step that fails returns from Run only when the services have had time to tell theirs.
func (p *Pod) Kills(step plan.Step) int64 { return p.meter.kills(p.watcher.view(), step) }

// report drops the count of kills that a launcher gives even when it measures nothing.
func (m *meter) report(step plan.Step, sample usage.Sample) {
	if !m.enabled {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if last := m.samples[step.Number]; sample.Memory > last.Memory || sample.Using != last.Using {
		m.onChange()
	}
	m.samples[step.Number] = sample
}

// inUse gives the most memory that a step has used so far, or 0 if it has ended or is not measured.
func (m *meter) inUse(step plan.Step) int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended[step.Number] {
		return 0
	}
	return max(m.samples[step.Number].Memory, 0)
}

// using gives the memory that the running steps are known to use at present.
func (m *meter) using() (total int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for number, sample := range m.samples {
		if !m.ended[number] {
			total += sample.Using
		}
	}
	return total
}

func (m *meter) reported(step plan.Step) (sample usage.Sample, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	sample, ok = m.samples[step.Number]
	if !ok {
		sample = usage.Unmeasured()
	}
	return sample, ok
}

// finish notes a step's end, and gives its final figures, or nil if nothing is known of it.
func (m *meter) finish(step plan.Step) *usage.Sample {
	m.mu.Lock()
	m.ended[step.Number] = true
	m.mu.Unlock()
	now := m.watcher.view()
	sample, ok := m.reported(step)
	kills := m.kills(now, step)
	switch {
	case kills > max(sample.Kills, 0):
		sample.Kills, sample.PeakMemory = kills, -1 // the launcher read its peak before the kill
	case !ok:
		return nil
	}
	// The last figures can be minutes old. metrics-server leaves out a whole pod while one
	// of its containers is new, a probe can be killed, and a service's report needs a step to pass it on.
	ran := ranFor(now.own(step))
	isCutOff := step.Token == "" && !sample.Coarse && sample.Elapsed > 0 && isStale(sample, ran)
	switch {
	case isCutOff && sample.Elapsed < minPartialSpan && kills == 0:
		return nil
	case isCutOff, sample.Coarse:
		sample = sample.Over(max(sample.Elapsed, ran))
		sample.Coarse = true
	}
	// A step can forge its figures, but it is no older than its pod.
	age := time.Since(now.CreationTimestamp.Add(-clocksDiffer))
	if sample.Elapsed > age {
		sample = sample.Over(max(age, 0))
	}
	if sample.Earlier.Elapsed > age {
		sample.Earlier = usage.Spent{}
	}
	sample.TooLow = plan.IsPrivileged(containerOf(now, step))
	return &sample
}

func ranFor(state corev1.ContainerState) time.Duration {
	switch {
	case state.Terminated != nil:
		return state.Terminated.FinishedAt.Sub(state.Terminated.StartedAt.Time)
	case state.Running != nil:
		return time.Since(state.Running.StartedAt.Time)
	}
	return 0
}

// kills adds what the pod's status shows to the launcher's count, since on cgroup v2 a kill takes the launcher too.
func (m *meter) kills(now view, step plan.Step) int64 {
	if !m.enabled || now.Pod.Pod == nil {
		return 0
	}
	sample, _ := m.reported(step)
	state := now.own(step)
	if now.IsOOMKill(step, state.Terminated) || state.Running != nil && now.status(step).Ready && now.hasProbe(step) {
		return max(sample.Kills, 1)
	}
	return max(sample.Kills, 0)
}

func containerOf(now view, step plan.Step) corev1.Container {
	if i := slices.IndexFunc(now.Spec.Containers, func(c corev1.Container) bool { return c.Name == step.Container }); i >= 0 {
		return now.Spec.Containers[i]
	}
	return corev1.Container{}
}

// awaitServices waits for news of a kill in a running service, which a step that uses it notices first.
func (m *meter) awaitServices(ctx context.Context) {
	m.watcher.until(ctx, killsKnownWithin, func(now view) bool {
		return !m.enabled || now.fault != nil || !slices.ContainsFunc(now.Steps, func(step plan.Step) bool {
			return step.Detached && (step.Token != "" || now.hasProbe(step)) && now.own(step).Running != nil && m.kills(now, step) == 0
		})
	})
}

// poll reads the figures of a running container that has no launcher, while no probe reports them, until ctx ends.
// It looks twice in the life of each shared list, so as to miss none.
func (m *meter) poll(ctx context.Context, step plan.Step) {
	if !m.enabled || step.Token != "" {
		return
	}
	var series usage.Series
	for pause := firstReading; ; pause = kube.UsageFresh / 2 {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		running := m.watcher.view().own(step).Running
		if running == nil {
			return
		}
		// A relayed report can be a whole pause older than one in the container's own log.
		last, isReported := m.reported(step)
		if isReported && !last.Coarse && !isStale(last, time.Since(running.StartedAt.Time)-maxReportGap) {
			continue
		}
		pod := m.api.client.Usage.Of(ctx, m.api.namespace, m.api.name)
		if pod == nil {
			continue
		}
		for _, container := range pod.Containers {
			if container.Name == step.Container && series.Add(usage.Reading{
				Age: pod.Timestamp.Sub(running.StartedAt.Time), Window: pod.Window.Duration,
				Cores: container.Usage.Cpu().AsApproximateFloat64(), WorkingSet: container.Usage.Memory().Value(),
			}) {
				sample := series.Sample()
				sample.Memory, sample.Layers = max(sample.Memory, last.Memory), last.Layers
				m.report(step, sample)
			}
		}
	}
}
