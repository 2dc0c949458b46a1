package schedule

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"

	"github.com/drone/drone-go/drone"
)

// Event is something that has happened to a stage. A failure in it has its secrets masked.
type Event interface{ apply(*transition) }

// The answers to the actions of the same order in actions.go.
type (
	// Loaded has what the server, the pipeline and the pod say of the stage.
	Loaded struct {
		// Stage is the server's row.
		Stage drone.Stage
		// Repo is nil, and Build zero, if the stage's details are not known.
		Repo  *Repo
		Build record.Build
		// Outline is nil if the stage cannot be compiled, or no longer to the steps that were announced.
		Outline *Outline
		// Masks, for a stage that has a pod, stands for every secret that the pod may hold once it is complete.
		Masks *record.Masks
		// Stop is why the stage must end.
		Stop *failure.Failure
		// PodGone is why the recorded pod no longer exists.
		PodGone *failure.Failure
		// Obsolete means that the server wants no report, and Draining that the runner takes no more stages.
		Obsolete, Draining bool
	}
	// Announced means that the server has the steps.
	Announced struct{ Receipts []record.Receipt }
	// PodCreated means that the pod exists. It can start no step without its Secrets.
	PodCreated struct{ Name record.PodName }
	// Saved means that a successor would find the record as it was.
	Saved struct{}
	// SecretsCreated means that nothing but the cluster keeps the pod from starting.
	SecretsCreated struct{}
	// PodRemoved means that the pod is gone, or going.
	PodRemoved struct{}
	// Planned has the outline of a new pod.
	Planned struct{ Outline Outline }
	// Surveyed says of each step whether it has begun, and whether its container has ended.
	Surveyed struct {
		Begun, Finished []bool
		// Unknown is why that could not be learned of some step, which then counts as begun.
		Unknown *failure.Failure
	}
	// Failed answers any job but Load, Reload, Survey and ReportStage.
	Failed struct{ Fault *failure.Failure }

	// SlotGranted lets one more step run.
	SlotGranted struct{}
	// StepReady means that a detached step runs, and has passed its readiness check.
	StepReady struct{ Step int }
	// StepEnded is the last event of a step.
	StepEnded struct {
		Step, ExitCode int
		// Fault says more than the exit code, if there is more.
		Fault *failure.Failure
		// ServiceKill, for a step that has failed, is a kill that a service has suffered from its node, or nil.
		ServiceKill *failure.Failure
		// Dismissed means that a service was stopped because no step needs it any more.
		Dismissed bool
		Used      *usage.Sample
		// Retried counts the tries after the first.
		Retried int
		Cache   CacheReport
	}
	// Reported means that the server has the stage's result, unless it Failed. Returned means that the claim has gone back.
	Reported struct{ Failed, Returned bool }
)

// The events that come unasked.
type (
	// Began is a stage's first event in each runner.
	Began struct{}
	// Stopped asks for the stage's end, as on a cancellation.
	Stopped struct{ Why *failure.Failure }
	// Aborted ends the stage without waiting for any answer.
	Aborted struct{ Why *failure.Failure }
	// Leaving means that the runner is about to exit.
	Leaving struct{}
	// PodFailed means that no step can go on in the pod of that number.
	PodFailed struct {
		Pod   int
		Fault *failure.Failure
	}
	// Confirmed has what the server has taken of the steps' reports.
	Confirmed struct{ Receipts []record.Receipt }
	// Changed means that the Facts may be new: the time is up, or the lease is lost.
	Changed struct{}
)

// Outline is what the schedule needs to know of a plan.
type Outline struct {
	Steps     []record.Step
	Secrets   []string
	Masks     *record.Masks
	Namespace string
	// Timeout is in seconds.
	Timeout     int64
	BuildStatus string
	// CanShrink means that a pod which reserves the peak would be smaller, and is allowed.
	CanShrink bool
	// ReserveIsSet means that a policy says how to reserve, so the pipeline cannot.
	ReserveIsSet bool
	// Learned means that a container would have another size without the learned and guessed sizes.
	Learned bool
	// Smaller has the next lower ceiling for each resource, or 0 where nothing can be given up.
	Smaller quantity.Amounts
	// LimitsFollowRequests means that a smaller pod has lower limits too.
	LimitsFollowRequests bool
	// Sizes is what the pod was sized with.
	Sizes *record.Sizes
	// Cache is nil unless a step mounts one.
	Cache *CacheNeed
	// Reruns is the plan's.
	Reruns int
}

// Facts are how things stand at the moment of an event.
type Facts struct {
	// Now is in Unix seconds, and Millis is the rest.
	Now, Millis int64
	// Lost means that another runner holds the stage.
	Lost bool
	// Findable means that another runner would find the stage's record.
	Findable bool
	// MayReplace means that no other runner can have taken a lost pod for the end of its stage.
	MayReplace bool
	// PodIsWatched means that another runner may take the pod's deletion for the loss of the stage.
	PodIsWatched bool
	Pod          PodFacts
}

// PodFacts are the last known state of the stage's pod. They are zero if it has none.
type PodFacts struct {
	HasNode bool
	// IsStarted means that its node has dealt with it, and HasRunStep that a step's own container runs or has run.
	IsStarted, HasRunStep bool
	HasFault, IsDeleted   bool
	// IsResizable is true as long as nothing shows otherwise.
	IsResizable bool
	// KilledByNode has the numbers of the steps whose container, or placeholder, the kernel has killed for its node's lack of memory.
	KilledByNode []int
}
