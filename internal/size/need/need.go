package need

import "github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"

// A step can forge its figures, so these bound them, and every size.
const (
	MaxBytes = quantity.TiB
	MaxCPU   = 1_000_000
)

// Need is how much of one resource a step needs. Its figures are 0 if nothing is known.
type Need struct {
	Resource quantity.Resource
	// Amount is the need, and Peak the most that was used. They differ where a short run's CPU is spread.
	Amount, Peak int64
	// Request is the size that covers the need.
	Request int64
	// IsLowerBound means that no run was exact, so the need may be any higher.
	IsLowerBound bool
}

// withMargin adds none to CPU, as a step that needs more is only slower.
func withMargin(r quantity.Resource, amount int64, runs int) int64 {
	if r == quantity.CPU {
		return r.RoundUp(amount)
	}
	const steadyPercent, earlyPercent = 8, 50
	n := int64(max(runs, 1))
	return min(r.RoundUp(amount*((100+steadyPercent)*n+earlyPercent)/(100*n)), MaxBytes)
}

// WithLeastMargin gives the memory for a figure that is likely to be too high already. It has the margin of a long history.
func WithLeastMargin(amount int64) int64 { return withMargin(quantity.Memory, amount, WindowRuns) }

// RequestAfterKill gives the memory or disk to request after a size was too small.
func RequestAfterKill(tooSmall int64) int64 {
	return min(quantity.Memory.RoundUp(min(tooSmall, MaxBytes)*3/2), MaxBytes)
}

// LimitAfterKill gives the limit to try after a step has reached one.
func LimitAfterKill(limit int64) int64 { return 2 * quantity.Memory.RoundUp(limit) }

// Fit says how a request compares with a need.
type Fit int

// Advice starts where a request is far off, and aims well inside those marks, so that the next run draws none.
const (
	Fits Fit = iota
	// SlightlyLow and SlightlyHigh are worth changing only along with a figure that is far off.
	SlightlyLow
	SlightlyHigh
	TooLow
	TooHigh
	// MaybeTooHigh is far above a lower bound, which may be far below the need.
	MaybeTooHigh
)

// Fit judges a request.
func (n Need) Fit(request int64) Fit {
	tiny, worthSaving := thresholds(n.Resource)
	saving := request - n.Request
	isFarAbove := exceeds(request, n.Peak, 2) && saving >= worthSaving
	switch {
	case n.Request == 0:
		return Fits
	case n.Amount >= tiny && exceeds(n.Amount, request, 1.5):
		return TooLow
	case n.Amount >= tiny/2 && exceeds(n.Amount, request, 1.1):
		return SlightlyLow
	case isFarAbove && n.IsLowerBound:
		return MaybeTooHigh
	case isFarAbove:
		return TooHigh
	case !n.IsLowerBound && exceeds(request, n.Peak, 1.5) && saving >= worthSaving/2:
		return SlightlyHigh
	}
	return Fits
}

// thresholds gives the need below which a step is at no risk, and the least saving that is worth an edit.
// The first lies beyond the default stage total, so a step that loses its share of that draws no advice.
func thresholds(r quantity.Resource) (tiny, worthSaving int64) {
	switch r {
	case quantity.CPU:
		return 200, 250
	case quantity.Memory:
		return 160 * quantity.MiB, 128 * quantity.MiB
	default:
		return 512 * quantity.MiB, 512 * quantity.MiB
	}
}

func exceeds(a, b int64, factor float64) bool { return float64(a) > float64(b)*factor }
