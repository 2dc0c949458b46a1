package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// Prices are those of a core-hour and a GiB-hour, in any currency.
type Prices struct {
	CPU    float64 `json:"core_hour"`
	Memory float64 `json:"gib_hour"`
}

// usualNode weighs CPU against memory where there are no prices: a general-purpose node has 4 GiB for each core.
var usualNode = Prices{CPU: 4, Memory: 1}

// Figures are what some builds add up to.
type Figures struct {
	Builds int   `json:"builds"`
	CPU    Hours `json:"core_hours"`
	Memory Hours `json:"gib_hours"`
	// Cost is nil without prices.
	Cost        *Hours   `json:"cost,omitempty"`
	StepsAtRisk int      `json:"steps_at_risk"`
	Failures    Failures `json:"failures"`
	Time        Time     `json:"time"`
	// Weight is CPU and memory in one figure, for ranks and bars.
	Weight Hours `json:"-"`
}

// Hours are core-hours, GiB-hours, or their cost. Reserved + Unreserved = Used + Waste + Unmeasured.
type Hours struct {
	Reserved float64 `json:"reserved"`
	Used     float64 `json:"used"`
	Waste    float64 `json:"waste"`
	// Unreserved is the use beyond what was reserved.
	Unreserved float64 `json:"unreserved"`
	// Unmeasured is what was reserved for steps whose use is not known.
	Unmeasured float64 `json:"unmeasured"`
	// These are what a setting would save. A negative figure is what it would add. Only pods have them, not steps.
	ApplySaves     float64 `json:"apply_saves"`
	UnwrittenSaves float64 `json:"unwritten_saves"`
	PeakSaves      float64 `json:"peak_saves"`
}

// hoursOf settles the waste of one pipeline or step, so that what another lacks does not hide it.
func hoursOf(reserved, used, unmeasured float64) Hours {
	unmeasured = min(unmeasured, reserved)
	spare := reserved - unmeasured - used
	return Hours{Reserved: reserved, Used: used, Unmeasured: unmeasured, Waste: max(spare, 0), Unreserved: max(-spare, 0)}
}

func (h *Hours) fields() [8]*float64 {
	return [...]*float64{&h.Reserved, &h.Used, &h.Waste, &h.Unreserved, &h.Unmeasured, &h.ApplySaves, &h.UnwrittenSaves, &h.PeakSaves}
}

func (h *Hours) add(other Hours, factor float64) {
	from := other.fields()
	for i, field := range h.fields() {
		*field += *from[i] * factor
	}
}

// round drops the noise of floating point, and keeps a few milliseconds.
func (h *Hours) round() {
	for _, field := range h.fields() {
		*field = math.Round(*field*1e6) / 1e6
		if *field == 0 {
			*field = 0 // not -0
		}
	}
}

// Measured is the part of Reserved whose use is known.
func (h Hours) Measured() float64 { return h.Reserved - h.Unmeasured }

// IsUnknown reports whether something was reserved and none of its use is known.
func (h Hours) IsUnknown() bool { return h.Reserved > 0 && h.Measured() <= 0 && h.Used == 0 }

func (f *Figures) add(other Figures) {
	f.Builds += other.Builds
	f.StepsAtRisk += other.StepsAtRisk
	f.CPU.add(other.CPU, 1)
	f.Memory.add(other.Memory, 1)
	f.Time.add(other.Time)
	for reason, n := range other.Failures {
		f.Failures.add(reason, n)
	}
}

// finish derives the cost and the weight, once all is added up.
func (f *Figures) finish(prices Prices) {
	f.Weight = f.at(cmp.Or(prices, usualNode))
	if prices != (Prices{}) {
		f.Cost = new(f.Weight)
		f.Cost.round()
	}
	f.CPU.round()
	f.Memory.round()
	f.Time.finish()
	if f.Failures == nil {
		f.Failures = Failures{}
	}
}

func (f Figures) at(prices Prices) (sum Hours) {
	sum.add(f.CPU, prices.CPU)
	sum.add(f.Memory, prices.Memory)
	return sum
}

// Failures counts failed builds by reason.
type Failures map[string]int

func (f *Failures) add(reason string, n int) {
	if *f == nil {
		*f = Failures{}
	}
	(*f)[reason] += n
}

// Count adds up all reasons.
func (f Failures) Count() (sum int) {
	for _, n := range f {
		sum += n
	}
	return sum
}

// Reasons has the most frequent first.
func (f Failures) Reasons() []string {
	return slices.SortedFunc(maps.Keys(f), func(a, b string) int { return cmp.Or(f[b]-f[a], cmp.Compare(a, b)) })
}
