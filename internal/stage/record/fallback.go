package record

import "slices"

// FallbackKind is a way in which a pod differs from the one that it replaces.
type FallbackKind string

// The kinds. Only NewPod can be taken more than once.
const (
	// NewPod is the same pod again.
	NewPod FallbackKind = "new_pod"
	// Unlearned does without the learned sizes and the images' defaults.
	Unlearned FallbackKind = "unlearned"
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
}

// Fallbacks are in the order in which they were taken.
type Fallbacks []Fallback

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
