package history

import (
	"fmt"
	"math"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Format is the version of the layout below. Any change to it needs a new one, and
// every release reads all earlier ones. The store's testdata has an entry of each.
const Format = 1

const (
	// MaxUsage bounds a pipeline's encoded totals and runs. With its needs, it fits a ConfigMap.
	MaxUsage = 384 << 10

	maxCount = 1 << 24
	maxTime  = 100 * 365 * dayLength
)

// Encode gives the two parts that are stored: what sizes depend on, and what reports
// show. It drops the latter's older runs, and then whole steps, until that fits the room.
func (p *Pipeline) Encode(room int) (needs, usage []byte) {
	room, runs := min(room, MaxUsage), KeptRuns
	for usage = encode(p.usageLayout); len(usage) > room && len(p.Steps) > 0; usage = encode(p.usageLayout) {
		if runs == 1 {
			p.keepSteps(len(p.Steps) * 9 / 10)
		}
		runs = max(runs/2, 1)
		for i := range p.Steps {
			p.Steps[i].Runs = last(p.Steps[i].Runs, runs)
		}
	}
	return encode(p.needs.layout), usage
}

// DecodeNeeds reads what sizes depend on. After an error, p is as it was.
func (p *Pipeline) DecodeNeeds(data []byte) error {
	var read needs
	if err := decode(data, read.layout); err != nil {
		return fmt.Errorf("its needs cannot be read: %w", err)
	}
	p.needs = read
	return nil
}

// DecodeUsage reads what reports show. After an error, p is as it was.
func (p *Pipeline) DecodeUsage(data []byte) error {
	read := Pipeline{Key: p.Key, needs: p.needs}
	if err := decode(data, read.usageLayout); err != nil {
		return fmt.Errorf("its totals cannot be read: %w", err)
	}
	*p = read
	return nil
}

func (n *needs) layout(c *codec) {
	number(c, &n.taught, lastDay)
	c.window(&n.disk)
	list(c, &n.steps, maxSteps, func(c *codec, n *stepNeeds) {
		c.text(&n.step)
		c.text(&n.image)
		number(c, &n.taught, lastDay)
		c.series(&n.cpu.Exact, 1, maxLearnedCPU)
		c.series(&n.cpu.LowerBounds, 1, maxLearnedCPU)
		c.window(&n.memory)
	})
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

func (p *Pipeline) usageLayout(c *codec) {
	c.moment(&p.Updated)
	for _, ids := range []*[]int64{&p.taughtBy, &p.countedFor} {
		list(c, ids, keptIDs, func(c *codec, id *int64) { number(c, id, math.MaxInt64) })
	}
	list(c, &p.Days, KeptDays+1, func(c *codec, d *Day) {
		c.totals(&d.Totals)
		c.overTime(&d.IfApplied)
		c.overTime(&d.IfUnwritten)
		c.overTime(&d.IfPeak)
	})
	list(c, &p.Steps, maxSteps, func(c *codec, s *StepHistory) {
		c.text(&s.Name)
		c.text(&s.Image)
		c.flags(&s.Clone)
		list(c, &s.Days, KeptDays+1, func(c *codec, d *StepDay) {
			c.totals(&d.Totals)
			c.duration(&d.Elapsed, maxTime)
			number(c, &d.Kills, maxCount)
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
	c.flags(&passed, &ofBranch, &r.CPUAtLeast, &isLowerBound)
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
	set(c, &r.Quality, r.storedQuality(passed, isLowerBound))
}

// storedQuality reads a run's quality back from the format, which keeps less of it:
// a service that was cut short comes back as partial, and a bystander as cut short.
func (r *Run) storedQuality(passed, isLowerBound bool) need.Quality {
	switch {
	case r.TooSmall > 0 && r.Limit.Memory > 0 && r.TooSmall >= r.Limit.Memory:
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
