package lease

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// Issuer is what the leases of one runner share.
type Issuer struct {
	Client *kube.Client
	Keeper record.Keeper
	Clock  clock.WithTicker
	Runner string
	Length time.Duration

	// namespace has the Lease objects. It is nil until Enable has found that there may be some.
	namespace atomic.Pointer[string]
}

// Lease is a runner's hold on one stage: the fence for its reports, its steps'
// starts and the writes of its pod. It is safe for concurrent use.
type Lease struct {
	issuer *Issuer
	log    *logrus.Entry
	pacer  *kube.Pacer
	// writing is held during a write of object, which is nil where the stage has none.
	writing sync.Mutex
	object  *coordinationv1.Lease
	// mayExist means that a request to make the object got no answer.
	mayExist bool
	stop     context.CancelFunc

	mu         sync.Mutex
	fence      *Fence
	state      record.State
	objectName string
	sealed     record.Sealed
	// version is the stage's on the Drone server, or 0 while the state has the latest. A Lease may say that it is exact.
	version              int64
	exact, storedAsExact bool
	// podEnded means that the stage needs its pod no more, and keepUntil that the pod is to stay for a while.
	podEnded  bool
	keepUntil time.Time
	// changed is closed when the fence may have changed.
	changed chan struct{}
}

// New prepares a lease for a stage. The caller must Unlock it or Stop it.
func (i *Issuer) New(state record.State, log *logrus.Entry) *Lease {
	// Replicas may share a name, and one process may lose a stage and take it again.
	holder := i.Runner + "/" + strings.ToLower(rand.Text()[:8])
	fence := NewFence(holder, i.Length)
	return &Lease{
		issuer: i, log: log, pacer: kube.NewPacer(fence.RenewEvery(Object)), stop: func() {},
		fence: fence, state: state, changed: make(chan struct{}),
	}
}

func (l *Lease) change(edit func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	edit()
	close(l.changed)
	l.changed = make(chan struct{})
}

// Record sets the state that later writes carry. The caller must not change it afterwards.
func (l *Lease) Record(state record.State) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
}

// State gives what Record was last given, which must not be changed.
func (l *Lease) State() record.State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state
}

// Seal sets the inputs that later writes of the pod carry.
func (l *Lease) Seal(sealed record.Sealed) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sealed = sealed
}

// SaveSoon lets changes of a stage that come close together share a write of the Lease.
const SaveSoon = 2 * time.Second

// KeepVersion has later writes carry the stage's version on the Drone server, as an exact one.
func (l *Lease) KeepVersion(version int64) {
	defer l.RenewWithin(SaveSoon)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.version, l.exact = version, true
}

// DoubtVersion returns once the Lease no longer says that its version is exact. It must not run beside KeepVersion.
func (l *Lease) DoubtVersion(ctx context.Context) error {
	l.mu.Lock()
	l.exact = false
	stored := l.storedAsExact
	l.mu.Unlock()
	if !stored {
		return nil
	}
	err := l.Renew(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.storedAsExact = err != nil
	return err
}

// Standing is how a lease stands at one moment.
type Standing struct {
	Valid, Lost, MayReplace bool
	// HasObject and HasPod say which stores have the record.
	HasObject, HasPod bool
	// ObjectCoversPod means that no runner would take the pod's deletion for the loss of the stage.
	ObjectCoversPod bool
	// Changed is closed when any of these may have changed, other than by the passing of time.
	Changed <-chan struct{}
}

// Standing looks at the fence.
func (l *Lease) Standing() Standing {
	l.mu.Lock()
	defer l.mu.Unlock()
	f, now := l.fence, l.issuer.Clock.Now()
	return Standing{
		Valid: f.Valid(now), Lost: f.Lost(), MayReplace: f.MayReplace(now),
		HasObject: f.Has(Object), HasPod: f.Has(Pod), ObjectCoversPod: f.ObjectCoversPod(), Changed: l.changed,
	}
}

// Valid waits until no other runner can hold the stage, or waived is closed. A
// lapsed lease becomes valid only by a write that succeeds.
func (l *Lease) Valid(ctx context.Context, waived <-chan struct{}) error {
	for {
		now := l.Standing()
		if now.Lost {
			return ErrLost
		} else if now.Valid {
			return nil
		}
		select {
		case <-now.Changed:
		case <-waived:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// stamp puts the record on an object, unless the one that is there says that the stage is another's.
func (l *Lease) stamp(store Store, object *metav1.ObjectMeta) (header record.Lease, err error) {
	if object.ResourceVersion != "" {
		l.observe(store, object)
	}
	l.mu.Lock()
	header, err = l.fence.Stamp(store, l.issuer.Clock.Now())
	state := l.state
	state.Stage.Version = cmp.Or(l.version, state.Stage.Version)
	// Only a Lease can take that back at any time.
	state.ExactVersion = l.exact && store == Object
	l.storedAsExact = l.storedAsExact || state.ExactVersion
	header.Stage, header.Queue, header.Arrived = state.Stage.ID, state.Queue, state.Arrived
	if store == Pod && l.fence.Has(Object) {
		header.Object = l.objectName
	}
	if store == Pod {
		l.sealed.Write(object)
	}
	header.Ended = store == Pod && l.podEnded
	if header.Ended && !l.keepUntil.IsZero() {
		header.Until = l.keepUntil
	}
	l.mu.Unlock()
	if err == nil {
		l.issuer.Keeper.Write(object, header, l.issuer.Keeper.Pack(state))
	}
	return header, err
}

func (l *Lease) observe(store Store, object *metav1.ObjectMeta) {
	found, _, readable := l.issuer.Keeper.Read(object)
	l.change(func() { l.fence.Observe(store, found, readable) })
}

// RenewEvery is the longest time that may pass between two writes of the pod.
func (l *Lease) RenewEvery() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fence.RenewEvery(Pod)
}

// Stamp puts the record on a pod that is about to be written.
func (l *Lease) Stamp(pod *corev1.Pod) error {
	_, err := l.stamp(Pod, &pod.ObjectMeta)
	return err
}

// ObservePod takes a new state of the stage's pod.
func (l *Lease) ObservePod(pod *corev1.Pod, gone bool) {
	l.observe(Pod, &pod.ObjectMeta)
	if gone {
		l.change(func() {
			if found, _, _ := l.issuer.Keeper.Read(&pod.ObjectMeta); !found.Ended || found.Holder != l.fence.holder {
				l.fence.Vanish(Pod, l.issuer.Clock.Now())
			}
		})
	}
}

// EndPod has later writes say that the pod only has to be removed: at once, or after the given time.
func (l *Lease) EndPod(keep time.Duration) {
	l.change(func() {
		l.podEnded = true
		if keep > 0 {
			l.keepUntil = l.issuer.Clock.Now().Add(keep)
		}
	})
}

// DropPod forgets a pod that has been removed, or was never made.
func (l *Lease) DropPod() {
	l.change(func() {
		l.podEnded, l.keepUntil, l.sealed = false, time.Time{}, record.Sealed{}
		l.fence.Drop(Pod)
	})
}

// HandOver has later writes say that any runner may take the stage.
func (l *Lease) HandOver() { l.change(l.fence.HandOver) }

// MarkNamespace says when a per-stage namespace that never got its pod may be removed.
func (l *Lease) MarkNamespace(namespace *corev1.Namespace, within time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	mark := record.Lease{Stage: l.state.Stage.ID, Holder: l.fence.holder, Until: l.issuer.Clock.Now().Add(within + l.issuer.Length), Ended: true}
	l.issuer.Keeper.Write(&namespace.ObjectMeta, mark, "")
}
