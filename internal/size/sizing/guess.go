package sizing

import "github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"

// Kind is what a step does, as far as that decides its built-in guess. A step of no kind gets no guess.
type Kind int

// The kinds.
const (
	// Commands is a step that runs a script.
	Commands Kind = iota + 1
	// ImageBuilder is a plugin or service that builds or runs containers.
	ImageBuilder
	// ScriptedService is a service or detached step that runs a script.
	ScriptedService
	// Entrypoint is any other plugin or service.
	Entrypoint
	// OnFailure is a step that runs only after a failure, most often to tell of it.
	OnFailure
	// Checkout is the clone step.
	Checkout
)

// builtIn has the guess for a step of which nothing is known. The last three kinds may never be
// measured, and then keep theirs for good, so those are small.
var builtIn = map[Kind]quantity.Amounts{
	Commands:        {CPU: 100, Memory: 512 * quantity.MiB},
	ImageBuilder:    {CPU: 100, Memory: 512 * quantity.MiB},
	ScriptedService: {CPU: 50, Memory: 256 * quantity.MiB},
	Entrypoint:      {CPU: 50, Memory: 128 * quantity.MiB},
	OnFailure:       {CPU: 50, Memory: 128 * quantity.MiB},
	Checkout:        {CPU: 50, Memory: 64 * quantity.MiB},
}

const (
	// maxGuessesAtOnce keeps a pipeline of many parallel steps from guessing a pod that needs a huge node.
	maxGuessesAtOnce = 8
	// maxImageCPU is low because another step's CPU says little of this one, which is only slower with less.
	maxImageCPU = 500
)

// estimate stands in for a request that a step does not write.
type estimate struct {
	amount int64
	rule   Rule
	// guessed is the part of amount that no run of this very step supports.
	guessed int64
	// measured is the need within amount that no ceiling takes.
	measured int64
}

// estimateFor takes the step's own history, else its image's default, else a guess.
func (in Input) estimateFor(step Step, r quantity.Resource) estimate {
	if step.Request.Get(r) > 0 {
		return estimate{}
	}
	usual := estimate{amount: step.Default.Get(r), rule: ImageDefault}
	if in.Learn != Apply {
		return usual
	}
	own := step.Learned.own(r)
	switch {
	case usual.amount > 0 && step.Learned.Source == OtherBuilds:
		// This very step is known to need that much, if only in builds of another kind.
		return usual.orHigher(in.borrowed(step, r))
	case usual.amount > 0 && (own.amount == 0 || step.Privileged || step.Learned.mayBeLow(r)):
		return own.orHigher(usual)
	case own.amount == 0:
		return in.guess(step, r)
	case r == quantity.Memory && step.Learned.MemoryAtLeast:
		// A run that failed at once says nothing of the one that will pass.
		return own.orHigher(in.builtInGuess(step, r))
	}
	return own
}

func (l Learned) own(r quantity.Resource) estimate {
	if l.Source.IsGuess() {
		return estimate{}
	}
	own := estimate{amount: l.bounded(r), rule: FromHistory}
	if r == quantity.Memory {
		own.measured = min(roundUp(l.Measured, quantity.MiB), own.amount)
	}
	return own
}

func (l Learned) bounded(r quantity.Resource) int64 { return min(max(l.Request.Get(r), 0), maxAmount) }

// orHigher keeps what is known of the step under another figure.
func (e estimate) orHigher(other estimate) estimate {
	if other.amount <= e.amount {
		return e
	}
	other.guessed, other.measured = max(other.guessed-e.amount, 0), e.measured
	return other
}

// atLeast raises the estimate to an amount that nothing takes back.
func (e estimate) atLeast(amount int64, rule Rule) estimate {
	e = e.orHigher(estimate{amount: amount, rule: rule})
	e.guessed, e.measured = min(e.guessed, e.amount-amount), max(e.measured, amount)
	return e
}

// guess takes the nearest evidence. That can be far too low, so its memory is at least
// half the built-in figure, and all of it if that is only a lower bound, or the step cannot run again after a kill.
func (in Input) guess(step Step, r quantity.Resource) estimate {
	fallback, borrowed := in.builtInGuess(step, r), in.borrowed(step, r)
	switch {
	case borrowed.amount == 0:
		return fallback
	case r != quantity.Memory:
		return borrowed
	case !step.Repeatable, step.Learned.MemoryAtLeast:
		return borrowed.orHigher(fallback)
	}
	raise := max(fallback.amount/2-borrowed.amount, 0)
	borrowed.amount, borrowed.guessed = borrowed.amount+raise, borrowed.guessed+raise
	return borrowed
}

// borrowed is what other builds of the step, or other steps with its image, have needed.
func (in Input) borrowed(step Step, r quantity.Resource) estimate {
	amount, source := step.Learned.bounded(r), step.Learned.Source
	if source == OtherBuilds {
		return estimate{amount: amount, rule: GuessFromOtherBuilds}
	}
	if source == OtherImage {
		return estimate{amount: amount, rule: GuessFromOtherImage}
	}
	if r == quantity.CPU {
		amount = min(amount, maxImageCPU)
	}
	switch {
	case in.leavesNothingToGuess(step, r), step.Kind == OnFailure:
	case source == ImageInRepo:
		return estimate{amount: amount, rule: GuessFromImageInRepo, guessed: amount}
	case source == ImageElsewhere && !step.Clone: // a clone's size is its repository's
		return estimate{amount: amount, rule: GuessFromImageElsewhere, guessed: amount}
	}
	return estimate{}
}

// builtInGuess gives way to a minimum that the operator has chosen.
func (in Input) builtInGuess(step Step, r quantity.Resource) estimate {
	amount := builtIn[step.Kind].Get(r)
	if amount == 0 || in.Chosen.Minimum.Get(r) > 0 || in.leavesNothingToGuess(step, r) {
		return estimate{}
	}
	return estimate{amount: amount, rule: BuiltInGuess, guessed: amount}
}

// leavesNothingToGuess reports whether somebody has written the pod's size: as a stage
// total, which unknown steps share, or as a request for every step but the clone.
func (in Input) leavesNothingToGuess(step Step, r quantity.Resource) bool {
	// An operator's total is for all pipelines, and one too small for a step's memory can only be meant as a floor.
	total := in.Chosen.Total.Get(r)
	isFloor := r == quantity.Memory && in.From.Total.Memory.Kind != OfPipeline && total < builtIn[Commands].Memory
	if total > 0 && !isFloor {
		return true
	}
	if !step.Clone {
		return false
	}
	for _, other := range in.Steps {
		if !other.Clone && other.Request.Get(r) == 0 {
			return false
		}
	}
	return true
}

// boundGuesses lets guesses add only so much to the pod, however many steps run at once.
func (c *column) boundGuesses() {
	bound := maxGuessesAtOnce * builtIn[Commands].Get(c.resource)
	known := func(cell *cell) int64 {
		return max(cell.unestimated, min(cell.request, cell.estimate.amount-cell.estimate.guessed))
	}
	var highest int64
	for _, cell := range c.cells {
		highest = max(highest, cell.request-known(cell))
	}
	// One step's evidence counts in full.
	bound = max(bound, highest)
	if c.requests()-c.sum(known) > bound {
		c.lowerStepsTo(c.together(known)+bound, known)
	}
}
