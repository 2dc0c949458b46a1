package orphans

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

var ours = record.NewKeeper("drone.test", "secret")

// rig has a controller whose takeovers are only noted.
type rig struct {
	t       *testing.T
	cluster *kubetest.Cluster
	client  *kube.Client
	began   time.Time

	mu sync.Mutex
	// tries are the moments of the takeovers, of which so many failures come first.
	tries    []time.Duration
	failures int
}

func withController(t *testing.T, test func(*rig)) { withRole(t, nil, test) }

func withoutLeases(r kubetest.Request) error {
	if strings.HasPrefix(r.Resource, "leases") {
		return kubetest.Forbidden(r)
	}
	return nil
}

func withRole(t *testing.T, role kubetest.Rule, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(5 * time.Minute) }) // for the timers of what has been stopped
		logger, _ := logtest.NewNullLogger()
		log, r := logrus.NewEntry(logger), &rig{t: t, cluster: kubetest.New(), began: time.Now()}
		link := r.cluster.Link()
		link.SetRule(role)
		var err error
		r.client, err = kube.New(link.Config(), log, nil)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(New(stage.NewRunner(config.Default(), r.client, ours, clock.RealClock{}, nil, log), r.resume, log).Start(t.Context()))
		test(r)
	})
}

func (r *rig) resume(context.Context, stage.Found) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tries = append(r.tries, time.Since(r.began))
	if len(r.tries) <= r.failures {
		return errors.New("not now")
	}
	return nil
}

func (r *rig) expectTries(want ...time.Duration) {
	r.t.Helper()
	time.Sleep(time.Hour)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.tries, want) {
		r.t.Errorf("takeovers at %v, want %v", r.tries, want)
	}
}

func signed(keeper record.Keeper, name string, lease record.Lease) metav1.ObjectMeta {
	object := metav1.ObjectMeta{Namespace: config.Default().StateNamespace(), Name: name, Labels: map[string]string{plan.LabelManagedBy: plan.ManagedBy}}
	lease.Stage = 7
	keeper.Write(&object, lease, keeper.Pack(record.State{Stage: drone.Stage{ID: lease.Stage}}))
	return object
}

func heldFor(length time.Duration) record.Lease {
	return record.Lease{Holder: "other", Until: time.Now().Add(length)}
}

func (r *rig) addLease(object metav1.ObjectMeta) *coordinationv1.Lease {
	made, err := r.client.Leases.Leases(object.Namespace).Create(r.t.Context(), &coordinationv1.Lease{ObjectMeta: object}, metav1.CreateOptions{})
	if err != nil {
		r.t.Fatal(err)
	}
	return made
}

func (r *rig) addPod(object metav1.ObjectMeta) {
	if _, err := r.client.Core.Pods(object.Namespace).Create(r.t.Context(), &corev1.Pod{ObjectMeta: object}, metav1.CreateOptions{}); err != nil {
		r.t.Fatal(err)
	}
}

func TestALapsedLeaseIsTakenAtTheSecondLook(t *testing.T) {
	withController(t, func(r *rig) {
		r.addLease(signed(ours, "stage", heldFor(time.Minute)))
		r.expectTries(time.Minute + secondLook)
	})
}

func TestAStageThatWasHandedOverIsTakenAtOnce(t *testing.T) {
	withController(t, func(r *rig) {
		r.addLease(signed(ours, "stage", record.Lease{Until: time.Now().Add(time.Minute)}))
		r.expectTries(0)
	})
}

func TestARenewalBeforeTheSecondLookKeepsTheStage(t *testing.T) {
	withController(t, func(r *rig) {
		object := r.addLease(signed(ours, "stage", heldFor(time.Minute)))
		time.Sleep(time.Minute + secondLook/2)
		object.Annotations = signed(ours, "stage", heldFor(2*time.Hour)).Annotations
		if _, err := r.client.Leases.Leases(object.Namespace).Update(r.t.Context(), object, metav1.UpdateOptions{}); err != nil {
			r.t.Fatal(err)
		}
		r.expectTries()
	})
}

func TestATakeoverThatFailsIsTriedAgainWithGrowingPauses(t *testing.T) {
	withController(t, func(r *rig) {
		r.failures = 2
		r.addLease(signed(ours, "stage", record.Lease{Until: time.Now()}))
		r.expectTries(0, retryFirst, 3*retryFirst)
	})
}

func TestRecordsOfAnotherServerOrSecretAreLeftAlone(t *testing.T) {
	for _, keeper := range []record.Keeper{record.NewKeeper("other.test", "secret"), record.NewKeeper("drone.test", "other")} {
		withController(t, func(r *rig) {
			r.addLease(signed(keeper, "stage", heldFor(time.Minute)))
			r.addPod(signed(keeper, "pod", heldFor(time.Minute)))
			r.expectTries()
			if len(r.cluster.Names("leases", "pods")) != 2 {
				r.t.Error("something was removed")
			}
		})
	}
}

func TestAPodThatIsDeletedStillLeadsToItsStage(t *testing.T) {
	withController(t, func(r *rig) {
		r.addPod(signed(ours, "pod", heldFor(time.Minute)))
		time.Sleep(time.Second)
		r.cluster.EditPods(func(*corev1.Pod) bool { return false })
		r.expectTries(time.Minute + secondLook)
	})
}

// The stage may be over, or its holder may be waiting for another pod. Only its Lease tells.
func TestADeletedPodIsLeftToTheLeaseThatItNames(t *testing.T) {
	for name, role := range map[string]kubetest.Rule{"with Leases": nil, "without": withoutLeases} {
		t.Run(name, func(t *testing.T) {
			withRole(t, role, func(r *rig) {
				r.addPod(signed(ours, "pod", record.Lease{Holder: "other", Until: time.Now().Add(time.Minute), Object: "stage"}))
				time.Sleep(time.Second)
				r.cluster.EditPods(func(*corev1.Pod) bool { return false })
				r.expectTries()
			})
		})
	}
}

func TestARunnerWithoutLeasesTakesAStageByItsPod(t *testing.T) {
	withRole(t, withoutLeases, func(r *rig) {
		r.addPod(signed(ours, "pod", record.Lease{Holder: "other", Until: time.Now().Add(time.Minute), Object: "stage"}))
		r.expectTries(time.Minute + secondLook)
	})
}

func TestADeletedPodNoLongerLeadsToAStageThatHasHadANewOne(t *testing.T) {
	withController(t, func(r *rig) {
		r.addPod(signed(ours, "lost", heldFor(time.Minute)))
		time.Sleep(time.Second)
		r.cluster.EditPods(func(*corev1.Pod) bool { return false })
		r.addPod(signed(ours, "new", heldFor(time.Minute)))
		time.Sleep(time.Second)
		r.cluster.EditPods(func(pod *corev1.Pod) bool {
			pod.Annotations = signed(ours, "new", record.Lease{Holder: "other", Until: time.Now(), Ended: true}).Annotations
			return true
		})
		r.expectTries()
	})
}

func TestThePodOfADeadExecIsRemovedWhenItsLeaseIsUp(t *testing.T) {
	withController(t, func(r *rig) {
		r.addPod(signed(record.Keeper{}, "pod", heldFor(time.Minute)))
		time.Sleep(time.Minute)
		if len(r.cluster.Names("pods")) != 1 {
			r.t.Error("the pod went too early")
		}
		r.expectTries()
		if len(r.cluster.Names("pods")) != 0 {
			r.t.Error("the pod is left")
		}
	})
}
