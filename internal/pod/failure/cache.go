package failure

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// CacheWait is how a pod with a cache's claim has waited to start.
type CacheWait struct {
	// Limit is DRONE_CACHE_WAIT.
	Limit time.Duration
	// TimedOut means that the pod gets no more time.
	TimedOut bool
	// Mounted means that the kubelet is known to be past the pod's volumes. Event is otherwise the last warning about one, if any.
	Mounted bool
	Event   string

	// Each cause has a clock of its own, so that a long wait for a node does not use up the patience with the next cause.
	shown [cacheDelays]time.Duration
	// cause is the one that has shown since the pod had waited for so long.
	cause  cacheDelay
	waited time.Duration
}

// cacheDelay is a cause for which a pod with a claim waits.
type cacheDelay int

const (
	otherDelay cacheDelay = iota
	// nodesFull is that of a pod that fits no node even without its claim, and tiedDown that of one which would.
	nodesFull
	tiedDown
	noVolume
	notMounted
	cacheDelays
)

// A pod waits longer for full nodes, as an autoscaler may be adding one. One that is tied down waits little, as nothing is on its way.
const crowdedFactor, tiedDivisor = 6, 6

// Observe takes the state of a pod that has waited for so long in all. Mounted and Event must be set first.
func (w *CacheWait) Observe(p Pod, waited time.Duration) {
	w.shown[w.cause] += waited - w.waited
	w.waited = waited
	switch words, unplaced := p.SchedulerWords(), p.Spec.NodeName == ""; {
	case unplaced && isTiedDown(words):
		w.cause = tiedDown
	case unplaced && (words == "" || containsAny(words, "volume")):
		w.cause = noVolume
	case unplaced:
		w.cause = nodesFull
	case !w.Mounted && p.isOfCache(w.Event):
		w.cause = notMounted
	default:
		w.cause = otherDelay
	}
}

func (w *CacheWait) patience() time.Duration {
	switch {
	case w.cause == nodesFull:
		return w.Limit * crowdedFactor
	// After full nodes, the one with room may be new, and lack only the labels that its volume driver is about to set.
	case w.cause == tiedDown && w.shown[nodesFull] == 0:
		return w.Limit / tiedDivisor
	}
	return w.Limit
}

// HeldUpByCache gives the failure of a pod that is better off without its cache's claim, or nil. The wait has observed it last.
func (p Pod) HeldUpByCache(w CacheWait) *Failure {
	shown := w.shown[w.cause].Round(time.Second)
	switch isOver := w.TimedOut || w.shown[w.cause] >= w.patience(); {
	case p.openerTrouble() != "":
		return WithoutCache("its new claim could not be prepared: %s", p.openerTrouble())
	case p.Status.Reason == attachLimitReason && p.isOfCache(p.Status.Message):
		return WithoutCache("node %s can attach no more volumes", p.Spec.NodeName)
	case p.Status.Phase == corev1.PodFailed:
	case w.cause == tiedDown && isOver:
		return WithoutCache("no node with room can use its claim: %s", p.SchedulerWords())
	case w.cause == noVolume && isOver:
		return WithoutCache("its claim got no volume within %s; the events of the claim %s say why", shown, plan.CacheClaim(p.Pod))
	case w.cause == nodesFull && isOver:
		return WithoutCache("no node took the pod with its claim within %s: %s", shown, p.SchedulerWords())
	case w.cause == notMounted && (isOver || p.Unmountable(w.Event, shown) != nil):
		return WithoutCache("node %s cannot mount its claim: %s", p.Spec.NodeName, w.Event)
	case w.TimedOut && !w.Mounted && w.Event == "":
		return WithoutCache("the pod did not start with its claim within %s on node %s", shown, p.Spec.NodeName)
	}
	return nil
}

// WithoutCache makes the failure of a pod whose successor is to have no claim. The cause speaks of the cache as "it".
func WithoutCache(format string, args ...any) *Failure {
	fault := New(Cache, "the cache is cold, as "+sentence(format, args...), "")
	fault.Retry = true
	return fault
}

// StuckWithCache is the failure of a pod that was to be replaced for heldUp, and cannot safely be.
func StuckWithCache(heldUp *Failure) *Failure {
	return New(Cache, heldUp.Cause+" The node has not shown that no step began, so the stage gets no pod without the claim.", restartCure)
}

// isTiedDown is true where the scheduler has found room, and has refused it for a volume. It looks at volumes after resources and taints.
func isTiedDown(words string) bool {
	return containsAny(words, "volume node affinity", "persistentvolume's node affinity", "volume zone", "max volume count",
		"enough free storage", "persistent volumes to bind", "is being deleted", "non-existent pv", "csi driver is not installed")
}

// isOfCache goes by elimination, as events name the claim's volume and not the claim.
func (p Pod) isOfCache(event string) bool {
	if _, rest, found := strings.Cut(event, "unmounted volumes=["); found {
		unmounted, _, _ := strings.Cut(rest, "]")
		return slices.Contains(strings.Fields(unmounted), plan.CacheVolume)
	}
	return event != "" && !slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool {
		return v.Name != plan.CacheVolume && strings.Contains(event, `volume "`+v.Name+`"`)
	})
}

// openerTrouble says what keeps the init container of a new claim from its work. No step can have begun then.
func (p Pod) openerTrouble() string {
	if len(p.Status.InitContainerStatuses) == 0 {
		return ""
	}
	opener := slices.IndexFunc(p.Spec.InitContainers, plan.MountsCache)
	for _, status := range p.Status.InitContainerStatuses {
		switch waiting, end := status.State.Waiting, status.State.Terminated; {
		case opener < 0 || status.Name != p.Spec.InitContainers[opener].Name:
		case waiting != nil && containsAny(waiting.Reason, "err", "backoff", "invalid") && !p.AwaitsOwnSecret(waiting):
			return waiting.Reason + ": " + waiting.Message
		case end != nil && end.ExitCode != 0 && p.DeletionTimestamp == nil && p.Status.Reason == "":
			return strings.TrimSuffix(end.Reason+": "+end.Message, ": ")
		}
	}
	return ""
}
