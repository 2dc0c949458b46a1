// Package lease makes sure that one runner at a time acts for a stage. A stage's
// record is on a Kubernetes Lease, where the runner may have one, and on its pod.
// Each write of either renews it, and the API server's check of the resource
// version lets only one runner take it over.
//
// Fence and Traces are the rules, and touch nothing. Lease applies them.
package lease

import (
	"errors"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// ErrLost means that another runner holds the stage.
var ErrLost = errors.New("another runner holds the stage")

// Store is a place that has a stage's record.
type Store int

// The stores.
const (
	// Object is the Kubernetes Lease.
	Object Store = iota
	Pod
)

// Fence is one runner's hold on a stage. A runner that cannot read Leases takes
// over by the pod alone, so the hold is good only while it is good in both stores.
type Fence struct {
	holder           string
	lengths          [2]time.Duration
	terms            [2]term
	lost, handedOver bool
	// replaceBy is the end of the lease of a pod that someone else deleted, until there is a new one.
	replaceBy time.Time
}

// term is the hold in one store. It is zero where the store has no record.
type term struct {
	// until is the end of the last lease that the store is known to have taken, or of the first that it may have.
	until time.Time
	// from is the lease that is being taken over.
	from *record.Lease
	// confirmed means that the store has had this runner's record, and gone that someone has deleted it since.
	confirmed, gone bool
	// namesObject means that the record in the store, whoever wrote it, names a Lease.
	namesObject bool
}

// NewFence makes a hold for a holder whose name no other has.
func NewFence(holder string, length time.Duration) *Fence {
	return &Fence{holder: holder, lengths: [2]time.Duration{length, length}}
}

// podStretch is how many times longer a pod's lease lasts where the stage has a Lease. Only
// runners that cannot read Leases go by it then, so it need not cost a request as often.
const podStretch = 4

// FixPodLength sets the length of the pod's lease. It comes after the Lease's first write, and before any of the pod.
func (f *Fence) FixPodLength() {
	if f.Has(Object) {
		f.lengths[Pod] = podStretch * f.lengths[Object]
	}
}

// RenewEvery lets two renewals fail before the lease in a store lapses.
func (f *Fence) RenewEvery(store Store) time.Duration { return f.lengths[store] / 3 }

// TakeFrom prepares to replace another runner's lease. The hold is not valid until the store has taken it.
func (f *Fence) TakeFrom(store Store, from record.Lease) {
	f.terms[store] = term{from: &from, until: time.Unix(0, 0)}
}

// Stamp gives the lease to write to a store.
func (f *Fence) Stamp(store Store, now time.Time) (record.Lease, error) {
	if f.lost {
		return record.Lease{}, ErrLost
	}
	until := now.Add(f.lengths[store]).Truncate(time.Millisecond)
	if t := &f.terms[store]; store == Object && t.until.IsZero() {
		t.until = until // the answer may get lost
	}
	if f.handedOver {
		return record.Lease{Until: until}, nil
	}
	return record.Lease{Holder: f.holder, Until: until}, nil
}

// Observe takes the lease that a store has. One that is not readable has been
// tampered with, which takes nothing from its holder: the next write mends it.
func (f *Fence) Observe(store Store, found record.Lease, readable bool) {
	t := &f.terms[store]
	t.namesObject = readable && found.Object != ""
	switch {
	case f.handedOver && found.HandedOver():
	case readable && found.Holder == f.holder:
		t.confirmed = true
		if found.Until.After(t.until) {
			t.until = found.Until
		}
		if store == Pod && !t.gone {
			f.replaceBy = time.Time{}
		}
	case !readable || found.Server == "":
		f.lost = f.lost || t.from != nil && !t.confirmed
	case t.from != nil && found == *t.from:
	// Whoever has won the Lease gets the pod too, though its last holder may have written it once more.
	case t.from != nil && found.Holder == t.from.Holder && found.Holder != "" && store == Pod && f.terms[Object].confirmed:
	default:
		f.lost = true
	}
}

// Vanish notes that someone else has deleted a store. If the hold had lapsed
// there, and no Lease says otherwise, that may have been a successor.
func (f *Fence) Vanish(store Store, now time.Time) {
	switch t := &f.terms[store]; {
	case store == Pod && f.Has(Object):
		t.gone = true
	case t.gone:
	case t.lapsed(now):
		f.lost = true
	case store == Object:
		f.Drop(Object)
	default:
		t.gone, f.replaceBy = true, t.until
	}
}

// HandOver ends the hold, and has later writes say that any runner may take the stage.
func (f *Fence) HandOver() { f.handedOver = true }

// Drop forgets a store that is known to have no record that another runner would take.
func (f *Fence) Drop(store Store) { f.terms[store] = term{} }

// Has reports whether a store has this runner's record.
func (f *Fence) Has(store Store) bool { return f.terms[store].confirmed && !f.terms[store].gone }

// ObjectCoversPod reports whether every runner would leave the stage to its Lease if the pod were deleted now.
func (f *Fence) ObjectCoversPod() bool { return f.Has(Object) && f.terms[Pod].namesObject }

// Lost reports whether another runner is known to hold the stage. That is for good.
func (f *Fence) Lost() bool { return f.lost }

// Valid reports whether no other runner can hold the stage. A pod that is gone
// cannot be renewed, but then any holder would end the stage in the same way.
func (f *Fence) Valid(now time.Time) bool {
	return !f.lost && !f.handedOver && !f.terms[Object].lapsed(now) && (f.terms[Pod].gone || !f.terms[Pod].lapsed(now))
}

// MayReplace reports whether the stage may get a new pod. With no Lease, a runner
// that saw the old pod go ends the stage when that pod's lease is up.
func (f *Fence) MayReplace(now time.Time) bool {
	return f.replaceBy.IsZero() || now.Before(f.replaceBy)
}

func (t term) lapsed(now time.Time) bool { return !t.until.IsZero() && !now.Before(t.until) }
