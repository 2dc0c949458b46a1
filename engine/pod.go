package engine

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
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
	holder   Holder
	log      *logrus.Entry
	informer *informer
	// spawn runs work in the background until the pod is left.
	spawn func(func(context.Context))
	leave func()
	left  <-chan struct{}

	writes writes
	events events
	doors  doors

	mu sync.Mutex
	// seen is replaced, never changed, so that a copy can be read without the lock.
	seen   view
	wanted wanted
}

// view is the pod at one moment.
type view struct {
	// Pod is nil until the API server has made the pod.
	failure.Pod
	// fault says why no step can go on. Once set, it stays.
	fault *failure.Failure
	// changed is closed when there is a newer view.
	changed  chan struct{}
	statuses map[string]*corev1.ContainerStatus
	// placeholders has the ID of the placeholder of each container that was given its real image.
	placeholders map[string]string
}

// NewPod prepares to Create or Adopt the plan's pod. The caller must Remove or Leave it.
func (e *Engine) NewPod(p *plan.Plan, holder Holder, log *logrus.Entry) *Pod {
	pod := &Pod{engine: e, plan: p, holder: holder, log: log.WithField("pod", p.Pod.Name)}
	pod.seen = view{Pod: failure.Pod{Steps: p.Steps}, changed: make(chan struct{})}
	pod.wanted = newWanted()
	pod.writes.wake = make(chan struct{}, 1)

	ctx, cancel := context.WithCancel(context.Background())
	pod.spawn = func(work func(context.Context)) { go work(ctx) }
	var stopListening func()
	pod.informer, stopListening = e.listen(p.Pod.Namespace, p.Pod.Name, pod.observe)
	pod.leave, pod.left = func() { cancel(); stopListening() }, ctx.Done()
	return pod
}

// Leave stops all work on the pod, and leaves it as it is.
func (p *Pod) Leave() { p.leave() }

// Left gives a channel that is closed once the pod is removed or left.
func (p *Pod) Left() <-chan struct{} { return p.left }

// Fault says why no step can go on in the pod, or is nil.
func (p *Pod) Fault() *failure.Failure { return p.look().fault }

// Started reports whether the kubelet has dealt with any of the pod's containers.
func (p *Pod) Started() bool { return p.look().placed() }

// Finished reports whether the step's own container is known to have ended.
func (p *Pod) Finished(step plan.Step) bool { return p.look().own(step).Terminated != nil }

// Current gives the pod's last known state, which is nil until it is made and
// must not be changed, and a channel that is closed when there is a newer one.
func (p *Pod) Current() (pod *corev1.Pod, gone bool, changed <-chan struct{}) {
	now := p.look()
	return now.Pod.Pod, now.Gone, now.changed
}

func (p *Pod) look() view {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.seen
}

// observe takes a state from the informer or from the answer to a request.
// Either can be the older one.
func (p *Pod) observe(pod *corev1.Pod, gone bool) {
	if pod.Namespace != p.plan.Pod.Namespace {
		return
	}
	p.change(func(next *view) {
		next.Gone = next.Gone || gone
		if next.Pod.Pod == nil || !older(pod, next.Pod.Pod) {
			next.Pod.Pod, next.statuses, next.placeholders = pod, statusesByName(pod), boundContainers(pod)
		}
		if next.fault == nil {
			next.fault = next.Classify()
		}
	})
}

func (p *Pod) fail(fault *failure.Failure) {
	p.change(func(next *view) {
		if next.fault == nil {
			next.fault = fault
		}
	})
}

// change makes a new view, and wakes all who wait for one. Edit runs under the lock.
func (p *Pod) change(edit func(*view)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(&p.seen)
	close(p.seen.changed)
	p.seen.changed = make(chan struct{})
}

func older(a, b *corev1.Pod) bool {
	versionA, errA := strconv.ParseUint(a.ResourceVersion, 10, 64)
	versionB, errB := strconv.ParseUint(b.ResourceVersion, 10, 64)
	return errA == nil && errB == nil && versionA < versionB
}

func statusesByName(pod *corev1.Pod) map[string]*corev1.ContainerStatus {
	statuses := make(map[string]*corev1.ContainerStatus, len(pod.Status.ContainerStatuses))
	for i := range pod.Status.ContainerStatuses {
		statuses[pod.Status.ContainerStatuses[i].Name] = &pod.Status.ContainerStatuses[i]
	}
	return statuses
}

// status gives the status of whatever runs in a step's container.
func (v view) status(step plan.Step) *corev1.ContainerStatus {
	if status := v.statuses[step.Container]; status != nil {
		return status
	}
	return &corev1.ContainerStatus{}
}

// own gives the state of the step's own image, which is empty while the
// container's status is still that of the placeholder.
func (v view) own(step plan.Step) corev1.ContainerState {
	if step.Start.Late && !v.swapped(step) {
		return corev1.ContainerState{}
	}
	return v.status(step).State
}

func (v view) started(step plan.Step) bool {
	state := v.own(step)
	return state.Running != nil || state.Terminated != nil
}

// await waits for a newer view or for the alarm, which may be nil. It fails if ctx ends.
func (v view) await(ctx context.Context, alarm <-chan time.Time) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-v.changed:
	case <-alarm:
	}
	return nil
}

// until waits for a view that satisfies done, for at most limit, and returns the last one.
func (p *Pod) until(ctx context.Context, limit time.Duration, done func(view) bool) view {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		if now := p.look(); done(now) || now.await(ctx, nil) != nil {
			return now
		}
	}
}
