package failure

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
)

// CacheWait is how long a pod with a cache's claim has waited to start.
type CacheWait struct {
	// Waited counts from when the pod got its node, if it has one. Limit is DRONE_CACHE_WAIT.
	Waited, Limit time.Duration
	// TimedOut means that the pod gets no more time.
	TimedOut bool
	// Mounted means that the kubelet is known to be past the pod's volumes. Event is otherwise the last warning about one, if any.
	Mounted bool
	Event   string
}

// A pod that fits no node even without its claim waits longer, as an autoscaler may be adding one.
// One that would fit only without it waits little, as nothing is on its way.
const crowdedFactor, tiedDivisor = 6, 6

// HeldUpByCache gives the failure of a pod that is better off without its cache's claim, or nil.
func (p Pod) HeldUpByCache(w CacheWait) *Failure {
	words, waited := p.SchedulerWords(), w.Waited.Round(time.Second)
	after := func(limit time.Duration) bool { return w.TimedOut || w.Waited >= limit }
	switch unplaced := p.Spec.NodeName == ""; {
	case p.openerTrouble() != "":
		return WithoutCache("its new claim could not be prepared: %s", p.openerTrouble())
	case unplaced && isTiedDown(words) && after(w.Limit/tiedDivisor):
		return WithoutCache("no node with room can use its claim: %s", words)
	case unplaced && (words == "" || containsAny(words, "volume")) && after(w.Limit):
		return WithoutCache("its claim got no volume within %s; the events of the claim %s say why", waited, plan.CacheClaim(p.Pod))
	case unplaced && after(w.Limit*crowdedFactor):
		return WithoutCache("no node took the pod with its claim within %s: %s", waited, words)
	case unplaced, w.Mounted:
	case p.isOfCache(w.Event) && (after(w.Limit) || p.Unmountable(w.Event, w.Waited) != nil):
		return WithoutCache("node %s cannot mount its claim: %s", p.Spec.NodeName, w.Event)
	case w.TimedOut && w.Event == "":
		return WithoutCache("the pod did not start with its claim within %s on node %s", waited, p.Spec.NodeName)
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
		"enough free storage", "persistent volumes to bind", "is being deleted", "non-existent persistentvolume")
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
