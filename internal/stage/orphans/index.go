package orphans

import (
	"maps"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
)

// key names a stage, or a pod that its stage needs no more.
type key struct {
	stage    int64
	endedPod types.UID
}

// holding is an object that has a record: a Lease or a pod.
type holding struct {
	trace  lease.Trace
	object *coordinationv1.Lease
	pod    *corev1.Pod
}

// entry is what is known under one key.
type entry struct {
	holdings map[types.UID]holding
	// lapse is the end of a lease that the API server has confirmed, and lookedAt when it did.
	lapse, lookedAt time.Time
}

func (e entry) traces() (traces lease.Traces) {
	for _, h := range e.holdings {
		traces = append(traces, h.trace)
	}
	return traces
}

// find gives the holding of a trace, which may be nil.
func (e entry) find(trace *lease.Trace) holding {
	all := slices.Collect(maps.Values(e.holdings))
	if i := slices.IndexFunc(all, func(h holding) bool { return trace != nil && h.trace == *trace }); i >= 0 {
		return all[i]
	}
	return holding{}
}

// index groups records by stage. Unlike an informer's store, it keeps that of a pod that was deleted.
type index struct {
	leases  *lease.Issuer
	mu      sync.Mutex
	entries map[key]*entry
	keys    map[types.UID]key
}

func newIndex(leases *lease.Issuer) *index {
	return &index{leases: leases, entries: map[key]*entry{}, keys: map[types.UID]key{}}
}

func (x *index) putObject(object *coordinationv1.Lease, gone bool) key {
	header, state, ok := x.leases.Keeper.Read(&object.ObjectMeta)
	trace := lease.Trace{Store: lease.Object, Namespace: object.Namespace, Name: object.Name, Lease: header, State: state}
	return x.put(object.UID, key{stage: header.Stage}, holding{trace: trace, object: object}, ok && !gone && !header.Ended)
}

// putPod keeps a pod that is gone only where it is its stage's last trace. One that names a Lease is not, even
// for a runner that cannot read Leases: the stage may be over, or its holder may be waiting for another pod.
func (x *index) putPod(pod *corev1.Pod, gone bool) key {
	header, state, ok := x.leases.Keeper.Read(&pod.ObjectMeta)
	trace := lease.Trace{Store: lease.Pod, Namespace: pod.Namespace, Name: pod.Name, Lease: header, State: state, Node: pod.Spec.NodeName, Gone: gone}
	under := key{stage: header.Stage}
	if header.Ended {
		under = key{endedPod: pod.UID}
	}
	needless := gone && (header.Ended || header.Object != "")
	if ok && !gone && !header.Ended {
		x.forgetGone(under) // the stage has a new pod, with a newer record
	}
	return x.put(pod.UID, under, holding{trace: trace, pod: pod}, ok && !needless)
}

func (x *index) put(uid types.UID, under key, h holding, keep bool) key {
	x.mu.Lock()
	defer x.mu.Unlock()
	if was, known := x.keys[uid]; known && (was != under || !keep) {
		x.remove(was, uid)
	}
	if keep {
		if x.entries[under] == nil {
			x.entries[under] = &entry{holdings: map[types.UID]holding{}}
		}
		x.entries[under].holdings[uid], x.keys[uid] = h, under
	}
	return under
}

func (x *index) remove(under key, uid types.UID) {
	delete(x.keys, uid)
	delete(x.entries[under].holdings, uid)
	if len(x.entries[under].holdings) == 0 {
		delete(x.entries, under)
	}
}

// get gives a copy of an entry.
func (x *index) get(under key) (copied entry) {
	x.edit(under, func(e *entry) { copied = entry{maps.Clone(e.holdings), e.lapse, e.lookedAt} })
	return copied
}

// stages gives the traces of each stage that has not ended.
func (x *index) stages() (all []lease.Traces) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for under, e := range x.entries {
		if under.endedPod == "" {
			all = append(all, e.traces())
		}
	}
	return all
}

func (x *index) edit(under key, change func(*entry)) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if e := x.entries[under]; e != nil {
		change(e)
	}
}

// forgetGone drops the deleted pods of a stage that has a holder again.
func (x *index) forgetGone(under key) {
	x.edit(under, func(e *entry) {
		for uid, h := range e.holdings {
			if h.trace.Gone {
				x.remove(under, uid)
			}
		}
	})
}
