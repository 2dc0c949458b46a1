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
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Resize has the pod's requests follow its steps, in the background. Progress
// has an entry for each step. With none, the pod stays as it is.
func (p *Pod) Resize(sizes sizing.Result, progress []sizing.Progress) {
	p.resizer.want(sizes, progress)
	if p.IsResizable() {
		p.resizer.started.Do(func() {
			p.spawn(p.resizer.run)
			p.spawn(p.resizer.watch)
		})
	}
}

// IsResizable reports whether the pod's requests follow its steps, as far as is known yet.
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

// resizer changes the requests of a pod whose steps grow and end. It shares no lock with the writer, so it holds up no step.
type resizer struct {
	api      podAPI
	support  *resizeSupport
	holder   Holder
	watcher  *watcher
	starter  *starter
	meter    *meter
	files    *memoryFiles
	growth   *growthLog
	occupant *occupant
	log      *logrus.Entry
	pacer    *kube.Pacer
	started  sync.Once
	// refused means that this pod cannot be resized, though others may.
	refused atomic.Bool

	mu     sync.Mutex
	wanted wantedSize

	// The rest belongs to run. shrinkDue is since when a shrink has waited for its moment.
	refusals  refusals
	sent      sentResize
	shrinkDue time.Time
	backoff   wait.Backoff
}

type wantedSize struct {
	sizes    sizing.Result
	progress []sizing.Progress
	// since is when the progress last changed.
	since time.Time
}

// sentResize is the last resize that the API server has taken, and the pod's generation after it.
type sentResize struct {
	containers []corev1.Container
	generation int64
	at         time.Time
}

const (
	// newsGather lets reports and statuses that come together share a look.
	newsGather = 50 * time.Millisecond
	// shrinkAfter lets steps that end close together share a request, and spares one where the last step is short.
	shrinkAfter = time.Second
	// shrinkWithin ends that wait in a long run of short steps.
	shrinkWithin = 10 * time.Second
	// moveAfter spares short steps a request that frees nothing.
	moveAfter = 3 * time.Second
	// resizePoll is how often a resize that is due looks for its moment.
	resizePoll = 200 * time.Millisecond
	// resizeEvery is how often the pod gets a look with no news, and how long a refusal stands.
	resizeEvery = time.Minute
	// verdictWithin is how long the kubelet gets to answer a resize, where it does not say which one it answers.
	verdictWithin = 5 * time.Second
)

func resizeBackoff() wait.Backoff { return retry.Backoff(resizePoll, time.Minute) }

func (r *resizer) isAllowed() bool {
	return r.support.isAvailable() && !r.refused.Load() && !r.api.lacks(kube.ResizePods)
}

func (r *resizer) want(sizes sizing.Result, progress []sizing.Progress) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wanted = wantedSize{sizes, progress, time.Now()}
	r.wake()
}

func (r *resizer) latest() wantedSize {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.wanted
}

// wake is for any news that may change what the pod needs.
func (r *resizer) wake() { r.pacer.Within(newsGather) }

func (r *resizer) watch(ctx context.Context) {
	for now := r.watcher.view(); now.await(ctx, nil) == nil; {
		now = r.watcher.view()
		r.wake()
	}
}

func (r *resizer) run(ctx context.Context) {
	defer r.occupant.nodes.remove(r.occupant)
	r.backoff = resizeBackoff()
	for r.pacer.Wait(ctx) == nil {
		r.pacer.Writing()
		r.pacer.Within(r.reconcile(ctx))
	}
}

// reconcile sends the resize that is due, if one is, and says when to look again.
func (r *resizer) reconcile(ctx context.Context) time.Duration {
	now, wanted := r.watcher.view(), r.latest()
	r.occupant.update(now)
	if wanted.progress == nil || now.fault != nil || !r.isAllowed() {
		return resizeEvery
	}
	r.refusals.expire(wanted.since)
	change := wanted.sizes.Resize(r.observe(now, wanted.progress))
	r.growth.observe(change)
	r.refusals.observe(change.Granted)
	isOutdated := r.heedKubelet(now, change)
	if isOutdated {
		return 0
	}
	if change.Purpose != sizing.Shrink {
		r.shrinkDue = time.Time{}
	} else if r.shrinkDue.IsZero() {
		r.shrinkDue = time.Now()
	}
	// A webhook may undo a resize, so none is sent twice in a row.
	if change.Purpose == sizing.Keep || equality.Semantic.DeepEqual(change.Containers, r.sent.containers) {
		return r.untilNextLook()
	}
	pause := r.untilMoment(change.Purpose, now, wanted)
	if pause > 0 {
		return pause
	}
	return r.send(ctx, now, change)
}

func (r *resizer) send(ctx context.Context, now view, change sizing.Resize) (lookAgain time.Duration) {
	switch err := r.resize(ctx, now, change.Containers); {
	case err == nil:
		r.shrinkDue, r.backoff = time.Time{}, resizeBackoff()
		r.growth.asked(change)
		return verdictWithin
	case apierrors.IsConflict(err): // the newer pod is news, which ends this wait
		return r.backoff.Step()
	case isTransientWrite(err):
		retry.Sleep(ctx, r.backoff.Step())
		return 0
	case errors.Is(err, errNotHeld), apierrors.IsNotFound(err) && strings.Contains(err.Error(), `"`+r.api.name+`" not found`):
		return resizeEvery
	default:
		return r.noteRefusal(err, change)
	}
}

// untilNextLook is for what no news announces: that the last resize counts as answered, or a refusal as forgotten.
func (r *resizer) untilNextLook() time.Duration {
	next := resizeEvery
	for _, at := range []time.Time{r.sent.at.Add(verdictWithin), r.refusals.until} {
		if left := time.Until(at); left > 0 {
			next = min(next, left)
		}
	}
	return next
}

// untilMoment is 0 once a resize can cost no step its start. The kubelet looks at a pod once a second
// at most, so a resize just ahead of an image swap would cost that step a second. A growth does not wait for the pull.
func (r *resizer) untilMoment(purpose sizing.Purpose, now view, wanted wantedSize) time.Duration {
	var awaitsWrite, starting, ending bool
	for i, progress := range wanted.progress {
		step := now.Steps[i]
		if progress == sizing.Running {
			awaitsWrite = awaitsWrite || step.Start.Late && !now.placeholders.Has(step.Container) || now.started(step) && r.starter.isOpen(step)
			starting = starting || !now.started(step)
		}
		ending = ending || progress == sizing.Ended && now.own(step).Running != nil
	}
	switch {
	case purpose >= sizing.Withdraw && !awaitsWrite:
		return 0
	case starting, awaitsWrite:
		return resizePoll
	case purpose == sizing.Move:
		return time.Until(wanted.since.Add(moveAfter))
	case ending:
		return time.Until(r.shrinkDue.Add(shrinkWithin))
	}
	return min(time.Until(wanted.since.Add(shrinkAfter)), time.Until(r.shrinkDue.Add(shrinkWithin)))
}

// observe goes by the kubelet for a step that has a result. A service that never got
// ready still runs, and a step that never got its image, or was stopped, has left an idle placeholder.
func (r *resizer) observe(now view, progress []sizing.Progress) sizing.Live {
	live := sizing.Live{Pod: now.Pod.Pod, MaxMemory: r.refusals.maxMemory, NoMoves: r.refusals.noMovesAt > 0}
	// The files come first. A step that ends meanwhile then counts in neither, instead of in both.
	live.Left, live.LeftIsAll = r.files.left()
	for i, state := range progress {
		step := now.Steps[i]
		switch own := now.own(step); {
		case state == sizing.Ended && own.Running != nil:
			state = sizing.Running
		case state == sizing.Ended && (own.Terminated == nil || now.replaced(step)):
			state = sizing.Skipped
		}
		live.Steps = append(live.Steps, sizing.Container{Name: step.Container, Progress: state, Creation: now.creation(step, progress), Used: r.meter.inUse(step)})
	}
	return live
}

// creation says when a step will get its own container. One that is prefetched does so at the turn of a step before it.
func (v view) creation(step plan.Step, progress []sizing.Progress) sizing.Creation {
	isNext := func(step plan.Step) bool {
		return !slices.ContainsFunc(step.After, func(number int) bool { return progress[number-1] == 0 })
	}
	switch {
	case !step.Start.Late || v.started(step):
		return sizing.Created
	case step.When == plan.OnFailure:
		return sizing.CreatedLater
	case isNext(step), step.Start.Prefetch && slices.ContainsFunc(step.After, func(number int) bool { return progress[number-1] == 0 && isNext(v.Steps[number-1]) }):
		return sizing.CreatedNext
	}
	return sizing.CreatedLater
}

// resize names the version that it was worked out from. So a request that
// arrives late cannot undo what a successor has done since.
func (r *resizer) resize(ctx context.Context, now view, changes []corev1.Container) error {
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
		r.sent = sentResize{changes, resized.Generation, time.Now()}
		r.watcher.observe(resized, false)
	}
	return err
}
