package stage

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
)

// ErrTaken means that another runner holds the stage.
var ErrTaken = errors.New("another runner holds the stage")

// hold is this runner's lease on one pod. Every write of the pod renews it, and
// the API server's check of the resource version lets only one runner have it.
type hold struct {
	keeper record.Keeper
	length time.Duration
	pod    *engine.Pod
	state  func() record.Packed
	// taken is called once another runner is seen to hold the pod.
	taken func()
	// foregone is closed once the stage has a result that any holder would report.
	foregone <-chan struct{}

	mu sync.Mutex
	// mine is what the next write says. Its Until is a time to stay beyond the usual.
	mine record.Lease
	// from is the lease that this one takes over, if any.
	from       *record.Lease
	seenMine   bool
	handedOver bool
	lost       bool
}

// takeHold prepares to make the plan's pod, or to take it over from a lease.
func (s *Stage) takeHold(from *record.Lease) {
	h := &hold{
		keeper: s.Keeper, length: s.Config.Engine.Lease.Value(), from: from,
		// Replicas may share a name, and one process may lose a stage and take it again.
		mine:  record.Lease{Stage: s.row.ID, Holder: s.Config.Runner.Name + "/" + randomWord(8)},
		state: s.recorder(), taken: func() { s.interrupt(ErrTaken) }, foregone: s.foregone,
	}
	s.log = s.log.WithField("pod", s.plan.Pod.Name)
	h.pod = s.Engine.NewPod(s.plan, h, s.log)
	s.pod, s.hold = h.pod, h
	if s.server != nil {
		s.server.Guard(h.check)
	}
	go h.watch()
}

// recorder gives a function, safe in any goroutine, for the present attempt's state.
func (s *Stage) recorder() func() record.Packed {
	server, progress, hide := s.server, s.progress, s.masker.Hide
	if server == nil {
		return func() record.Packed { return "" }
	}
	fixed := record.State{Stage: s.row, Timeout: int64(s.timeout / time.Second), BuildStatus: s.buildStatus, Peak: s.input != nil && s.input.Peak}
	for _, secret := range s.plan.Secrets {
		fixed.Secrets = append(fixed.Secrets, secret.Object.Name)
	}
	return func() record.Packed {
		// Receipts come first, so that none is newer than its result.
		state, receipts := fixed, server.Receipts()
		steps, results, cutBy := progress.snapshot()
		if cutBy != nil {
			state.Stop = new(resultOf(cutBy, 0, hide))
		}
		for i, step := range steps {
			state.Steps = append(state.Steps, record.StepOf(step, results[i], receipts[i]))
		}
		return state.Pack()
	}
}

// RenewEvery lets two renewals fail before the lease lapses.
func (h *hold) RenewEvery() time.Duration { return h.length / 3 }

// Stamp puts the lease on a pod that is about to be written.
func (h *hold) Stamp(pod *corev1.Pod) error {
	if !h.holds(pod) {
		return ErrTaken
	}
	h.mu.Lock()
	lease := h.mine
	if h.handedOver {
		lease.Holder = ""
	}
	h.mu.Unlock()
	if lease.Until.IsZero() {
		lease.Until = time.Now().Add(h.length)
	}
	h.keeper.Write(&pod.ObjectMeta, lease, h.state())
	return nil
}

// holds reports whether a state of the pod leaves it to this runner. A record
// that has been tampered with does, and the next write mends it.
func (h *hold) holds(pod *corev1.Pod) bool {
	lease, _, ok := h.keeper.Read(&pod.ObjectMeta)
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.lost:
	case ok && lease.Holder == h.mine.Holder:
		h.seenMine = true
	case h.from != nil && ok && lease == *h.from:
	case (h.from == nil || h.seenMine) && (!ok || lease.Server == ""):
	default:
		h.lost = true
		h.taken()
	}
	return !h.lost
}

// watch notices a takeover without waiting for the next write.
func (h *hold) watch() {
	for {
		pod, _, changed := h.pod.Current()
		if pod != nil && !h.holds(pod) {
			return
		}
		select {
		case <-changed:
		case <-h.pod.Left():
			return
		}
	}
}

func (h *hold) hasPod() bool {
	if h == nil {
		return false
	}
	pod, _, _ := h.pod.Current()
	return pod != nil
}

func (h *hold) isLost() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.lost
}

// lapsed reports whether another runner could have taken the pod unseen.
func (h *hold) lapsed() bool {
	pod, _, _ := h.pod.Current()
	if pod == nil {
		return false
	}
	lease, _, ok := h.keeper.Read(&pod.ObjectMeta)
	return ok && lease.Lapsed()
}

// check fails if the stage is another's. Once the lease has lapsed, only the
// cluster can tell, so it waits for the cluster's answer.
func (h *hold) check(ctx context.Context) error {
	if pod, gone, _ := h.pod.Current(); pod != nil && h.holds(pod) && !gone && h.lapsed() {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		go func() {
			defer cancel()
			_ = h.pod.Flush(ctx) // a takeover shows as lost
		}()
		select {
		case <-h.foregone:
		case <-ctx.Done():
		}
	}
	if h.isLost() {
		return ErrTaken
	}
	return nil
}

// edit changes what the next write says.
func (h *hold) edit(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

// markNamespace says when a per-stage namespace that never got its pod may be removed.
func (h *hold) markNamespace(namespace *corev1.Namespace, within time.Duration) {
	if namespace != nil {
		lease := record.Lease{Stage: h.mine.Stage, Holder: h.mine.Holder, Until: time.Now().Add(within + h.length), Ended: true}
		h.keeper.Write(&namespace.ObjectMeta, lease, "")
	}
}
