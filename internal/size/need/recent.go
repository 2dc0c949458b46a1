package need

import (
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// RecentRuns bounds a Recent, which the history stores. A heavy run that is older has left the Window too.
const RecentRuns = lighterRuns

const (
	// A heavy run needs more than heavyFactor times as much as any usual one.
	heavyFactor = 2
	// maxHeavyFactor is as far as growth and reruns are trusted to take a step.
	maxHeavyFactor = 10
	// Heavy runs are rare if they are at most maxRare, and fewer than the usual ones. A step's first runs can have several by chance.
	maxRare = 4
)

// Recent has the memory of a step's latest runs one by one, to tell rare heavy runs from usual ones. Its zero value has none.
type Recent struct {
	// Runs has the oldest first.
	Runs []RecentRun
	// Failed is the most that the runs since the last passed one call for, and Killed means that one of them was killed.
	Failed int64
	Killed bool
}

// RecentRun is a run that passed, or stands for those that failed between two such.
type RecentRun struct {
	// Amount is in whole MiB.
	Amount int64
	Passed bool
}

// Add takes in what the step's Window does. Passed is also true of a step that was killed, and passed in a rerun.
func (r *Recent) Add(reading Reading, passed bool) {
	amount := quantity.Memory.RoundUp(min(max(reading.Amount, 0), MaxBytes))
	switch {
	case reading.Quality == Bystander:
	case !passed || amount == 0:
		r.Failed, r.Killed = max(r.Failed, amount, RequestAfterKill(reading.TooSmall)), r.Killed || reading.TooSmall > 0
	default:
		if r.Killed || r.Failed > amount {
			// A killed run would have needed at least what the next one did.
			r.Runs = append(r.Runs, RecentRun{Amount: max(r.Failed, amount)})
		}
		runs := append(r.Runs, RecentRun{Amount: amount, Passed: true})
		*r = Recent{Runs: runs[max(len(runs)-RecentRuns, 0):]}
	}
}

// Usual gives the window's need of memory without the rare heavy runs. A run that failed counts until one has passed.
// A kill that a rerun has cured counts only with what that needed.
func (r *Recent) Usual(w *Window) Need {
	n := w.Need(quantity.Memory)
	if !r.HasPassed() {
		return n
	}
	amount, hasRare := r.highestUsual()
	amount = max(amount, r.Failed)
	request := withMargin(quantity.Memory, amount, max(w.LowerBounds.Runs, r.passes()))
	if !hasRare {
		older := (&Window{Exact: w.Exact, LowerBounds: w.LowerBounds}).Need(quantity.Memory)
		amount, request = max(amount, older.Amount), max(request, older.Request)
	}
	n.Amount, n.Peak, n.Request = min(amount, n.Amount), min(amount, n.Peak), min(request, n.Request)
	return n
}

// Measured gives the most memory that a run which passed has needed, but for the rare heavy ones. It has no margin.
func (r *Recent) Measured(w *Window) (amount int64) {
	usual, hasRare := r.highestUsual()
	if !hasRare {
		amount = w.Exact.Highest()
	}
	for _, run := range r.Runs {
		if run.Passed && (!hasRare || run.Amount <= usual) {
			amount = max(amount, run.Amount)
		}
	}
	return min(amount, w.Need(quantity.Memory).Amount)
}

// HasPassed reports whether a run has.
func (r *Recent) HasPassed() bool { return len(r.Runs) > 0 }

func (r *Recent) passes() (count int) {
	for _, run := range r.Runs {
		if run.Passed {
			count++
		}
	}
	return count
}

// highestUsual gives the figure below the lowest gap that has only rare runs above it, or the highest if there is no such gap.
func (r *Recent) highestUsual() (usual int64, hasRare bool) {
	var buffer [RecentRuns]int64
	amounts, highestPassed := buffer[:0], int64(0)
	for _, run := range r.Runs {
		amounts = append(amounts, run.Amount)
		if run.Passed {
			highestPassed = max(highestPassed, run.Amount)
		}
	}
	slices.Sort(amounts)
	count := len(amounts)
	for heavy := min(maxRare, (count-1)/2); heavy > 0; heavy-- {
		usual = amounts[count-heavy-1]
		hasGrown := min(r.Runs[count-1].Amount, r.Runs[count-2].Amount) > usual
		if exceeds(amounts[count-heavy], usual, heavyFactor) && !hasGrown && !exceeds(highestPassed, usual, maxHeavyFactor) {
			return usual, true
		}
	}
	if count == 0 {
		return 0, false
	}
	return amounts[count-1], false
}
