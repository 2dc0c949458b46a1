package report

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// finding is the judgement of one resource. Its request and limit are 0 if there is nothing to write.
type finding struct {
	verdict        Verdict
	why            string
	request, limit int64
}

func advise(p *history.Pipeline, step *history.StepHistory, since time.Time) Advice {
	if len(step.Runs) == 0 {
		return Advice{Verdict: Unmeasured, Why: "The history has none of its runs."}
	}
	present := step.Present()
	cpuNeed, memoryNeed := p.Needs(step)
	a := Advice{Reserves: sizeOf(present.Reserved), Limit: sizeOf(present.Limit), Needs: Size{cpuNeed.Peak, memoryNeed.Peak}}
	if cpuNeed.Request == 0 && memoryNeed.Request == 0 {
		a.Verdict, a.Why = Unmeasured, "What it uses was not measured."
		return a
	}
	memory, cpu := judgeMemory(present, memoryNeed, recentRuns(step, since)), judge(present, cpuNeed)
	memory, cpu = memory.unlessLearned(step, quantity.Memory), cpu.unlessLearned(step, quantity.CPU)
	a.Verdict = memory.verdict
	if cpu.verdict.urgency() > a.Verdict.urgency() {
		a.Verdict = cpu.verdict
	}
	// Where memory is in doubt, so is CPU, for the same reason.
	if cpu.verdict == Unknown && memoryNeed.IsLowerBound && memoryNeed.Request > 0 {
		cpu.why = ""
	}
	a.Why = cmp.Or(strings.TrimSpace(memory.why+" "+cpu.why), "What it reserves is close enough to what it needs, or too little to be worth a change.")
	a.Proposal = propose(step, present, Size{cpu.request, memory.request}, memory.limit)
	return a
}

// unlessLearned drops the finding that a learned size is too small, as the heavy runs may be rare, or those of other
// builds with sizes of their own. It stands if the last two runs both needed far more than they had.
func (f finding) unlessLearned(step *history.StepHistory, r quantity.Resource) finding {
	present := step.Present()
	if f.verdict != AtRisk && f.verdict != TooSmall || !present.Applied || present.Written.Get(r) > 0 {
		return f
	}
	for _, run := range step.Runs[max(len(step.Runs)-2, 0):] {
		if run.Need(r).Fit(run.Reserved.Get(r)) != need.TooLow {
			return finding{verdict: Fine}
		}
	}
	return f
}

func propose(step *history.StepHistory, present *history.Run, requests Size, limit int64) Proposal {
	if requests == (Size{}) {
		return Proposal{}
	}
	p := Proposal{Requests: requests}
	limit = max(limit, requests.Memory)
	if present.Limit.Memory > 0 && limit > present.Limit.Memory {
		p.Limits.Memory = limit
	}
	p.YAML = usage.YAML(p.Requests.amounts(), p.Limits.amounts())
	if step.Clone {
		p.YAML = "clone: {" + p.YAML + "}"
	}
	return p
}

// recent sums up the runs that say whether a step is at risk now.
type recent struct {
	runs int
	// memory is the most that one of them used.
	memory int64
	// kills counts those that the present size has not cured, and worstKill is the one at the largest size.
	kills     int
	worstKill *history.Run
	// killingLimit is the highest limit at which one of them died, or 0.
	killingLimit int64
}

// recentRuns takes those of the period. If none of them is complete it goes back
// to one that is, as nothing else shows that a kill is past.
func recentRuns(step *history.StepHistory, since time.Time) (r recent) {
	var lastComplete time.Time
	for run := range step.RunsAtPresentSize() {
		if run.Quality.IsComplete() {
			lastComplete = run.Ended
		}
	}
	if lastComplete.Before(since) {
		since = lastComplete
	}
	present := step.Present()
	for run := range step.RunsAtPresentSize() {
		if !run.Ended.Before(since) {
			r.add(run, present)
		}
	}
	return r
}

func (r *recent) add(run, present *history.Run) {
	r.runs, r.memory = r.runs+1, max(r.memory, run.Memory)
	if run.TooSmall == 0 || isCured(run, present) {
		return
	}
	r.kills++
	if r.worstKill == nil || run.TooSmall > r.worstKill.TooSmall {
		r.worstKill = run
	}
	if run.Quality == need.KilledAtLimit {
		r.killingLimit = max(r.killingLimit, run.Limit.Memory)
	}
}

// isCured reports whether the figure that a run died of has been raised since.
func isCured(killed, present *history.Run) bool {
	if killed.Quality == need.KilledAtLimit {
		return present.Limit.Memory == 0 || present.Limit.Memory > killed.TooSmall-killed.Files
	}
	return present.Reserved.Memory > max(killed.TooSmall, killed.Reserved.Memory)
}

func judgeMemory(present *history.Run, n need.Need, recent recent) finding {
	if recent.kills > 0 {
		return afterKills(present, n, recent)
	}
	f := judge(present, n)
	lately := n
	lately.Amount = min(n.Amount, recent.memory)
	if f.verdict == AtRisk && lately.Fit(present.Reserved.Memory) != need.TooLow {
		f = finding{verdict: Fine}
	}
	if f.verdict == Fine && n.IsLowerBound {
		return inDoubt(present, n)
	}
	return f
}

func afterKills(present *history.Run, n need.Need, recent recent) finding {
	const r = quantity.Memory
	f := finding{verdict: Killed, request: max(n.Request, recent.worstKill.Need(r).Request, present.Reserved.Memory)}
	where, when := "", "its last build"
	worst := recent.worstKill
	switch {
	case recent.killingLimit > 0:
		where, f.limit = " at its limit of "+r.Format(recent.killingLimit), need.LimitAfterKill(recent.killingLimit)
	case worst.Memory >= worst.TooSmall: // else that size is a guess
		where = " at " + r.About(worst.TooSmall)
	}
	if recent.runs > 1 {
		when = fmt.Sprintf("%d of its last %d builds", recent.kills, recent.runs)
	}
	f.why = fmt.Sprintf("It ran out of memory%s in %s.", where, when)
	return f
}

func judge(present *history.Run, n need.Need) finding {
	r := n.Resource
	reserved, written := present.Reserved.Get(r), present.Written.Get(r)
	fit := n.Fit(reserved)
	switch {
	case n.Request == 0:
		return finding{verdict: Unknown, why: "No run shows how much " + r.Noun() + " it needs."}
	case fit == need.TooLow:
		return raise(present, n)
	case fit == need.MaybeTooHigh:
		return inDoubt(present, n)
	case fit != need.TooHigh:
		return finding{verdict: Fine}
	case written < reserved: // a lower request would change nothing
		return finding{verdict: TooLarge, why: compare(present, n) + ". That comes from a default, a minimum, the stage total or learning, not from the step."}
	}
	return finding{verdict: TooLarge, why: compare(present, n) + ".", request: n.Request}
}

func raise(present *history.Run, n need.Need) finding {
	r := n.Resource
	f := finding{verdict: AtRisk, why: compare(present, n) + ", so it may be evicted.", request: n.Request}
	if r == quantity.CPU {
		f.verdict, f.why = TooSmall, compare(present, n)+", so it is slow on a busy node."
		f.request = min(f.request, cmp.Or(present.Limit.CPU, f.request))
	}
	written := present.Written.Get(r)
	switch {
	case written > present.Reserved.Get(r):
		f.why, f.request = f.why+fmt.Sprintf(" It requests %s, which a maximum or a limit lowers.", r.Format(written)), 0
	case f.request <= present.Reserved.Get(r):
		return finding{verdict: Fine}
	}
	return f
}

// inDoubt is the finding for a need that is only a lower bound.
func inDoubt(present *history.Run, n need.Need) finding {
	cause := "No run has both done all its work and been measured in full"
	if n.Resource == quantity.CPU {
		cause = "Its node does not show how long it waited for a core"
	}
	return finding{verdict: Unknown, why: compare(present, n) + ". " + cause + ", so no smaller size is proposed."}
}

func compare(present *history.Run, n need.Need) string {
	r := n.Resource
	amount := r.About(n.Peak)
	if n.IsLowerBound {
		amount = "at least " + amount
	}
	return "It needs " + amount + " of " + r.Noun() + " and reserves " + r.Format(present.Reserved.Get(r))
}
