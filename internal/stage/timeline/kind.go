package timeline

import "slices"

// Kind is what a span of time went to.
type Kind int

// The history stores these numbers, so a new kind comes last.
const (
	// Runner is all that has no other kind, such as the moments between steps and the end of the services.
	Runner Kind = iota
	// Work is a step's own.
	Work
	// Queue is the Drone server's, and Cap that of a policy for the repository's stages.
	Queue
	Cap
	Quota
	Node
	Volume
	Image
	// Start is the start of a pod or a container on its node, as far as no volume or image is known to have held it up.
	Start
	// Slot is the wait for DRONE_RUNNER_MAX_PROCS.
	Slot
	// Readiness lasts from a service's start until it passes its check.
	Readiness
	// CPU is the part of a step's Work in which it had no core. It is in totals, and never the kind of a span.
	CPU
	// Lost is a pod that was given up after it had got its node, with all that its steps had done.
	Lost
	// Takeover is time in which the stage stood still for want of a runner.
	Takeover
	// Shell is a failed step that stays open.
	Shell
	// Pipeline lasts from the stage's acceptance until the Drone server has its steps.
	Pipeline
	// API is the cluster's, while it makes the stage's Lease, its claim, its pod and its Secrets.
	API

	// Kinds is their number.
	Kinds
)

type wording struct{ name, noun string }

var wordings = [Kinds]wording{
	Runner:    {"runner", "the runner"},
	Work:      {"work", "the steps' work"},
	Queue:     {"queue", "the server's queue"},
	Cap:       {"cap", "the repository's cap"},
	Quota:     {"quota", "the quota"},
	Node:      {"node", "a node"},
	Volume:    {"volume", "volumes"},
	Image:     {"image", "images"},
	Start:     {"containers", "containers to start"},
	Slot:      {"slot", "a free slot"},
	Readiness: {"readiness", "services to be ready"},
	CPU:       {"cpu", "CPU"},
	Lost:      {"lost", "lost pods"},
	Takeover:  {"takeover", "a takeover"},
	Shell:     {"shell", "a shell"},
	Pipeline:  {"pipeline", "the pipeline to be read"},
	API:       {"api", "the cluster's API"},
}

// String gives one word, for programs.
func (k Kind) String() string { return wordings[k].name }

// Noun fits after "waited for".
func (k Kind) Noun() string { return wordings[k].noun }

// MarshalText gives the String.
func (k Kind) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText takes a later release's kind for Runner.
func (k *Kind) UnmarshalText(text []byte) error {
	*k = Kind(max(slices.IndexFunc(wordings[:], func(w wording) bool { return w.name == string(text) }), 0))
	return nil
}

// IsOverhead marks what the runner itself does or waits for on the way to a stage's steps.
func (k Kind) IsOverhead() bool { return k == Runner || k == Pipeline || k == API }

// isQueue marks the waits that go on while a pod is replaced, or a runner.
func (k Kind) isQueue() bool { return k == Cap || k == Quota || k == Node }
