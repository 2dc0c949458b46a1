package history

import (
	"cmp"
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// ImageSize is what covers the usual runs of some steps in one image.
type ImageSize struct {
	Image       string
	CPU, Memory int64
	// Builds counts those of the step with the most memory.
	Builds int
}

// With gives what covers both.
func (s ImageSize) With(other ImageSize) ImageSize {
	cpu := max(s.CPU, other.CPU)
	if other.Memory > s.Memory {
		s = other
	}
	s.CPU = cpu
	return s
}

// Learned gives the size as a guess.
func (s ImageSize) Learned(source sizing.Source) sizing.Learned {
	return sizing.Learned{Request: quantity.Amounts{CPU: s.CPU, Memory: s.Memory}, Builds: s.Builds, Source: source}
}

// StoredImage gives an image's name as an ImageSize has it.
func StoredImage(image string) string { return shorten(image) }

// Images gives what other pipelines may guess from, which is only what branches have taught.
func (p *Pipeline) Images() []ImageSize {
	return imageSizes(p.needsOf(Class{}), p.needsOf(Class{ColdCache: true}))
}

// imageSizes leaves out the steps that have never passed. A class may be nil.
func imageSizes(classes ...*needs) (sizes []ImageSize) {
	for _, n := range classes {
		if n == nil {
			continue
		}
		for i := range n.steps {
			learned := n.steps[i].withoutEarlyMargin(true)
			size := ImageSize{Image: n.steps[i].id.Image, CPU: learned.Request.CPU, Memory: learned.Request.Memory, Builds: learned.Builds}
			known := slices.IndexFunc(sizes, func(s ImageSize) bool { return s.Image == size.Image })
			switch {
			case !isSettled(learned):
			case known < 0:
				sizes = append(sizes, size)
			default:
				sizes[known] = sizes[known].With(size)
			}
		}
	}
	return sizes
}

// Another repository can forge its figures, so these bound what one alone, and what any number of them, can make of a guess.
var (
	maxOfOneRepo  = ImageSize{CPU: 1000, Memory: quantity.GiB}
	maxOfAllRepos = ImageSize{CPU: maxLearnedCPU, Memory: 4 * quantity.GiB}
)

// Typical gives the upper quartile of the sizes, which are one for each repository, and never the highest of several.
// It sorts them, and needs at least one.
func Typical(sizes []ImageSize) ImageSize {
	rank, bound := min(len(sizes)*3/4, len(sizes)-2), maxOfAllRepos
	if len(sizes) == 1 {
		rank, bound = 0, maxOfOneRepo
	}
	slices.SortFunc(sizes, func(a, b ImageSize) int { return cmp.Compare(a.CPU, b.CPU) })
	cpu := sizes[rank].CPU
	slices.SortFunc(sizes, func(a, b ImageSize) int {
		return cmp.Or(cmp.Compare(a.Memory, b.Memory), cmp.Compare(a.Builds, b.Builds))
	})
	typical := sizes[rank]
	typical.CPU, typical.Memory = min(cpu, bound.CPU), min(typical.Memory, bound.Memory)
	return typical
}
