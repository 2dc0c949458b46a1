package timeline

import (
	"cmp"
	"slices"
	"time"
)

// Step is what a timeline needs to know of a step of the present attempt.
type Step struct {
	StepLog
	Name string
	// After has the numbers of the steps that it waits for.
	After []int
	// Detached marks a service, and Checked one with a check of its readiness.
	Detached, Checked bool
	// Over means that it has its result. One that is over and has had no Turn was skipped.
	Over bool
	// Opened is when it failed and stayed open for a shell, if it did.
	Opened Moment
	// Waited is how long it had work and no core, and Throttled how long it was at its CPU limit. Either is 0 where it cannot be seen.
	Waited, Throttled time.Duration
	// CPUTime is how long it had a core, added up over all cores.
	CPUTime time.Duration
}

// forCPU is how much of its work's length the step had no core. Cgroup v1 gives only Throttled, and adds
// that up over all cores as it does CPUTime. So the share of the two holds, however many cores there were.
func (s Step) forCPU(length time.Duration) time.Duration {
	held := max(s.Waited, s.Throttled, 0)
	if s.Waited <= 0 && held > 0 && s.CPUTime > 0 {
		length = time.Duration(float64(length) * float64(held) / (float64(held) + float64(s.CPUTime)))
	}
	return min(held, length)
}

const slotDetail = "the runner is at its DRONE_RUNNER_MAX_PROCS."

// Build gives the timeline of a stage. Now matters only if the stage has not ended.
// Moments that are out of order, as those of two runners' clocks can be, are moved to fit.
func Build(log Log, steps []Step, now Moment) Timeline {
	if len(log.Phases) == 0 {
		return Timeline{From: now, To: now}
	}
	last := log.Current()
	b := builder{log: log, steps: steps, from: last.From, to: max(cmp.Or(log.Ended, now), last.From), walks: make([]*walk, len(steps))}
	rest, restFrom := []Span{{Kind: last.Kind, From: b.from, To: b.to, Open: log.Ended == 0, Critical: true, Detail: last.Detail}}, b.from
	if last.Kind == Work {
		rest, restFrom = b.stepSpans()
	}
	var spans []Span
	for i, phase := range log.Phases[:len(log.Phases)-1] {
		spans = append(spans, Span{Kind: phase.Kind, From: phase.From, To: min(log.Phases[i+1].From, restFrom), Critical: true, Detail: phase.Detail})
	}
	spans = append(spans, rest...)
	return Timeline{From: log.Phases[0].From, To: b.to, Spans: slices.DeleteFunc(spans, func(s Span) bool { return s.To <= s.From && !s.Open })}
}

// builder lays out the steps between two moments.
type builder struct {
	log      Log
	steps    []Step
	from, to Moment
	walks    []*walk
}

// walk is a step's way from when it was due.
type walk struct {
	spans []Span
	// holds counts the spans for which later steps wait. Only a service has more.
	holds int
	// after is the index of the step that let this one go, or -1.
	after int
	// end is when later steps could go on. While isHolding, they cannot yet.
	end       Moment
	isHolding bool
}

// stepSpans also gives the moment at which the critical path reaches the first of them.
func (b *builder) stepSpans() (spans []Span, pathFrom Moment) {
	all := make([]int, len(b.steps))
	for i := range all {
		all[i] = i + 1
	}
	last, end, isHolding := b.latest(all)
	pathFrom = b.from
	for i := last; i >= 0; i = b.walks[i].after {
		for j := range b.walks[i].holds {
			b.walks[i].spans[j].Critical, pathFrom = true, min(pathFrom, b.walks[i].spans[j].From)
		}
	}
	for _, w := range b.walks {
		spans = append(spans, w.spans...)
	}
	return append(spans, Span{Kind: b.idle(end, b.to), From: end, To: b.to, Open: b.log.Ended == 0 && !isHolding, Critical: true}), pathFrom
}

// latest gives the index of the step that held the others up longest, or -1, and until when.
func (b *builder) latest(numbers []int) (last int, end Moment, isHolding bool) {
	last, end = -1, b.from
	for _, number := range numbers {
		w := b.walk(number - 1)
		if last < 0 || w.isLaterThan(b.walks[last]) {
			last, end = number-1, w.end
		}
		isHolding = isHolding || w.isHolding
	}
	return last, end, isHolding
}

// isLaterThan prefers, of two that go on, the one at work: a wait beside it has cost nothing yet.
func (w *walk) isLaterThan(other *walk) bool {
	return w.end > other.end || w.end == other.end && w.isAtWork() && !other.isAtWork()
}

func (w *walk) isAtWork() bool { return w.isHolding && w.holds > 0 && w.spans[w.holds-1].Kind == Work }

// podStart is when the node began to start containers. The kubelet tells of none until it has started
// all, so a step that comes with the pod runs before its turn. The pod's start has not cost that time.
func (b *builder) podStart() Moment {
	from := b.from
	for _, phase := range slices.Backward(b.log.Phases[:len(b.log.Phases)-1]) {
		if phase.Kind != Start && phase.Kind != Image {
			break
		}
		from = phase.From
	}
	return from
}

// idle is the kind of a time in which it was up to the runner to go on.
func (b *builder) idle(from, to Moment) Kind {
	if slices.ContainsFunc(b.log.Takeovers, func(at Moment) bool { return from < at && at <= to }) {
		return Takeover
	}
	return Runner
}

func (b *builder) walk(i int) *walk {
	if b.walks[i] != nil {
		return b.walks[i]
	}
	step, w := b.steps[i], &walk{after: -1, end: b.from}
	b.walks[i] = w
	w.after, w.end, w.isHolding = b.latest(step.After)
	if step.Turn == 0 && (step.Over || w.isHolding || b.log.Ended != 0) {
		return w
	}
	w.isHolding = false
	if len(step.After) == 0 && step.Began != 0 && step.Began < step.Turn {
		w.end, step.Turn = min(max(step.Began, b.podStart()), b.from), step.Began
	}
	// next adds a span that lasts until a moment, or else to the step's end. It adds none after one that is open.
	isOpen := false
	next := func(kind Kind, until Moment, detail string) {
		if isOpen {
			return
		}
		until = cmp.Or(until, step.Ended, b.log.Ended)
		isOpen = until == 0
		span := Span{Kind: kind, Step: i + 1, Name: step.Name, From: w.end, To: min(max(cmp.Or(until, b.to), w.end), b.to), Open: isOpen, Detail: detail}
		if kind == Work {
			span.ForCPU, span.Throttled = step.forCPU(span.Length()).Milliseconds(), step.Throttled > step.Waited/2
		}
		w.spans, w.end = append(w.spans, span), span.To
	}
	if step.NoSlot {
		next(Slot, step.Turn, slotDetail)
	} else {
		next(b.idle(w.end, cmp.Or(step.Turn, b.to)), step.Turn, "")
	}
	if step.Pull != "" {
		next(Image, step.Began, step.Pull)
	} else {
		next(Start, step.Began, "")
	}
	if step.Checked {
		next(Readiness, step.Ready, "")
	}
	if !step.Detached {
		next(Work, step.Opened, "")
	}
	if step.Opened != 0 {
		next(Shell, 0, "")
	}
	w.holds, w.isHolding = len(w.spans), isOpen
	if step.Detached {
		ready := w.end
		next(Work, 0, "")
		w.end = ready
	}
	return w
}
