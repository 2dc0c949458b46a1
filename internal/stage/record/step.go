package record

import (
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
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

	Result  Result  `json:"result"`
	Receipt Receipt `json:"receipt"`
	// Used is nil until the step has ended, and if it was not measured.
	Used *Use `json:"used,omitempty"`
	// Retried is how many of its Retries the step has had, once it has ended.
	Retried int `json:"retried,omitempty"`
}

// StepOf records a planned step.
func StepOf(s plan.Step, result Result, receipt Receipt) Step {
	return Step{
		Name: s.Name, Container: s.Container, Image: s.Image, DependsOn: s.DependsOn, After: s.After,
		When: string(s.When), OnFail: string(s.OnFail), Detached: s.Detached, Once: s.Once, ReadyWithin: s.ReadyWithin.Milliseconds(),
		Late: s.Start.Late, Gated: s.Start.Gated, Prefetch: s.Start.Prefetch, Token: s.Token,
		Timeout: int64(s.Timeout / time.Second), TimeoutIsDefault: s.TimeoutIsDefault, Retries: s.Retries,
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
		steps[i] = plan.Step{
			Number: i + 1, Name: r.Name, Container: r.Container, Image: r.Image, DependsOn: r.DependsOn, After: r.After,
			When: plan.When(r.When), OnFail: plan.OnFail(r.OnFail), Detached: r.Detached, Once: r.Once,
			ReadyWithin: time.Duration(r.ReadyWithin) * time.Millisecond,
			Start:       plan.Start{Late: r.Late, Gated: r.Gated, Prefetch: r.Prefetch}, Token: r.Token,
			Timeout: time.Duration(r.Timeout) * time.Second, TimeoutIsDefault: r.TimeoutIsDefault, Retries: r.Retries,
		}
	}
	return steps
}
