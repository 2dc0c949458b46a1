package timeline

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Moment is a time in Unix milliseconds. Zero is one that has not come, or is not known.
type Moment int64

// At gives the moment of a time.
func At(t time.Time) Moment { return Moment(t.UnixMilli()) }

// Time gives the time of a moment.
func (m Moment) Time() time.Time { return time.UnixMilli(int64(m)) }

// Add gives a later moment.
func (m Moment) Add(d time.Duration) Moment { return m + Moment(d.Milliseconds()) }

// Sub gives the time since an earlier moment.
func (m Moment) Sub(earlier Moment) time.Duration { return time.Duration(m-earlier) * time.Millisecond }

// These bound a Log, which is written with each renewal of a lease.
const (
	maxPhases    = 32
	maxTakeovers = 8
	maxDetail    = 400
)

// Log is what a stage's record keeps of its time, beside each step's StepLog. Its methods give a changed copy.
type Log struct {
	// Phases follow each other without a gap. Only the last can be of the kind Work, and the steps then tell the rest.
	Phases []Phase `json:"phases,omitempty"`
	// Takeovers has the latest moments at which another runner took the stage.
	Takeovers []Moment `json:"takeovers,omitempty"`
	// Started is when the steps of any attempt first ran.
	Started Moment `json:"started,omitempty"`
	Ended   Moment `json:"ended,omitempty"`
}

// Phase is what a whole stage does from one moment on.
type Phase struct {
	Kind Kind   `json:"kind"`
	From Moment `json:"from"`
	// Detail is the runner's last sentence on the wait, with its secrets masked.
	Detail string `json:"detail,omitempty"`
}

// StepLog has the moments of a step in the present attempt. Its wait begins when the steps before it let it.
type StepLog struct {
	// Turn is when the runner started the step, Began when its process ran, and Ready when a service passed its check.
	// A step that starts with its pod may have begun before its turn.
	Turn  Moment `json:"turn,omitempty"`
	Began Moment `json:"began,omitempty"`
	Ready Moment `json:"ready,omitempty"`
	Ended Moment `json:"ended,omitempty"`
	// NoSlot means that the step had to wait for its turn.
	NoSlot bool `json:"no_slot,omitempty"`
	// Pull, if not empty, is the runner's sentence on an image that held the step up after its turn.
	Pull string `json:"pull,omitempty"`
}

// WithPull gives the log of a step that waits for its image.
func (l StepLog) WithPull(detail string) StepLog {
	l.Pull = shorten(detail)
	return l
}

// Current gives the last phase, which is zero if there is none.
func (l Log) Current() Phase {
	if len(l.Phases) == 0 {
		return Phase{}
	}
	return l.Phases[len(l.Phases)-1]
}

// Enter goes on to a phase. It keeps the start of a wait that only turns out to go on, or to have had this cause.
func (l Log) Enter(kind Kind, at Moment, detail string) Log {
	next, phases := Phase{Kind: kind, From: max(at, l.Current().From), Detail: shorten(detail)}, l.Phases
	if i := l.continuedBy(kind); i >= 0 {
		next.From, phases = phases[i].From, phases[:i]
	}
	l.Phases = append(slices.Clip(phases), next)
	if kind == Work {
		l.Started = cmp.Or(l.Started, next.From)
	}
	if len(l.Phases) > maxPhases {
		l.Phases = gather(l.Phases)
	}
	return l
}

// continuedBy gives the index of the phase that one of this kind takes the place of, with all after it, or -1.
func (l Log) continuedBy(kind Kind) int {
	continued := -1
	for i, phase := range slices.Backward(l.Phases) {
		switch {
		case phase.Kind == kind:
			return i
		case phase.Kind == Start && (kind == Image || kind == Volume):
			continued = i
		case kind.isQueue() && (phase.Kind.IsOverhead() || phase.Kind == Takeover):
		default:
			return continued
		}
	}
	return continued
}

// gather makes one phase of each kind out of all but the last. That loses their order, and keeps each kind's total.
func gather(phases []Phase) []Phase {
	var gathered []Phase
	var lengths [Kinds]Moment
	for i, phase := range phases[:len(phases)-1] {
		lengths[phase.Kind] += phases[i+1].From - phase.From
		if !slices.ContainsFunc(gathered, func(other Phase) bool { return other.Kind == phase.Kind }) {
			gathered = append(gathered, phase)
		}
	}
	for i := 1; i < len(gathered); i++ {
		gathered[i].From = gathered[i-1].From + lengths[gathered[i-1].Kind]
	}
	return append(gathered, phases[len(phases)-1])
}

// Lose writes off the time since the present pod's steps began, or else the time from now on, until the next phase.
func (l Log) Lose(at Moment, cause string) Log {
	if current := l.Current(); current.Kind == Work {
		l.Phases, at = l.Phases[:len(l.Phases)-1], current.From
	}
	return l.Enter(Lost, at, cause)
}

// TakeOver notes that the stage has had no runner between two moments. Steps that ran went on without one.
func (l Log) TakeOver(from, to Moment) Log {
	l.Takeovers = append(slices.Clip(l.Takeovers[max(len(l.Takeovers)+1-maxTakeovers, 0):]), to)
	if l.Ended != 0 || l.Current().Kind == Work {
		return l
	}
	return l.Enter(Takeover, from, "")
}

func shorten(detail string) string {
	if len(detail) <= maxDetail {
		return detail
	}
	return strings.ToValidUTF8(detail[:maxDetail], "") + "…"
}
