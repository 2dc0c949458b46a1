package engine

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Shrink has the pod's requests lowered, in the background, to what its remaining steps need.
// Progress has an entry for each step. With none, the pod stays as it is.
func (p *Pod) Shrink(sizes sizing.Result, progress []sizing.Progress) {
	p.resizer.want(sizes, progress)
	if p.IsResizable() {
		p.resizer.started.Do(func() { p.spawn(p.resizer.run) })
	}
}

// IsResizable reports whether the pod's requests fall as its steps end, as far as is known yet.
func (p *Pod) IsResizable() bool {
	spec := p.plan.Pod.Spec
	onWindows := spec.OS != nil && spec.OS.Name == corev1.Windows || spec.NodeSelector[corev1.LabelOSStable] == string(corev1.Windows)
	// A pod with requests of its own reserves those, whatever its containers ask for.
	return !onWindows && spec.Resources == nil && p.resizer.isAllowed()
}

// resizeSupport is what all stages know of whether pods can be resized.
type resizeSupport struct {
	enabled bool
	// missedAt is when the API server was last found to have no pods/resize.
	missedAt                                    atomic.Pointer[time.Time]
	loggedMissing, loggedRefusal, loggedFailure sync.Once
}

func (s *resizeSupport) isAvailable() bool {
	missed := s.missedAt.Load()
	return s.enabled && (missed == nil || time.Since(*missed) >= kube.RecheckAfter)
}

// resizer lowers the requests of a pod whose steps end. It shares no lock with the writer, so it holds up no step.
type resizer struct {
	api     podAPI
	support *resizeSupport
	holder  Holder
	watcher *watcher
	starter *starter
	log     *logrus.Entry
	pacer   *kube.Pacer
	started sync.Once
	// refused means that this pod cannot be resized, though others may.
	refused atomic.Bool

	mu     sync.Mutex
	wanted wantedSize
}

type wantedSize struct {
	sizes    sizing.Result
	progress []sizing.Progress
	// since is when the progress last changed.
	since time.Time
}

const (
	// resizeAfter lets steps that end close together share a request, and spares one where the last step is short.
	resizeAfter = time.Second
	// resizeWithin ends that wait in a long run of short steps.
	resizeWithin = 10 * time.Second
	// resizePoll is how often a resize that is due looks for its moment.
	resizePoll = 200 * time.Millisecond
	// resizeEvery is how often the pod gets a look with no news, as for a container that was slow to end.
	resizeEvery = time.Minute
	// verdictWithin is how long the kubelet gets to say that it cannot do a resize.
	verdictWithin = 5 * time.Second
)

func (r *resizer) isAllowed() bool {
	return r.support.isAvailable() && !r.refused.Load() && !r.api.lacks(kube.ResizePods)
}

func (r *resizer) want(sizes sizing.Result, progress []sizing.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted = wantedSize{sizes, progress, time.Now()}
	r.pacer.Within(resizeAfter)
}

func (r *resizer) latest() wantedSize {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.wanted
}

func (r *resizer) run(ctx context.Context) {
	// A webhook may undo a resize, so each state of the steps gets only one.
	var done []sizing.Container
	backoff := retry.Backoff(resizePoll, time.Minute)
	for r.pacer.Wait(ctx) == nil {
		r.pacer.Writing()
		now, wanted := r.awaitMoment(ctx)
		r.heedKubelet(now)
		steps := now.containers(wanted.progress)
		if ctx.Err() != nil || now.fault != nil || !r.isAllowed() || slices.Equal(steps, done) {
			continue
		}
		switch err := r.resize(ctx, now, wanted.sizes.Shrink(now.Pod.Pod, steps)); {
		case err == nil:
			done = steps
			r.pacer.Within(verdictWithin)
		case isTransientWrite(err) || apierrors.IsConflict(err):
			retry.Sleep(ctx, backoff.Step())
			r.pacer.Within(0)
		default:
			r.noteRefusal(err)
		}
	}
}

// awaitMoment waits until no step is starting. The kubelet looks at a pod once a second
// at most, so a resize just ahead of an image swap would cost that step a second.
func (r *resizer) awaitMoment(ctx context.Context) (view, wantedSize) {
	for began := time.Now(); ; retry.Sleep(ctx, resizePoll) {
		now, wanted := r.watcher.view(), r.latest()
		starting, settled := false, time.Since(wanted.since) >= resizeAfter
		for i, progress := range wanted.progress {
			step := now.Steps[i]
			starting = starting || progress == sizing.Running && (!now.started(step) || r.starter.isOpen(step))
			settled = settled && (progress != sizing.Ended || now.own(step).Running == nil)
		}
		if ctx.Err() != nil || !starting && (settled || time.Since(began) >= resizeWithin) {
			return now, wanted
		}
	}
}

// containers goes by the kubelet for a step that has a result. A service that never got
// ready still runs, and a step that never got its image, or was stopped, has left an idle placeholder.
func (v view) containers(progress []sizing.Progress) (steps []sizing.Container) {
	for i, state := range progress {
		switch own := v.own(v.Steps[i]); {
		case state == sizing.Ended && own.Running != nil:
			state = sizing.Running
		case state == sizing.Ended && (own.Terminated == nil || v.replaced(v.Steps[i])):
			state = sizing.Skipped
		}
		steps = append(steps, sizing.Container{Name: v.Steps[i].Container, Progress: state})
	}
	return steps
}

// heedKubelet acts on what the kubelet says of the last resize.
func (r *resizer) heedKubelet(now view) {
	for _, condition := range now.Status.Conditions {
		switch {
		// The kubelet will never do it, as under the static CPU manager.
		case condition.Type == corev1.PodResizePending && condition.Reason == corev1.PodReasonInfeasible:
			r.giveUp(errors.New(condition.Message))
		// It lowers a limit only once it knows the container's use, and tries again by itself.
		case strings.Contains(condition.Message, "cannot decrease memory limits"):
		// The runtime has failed, as older gVisor does for each container that runs. Later resizes still free the others.
		case condition.Type == corev1.PodResizeInProgress && condition.Reason == corev1.PodReasonError:
			r.support.loggedFailure.Do(func() {
				r.log.WithError(errors.New(condition.Message)).Info("the node fails to resize the pod, so a container that runs may hold its requests until its end")
			})
		}
	}
}

// resize names the version that it was worked out from. So a request that
// arrives late cannot raise what a successor has lowered since.
func (r *resizer) resize(ctx context.Context, now view, changes []corev1.Container) error {
	if len(changes) == 0 {
		return nil
	}
	if err := r.holder.Stamp(&corev1.Pod{ObjectMeta: *now.ObjectMeta.DeepCopy()}); err != nil {
		return errors.Join(errNotHeld, err)
	}
	patch, err := json.Marshal(corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: now.ResourceVersion}, Spec: corev1.PodSpec{Containers: changes}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	resized, err := r.api.pods().Patch(ctx, r.api.name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "resize")
	if err == nil {
		r.watcher.observe(resized, false)
	}
	return err
}

func (r *resizer) noteRefusal(err error) {
	switch {
	case errors.Is(err, errNotHeld), apierrors.IsNotFound(err) && strings.Contains(err.Error(), `"`+r.api.name+`" not found`):
	case apierrors.IsNotFound(err):
		r.support.missedAt.Store(new(time.Now()))
		r.support.loggedMissing.Do(func() {
			r.log.Info("the cluster has no pods/resize, which came with Kubernetes 1.33, so a pod holds all of its requests until its end")
		})
	// A LimitRange or an admission policy forbids it in other words.
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), `cannot patch resource "pods/resize"`):
		r.api.note(kube.ResizePods, err)
	default:
		r.giveUp(err)
	}
}

// giveUp logs the first refusal of any pod, and the later ones only for debugging.
func (r *resizer) giveUp(why error) {
	if r.refused.Swap(true) {
		return
	}
	level := logrus.DebugLevel
	r.support.loggedRefusal.Do(func() { level = logrus.InfoLevel })
	r.log.WithError(why).Log(level, "the cluster refuses to resize the pod, so it holds its requests until its end")
}
