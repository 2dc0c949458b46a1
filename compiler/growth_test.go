package compiler_test

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func TestAForksPodGrowsLess(t *testing.T) {
	for source, want := range map[string]int64{aFork: 2 * quantity.GiB, ownSlug: 8 * quantity.GiB} {
		sizes := compile(t, pullFrom(t, source, "resources: {learn: apply}\n"+oneStep)).Sizes
		equal(t, source, sizes.Grown(sizes.Total.Memory, quantity.TiB), want)
	}
	trusted := pullFrom(t, aFork, "resources: {learn: apply}\n"+oneStep)
	setPolicy(t, trusted, "trust_forks: true")
	sizes := compile(t, trusted).Sizes
	equal(t, "under trust_forks", sizes.Grown(sizes.Total.Memory, quantity.TiB), 8*quantity.GiB)
}
