package failure

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
)

func TestHowLongAPodWaitsForItsCache(t *testing.T) {
	const never = time.Hour
	for name, test := range map[string]struct {
		scheduler, node string
		wait            CacheWait
		after           time.Duration
		words           string
	}{
		"its node is full": {scheduler: "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match PersistentVolume's node affinity.", after: 5 * time.Second, words: "no node with room"},
		"its zone is full": {scheduler: "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had volume node affinity conflict.", after: 5 * time.Second, words: "no node with room"},
		"it was cleared":   {scheduler: `0/2 nodes are available: persistentvolumeclaim "x" is being deleted.`, after: 5 * time.Second, words: "being deleted"},
		"no provisioner":   {after: 30 * time.Second, words: "got no volume within 30s"},
		"no such class":    {scheduler: "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.", after: 30 * time.Second, words: "got no volume"},
		"all are full":     {scheduler: "0/2 nodes are available: 2 Insufficient cpu.", after: 3 * time.Minute, words: "Insufficient cpu"},
		"attached away":    {node: "a", wait: CacheWait{Event: `Multi-Attach error for volume "pvc-1"`}, after: 30 * time.Second, words: "Multi-Attach"},
		"never mounted":    {node: "a", wait: CacheWait{Event: "Unable to attach or mount volumes: unmounted volumes=[runner-cache], unattached"}, after: 30 * time.Second, words: "cannot mount"},
		"another volume":   {node: "a", wait: CacheWait{Event: `MountVolume.SetUp failed for volume "volume-keys" : secret "keys" not found`, TimedOut: true}, after: never},
		"a slow pull":      {node: "a", wait: CacheWait{Mounted: true, TimedOut: true}, after: never},
		"no events":        {node: "a", after: never},
		"no events, late":  {node: "a", wait: CacheWait{TimedOut: true}, words: "did not start with its claim"},
	} {
		p := Pod{Pod: &corev1.Pod{Spec: corev1.PodSpec{NodeName: test.node, Volumes: []corev1.Volume{{Name: "volume-keys"}, {Name: plan.CacheVolume}}}}}
		if test.scheduler != "" {
			p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: test.scheduler}}
		}
		wait := test.wait
		for wait.Limit = 30 * time.Second; wait.Waited < never && p.HeldUpByCache(wait) == nil; {
			wait.Waited += time.Second
		}
		if fault := p.HeldUpByCache(wait); wait.Waited != test.after || fault != nil && (!fault.Retry || !strings.Contains(fault.Cause, test.words)) {
			t.Errorf("%s: after %s it is %v, want %q after %s", name, wait.Waited, fault, test.words, test.after)
		}
	}
}
