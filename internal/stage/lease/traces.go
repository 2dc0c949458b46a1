package lease

import (
	"cmp"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// Trace is a stage's record, as one object has it.
type Trace struct {
	Store           Store
	Namespace, Name string
	Lease           record.Lease
	State           record.Packed
	// Node is a pod's, once it has one.
	Node string
	// Gone marks the last record of a pod that has been deleted.
	Gone bool
}

// Traces are all the records of one stage. It can have two Leases, while two
// runners try to accept it, and two pods, while one replaces the other.
type Traces []Trace

// FreeAt is when no runner holds the stage any more, unless one renews its lease.
// A Lease speaks for the pod that names it.
func (ts Traces) FreeAt() (at time.Time) {
	for _, t := range ts {
		spokenFor := slices.ContainsFunc(ts, func(other Trace) bool { return other.Store == Object && other.Name == t.Lease.Object })
		if !spokenFor && !t.Lease.HandedOver() && t.Lease.Until.After(at) {
			at = t.Lease.Until
		}
	}
	return at
}

// Superseded gives the Leases of runners that did not get the stage, as another Lease has its steps.
// Once that one is gone, only a read of the stage's details could tell.
func (ts Traces) Superseded() (losers Traces) {
	leases := slices.DeleteFunc(slices.Clone(ts), func(t Trace) bool { return t.Store != Object })
	if len(leases) < 2 {
		return nil
	}
	winner, _ := slices.MaxFunc(leases, compareTraces).State.Unpack()
	for _, t := range leases {
		state, _ := t.State.Unpack()
		// A server with a new database may have used the ID again.
		sameStage := state.Stage.BuildID == winner.Stage.BuildID && state.Stage.Created == winner.Stage.Created
		if isAnnounced(winner) && sameStage && !isAnnounced(state) && !state.Rerun.IsRerun() {
			losers = append(losers, t)
		}
	}
	return losers
}

func isAnnounced(state record.State) bool {
	return len(state.Steps) > 0 && state.Steps[0].Receipt.ID != 0
}

// Latest is the newest record among a stage's traces, and where it is. A successor takes that over.
type Latest struct {
	// Object and Pod may each be nil, but not both.
	Object, Pod *Trace
	// Lease and State are the record to go by. If that cannot be read, Unreadable says why.
	Lease      record.Lease
	State      record.State
	Unreadable error
	// BypassesLease means that the record is a pod's, and that its holder may have written a later one to no Lease or to another.
	BypassesLease bool
}

// Latest picks the records to take over. Every runner picks the same, so that they compete for one object.
func (ts Traces) Latest() (latest Latest) {
	for _, t := range slices.SortedFunc(slices.Values(ts), compareTraces) {
		if t.Store == Object {
			latest.Object = &t
		} else {
			latest.Pod = &t
		}
	}
	if latest.Object != nil {
		latest.Lease = latest.Object.Lease
		latest.State, latest.Unreadable = latest.Object.State.Unpack()
		if latest.Pod != nil && latest.Pod.Gone && (latest.State.Pod == nil || latest.State.Pod.Name != latest.Pod.Name) {
			latest.Pod = nil // it never had its Secrets, or has been replaced
		}
		if latest.Pod != nil && latest.State.Rerun.IsRerun() {
			if state, _ := latest.Pod.State.Unpack(); state.Rerun.IsEarlierThan(latest.State.Rerun) {
				latest.Pod = nil // it lingers from an earlier attempt
			}
		}
	}
	// The Lease has the record, unless it does not know the pod yet, or a runner without Leases has written that.
	if pod := latest.Pod; pod != nil && (latest.State.Pod == nil || latest.State.Pod.Name != pod.Name || pod.Lease.Object != latest.Object.Name) {
		latest.Lease, latest.BypassesLease = pod.Lease, latest.Object == nil || pod.Lease.Object != latest.Object.Name
		latest.State, latest.Unreadable = pod.State.Unpack()
		latest.State.Pod = &record.PodName{Namespace: pod.Namespace, Name: pod.Name}
	}
	return latest
}

// compareTraces puts last the trace that knows most.
func compareTraces(a, b Trace) int {
	rank := func(t Trace) int {
		if state, _ := t.State.Unpack(); t.Gone || !isAnnounced(state) {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Lease.Until.Compare(b.Lease.Until), cmp.Compare(a.Name, b.Name))
}
