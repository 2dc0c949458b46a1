package cache

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

// idleAfter is how long a claim is safe from those of its own rank. With less,
// more caches than there is room for would take turns, and none would ever be warm.
const idleAfter = 24 * time.Hour

// bound is the most claims that there may be of some kind.
type bound struct {
	limit  int
	counts func(Claim) bool
	words  string
}

// boundsOn gives the bounds that a new claim counts against. Pull requests and exec get half of each, so they cannot crowd the rest out.
func boundsOn(key Key, settings config.Cache) []bound {
	inRepo := func(c Claim) bool { return c.hasRepoOf(key) }
	bounds := []bound{
		{settings.MaxClaimsPerRepo, inRepo, "the repository has as many claims as DRONE_CACHE_MAX_CLAIMS_PER_REPO allows"},
		{settings.MaxClaims, func(Claim) bool { return true }, "the namespace has as many claims as DRONE_CACHE_MAX_CLAIMS allows"},
	}
	if key.rank() <= ofBranches {
		return bounds
	}
	half := func(b bound) bound {
		return bound{b.limit / 2, func(c Claim) bool { return c.rank() > ofBranches && b.counts(c) }, b.words + " for pull requests and exec"}
	}
	return []bound{half(bounds[0]), bounds[0], half(bounds[1]), bounds[1]}
}

// makeRoom gives the claims of a namespace that have to go before one more is made, or says why none can be.
func makeRoom(key Key, claims []Claim, settings config.Cache, now time.Time) (victims []Claim, _ *Cold) {
	for _, b := range boundsOn(key, settings) {
		counted := slices.DeleteFunc(slices.Clone(claims), func(c Claim) bool { return !b.counts(c) })
		surplus, candidates := max(len(counted)+1-b.limit, 0), yieldTo(key, counted, now)
		if surplus > len(candidates) {
			return nil, &Cold{Limit, fmt.Sprintf("%s (%d)", b.words, b.limit)}
		}
		victims = append(victims, candidates[:surplus]...)
		claims = slices.DeleteFunc(slices.Clone(claims), func(c Claim) bool {
			return slices.ContainsFunc(victims, func(victim Claim) bool { return victim.object == c.object })
		})
	}
	return victims, nil
}

// yieldTo gives those of the claims that may be deleted for a new one, in the order in which they go.
func yieldTo(key Key, claims []Claim, now time.Time) []Claim {
	claims = slices.DeleteFunc(slices.Clone(claims), func(c Claim) bool {
		return c.Holder != "" || c.rank() < key.rank() || c.rank() == key.rank() && now.Sub(c.Used) < idleAfter
	})
	slices.SortFunc(claims, func(a, b Claim) int { return cmp.Or(cmp.Compare(b.rank(), a.rank()), a.Used.Compare(b.Used)) })
	return claims
}
