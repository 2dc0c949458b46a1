package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// Number writes hours or money briefly. A figure below 0.1 keeps two digits, down to five places,
// as a short build takes only thousandths of an hour.
func Number(n float64) string {
	switch {
	case n == 0:
		return "0"
	case n < 0.000005:
		return "<0.00001"
	case n < 0.0995:
		return strconv.FormatFloat(n, 'f', min(1-int(math.Floor(math.Log10(n/0.995))), 5), 64)
	case n < 9.995:
		return strconv.FormatFloat(n, 'f', 2, 64)
	case n < 99.95:
		return strconv.FormatFloat(n, 'f', 1, 64)
	case n < 99_999.5:
		return Count(int(math.Round(n)))
	case n < 9_999_500:
		return Count(int(math.Round(n/1e3))) + "k"
	case n < 9_999_500_000:
		return Count(int(math.Round(n/1e6))) + "M"
	}
	return strconv.FormatFloat(n, 'e', 0, 64)
}

// Count writes a number with commas between its thousands.
func Count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}

// Counted writes "1 build" or "2 builds".
func Counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return Count(n) + " " + noun
}

// Percent writes a part of a whole. It never rounds something to nothing.
func Percent(part, whole float64) string {
	switch {
	case part <= 0 || whole <= 0:
		return "0%"
	case part/whole < 0.005:
		return "<1%"
	}
	return fmt.Sprintf("%.0f%%", 100*part/whole)
}

// Known writes the use or the waste of these hours, or a question mark if nothing was measured.
func (h Hours) Known(n float64) string {
	if h.IsUnknown() {
		return "?"
	}
	return Number(n)
}

// Rank writes the figure that a row is ranked by: the cost of its waste, or else its share of all waste.
func (r *Row) Rank() string {
	switch {
	case r.Weight.IsUnknown():
		return "?"
	case r.Cost != nil:
		return Number(r.Cost.Waste)
	}
	return Percent(r.Share, 1)
}

// Change is what one setting would do to the pods' reservations.
type Change struct {
	// Name is one word, and Setting says what to set.
	Name, Setting string
	// CPU, Memory and Cost are as in "12 core-hours less". Cost is empty without prices.
	CPU, Memory, Cost string
	// Percent is the signed change of the weight.
	Percent string
	Saves   bool
}

// Changes gives the effect of each setting that the history can foretell.
func (f Figures) Changes() []Change {
	return []Change{
		f.change("apply", "learn: apply, where it is turned off", func(h Hours) float64 { return h.ApplySaves }),
		f.change("unwritten", "learn: apply, with the written requests removed", func(h Hours) float64 { return h.UnwrittenSaves }),
		f.change("peak", "reserve: peak", func(h Hours) float64 { return h.PeakSaves }),
	}
}

func (f Figures) change(name, setting string, saving func(Hours) float64) Change {
	c := Change{Name: name, Setting: setting, Percent: "0%", Saves: saving(f.Weight) > 0}
	c.CPU, c.Memory = lessOrMore(saving(f.CPU), "core-hours"), lessOrMore(saving(f.Memory), "GiB-hours")
	if percent := math.Round(-100 * saving(f.Weight) / f.Weight.Reserved); f.Weight.Reserved > 0 && percent != 0 {
		c.Percent = fmt.Sprintf("%+.0f%%", percent)
	}
	switch {
	case f.Cost == nil || saving(*f.Cost) == 0:
	case c.Saves:
		c.Cost = "saves " + Number(saving(*f.Cost))
	default:
		c.Cost = "costs " + Number(-saving(*f.Cost))
	}
	return c
}

func lessOrMore(saved float64, unit string) string {
	switch {
	case saved > 0:
		return Number(saved) + " " + unit + " less"
	case saved < 0:
		return Number(-saved) + " " + unit + " more"
	}
	return "the same " + unit
}

// String lists the reasons with their counts, the most frequent first.
func (f Failures) String() string { return strings.Join(f.counted(), ", ") }

func (f Failures) counted() (parts []string) {
	for _, reason := range f.Reasons() {
		parts = append(parts, Count(f[reason])+" "+text.Label(reason))
	}
	return parts
}
