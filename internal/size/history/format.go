package history

import (
	"math"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Format is the version of the layout below. Any change to it needs a new one, and
// every release reads all earlier ones. The store's testdata has an entry of each.
const Format = 3

const (
	maxCount = 1 << 24
	maxTime  = 100 * 365 * dayLength
)

func classesLayout(classes *[]*needs, format int) func(*codec) {
	return func(c *codec) {
		list(c, classes, maxClasses, func(c *codec, n **needs) {
			if c.reading {
				*n = &needs{}
			}
			number(c, &(*n).class.Kind, Fork)
			c.flags(&(*n).class.ColdCache)
			(*n).layout(c, format)
		})
	}
}

// layout is all of the needs in format 1, which had one class.
func (n *needs) layout(c *codec, format int) {
	number(c, &n.taught, lastDay)
	c.window(&n.disk)
	list(c, &n.steps, maxSteps, func(c *codec, n *stepNeeds) {
		c.text(&n.id.Name)
		c.text(&n.id.Image)
		number(c, &n.taught, lastDay)
		c.series(&n.cpu.Exact, 1, maxLearnedCPU)
		c.series(&n.cpu.LowerBounds, 1, maxLearnedCPU)
		c.window(&n.memory)
		if format >= 2 {
			number(c, &n.id.Fingerprint, maxFingerprint)
			number(c, &n.follows, followRuns)
			c.recent(&n.recent)
		}
	})
	if format >= 2 {
		number(c, &n.ceiling.found, lastDay)
		number(c, &n.ceiling.CPU, need.MaxCPU)
		c.size(&n.ceiling.Memory)
		c.size(&n.ceiling.Storage)
	}
}

// recent has a run as one number: twice its MiB, and 1 more if it failed.
func (c *codec) recent(r *need.Recent) {
	list(c, &r.Runs, need.RecentRuns, func(c *codec, run *need.RecentRun) {
		stored := 2 * (run.Amount / quantity.MiB)
		if !run.Passed {
			stored++
		}
		stored = c.pass(stored, 2*need.MaxBytes/quantity.MiB+1)
		set(c, run, need.RecentRun{Amount: stored / 2 * quantity.MiB, Passed: stored%2 == 0})
	})
	c.size(&r.Failed)
	c.flags(&r.Killed)
}

func (c *codec) window(w *need.Window) {
	c.series(&w.Exact, quantity.KiB, need.MaxBytes)
	c.series(&w.LowerBounds, quantity.KiB, need.MaxBytes)
	c.series(&w.Kills, quantity.KiB, need.MaxBytes)
	number(c, &w.Raises, need.MaxRaises)
}

func (c *codec) series(s *need.Series, unit, limit int64) {
	number(c, &s.Runs, need.WindowRuns)
	list(c, &s.Peaks, need.MaxPeaks, func(c *codec, p *need.Peak) {
		set(c, &p.Amount, c.pass((p.Amount+unit-1)/unit, limit/unit)*unit)
		number(c, &p.Age, need.WindowRuns-1)
		number(c, &p.Day, int(lastDay))
	})
}

func (p *Pipeline) usageLayout(c *codec, format int) {
	c.moment(&p.Updated)
	for _, ids := range []*[]int64{&p.taughtBy, &p.countedFor} {
		list(c, ids, keptIDs, func(c *codec, id *int64) { number(c, id, math.MaxInt64) })
	}
	list(c, &p.Days, KeptDays+1, func(c *codec, d *Day) {
		c.totals(&d.Totals)
		c.overTime(&d.IfApplied)
		c.overTime(&d.IfUnwritten)
		c.overTime(&d.IfPeak)
		if format >= 3 {
			c.times(&d.Times)
		}
	})
	list(c, &p.Steps, maxSteps, func(c *codec, s *StepHistory) {
		c.text(&s.Name)
		c.text(&s.Image)
		c.flags(&s.Clone)
		list(c, &s.Days, KeptDays+1, func(c *codec, d *StepDay) {
			c.totals(&d.Totals)
			c.duration(&d.Elapsed, maxTime)
			number(c, &d.Kills, maxCount)
			if format >= 3 {
				c.times(&d.Times)
			}
		})
		list(c, &s.Runs, KeptRuns, (*codec).run)
	})
}

func (c *codec) totals(t *Totals) {
	set(c, &t.Date, day(c.pass(int64(dayOf(t.Date)), int64(lastDay))).start())
	number(c, &t.Runs, maxCount)
	number(c, &t.UnmeasuredRuns, maxCount)
	c.overTime(&t.Reserved)
	c.overTime(&t.Used)
	c.overTime(&t.Unmeasured)
	list(c, &t.Failures, maxReasons, func(c *codec, f *Failures) {
		c.text(&f.Reason)
		number(c, &f.Count, maxCount)
	})
}

// overTime allows a thousand of the largest steps, all day long.
func (c *codec) overTime(o *quantity.OverTime) {
	const seconds = 1000 * float32(dayLength/time.Second)
	c.total(&o.CoreSeconds, need.MaxCPU/1000*seconds)
	c.total(&o.ByteSeconds, float32(need.MaxBytes)*seconds)
}

func (c *codec) run(r *Run) {
	passed, ofBranch, isLowerBound := r.Reason == Passed, !r.FromPullRequest, r.Quality != need.Exact
	hasFiles := r.Files > 0
	c.flags(&passed, &ofBranch, &r.CPUAtLeast, &isLowerBound, &r.Applied, &hasFiles) // format 1 never sets the last two
	set(c, &r.FromPullRequest, !ofBranch)
	if passed {
		set(c, &r.Reason, Passed)
	} else {
		c.text(&r.Reason)
	}
	number(c, &r.Build, math.MaxInt64)
	c.moment(&r.Ended)
	c.duration(&r.Elapsed, maxRunTime)
	for _, amounts := range [...]*quantity.Amounts{&r.Written, &r.Reserved, &r.Limit} {
		number(c, &amounts.CPU, need.MaxCPU)
		c.size(&amounts.Memory)
	}
	c.measured(&r.CPU, 1, need.MaxCPU)
	c.measured(&r.Memory, quantity.KiB, need.MaxBytes)
	c.size(&r.TooSmall)
	if hasFiles {
		c.size(&r.Files)
	}
	set(c, &r.Quality, r.storedQuality(passed, isLowerBound))
}

// storedQuality reads a run's quality back from the format, which keeps less of it:
// a service that was cut short comes back as partial, and a bystander as cut short.
func (r *Run) storedQuality(passed, isLowerBound bool) need.Quality {
	switch {
	case r.TooSmall > 0 && r.Limit.Memory > 0 && r.TooSmall >= r.Limit.Memory+r.Files:
		return need.KilledAtLimit
	case r.TooSmall > 0:
		return need.KilledByNode
	case !passed:
		return need.CutShort
	case isLowerBound:
		return need.Partial
	}
	return need.Exact
}
