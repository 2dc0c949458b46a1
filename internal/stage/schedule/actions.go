package schedule

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// Action is something to do for a stage.
type Action interface{ isAction() }

type action struct{}

func (action) isAction() {}

// The jobs. One runs at a time, and answers with one event.
type (
	// Load reads the stage's details, and compiles it unless Bare. NoOutput withholds the steps' output.
	Load struct {
		action
		Bare, NoOutput bool
	}
	// Announce tells the server of the steps. It waits for a lapsed lease even after Unfence, as a successor may have announced its own.
	Announce struct{ action }
	// CreatePod makes the pod without its Secrets, unless an earlier stage waits for the same quota.
	CreatePod struct{ action }
	// Save writes the record to the Lease.
	Save struct{ action }
	// PlacePod makes the pod's Secrets and waits for its node: if Impatient, not for long.
	PlacePod struct {
		action
		Impatient bool
	}
	// RemovePod removes a pod in which no step has begun. Reason is empty unless that is to be counted.
	RemovePod struct {
		action
		After  time.Duration
		Reason failure.Reason
	}
	// Replan compiles the stage for a new pod. If the record names a Queue, it first waits for the stage's turn there.
	Replan struct{ action }
	// Survey asks the pod which steps have begun, because the record lags behind it.
	Survey struct{ action }
	// ReportStage gives the server the stage's result.
	ReportStage struct {
		action
		Result record.Result
	}
)

// What is done for steps.
type (
	// AwaitSlot waits until the runner has room for one more step. Tell is the step whose log shows the wait, or 0.
	AwaitSlot struct {
		action
		Tell int
	}
	// FreeSlot gives back a slot that no step has used.
	FreeSlot struct{ action }
	// RunStep follows a step to its end. Slot means that it holds one.
	RunStep struct {
		action
		Step            int
		Status          plan.Status
		Mode            Mode
		Slot, Inherited bool
		// SaveFirst means that the step may begin only once every copy of the record rules out a rerun.
		SaveFirst bool
	}
	// Release has the pod lowered to what its remaining steps need. Without Progress it withdraws one that has yet to be done.
	Release struct {
		action
		Progress []sizing.Progress
		// Verdicts counts the steps that are over by this runner's word, which their containers need not show.
		// A successor could still run them, so the pod may be lowered only once the record has them all.
		Verdicts int
	}
	// Note adds a message to a step's log. Alert marks the cause of a failure.
	Note struct {
		action
		Step  int
		Text  string
		Alert bool
	}
	// CloseLog ends a step's log with what the step has used, which may be nil.
	CloseLog struct {
		action
		Step int
		Used *usage.Sample
	}
	// ReportStep gives the server a step's new state.
	ReportStep struct {
		action
		Step   int
		Result record.Result
	}
	// Interrupt ends the running job and steps, and any later ones. Why is nil if only services run, which are not needed.
	Interrupt struct {
		action
		Why *failure.Failure
	}
	// SaveSoon says that the record has news which a successor could not get from a pod that is gone.
	SaveSoon struct{ action }
	// Unfence lets reports pass a lapsed lease, because any holder would now end the stage too.
	Unfence struct{ action }
)

// Mode says how far RunStep goes.
type Mode int

// The modes.
const (
	// Start starts the step, unless it has been started.
	Start Mode = iota
	// Collect reads the result of a step that has ended, whatever interrupts the stage.
	Collect
	// ReadLog only copies what there is of the step's log.
	ReadLog
)

// The last action of a stage in one runner is one of these.
type (
	// CleanUp removes the pod, and then the Lease. Gentle gives running steps time, and Keep allows a failed pod to stay.
	CleanUp struct {
		action
		Gentle, Keep bool
	}
	// HandOver leaves the stage to any runner, at once.
	HandOver struct{ action }
	// HandBack returns the stage to the server's queue.
	HandBack struct{ action }
	// LetGo touches nothing more.
	LetGo struct{ action }
)
