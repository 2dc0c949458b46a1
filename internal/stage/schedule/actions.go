package schedule

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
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
	// CreatePod makes the pod without its Secrets, with a cache's claim unless that is "". News of it carries the number Pod.
	CreatePod struct {
		action
		Pod   int
		Claim string
		// ColdCache asks for the sizes of a pod whose cache is empty, as its claim is new or it has none.
		ColdCache bool
	}
	// Save writes the record to the Lease.
	Save struct{ action }
	// CreateSecrets makes those that the pod lacks. SaveFirst writes the record to the pod before that.
	CreateSecrets struct {
		action
		SaveFirst bool
	}
	// RemovePod makes way for another pod, After a pause. Reason is empty unless that is to be counted.
	RemovePod struct {
		action
		Removal
		After  time.Duration
		Reason failure.Reason
	}
	// Replan compiles the stage for a new pod, with the record's fallbacks.
	Replan struct{ action }
	// Survey asks the pod which steps have begun, because the record lags behind it.
	Survey struct{ action }
	// ReportStage gives the server the stage's result. Return comes first if it can, as the report may start the pipeline's next build.
	ReportStage struct {
		action
		Result record.Result
		Return ClaimReturn
		// SaveFirst allows that only once a successor would find the record as it is.
		SaveFirst bool
	}
)

// What is done with the result of a job.
type (
	// UseLoaded makes what Load or Reload has found the stage's own.
	UseLoaded struct{ action }
	// UsePlan does the same for Replan.
	UsePlan struct{ action }
	// ForgetPod lets go of a pod that has been removed.
	ForgetPod struct{ action }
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
		// Claim is zero unless a step of the pod mounts a cache's claim.
		Claim Claim
	}
	// OpenLog writes what a step's log begins with. Any other use of the log does so too.
	OpenLog struct {
		action
		Step int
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
	SaveSoon struct {
		action
		// OrPod means that the news is of a long wait. That is worth a write of the pod, where there is no Lease.
		OrPod bool
	}
	// SaveNow writes the record in the background, where a successor would look for it.
	SaveNow struct{ action }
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
	// CleanUp removes the pod, and then the Lease.
	CleanUp struct {
		action
		Removal
	}
	// KeepPod stops the pod and leaves it For a while, for an operator to look at. Then it removes the Lease.
	KeepPod struct {
		action
		For    time.Duration
		Return ClaimReturn
	}
	// HandOver leaves the stage to any runner, at once.
	HandOver struct {
		action
		Return ClaimReturn
	}
	// HandBack returns the stage to the server's queue.
	HandBack struct{ action }
	// LetGo touches nothing more.
	LetGo struct{ action }
)
