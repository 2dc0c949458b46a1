package need

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// The history stores windows, so these bounds are part of its format.
const (
	// WindowRuns is how many runs a peak counts for.
	WindowRuns = 100
	// MaxPeaks bounds a Series.
	MaxPeaks = 12
	// MaxRaises is the number of kills after which a further raise needs a measurement.
	// Otherwise each kill of a step that is not measured would raise the size that the last one led to.
	MaxRaises = 3
)

// A peak is forgotten early once so many later runs have all needed a third less.
const (
	lighterRuns      = 20
	lighterRunsIfOld = 5
	oldAfterDays     = 30
)

// Window is what a step's latest runs show of one resource. Its zero value has no run.
type Window struct {
	// LowerBounds are kept apart, so that they never age a figure that was measured in full.
	Exact, LowerBounds Series
	// Kills has the sizes that were too small. Raises counts the kills since it was last empty.
	Kills  Series
	Raises int
}

// Add takes in a run's Demand. Today counts days from any fixed one.
// Only a complete run ages the others, so no other can lower the need.
func (w *Window) Add(r Reading, today int) {
	amount := min(r.Amount, MaxBytes)
	switch {
	case r.TooSmall > 0:
		w.addKill(r, today)
		return
	case r.Quality == Bystander:
		return
	case !r.Quality.IsComplete():
		w.LowerBounds.raise(amount, today)
		return
	case amount <= 0:
		// metrics-server measures only a long run, which may be an outlier, so the short ones must age that.
		w.LowerBounds.age(0, today)
	case r.Quality == Partial:
		w.LowerBounds.count(amount, today)
	default:
		w.Exact.count(amount, today)
		w.LowerBounds.count(0, today)
	}
	w.Kills.count(0, today)
	if len(w.Kills.Peaks) == 0 {
		w.Kills, w.Raises = Series{}, 0
	}
}

func (w *Window) addKill(r Reading, today int) {
	tooSmall := r.TooSmall
	if w.Raises >= MaxRaises && r.Quality != KilledAtLimit {
		tooSmall = min(tooSmall, max(w.Kills.Highest(), r.Amount))
	}
	w.Kills.raise(min(tooSmall, MaxBytes), today)
	w.Raises = min(w.Raises+1, MaxRaises)
	if r.Amount > r.TooSmall { // the step ran again, and got further
		w.LowerBounds.raise(min(r.Amount, MaxBytes), today)
	}
}

// Raise takes in a run that may raise the need, but must never lower it.
func (w *Window) Raise(r Reading, today int) {
	if r.Quality.IsComplete() {
		r.Quality = CutShort
	}
	w.Add(r, today)
}

// Clone gives a window that shares nothing with w.
func (w Window) Clone() Window {
	w.Exact.Peaks, w.LowerBounds.Peaks, w.Kills.Peaks = slices.Clone(w.Exact.Peaks), slices.Clone(w.LowerBounds.Peaks), slices.Clone(w.Kills.Peaks)
	return w
}

// Need gives what the window's runs add up to.
func (w *Window) Need(r quantity.Resource) Need {
	exact, bound, killed := w.Exact.Highest(), w.LowerBounds.Highest(), w.Kills.Highest()
	amount := max(exact, bound, killed)
	return Need{
		Resource: r, Amount: amount, Peak: amount, IsLowerBound: exact == 0,
		Request: max(withMargin(r, exact, w.Exact.Runs), withMargin(r, bound, w.LowerBounds.Runs), RequestAfterKill(killed)),
	}
}

// Need gives what this reading alone shows.
func (r Reading) Need(resource quantity.Resource) Need {
	var w Window
	w.Add(r, 0)
	return w.Need(resource)
}

// Series keeps the highest figure of a sliding window of runs.
type Series struct {
	// Runs counts the complete runs in the window.
	Runs int
	// Peaks go from the oldest, which is the highest, to the newest.
	Peaks []Peak
}

// Peak is a run that needed more than any after it. No other run can ever be the window's highest.
type Peak struct {
	Amount int64
	// Age counts the complete runs since.
	Age, Day int
}

// Highest gives the window's highest figure, or 0.
func (s *Series) Highest() int64 { return s.highestOf(WindowRuns) }

func (s *Series) highestOf(latestRuns int) int64 {
	for _, p := range s.Peaks {
		if p.Age < latestRuns {
			return p.Amount
		}
	}
	return 0
}

// raise notes a figure, and ages no other.
func (s *Series) raise(amount int64, today int) {
	if amount <= 0 {
		return
	}
	s.Peaks = append(slices.DeleteFunc(s.Peaks, func(p Peak) bool { return p.Amount <= amount }), Peak{Amount: amount, Day: today})
	if len(s.Peaks) > MaxPeaks {
		s.mergeClosest()
	}
}

// mergeClosest lets a peak stand in for the next, which errs on the high side. It picks the two that cover the fewest runs.
func (s *Series) mergeClosest() {
	covered := func(i int) int { return s.Peaks[i-2].Age - s.Peaks[i].Age }
	closest := 2
	for i := 3; i < len(s.Peaks); i++ {
		if covered(i) < covered(closest) {
			closest = i
		}
	}
	s.Peaks[closest].Amount = s.Peaks[closest-1].Amount
	s.Peaks = slices.Delete(s.Peaks, closest-1, closest)
}

// count notes a figure, ages the others, and narrows the margin.
func (s *Series) count(amount int64, today int) {
	s.Runs = min(s.Runs+1, WindowRuns)
	s.age(amount, today)
}

// age notes a figure and ages the others.
func (s *Series) age(amount int64, today int) {
	for i := range s.Peaks {
		s.Peaks[i].Age++
	}
	s.raise(amount, today)
	recent, veryRecent := s.highestOf(lighterRuns), s.highestOf(lighterRunsIfOld)
	s.Peaks = slices.DeleteFunc(s.Peaks, func(p Peak) bool {
		thirdLess := p.Amount * 2 / 3
		return p.Age >= WindowRuns ||
			p.Age >= lighterRuns && recent <= thirdLess ||
			p.Age >= lighterRunsIfOld && veryRecent <= thirdLess && today-p.Day >= oldAfterDays
	})
}
