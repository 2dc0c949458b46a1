package plan

import (
	"regexp"
	"strconv"

	"k8s.io/apimachinery/pkg/api/validation"
)

var madeUpName = regexp.MustCompile(`^drone-[a-z0-9]{20}$`)

// IsMadeUp reports whether a name has the form that this runner and the old one
// give to pods and per-stage namespaces. No other namespace may be removed.
func IsMadeUp(name string) bool { return madeUpName.MatchString(name) }

// HasOwnNamespace reports whether a pod is in a namespace that was made for it alone.
func HasOwnNamespace(namespace, pod string) bool { return namespace == pod && IsMadeUp(pod) }

// The label that marks this runner's pods, Secrets and namespaces. The old
// runner's have only io.drone=true.
const (
	LabelManagedBy = "io.drone.managed-by"
	ManagedBy      = "drone-runner-kube"
)

// The annotations that the runner writes while a stage runs.
const (
	// AnnotationGate holds the start signal that gated steps wait for.
	AnnotationGate = "io.drone.gate"
	// AnnotationBound lists the containers that were given their real image.
	AnnotationBound = "io.drone.bound"
	// AnnotationStopped lists the containers that were given the placeholder at their timeout.
	AnnotationStopped = "io.drone.stopped"
	// AnnotationOverdue marks a pod that others let go first. It has a digest of the nodes that the pod may run on.
	AnnotationOverdue = "io.drone.overdue"
	// AnnotationLease, AnnotationState and AnnotationSignature hold the record
	// from which another runner can carry the stage on.
	AnnotationLease     = "io.drone.lease"
	AnnotationState     = "io.drone.state"
	AnnotationSignature = "io.drone.signature"
	// AnnotationDetails and AnnotationSecrets hold what the pod was compiled from, encrypted.
	AnnotationDetails = "io.drone.sealed.details"
	AnnotationSecrets = "io.drone.sealed.secrets"
)

// MaxAnnotations bounds the annotations that a pod is made with. The other half of Kubernetes' allowance is for the record.
const MaxAnnotations = validation.TotalAnnotationSizeLimitB / 2

// The variables that change while a stage runs. Each is also an annotation of
// the same name, from which a container reads it when it starts.
const (
	EnvBuildStatus   = "DRONE_BUILD_STATUS"
	EnvBuildFinished = "DRONE_BUILD_FINISHED"
	EnvStageStatus   = "DRONE_STAGE_STATUS"
	EnvStageFinished = "DRONE_STAGE_FINISHED"
	EnvFailedSteps   = "DRONE_FAILED_STEPS"
)

// StatusVariables lists the variables that change while a stage runs.
func StatusVariables() []string {
	return []string{EnvBuildStatus, EnvBuildFinished, EnvStageStatus, EnvStageFinished, EnvFailedSteps}
}

// Status is the state of the build at the moment of a step's turn.
type Status struct {
	// Build and Stage are "success" or "failure".
	Build, Stage string
	// Finished is the moment itself, in Unix seconds.
	Finished int64
	// FailedSteps are names, joined by commas.
	FailedSteps string
}

// Annotations gives the status under the names of its variables.
func (s Status) Annotations() map[string]string {
	finished := strconv.FormatInt(s.Finished, 10)
	return map[string]string{
		EnvBuildStatus:   s.Build,
		EnvBuildFinished: finished,
		EnvStageStatus:   s.Stage,
		EnvStageFinished: finished,
		EnvFailedSteps:   s.FailedSteps,
	}
}
