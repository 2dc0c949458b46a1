package record

import (
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Step is a step's place in the pod and in the graph, and how far it has come.
// It repeats plan.Step so that the stored format cannot change by accident.
type Step struct {
	Name      string   `json:"name"`
	Container string   `json:"container"`
	Image     string   `json:"image"`
	DependsOn []string `json:"depends_on,omitempty"`
	After     []int    `json:"after,omitempty"`
	When      string   `json:"when"`
	OnFail    string   `json:"on_fail"`
	Detached  bool     `json:"detached,omitempty"`
	Once      bool     `json:"once,omitempty"`
	// Clone is new in format 6. Until then, the clone step was the one of its name that had no Token.
	Clone bool `json:"clone,omitempty"`
	// Hazard is new in format 5.
	Hazard string `json:"hazard,omitempty"`
	// ReadyWithin is in milliseconds.
	ReadyWithin int64  `json:"ready_within,omitempty"`
	Late        bool   `json:"late,omitempty"`
	Gated       bool   `json:"gated,omitempty"`
	Prefetch    bool   `json:"prefetch,omitempty"`
	Token       string `json:"token,omitempty"`
	// Timeout is in seconds.
	Timeout          int64 `json:"timeout,omitempty"`
	TimeoutIsDefault bool  `json:"timeout_is_default,omitempty"`
	Retries          int   `json:"retries,omitempty"`
	// StaysOpen is new in format 6.
	StaysOpen bool `json:"stays_open,omitempty"`
	// Reserved and Limit are new in format 6, and only shown. They are as the pod was made.
	Reserved quantity.Amounts `json:"reserved,omitzero"`
	Limit    quantity.Amounts `json:"limit,omitzero"`

	Result  Result  `json:"result"`
	Receipt Receipt `json:"receipt"`
	// Used is nil until the step has ended, and if it was not measured.
	Used *Use `json:"used,omitempty"`
	// Retried is how many of its Retries the step has had, once it has ended.
	Retried int `json:"retried,omitempty"`
	// Open is nil unless the step has failed and stayed open.
	Open *Open `json:"open,omitempty"`
	// Times is new in format 6.
	Times timeline.StepLog `json:"times,omitzero"`
}

// Waits reports whether the runner has to start the step.
func (s Step) Waits() bool { return s.Late || s.Gated }

// StepOf records a planned step.
func StepOf(s plan.Step, result Result, receipt Receipt) Step {
	return Step{
		Name: s.Name, Container: s.Container, Image: s.Image, DependsOn: s.DependsOn, After: s.After,
		When: string(s.When), OnFail: string(s.OnFail), Detached: s.Detached, Once: s.Once, Hazard: string(s.Hazard), Clone: s.Clone,
		ReadyWithin: (s.ReadyWithin + time.Millisecond - 1).Milliseconds(),
		Late:        s.Start.Late, Gated: s.Start.Gated, Prefetch: s.Start.Prefetch, Token: s.Token,
		Timeout: int64(s.Timeout / time.Second), TimeoutIsDefault: s.TimeoutIsDefault, Retries: s.Retries, StaysOpen: s.StaysOpen,
		Result: result, Receipt: receipt,
	}
}

// Receipts gives those of the state's steps.
func (s State) Receipts() (receipts []Receipt) {
	for _, step := range s.Steps {
		receipts = append(receipts, step.Receipt)
	}
	return receipts
}

// WithReceipts gives the state with newer receipts.
func (s State) WithReceipts(receipts []Receipt) State {
	s.Steps = slices.Clone(s.Steps)
	for i := range min(len(receipts), len(s.Steps)) {
		s.Steps[i].Receipt = receipts[i]
	}
	return s
}

// Planned gives the state's steps as they were planned, but for their warnings.
func (s State) Planned() []plan.Step {
	steps := make([]plan.Step, len(s.Steps))
	for i, r := range s.Steps {
		steps[i] = r.Planned(i + 1)
	}
	return steps
}

// Planned gives the step as it was planned under that number, but for its warnings.
func (s Step) Planned(number int) plan.Step {
	return plan.Step{
		Number: number, Name: s.Name, Container: s.Container, Image: s.Image, DependsOn: s.DependsOn, After: s.After,
		When: plan.When(s.When), OnFail: plan.OnFail(s.OnFail), Detached: s.Detached, Once: s.Once, Hazard: plan.Hazard(s.Hazard),
		Clone:       s.Clone || s.Name == plan.CloneStep && s.Token == "",
		ReadyWithin: time.Duration(s.ReadyWithin) * time.Millisecond,
		Start:       plan.Start{Late: s.Late, Gated: s.Gated, Prefetch: s.Prefetch}, Token: s.Token,
		Timeout: time.Duration(s.Timeout) * time.Second, TimeoutIsDefault: s.TimeoutIsDefault, Retries: s.Retries, StaysOpen: s.StaysOpen,
	}
}
