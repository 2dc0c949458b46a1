package engine

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// writer makes all updates of a pod. Every write carries all that is desired, so
// steps that start together share a request, and any write renews the lease.
type writer struct {
	api     podAPI
	holder  Holder
	watcher *watcher
	log     *logrus.Entry
	pacer   *kube.Pacer
	// writing is held during a write, and during the removal.
	writing *semaphore.Weighted

	mu      sync.Mutex
	desired desired
}

// desired is what the runner wants the pod to say.
type desired struct {
	// images has the real image of each container that is to get it.
	images map[string]string
	// stops has the placeholder image for each container that is to be stopped.
	stops map[string]string
	// refused has the containers whose new image the API server would not take.
	refused map[string]*failure.Failure
	// open has the gated steps whose turn has come, until they are seen to run, and next those that are likely to follow.
	open, next sets.Set[int]
	// status is zero until a step has had to be started.
	status plan.Status
	// swapsFrom is the earliest moment at which a container may get its real image.
	swapsFrom time.Time
	// stopped ends the containers and keeps the pod.
	stopped bool
	// overdue is the value of plan.AnnotationOverdue, or "" for none.
	overdue string
}

func newWriter(api podAPI, holder Holder, watcher *watcher, log *logrus.Entry) *writer {
	return &writer{
		api: api, holder: holder, watcher: watcher, log: log, pacer: kube.NewPacer(holder.RenewEvery()), writing: semaphore.NewWeighted(1),
		desired: desired{
			images: map[string]string{}, stops: map[string]string{}, refused: map[string]*failure.Failure{}, open: sets.New[int](), next: sets.New[int](),
		},
	}
}

// with reads or changes what is desired.
func (w *writer) with(use func(*desired)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	use(&w.desired)
}

func (w *writer) run(ctx context.Context) {
	for w.pacer.Wait(ctx) == nil {
		err := w.flush(ctx)
		if ctx.Err() != nil || errors.Is(err, errNotHeld) || apierrors.IsNotFound(err) {
			return
		}
		if err != nil {
			w.log.WithError(err).Debug("cannot update the pod")
			w.watcher.fail(w.api.refusal(err, "an update of the pod", 0))
		}
	}
}

var errNotHeld = errors.New("the pod is not this runner's")

func isTransientWrite(err error) bool { return !errors.Is(err, errNotHeld) && kube.IsTransient(err) }

func (w *writer) flush(ctx context.Context) error { return kube.Retry(ctx, isTransientWrite, w.write) }

// write updates the pod once. The old Role cannot patch, and the lease needs
// the check of the resource version anyway.
func (w *writer) write(ctx context.Context) error {
	if err := w.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer w.writing.Release(1)
	for batch := len(w.watcher.view().Steps); ; {
		w.pacer.Writing()
		now := w.watcher.view()
		pod, swaps := w.draft(now, batch)
		if err := w.holder.Stamp(pod); err != nil {
			return errors.Join(errNotHeld, err)
		}
		written, err := w.api.pods().Update(ctx, pod, metav1.UpdateOptions{})
		switch {
		case err == nil:
			w.watcher.observe(written, false)
			if batch == 1 && len(swaps) == 1 {
				continue
			}
		case apierrors.IsConflict(err):
			err = w.catchUp(ctx, now)
			if err == nil {
				continue
			}
		case len(swaps) > 0 && !kube.IsTransient(err) && !apierrors.IsNotFound(err):
			// Admission may object to one image, which must fail only its own step.
			batch = 1
			if len(swaps) == 1 {
				w.refuseImage(swaps[0], w.api.refusal(err, "the step's image", 0))
			}
			continue
		}
		if apierrors.IsNotFound(err) {
			w.watcher.observe(now.Pod.Pod, true)
		}
		return err
	}
}

func (w *writer) refuseImage(container string, why *failure.Failure) {
	why.OfPod = false
	w.with(func(d *desired) { d.refused[container] = why })
	w.watcher.wake()
}

// statusLead is how far a new status goes ahead of any swap. The kubelet rewrites
// /run/drone/env in the background and shows no sign of it, so a plugin that came
// in the same write could read that a failed build is passing.
const statusLead = time.Second

// draft gives the pod as it should be, with at most batch images swapped, and the names of those containers.
func (w *writer) draft(now view, batch int) (pod *corev1.Pod, swaps []string) {
	pod = now.DeepCopy()
	pod.ManagedFields, pod.Status = nil, corev1.PodStatus{} // the API server keeps its own
	w.with(func(d *desired) {
		if d.status != (plan.Status{}) {
			if pod.Annotations[plan.EnvBuildStatus] != d.status.Build || pod.Annotations[plan.EnvStageStatus] != d.status.Stage {
				d.swapsFrom = time.Now().Add(statusLead)
			}
			signal := script.StartSignal{Open: sets.List(d.open), Next: sets.List(d.next), Status: d.status}
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, plan.AnnotationGate, signal.String())
			maps.Copy(pod.Annotations, d.status.Annotations())
		}
		delete(pod.Annotations, plan.AnnotationOverdue)
		if d.overdue != "" {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, plan.AnnotationOverdue, d.overdue)
		}
		if d.stopped {
			pod.Spec.ActiveDeadlineSeconds = new(int64(1))
		}
		if !time.Now().Before(d.swapsFrom) {
			swaps = d.swapImages(now, pod, batch)
		}
	})
	return pod, swaps
}

// swapImages notes each old container's ID in the same write, because nothing
// else in a status tells the two containers apart.
func (d *desired) swapImages(now view, pod *corev1.Pod, limit int) (swapped []string) {
	swap := func(images map[string]string, allowed func(string) bool, annotation string, noted url.Values) {
		before, ids := len(swapped), maps.Clone(noted)
		for i, container := range pod.Spec.Containers {
			name := container.Name
			if images[name] != "" && len(swapped) < limit && d.refused[name] == nil && allowed(name) {
				pod.Spec.Containers[i].Image, swapped = images[name], append(swapped, name)
				ids.Set(name, shortID(now.statuses[name].ContainerID))
			}
		}
		if len(swapped) > before {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotation, ids.Encode())
		}
	}
	swap(d.images, now.swappable, plan.AnnotationBound, now.placeholders)
	for _, name := range swapped {
		plan.Bind(pod.Annotations, name)
	}
	bound := len(swapped)
	swap(d.stops, now.stoppable, plan.AnnotationStopped, now.stopped)
	for _, name := range swapped[bound:] {
		plan.Unbind(pod.Annotations, name)
	}
	return swapped
}

// informerLag is how long the informer gets to bring the state that a write conflicted with.
const informerLag = 250 * time.Millisecond

func (w *writer) catchUp(ctx context.Context, stale view) error {
	newer := func(v view) bool { return v.ResourceVersion != stale.ResourceVersion }
	if newer(w.watcher.until(ctx, informerLag, newer)) {
		return nil
	}
	pod, err := w.api.pods().Get(ctx, w.api.name, metav1.GetOptions{})
	if err == nil {
		w.watcher.observe(pod, false)
	}
	return err
}
