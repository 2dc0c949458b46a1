package engine

import (
	"context"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// Holder is whoever answers for a pod. It signs each write.
type Holder interface {
	// Stamp puts the holder's record on a pod that is about to be written. It
	// fails if the record that is there says that another holds the pod.
	Stamp(pod *corev1.Pod) error
	// RenewEvery is the longest time that may pass between two writes.
	RenewEvery() time.Duration
}

// Log is a step's log.
type Log interface {
	// Write takes the step's own output.
	Write(p []byte) (int, error)
	// Note adds a message of the runner's.
	Note(text string)
}

// Pod is one pod of a stage, from before it is made until it is removed or left.
type Pod struct {
	engine   *Engine
	plan     *plan.Plan
	log      *logrus.Entry
	api      podAPI
	informer *kube.Informer[*corev1.Pod]
	watcher  *watcher
	writer   *writer
	starter  *starter
	events   *eventLog
	meter    *meter
	files    *memoryFiles
	resizer  *resizer
	spawn    spawner
	leave    context.CancelFunc
	left     <-chan struct{}
}

// spawner runs work in the background until the pod is left. A panic there fails the pod, and nothing else.
type spawner func(work func(context.Context))

// NewPod prepares to Create or Adopt the plan's pod. The caller must Remove or Leave it.
func (e *Engine) NewPod(p *plan.Plan, holder Holder, log *logrus.Entry) *Pod {
	ctx, leave := context.WithCancel(context.Background())
	log = log.WithField("pod", p.Pod.Name)
	api, watcher := podAPI{e.client, p.Pod.Namespace, p.Pod.Name}, newWatcher(p)
	spawn := func(work func(context.Context)) {
		go func() {
			defer failure.Recover(log, watcher.fail)
			work(ctx)
		}()
	}
	informer := e.client.Pods.Use(ctx, api.namespace)
	informer.Subscribe(ctx, func(pod *corev1.Pod, gone bool) {
		if pod.Name == api.name && pod.Namespace == api.namespace {
			defer failure.Recover(log, watcher.fail)
			watcher.observe(pod, gone)
		}
	})
	writer, events := newWriter(api, holder, watcher, log), &eventLog{api: api, watcher: watcher, spawn: spawn}
	streams := &attachStreams{api: api, watcher: watcher, spawn: spawn, log: log, open: map[int]*attachStream{}}
	starter := &starter{api: api, steps: p.Steps, watcher: watcher, writer: writer, streams: streams, events: events, placeholder: e.placeholder}
	resizer := &resizer{
		api: api, support: &e.resizing, holder: holder, watcher: watcher, starter: starter, files: newMemoryFiles(p),
		growth: newGrowthLog(e.metrics), log: log, pacer: kube.NewPacer(resizeEvery),
	}
	resizer.meter = newMeter(e, api, watcher, resizer.wake)
	resizer.occupant = &occupant{nodes: &e.nodes, meter: resizer.meter, files: resizer.files, overran: make(chan struct{}, 1)}
	return &Pod{
		engine: e, plan: p, log: log, api: api, informer: informer, watcher: watcher, writer: writer, events: events,
		starter: starter, meter: resizer.meter, files: resizer.files, resizer: resizer,
		spawn: spawn, leave: leave, left: ctx.Done(),
	}
}

// Leave stops all work on the pod, and leaves it as it is.
func (p *Pod) Leave() {
	p.leave()
	p.watcher.change(func(next *view) { next.held.end(time.Now()) })
}

// Left gives a channel that is closed once the pod is removed or left.
func (p *Pod) Left() <-chan struct{} { return p.left }

// Fault says why no step can go on in the pod, or is nil.
func (p *Pod) Fault() *failure.Failure { return p.watcher.view().fault }

// Started reports whether the kubelet has dealt with any of the pod's containers.
func (p *Pod) Started() bool { return p.watcher.view().placed() }

// HasRunStep reports whether any step's own container runs or has run.
func (p *Pod) HasRunStep() bool {
	now := p.watcher.view()
	return slices.ContainsFunc(now.Steps, now.started)
}

// Finished reports whether the step's own container is known to have ended.
func (p *Pod) Finished(step plan.Step) bool { return p.watcher.view().ended(step) }

// Current gives the pod's last known state, which is nil until it is made and
// must not be changed, and a channel that is closed when there is a newer one.
func (p *Pod) Current() (pod *corev1.Pod, gone bool, changed <-chan struct{}) {
	now := p.watcher.view()
	return now.Pod.Pod, now.Gone, now.changed
}

// Save has the pod written within the given time. Each write makes the kubelet
// look at the pod, and delays its next look by up to a second, so what can
// wait should.
func (p *Pod) Save(within time.Duration) { p.writer.pacer.Within(within) }

// Flush writes the pod now, and waits for the answer.
func (p *Pod) Flush(ctx context.Context) error { return p.writer.flush(ctx) }

// Begun reports whether any runner has started the step. It fails where that cannot be known.
func (p *Pod) Begun(ctx context.Context, step plan.Step) (bool, error) {
	return p.starter.begun(ctx, step)
}
