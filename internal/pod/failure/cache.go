package failure

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// CacheCause is a cause for which a pod with a cache's claim has not started.
type CacheCause int

// The causes.
const (
	// Unexplained is any other.
	Unexplained CacheCause = iota
	// NodesFull is that of a pod that fits no node even without its claim, and TiedDown that of one which would.
	NodesFull
	TiedDown
	NoVolume
	NotMounted
	// ClaimBroken is a trouble that no wait mends.
	ClaimBroken
	cacheCauses
)

// CacheDelay is how a cache's claim may be holding a pod up.
type CacheDelay struct {
	Cause CacheCause
	// For is how long that cause has shown in all. AfterFullNodes means that NodesFull has shown too.
	For            time.Duration
	AfterFullNodes bool
	// Why is the pod's failure if it is given up now. It is nil where the claim cannot be at fault.
	Why *Failure
}

// CacheClocks has a clock for each cause, so that a long wait for a node does not use up the patience with the next cause.
type CacheClocks struct {
	shown [cacheCauses]time.Duration
	// cause is the one that has shown since the pod had waited for so long.
	cause  CacheCause
	waited time.Duration
}

// Observe takes the state of a pod with a claim that has waited for so long in all. Mounted means
// that the kubelet is known to be past the pod's volumes. Event is otherwise the last warning about one, if any.
func (c *CacheClocks) Observe(p Pod, waited time.Duration, event string, mounted bool) CacheDelay {
	c.shown[c.cause] += waited - c.waited
	c.cause, c.waited = p.cacheCause(event, mounted), waited
	delay := CacheDelay{Cause: c.cause, For: c.shown[c.cause], AfterFullNodes: c.shown[NodesFull] > 0}
	switch shown := delay.For.Round(time.Second); {
	case p.openerTrouble() != "":
		delay.Cause, delay.Why = ClaimBroken, WithoutCache("its claim could not be prepared: %s", p.openerTrouble())
	case p.Status.Reason == attachLimitReason && p.isOfCache(p.Status.Message):
		delay.Cause, delay.Why = ClaimBroken, WithoutCache("node %s can attach no more volumes", p.Spec.NodeName)
	case p.Status.Phase == corev1.PodFailed:
	case c.cause == TiedDown:
		delay.Why = WithoutCache("no node with room can use its claim: %s", p.SchedulerWords())
	case c.cause == NoVolume:
		delay.Why = WithoutCache("its claim got no volume within %s; the events of the claim %s say why", shown, plan.CacheClaim(p.Pod))
	case c.cause == NodesFull:
		delay.Why = WithoutCache("no node took the pod with its claim within %s: %s", shown, p.SchedulerWords())
	case c.cause == NotMounted:
		delay.Why = WithoutCache("node %s cannot mount its claim: %s", p.Spec.NodeName, event)
		if p.Unmountable(event, shown) != nil {
			delay.Cause = ClaimBroken
		}
	case !mounted && event == "":
		delay.Why = WithoutCache("the pod did not start with its claim within %s on node %s", shown, p.Spec.NodeName)
	}
	return delay
}

func (p Pod) cacheCause(event string, mounted bool) CacheCause {
	words, unplaced := p.SchedulerWords(), p.Spec.NodeName == ""
	switch {
	case unplaced && isTiedDown(words):
		return TiedDown
	case unplaced && (words == "" || containsAny(words, "volume")):
		return NoVolume
	case unplaced:
		return NodesFull
	case !mounted && p.isOfCache(event):
		return NotMounted
	}
	return Unexplained
}

// WithoutCache makes the failure of a pod whose successor is to have no claim. The cause speaks of the cache as "it".
func WithoutCache(format string, args ...any) *Failure {
	return New(Cache, "the cache is cold, as "+sentence(format, args...), "")
}

// StuckWithCache is the failure of a pod that was to be replaced for heldUp, and cannot safely be.
func StuckWithCache(heldUp *Failure) *Failure {
	return New(Cache, heldUp.Cause+" The node has not shown that no step began, so the stage gets no pod without the claim.", restartCure)
}

// FilledCache is the failure of a step that found no room in its cache, which was empty before if wasNew. Another attempt would find some.
func FilledCache(step string, wasNew bool) *Failure {
	cause, cure := "step %q failed when its cache was full.", "The cache starts afresh. If that happens often, raise its size."
	if wasNew {
		cause, cure = "step %q needed more than the whole cache.", "The next builds do without it, until you raise its size."
	}
	return &Failure{Reason: CacheFull, Cause: fmt.Sprintf(cause, shorten(step, 60)), Cure: cure, TakenAway: true}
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
		return slices.ContainsFunc(strings.Fields(unmounted), plan.IsCacheVolume)
	}
	return event != "" && !slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool {
		return !plan.IsCacheVolume(v.Name) && strings.Contains(event, `volume "`+v.Name+`"`)
	})
}

// openerTrouble says what keeps the init container that opens or copies a claim from its work. No step can have begun then.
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
