package history

import (
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const (
	// maxRunTime bounds a step's time, and with the largest sizes what one run can add to a total.
	maxRunTime = 7 * dayLength
	// maxReasons bounds a day's list of failures. The runner has fewer reasons.
	maxReasons = 40
)

// Totals sums the runs of a pipeline or a step that ended on one day.
type Totals struct {
	// Date is the day's start, in UTC.
	Date time.Time
	// Runs counts stages or the step's runs. UnmeasuredRuns counts those in which a step's CPU or memory was not measured.
	Runs, UnmeasuredRuns int
	// Unmeasured is the part of Reserved that stands for steps with no figure. It is not known to be waste.
	Reserved, Used, Unmeasured quantity.OverTime
	// Failures includes cancellations.
	Failures []Failures
}

// Failures counts the runs that failed for one reason.
type Failures struct {
	Reason string
	Count  int
}

// Day is a pipeline's totals. Stage says what its own fields mean.
type Day struct {
	Totals
	IfApplied, IfUnwritten, IfPeak quantity.OverTime
	Times                          Times
}

// StepDay is a step's totals. Its Reserved is the step's request multiplied by its own time.
type StepDay struct {
	Totals
	Elapsed time.Duration
	// Kills counts the runs that were killed or evicted for their memory.
	Kills int
	Times Times
}

// day counts days since 1970, in UTC.
type day int

const dayLength = 24 * time.Hour

func dayOf(t time.Time) day { return day(t.Unix() / int64(dayLength/time.Second)) }

func (d day) start() time.Time { return time.Unix(int64(d)*int64(dayLength/time.Second), 0).UTC() }

func (t *Totals) totals() *Totals { return t }

// dayFor finds or inserts the totals of a moment's day.
func dayFor[T any, P interface {
	*T
	totals() *Totals
}](days *[]T, moment time.Time) P {
	date := dayOf(moment).start()
	i, found := slices.BinarySearchFunc(*days, date, func(d T, date time.Time) int { return P(&d).totals().Date.Compare(date) })
	if !found {
		*days = slices.Insert(*days, i, *new(T))
		P(&(*days)[i]).totals().Date = date
	}
	return &(*days)[i]
}

func (t *Totals) count(reason string, unmeasured bool) {
	t.Runs++
	if unmeasured {
		t.UnmeasuredRuns++
	}
	switch i := slices.IndexFunc(t.Failures, func(f Failures) bool { return f.Reason == reason }); {
	case reason == Passed:
	case i >= 0:
		t.Failures[i].Count++
	case len(t.Failures) < maxReasons:
		t.Failures = append(t.Failures, Failures{Reason: reason, Count: 1})
	}
}

func (d *Day) add(stage Stage) {
	d.count(stage.Reason, slices.ContainsFunc(stage.Steps, Step.isUnmeasured))
	d.Times = d.Times.Plus(timesOf(stage.Spent, 0, stage.Reason))
	reserved := bounded(stage.Reserved, maxRunTime)
	d.Reserved, d.Used = d.Reserved.Plus(reserved), d.Used.Plus(bounded(stage.Used, maxRunTime))
	d.Unmeasured = d.Unmeasured.Plus(quantity.OverTime{
		CoreSeconds: reserved.CoreSeconds * unmeasuredShare(stage.Steps, quantity.CPU),
		ByteSeconds: reserved.ByteSeconds * unmeasuredShare(stage.Steps, quantity.Memory),
	})
	d.IfApplied = d.IfApplied.Plus(bounded(stage.IfApplied, maxRunTime))
	d.IfUnwritten = d.IfUnwritten.Plus(bounded(stage.IfUnwritten, maxRunTime))
	d.IfPeak = d.IfPeak.Plus(bounded(stage.IfPeak, maxRunTime))
}

// unmeasuredShare weighs steps by their time and request. One that requests nothing weighs its time alone.
func unmeasuredShare(steps []Step, r quantity.Resource) float64 {
	var unmeasured, all float64
	for _, step := range steps {
		weight := step.Elapsed.Seconds() * float64(max(step.Reserved.Get(r), 1))
		all += weight
		if step.lacks(r) {
			unmeasured += weight
		}
	}
	if all == 0 {
		return 0
	}
	return unmeasured / all
}

func (d *StepDay) add(step Step) {
	d.count(step.Reason, step.isUnmeasured())
	d.Times = d.Times.Plus(timesOf(step.Spent, step.Critical, step.Reason))
	reserved := bounded(step.Reserved.For(step.Elapsed), step.Elapsed)
	d.Reserved, d.Used, d.Elapsed = d.Reserved.Plus(reserved), d.Used.Plus(bounded(step.Used, step.Elapsed)), d.Elapsed+step.Elapsed
	if step.lacks(quantity.CPU) {
		d.Unmeasured.CoreSeconds += reserved.CoreSeconds
	}
	if step.lacks(quantity.Memory) {
		d.Unmeasured.ByteSeconds += reserved.ByteSeconds
	}
	if step.TooSmall > 0 {
		d.Kills++
	}
}

func (s Step) lacks(r quantity.Resource) bool {
	return r == quantity.CPU && s.CPU < 0 || r == quantity.Memory && s.Memory < 0
}

func (s Step) isUnmeasured() bool { return s.CPU < 0 || s.Memory < 0 }

// bounded keeps a figure within what the largest step could use in the given time.
func bounded(o quantity.OverTime, d time.Duration) quantity.OverTime {
	limit := quantity.Amounts{CPU: need.MaxCPU, Memory: need.MaxBytes}.For(d)
	return quantity.OverTime{CoreSeconds: within(o.CoreSeconds, limit.CoreSeconds), ByteSeconds: within(o.ByteSeconds, limit.ByteSeconds)}
}

// within gives 0 for what is not a number.
func within(x, limit float64) float64 {
	if x > 0 {
		return min(x, limit)
	}
	return 0
}
