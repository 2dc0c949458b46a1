package failure

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

func unschedulableFor(words string) []corev1.PodCondition {
	return []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: words}}
}

func TestHowLongAPodWaitsForItsCache(t *testing.T) {
	const never = time.Hour
	for name, test := range map[string]struct {
		// full is how long all nodes are full first.
		full            time.Duration
		scheduler, node string
		wait            CacheWait
		after           time.Duration
		words           string
	}{
		"its node is full":   {scheduler: "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match PersistentVolume's node affinity.", after: 5 * time.Second, words: "no node with room"},
		"its zone is full":   {scheduler: "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had volume node affinity conflict.", after: 5 * time.Second, words: "no node with room"},
		"it was cleared":     {scheduler: `0/2 nodes are available: persistentvolumeclaim "x" is being deleted.`, after: 5 * time.Second, words: "being deleted"},
		"no provisioner":     {after: 30 * time.Second, words: "got no volume within 30s"},
		"no such class":      {scheduler: "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.", after: 30 * time.Second, words: "got no volume"},
		"all are full":       {scheduler: "0/2 nodes are available: 2 Insufficient cpu.", after: 3 * time.Minute, words: "Insufficient cpu"},
		"a new node":         {full: 70 * time.Second, scheduler: "0/3 nodes are available: 1 node(s) didn't match PersistentVolume's node affinity.", after: 100 * time.Second, words: "no node with room"},
		"its volume is gone": {scheduler: "0/2 nodes are available: 2 node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s).", after: 5 * time.Second, words: "non-existent"},
		"no driver":          {scheduler: "0/2 nodes are available: 1 Insufficient cpu, 1 ebs.csi.aws.com CSI driver is not installed on the node.", after: 5 * time.Second, words: "not installed"},
		"a late warning":     {full: 70 * time.Second, node: "a", wait: CacheWait{Event: `AttachVolume.Attach failed for volume "pvc-1"`}, after: 100 * time.Second, words: "cannot mount"},
		"attached away":      {node: "a", wait: CacheWait{Event: `Multi-Attach error for volume "pvc-1"`}, after: 30 * time.Second, words: "Multi-Attach"},
		"never mounted":      {node: "a", wait: CacheWait{Event: "Unable to attach or mount volumes: unmounted volumes=[runner-cache], unattached"}, after: 30 * time.Second, words: "cannot mount"},
		"another volume":     {node: "a", wait: CacheWait{Event: `MountVolume.SetUp failed for volume "volume-keys" : secret "keys" not found`, TimedOut: true}, after: never},
		"a slow pull":        {node: "a", wait: CacheWait{Mounted: true, TimedOut: true}, after: never},
		"no events":          {node: "a", after: never},
		"no events, late":    {node: "a", wait: CacheWait{TimedOut: true}, words: "did not start with its claim"},
	} {
		p := Pod{Pod: &corev1.Pod{Spec: corev1.PodSpec{NodeName: test.node, Volumes: []corev1.Volume{{Name: "volume-keys"}, {Name: plan.CacheVolume}}}}}
		if test.scheduler != "" {
			p.Status.Conditions = unschedulableFor(test.scheduler)
		}
		wait, waited := test.wait, test.full
		wait.Limit = 30 * time.Second
		wait.Observe(Pod{Pod: &corev1.Pod{Status: corev1.PodStatus{Conditions: unschedulableFor("0/2 nodes are available: 2 Insufficient cpu.")}}}, 0)
		for wait.Observe(p, waited); waited < never && p.HeldUpByCache(wait) == nil; wait.Observe(p, waited) {
			waited += time.Second
		}
		if fault := p.HeldUpByCache(wait); waited != test.after || fault != nil && (!fault.Retry || !strings.Contains(fault.Cause, test.words)) {
			t.Errorf("%s: after %s it is %v, want %q after %s", name, waited, fault, test.words, test.after)
		}
	}
}

func TestOnlyAPodThatANodeHasNoRoomForIsToldToAskForLess(t *testing.T) {
	for reason, tooLarge := range map[string]bool{
		"OutOfmemory": true, "OutOfnvidia.com/gpu": true, "TopologyAffinityError": true,
		"OutOfpods": false, "VolumeAttachmentLimitExceeded": false, "NodeAffinity": false, "Evicted": false, "NodeShutdown": false,
	} {
		fault := podWith(failedWith(reason, "Pod was rejected: no")).Classify()
		if fault.TooLarge != tooLarge || strings.Contains(fault.Cure, "resources.requests") != tooLarge {
			t.Errorf("%s: too large is %v, with the cure %q", reason, fault.TooLarge, fault.Cure)
		}
	}
}
