package history

import (
	"fmt"
	"math"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Format is the version of the layout below. Any change to it needs a new one, and
// every release reads all earlier ones. The store's testdata has an entry of each.
const Format = 1

const (
	// MostUsage bounds a pipeline's encoded totals and runs. With its needs, it fits a ConfigMap.
	MostUsage = 384 << 10

	mostCount = 1 << 24
	mostTime  = 100 * 365 * dayLength
)

// Encode gives the two parts that are stored: what sizes depend on, and what reports
// show. It drops the latter's older runs, and then whole steps, until that fits the room.
func (p *Pipeline) Encode(room int) (needs, usage []byte) {
	room, runs := min(room, MostUsage), KeptRuns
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
	c.space(&n.disk)
	list(c, &n.steps, mostSteps, func(c *codec, n *need) {
		c.text(&n.step)
		c.text(&n.image)
		number(c, &n.taught, lastDay)
		c.series(&n.cpu.exact, 1, mostLearnedCPU)
		c.series(&n.cpu.atLeast, 1, mostLearnedCPU)
		c.space(&n.memory)
	})
}

func (c *codec) space(s *space) {
	c.series(&s.exact, quantity.KiB, mostBytes)
	c.series(&s.atLeast, quantity.KiB, mostBytes)
	c.series(&s.kills, quantity.KiB, mostBytes)
	number(c, &s.raises, mostRaises)
}

func (c *codec) series(s *series, unit, most int64) {
	number(c, &s.runs, window)
	list(c, &s.peaks, mostPeaks, func(c *codec, p *peak) {
		set(c, &p.size, c.pass((p.size+unit-1)/unit, most/unit)*unit)
		number(c, &p.age, window-1)
		number(c, &p.day, lastDay)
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
	list(c, &p.Steps, mostSteps, func(c *codec, s *StepHistory) {
		c.text(&s.Name)
		c.text(&s.Image)
		c.flags(&s.Clone)
		list(c, &s.Days, KeptDays+1, func(c *codec, d *StepDay) {
			c.totals(&d.Totals)
			c.duration(&d.Elapsed, mostTime)
			number(c, &d.Kills, mostCount)
		})
		list(c, &s.Runs, KeptRuns, (*codec).run)
	})
}

func (c *codec) totals(t *Totals) {
	set(c, &t.Date, day(c.pass(int64(dayOf(t.Date)), int64(lastDay))).start())
	number(c, &t.Runs, mostCount)
	number(c, &t.UnmeasuredRuns, mostCount)
	c.overTime(&t.Reserved)
	c.overTime(&t.Used)
	c.overTime(&t.Unmeasured)
	list(c, &t.Failures, mostReasons, func(c *codec, f *Failures) {
		c.text(&f.Reason)
		number(c, &f.Count, mostCount)
	})
}

// overTime allows a thousand of the largest steps, all day long.
func (c *codec) overTime(o *quantity.OverTime) {
	const seconds = 1000 * float32(dayLength/time.Second)
	c.total(&o.CoreSeconds, mostCPU/1000*seconds)
	c.total(&o.ByteSeconds, float32(mostBytes)*seconds)
}

func (c *codec) run(r *Run) {
	passed := r.Reason == Passed
	c.flags(&passed, &r.Teaches, &r.CPUAtLeast, &r.MemoryAtLeast)
	if passed {
		set(c, &r.Reason, Passed)
	} else {
		c.text(&r.Reason)
	}
	number(c, &r.Build, math.MaxInt64)
	c.moment(&r.Ended)
	c.duration(&r.Elapsed, longestRun)
	for _, amounts := range [...]*quantity.Amounts{&r.Written, &r.Reserved, &r.Limit} {
		number(c, &amounts.CPU, mostCPU)
		c.size(&amounts.Memory)
	}
	c.measured(&r.CPU, 1, mostCPU)
	c.measured(&r.Memory, quantity.KiB, mostBytes)
	c.size(&r.TooSmall)
}
