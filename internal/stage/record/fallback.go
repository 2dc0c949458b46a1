package record

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// FallbackKind is a way in which a pod differs from the one that it replaces.
type FallbackKind string

// The kinds. Only NewPod, Limited and Ceiling can be listed more than once.
const (
	// NewPod is the same pod again.
	NewPod FallbackKind = "new_pod"
	// Limited keeps within default limits that the runner knows only from a refusal.
	Limited FallbackKind = "limited"
	// Unlearned does without learned and guessed sizes. It is for a pod that the API server refuses, and does not say which would do.
	Unlearned FallbackKind = "unlearned"
	// Ceiling cuts down a pod that is too large.
	Ceiling FallbackKind = "ceiling"
	// Trial cuts down one that may be, and is undone if the smaller pod finds no room either.
	Trial FallbackKind = "trial"
	// Peak reserves the peak of the steps instead of their sum.
	Peak FallbackKind = "peak"
	// NoCache does without a cache's claim.
	NoCache FallbackKind = "no_cache"
)

// Fallback is what was done about a pod that did not start.
type Fallback struct {
	Kind FallbackKind `json:"kind"`
	// Cause is kept where the next pod's log tells it. It has its secrets masked.
	Cause string `json:"cause,omitempty"`
	// Ceiling is the most that the next pod reserves, for the kinds that cut.
	Ceiling quantity.Amounts `json:"ceiling,omitzero"`
	// Limit is for Limited.
	Limit quantity.Amounts `json:"limit,omitzero"`
	// Waited means that the last pod had waited for an autoscaler.
	Waited bool `json:"waited,omitempty"`
}

// EndOfTrial undoes a Trial. It is never listed.
func EndOfTrial() Fallback { return Fallback{Kind: Trial} }

// Fallbacks are in the order in which they were taken.
type Fallbacks []Fallback

// With gives the list after one more, which may be zero. Any cut takes the place of a Trial.
func (f Fallbacks) With(next Fallback) Fallbacks {
	if next.Kind == Trial || next.Kind == Ceiling {
		f = slices.DeleteFunc(slices.Clone(f), func(taken Fallback) bool { return taken.Kind == Trial })
	}
	if next.Kind == "" || next == EndOfTrial() {
		return f
	}
	return append(slices.Clip(f), next)
}

// ForRerun keeps what it has taken a wait to learn, and settles a trial, whose pod has run. A Ceiling can be well below the
// largest pod that fits, and is found again with no wait. So it goes for the resource that the lost pod lacked, if any.
func (f Fallbacks) ForRerun(loss Loss) (kept Fallbacks) {
	for _, taken := range f {
		switch {
		case taken.Kind == NewPod, taken.Kind == Unlearned:
			continue
		case taken.Kind == Trial:
			taken.Kind = Ceiling
		case loss.Cost != nil && loss.Cost.Lacked != "":
			taken.Ceiling.Set(loss.Cost.Lacked, 0)
		}
		kept = append(kept, taken)
	}
	return kept
}

// Ceiling gives the one that holds. A zero figure is none.
func (f Fallbacks) Ceiling() (ceiling quantity.Amounts) {
	for _, taken := range f {
		ceiling = taken.Ceiling.Or(ceiling)
	}
	return ceiling
}

// DefaultLimit gives the default limits that refusals have named.
func (f Fallbacks) DefaultLimit() (limit quantity.Amounts) {
	for _, taken := range f {
		limit = limit.Or(taken.Limit)
	}
	return limit
}

// HaveWaited reports whether an autoscaler has had its time.
func (f Fallbacks) HaveWaited() bool {
	return slices.ContainsFunc(f, func(taken Fallback) bool { return taken.Waited })
}

// Find gives the first of a kind.
func (f Fallbacks) Find(kind FallbackKind) (first Fallback, found bool) {
	i := slices.IndexFunc(f, func(taken Fallback) bool { return taken.Kind == kind })
	if i < 0 {
		return Fallback{}, false
	}
	return f[i], true
}

// Has reports whether one of a kind was taken.
func (f Fallbacks) Has(kind FallbackKind) bool { return f.Count(kind) > 0 }

// Count gives the number of those of a kind.
func (f Fallbacks) Count(kind FallbackKind) (count int) {
	for _, taken := range f {
		if taken.Kind == kind {
			count++
		}
	}
	return count
}

// earlyFallbacks is how formats 1 to 4 stored them, with no order.
type earlyFallbacks struct {
	Peak      bool `json:"peak"`
	Unlearned bool `json:"unlearned"`
	Retries   int  `json:"retries"`
}

func (e earlyFallbacks) list() (list Fallbacks) {
	if e.Unlearned {
		list = append(list, Fallback{Kind: Unlearned})
	}
	if e.Peak {
		list = append(list, Fallback{Kind: Peak})
	}
	for range e.Retries {
		list = append(list, Fallback{Kind: NewPod})
	}
	return list
}
