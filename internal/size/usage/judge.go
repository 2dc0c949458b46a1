package usage

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// A shorter step says more about its start than about its work. Only its need of more memory counts.
const shortestJudged = 2 * time.Second

// Advice starts where the need is far from the request, and aims well inside those
// marks. The distance between them keeps the next run quiet.
const (
	riskAbove  = 1.5 // need ÷ request
	wasteAbove = 2.0 // request ÷ need
	// Once a step's resources are rewritten, a figure outside these is set as well.
	snugBelow  = 1.1
	looseAbove = 1.5
)

// scale holds what differs between the resources.
type scale struct {
	// A need below tiny is no risk. It lies beyond what the default stage total
	// covers, so a step that loses its share of that draws no new advice.
	tiny int64
	// A saving below worthSaving is not worth an edit.
	worthSaving int64
	// A step dies without memory or disk but only slows without CPU, so CPU has no headroom.
	headroom float64
	// grain is what requests are rounded up to.
	grain int64
}

func scaleOf(r quantity.Resource) scale {
	switch r {
	case quantity.CPU:
		return scale{tiny: 200, worthSaving: 250, headroom: 1, grain: 50}
	case quantity.Memory:
		return scale{tiny: 160 * quantity.MiB, worthSaving: 128 * quantity.MiB, headroom: 1.25, grain: 16 * quantity.MiB}
	default:
		return scale{headroom: 1.25, grain: largeWorkspace}
	}
}

// RequestFor gives a round request that covers a need. It adds a quarter to memory and to disk.
func RequestFor(r quantity.Resource, need int64) int64 {
	s := scaleOf(r)
	want := max(int64(float64(min(need, mostBelievable))*s.headroom), 1)
	grain := s.grain
	for grain*16 <= want {
		grain *= 2
	}
	return roundUp(want, grain)
}

// IsTooLow reports whether a request is so far below a need that a step's log says so.
func IsTooLow(r quantity.Resource, request, need int64) bool {
	return need >= scaleOf(r).tiny && exceeds(need, request, riskAbove)
}

// IsTooHigh reports whether a request is so far above a need that a step's log says so.
func IsTooHigh(r quantity.Resource, request, need int64) bool {
	return exceeds(request, need, wasteAbove) && request-RequestFor(r, need) >= scaleOf(r).worthSaving
}

type verdict int

const (
	nearly verdict = iota
	risk
	waste
)

// finding is a request that one step should change.
type finding struct {
	resource quantity.Resource
	verdict  verdict
	request  int64
}

func (f finding) isFar() bool { return f.verdict != nearly }

// judge finds nothing where the step ran out of memory, as that has its own cure.
func judge(step Step, sizes sizing.Result) (findings []finding) {
	for _, r := range []quantity.Resource{quantity.Memory, quantity.CPU} {
		n, measured := step.need(r)
		short := step.Sample.Elapsed < shortestJudged
		if !measured || step.OutOfMemory || IsLearned(sizes, step.Sized, r) || short && r == quantity.CPU {
			continue
		}
		n.atLeast = n.atLeast || short
		if f := compare(step.Sized, r, n); f.request > 0 {
			findings = append(findings, f)
		}
	}
	return findings
}

// compare leaves a share of the stage total out of waste, since a smaller request
// would only move it to another step. It counts against risk, as it is reserved.
func compare(step sizing.Sized, r quantity.Resource, n need) finding {
	f, s := finding{resource: r}, scaleOf(r)
	asked, held, fitting := step.Base.Get(r), step.Unscaled.Get(r), allowed(step, r, RequestFor(r, n.amount))
	switch {
	case n.amount >= s.tiny/2 && exceeds(n.amount, asked, snugBelow) && fitting > asked:
		f.request = fitting
		if IsTooLow(r, held, n.amount) && exceeds(fitting, held, snugBelow) {
			f.verdict = risk
		}
		if n.atLeast {
			f.request = max(fitting, held)
		}
	case !n.atLeast && exceeds(asked, n.amount, looseAbove) && asked-fitting >= s.worthSaving/2:
		f.request = fitting
		if IsTooHigh(r, asked, n.amount) && asked-fitting >= s.worthSaving {
			f.verdict = waste
		}
	}
	return f
}

// allowed gives the nearest request that the step would get by asking.
func allowed(step sizing.Sized, r quantity.Resource, request int64) int64 {
	request = within(max(request, step.Least.Get(r)), step.Most.Get(r))
	// Whoever limits a step's CPU wants it to wait.
	if r == quantity.CPU {
		return within(request, step.OwnLimit.CPU)
	}
	return request
}

func exceeds(a, b int64, factor float64) bool { return float64(a) > float64(b)*factor }

func roundUp(n, unit int64) int64 { return (n + unit - 1) / unit * unit }
