package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// Verdict judges a step's present size by its recent runs.
type Verdict string

// The verdicts, from the most urgent. The first two count as a step at risk.
const (
	Killed     Verdict = "killed"
	AtRisk     Verdict = "at_risk"
	TooLarge   Verdict = "too_large"
	TooSmall   Verdict = "too_small"
	Unmeasured Verdict = "unmeasured"
	Fine       Verdict = "fine"
)

var byUrgency = []Verdict{Killed, AtRisk, TooLarge, TooSmall, Unmeasured, Fine}

func (v Verdict) urgency() int { return -slices.Index(byUrgency, v) }

func (v Verdict) isRisk() bool { return v == Killed || v == AtRisk }

// Words is the verdict for people to read.
func (v Verdict) Words() string {
	if v == Unmeasured {
		return "not measured"
	}
	return strings.ReplaceAll(string(v), "_", " ")
}

// Size is CPU in millicores and memory in bytes. A figure that is not set or not known is 0.
type Size struct {
	CPU    int64 `json:"cpu_millicores,omitempty"`
	Memory int64 `json:"memory_bytes,omitempty"`
}

func sizeOf(a quantity.Amounts) Size { return Size{a.CPU, a.Memory} }

func (s Size) amounts() quantity.Amounts { return quantity.Amounts{CPU: s.CPU, Memory: s.Memory} }

// Advice is the judgement of a step's size.
type Advice struct {
	// Reserves and Limit are its present size.
	Reserves Size    `json:"reserves"`
	Limit    Size    `json:"limit"`
	Needs    Size    `json:"needs"`
	Verdict  Verdict `json:"verdict"`
	Why      string  `json:"why"`
	Write    Write   `json:"write,omitzero"`
}

// Write has only the figures that should change.
type Write struct {
	Requests Size   `json:"requests"`
	Limits   Size   `json:"limits"`
	YAML     string `json:"yaml"`
}

// Brief gives each change from the old figure to the new.
func (a Advice) Brief() (changes []string) {
	add := func(what string, r quantity.Resource, old, proposed int64) {
		if proposed > 0 {
			changes = append(changes, fmt.Sprintf("%s %s → %s", what, r.Format(old), r.Format(proposed)))
		}
	}
	add("cpu", quantity.CPU, a.Reserves.CPU, a.Write.Requests.CPU)
	add("memory", quantity.Memory, a.Reserves.Memory, a.Write.Requests.Memory)
	add("limit", quantity.Memory, a.Limit.Memory, a.Write.Limits.Memory)
	return changes
}

const (
	// A kill shows only that the need is higher.
	afterKill = 1.5
	// A shorter step gains too little from more CPU.
	shortStep = 10 * time.Second
)

// evidence is what a step's recent runs show.
type evidence struct {
	// last has the present size. It is a pull request's run only if all are.
	last history.Run
	// cpu is the 90th percentile of the need, and memory its highest. periodMemory is the highest in the period.
	cpu, memory, periodMemory int64
	periodRuns                int
	// whole means that a run passed and was measured in full. Without one, the need may be any higher.
	whole bool
	// wholeCPU is the same for CPU, of which cgroup v1 shows only a lower bound.
	wholeCPU bool
	// kills are those of the period that the present size has not cured, and killedAt is the largest size among them.
	kills    int
	killedAt int64
	// killingLimit is the highest limit at which one of them died, or 0.
	killingLimit int64
}

func weigh(runs []history.Run, since time.Time) evidence {
	e := evidence{last: runs[len(runs)-1], memory: -1}
	for _, run := range runs {
		if run.Teaches {
			e.last = run
		}
	}
	var cpus, wholeCPUs []int64
	for _, run := range runs {
		if !run.Teaches && (run.Written != e.last.Written || run.Limit != e.last.Limit) {
			continue // a pull request's trial of another size says nothing of this one
		}
		passed := run.Reason == history.Passed
		e.memory = max(e.memory, run.Memory)
		if run.TooSmall > 0 {
			e.memory = max(e.memory, run.TooSmall)
		}
		e.whole = e.whole || passed && run.Memory >= 0 && !run.MemoryAtLeast
		if passed && run.CPU >= 0 {
			cpus = append(cpus, run.CPU)
			if !run.CPUAtLeast {
				wholeCPUs = append(wholeCPUs, run.CPU)
			}
		}
		if run.Ended.Before(since) {
			continue
		}
		e.periodRuns, e.periodMemory = e.periodRuns+1, max(e.periodMemory, run.Memory)
		if atLimit := run.Limit.Memory > 0 && run.TooSmall >= run.Limit.Memory; run.TooSmall > 0 && !e.isCured(run, atLimit) {
			e.kills, e.killedAt = e.kills+1, max(e.killedAt, run.TooSmall)
			if atLimit {
				e.killingLimit = max(e.killingLimit, run.Limit.Memory)
			}
		}
	}
	e.cpu, e.wholeCPU = max(percentile90(cpus), percentile90(wholeCPUs)), len(wholeCPUs) > 0
	return e
}

// percentile90 gives -1 for no figures.
func percentile90(figures []int64) int64 {
	slices.Sort(figures)
	if len(figures) > 0 {
		return figures[len(figures)*9/10]
	}
	return -1
}

// isLowerBound reports whether the need may be any higher than what was measured.
func (e evidence) isLowerBound(r quantity.Resource) bool {
	return !e.whole || r == quantity.CPU && !e.wholeCPU
}

// isCured reports whether the figure that a run died of has been raised since.
func (e evidence) isCured(killed history.Run, atLimit bool) bool {
	if atLimit {
		return e.last.Limit.Memory == 0 || e.last.Limit.Memory > killed.TooSmall
	}
	return e.last.Reserved.Memory > max(killed.TooSmall, killed.Reserved.Memory)
}

// finding is the judgement of one resource. Its request is 0 if there is nothing to write.
type finding struct {
	verdict Verdict
	why     string
	request int64
}

func advise(step *history.StepHistory, since time.Time) Advice {
	if len(step.Runs) == 0 {
		return Advice{Verdict: Unmeasured, Why: "The history has none of its runs."}
	}
	e := weigh(step.Runs, since)
	a := Advice{Reserves: sizeOf(e.last.Reserved), Limit: sizeOf(e.last.Limit), Needs: Size{max(e.cpu, 0), max(e.memory, 0)}}
	memory, cpu := e.judgeMemory(), e.judgeCPU()
	a.Verdict = slices.MaxFunc([]Verdict{memory.verdict, cpu.verdict}, func(a, b Verdict) int { return a.urgency() - b.urgency() })
	a.Why = strings.TrimSpace(memory.why + " " + cpu.why)
	switch {
	case a.Verdict != Fine:
	case e.cpu < 0 && e.memory < 0:
		a.Verdict, a.Why = Unmeasured, "What it uses was not measured."
	case !e.whole:
		a.Why = "It has used no more than its size allows for. No run has both passed and been measured in full, so no smaller size is proposed."
	case e.cpu >= 0 && usage.IsTooHigh(quantity.CPU, a.Reserves.CPU, e.cpu):
		a.Why = e.compare(quantity.CPU, e.cpu) + ". Its node does not show how long it waited for a core, so no less is proposed."
	default:
		a.Why = "What it reserves is close enough to what it needs."
	}
	a.Write.Requests = Size{cpu.request, memory.request}
	if a.Limit.Memory > 0 && memory.request > a.Limit.Memory {
		a.Write.Limits.Memory = memory.request
	}
	if a.Write == (Write{}) {
		return a
	}
	a.Write.YAML = usage.YAML(a.Write.Requests.amounts(), a.Write.Limits.amounts())
	if step.Clone {
		a.Write.YAML = "clone: {" + a.Write.YAML + "}"
	}
	return a
}

func (e evidence) judgeMemory() finding {
	const r = quantity.Memory
	reserved := e.last.Reserved.Memory
	switch {
	case e.kills > 0:
		where, more := "at "+About(r, e.killedAt), usage.RequestFor(r, max(int64(float64(e.killedAt)*afterKill), e.periodMemory))
		if e.killingLimit > 0 {
			where = "at its limit of " + r.Format(e.killingLimit)
		}
		return finding{Killed, fmt.Sprintf("It ran out of memory %s in %s.", where, e.killedBuilds()), max(more, reserved)}
	case usage.IsTooLow(r, reserved, e.periodMemory):
		return e.raise(r, e.periodMemory, AtRisk, "so it may be evicted")
	}
	return e.lower(r, e.memory)
}

func (e evidence) killedBuilds() string {
	if e.periodRuns == 1 {
		return "its last build"
	}
	return fmt.Sprintf("%d of its last %d builds", e.kills, e.periodRuns)
}

func (e evidence) judgeCPU() finding {
	if e.last.Elapsed >= shortStep && usage.IsTooLow(quantity.CPU, e.last.Reserved.CPU, e.cpu) {
		return e.raise(quantity.CPU, e.cpu, TooSmall, "so it is slow on a busy node")
	}
	return e.lower(quantity.CPU, e.cpu)
}

func (e evidence) raise(r quantity.Resource, need int64, verdict Verdict, outcome string) finding {
	f := finding{verdict, e.compare(r, need) + ", " + outcome + ".", usage.RequestFor(r, need)}
	if limit := e.last.Limit.CPU; r == quantity.CPU && limit > 0 {
		f.request = min(f.request, limit)
	}
	if written := e.last.Written.Get(r); written > e.last.Reserved.Get(r) {
		f.why, f.request = f.why+fmt.Sprintf(" It requests %s, which a maximum or a limit lowers.", r.Format(written)), 0
	} else if f.request <= e.last.Reserved.Get(r) {
		return finding{verdict: Fine}
	}
	return f
}

func (e evidence) lower(r quantity.Resource, need int64) finding {
	reserved := e.last.Reserved.Get(r)
	if need < 0 || e.isLowerBound(r) || !usage.IsTooHigh(r, reserved, need) {
		return finding{verdict: Fine}
	}
	f := finding{TooLarge, e.compare(r, need) + ".", usage.RequestFor(r, need)}
	// A lower request would change nothing where a minimum or the stage total makes the figure.
	if e.last.Written.Get(r) < reserved {
		f.why, f.request = f.why+" That comes from a default, a minimum, the stage total or learning, not from the step.", 0
	}
	return f
}

func (e evidence) compare(r quantity.Resource, need int64) string {
	name, amount := string(r), About(r, need)
	if r == quantity.CPU {
		name = "CPU"
	}
	if e.isLowerBound(r) {
		amount = "at least " + amount
	}
	return fmt.Sprintf("It needs %s of %s and reserves %s", amount, name, About(r, e.last.Reserved.Get(r)))
}

// About writes a figure roughly, for a reader to compare with another.
func About(r quantity.Resource, n int64) string {
	switch {
	case r == quantity.CPU:
		return r.Format(n)
	case n >= quantity.GiB:
		return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(n)/float64(quantity.GiB)), ".0") + "GiB"
	}
	return fmt.Sprintf("%dMiB", (n+quantity.MiB-1)/quantity.MiB)
}
