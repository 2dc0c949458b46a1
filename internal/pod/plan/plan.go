// Package plan is what the compiler makes and the engine runs: Kubernetes
// objects and the graph of a stage's steps. It holds data and touches nothing.
package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Plan is one pod of a stage, and its steps. It has no pod if no step would run.
type Plan struct {
	// Namespace is made before the pod and deleted with it. It is nil unless
	// each stage gets a namespace of its own.
	Namespace *corev1.Namespace
	Pod       *corev1.Pod
	// Secrets are made after the pod, in this order. No step can start without the last.
	Secrets []Secret
	// Cache is nil unless a step mounts one.
	Cache *Cache
	// Steps stand in the order of the pod's containers.
	Steps []Step
	// Sizes has an entry for each of Steps, in the same order.
	Sizes sizing.Result
	// Tree is nil but for exec --local.
	Tree *Tree
	// Timeout is the repository's, and BuildStatus what the earlier stages left.
	Timeout     time.Duration
	BuildStatus string
	// Reruns is how many attempts may follow the first.
	Reruns int
	// Masks are the values that no log may show.
	Masks []string
	// Warnings concern the whole stage. They open the first step's log.
	Warnings []string
}

// SecretNames lists the names of the pod's Secrets.
func (p *Plan) SecretNames() (names []string) {
	for _, secret := range p.Secrets {
		names = append(names, secret.Object.Name)
	}
	return names
}

// Secret is a Kubernetes Secret that belongs to the pod.
type Secret struct {
	Object *corev1.Secret
	// Hidden names the keys whose values must never be printed.
	Hidden []string
}

// Step is one container, and the rules for when it runs.
type Step struct {
	// Number counts from 1, as the Drone server does.
	Number    int
	Name      string
	Container string
	// Image is the step's real image, also while its container has the placeholder's.
	Image string
	// DependsOn is what the Drone server is shown. After decides.
	DependsOn []string
	// After has the numbers of the steps that must have ended, or, if they are
	// detached, be up and ready, before this one's turn.
	After    []int
	When     When
	OnFail   OnFail
	Detached bool
	// Clone is true of the step that the runner adds, and not of a pipeline's own with that name.
	Clone bool
	// Once means that the step rules out a rerun from its turn on, and Hazard says why.
	Once   bool
	Hazard Hazard
	// Repeatable means that the stage would run again if it lost its pod at any time before this step's end.
	Repeatable bool
	// ReadyWithin is how long a detached step has to pass its container's
	// startup probe. It is zero if the step declares no readiness check.
	ReadyWithin time.Duration
	Start       Start
	// Token marks the closing line of the step's script. It is empty for a
	// step that no launcher starts: a plugin, a service with no commands, or any on Windows.
	Token string
	// Timeout bounds each try, unless it is zero. TimeoutIsDefault means that a policy has set it.
	Timeout          time.Duration
	TimeoutIsDefault bool
	// Retries is how many tries may follow the first. Only a step with a Token has any.
	Retries int
	// StaysOpen means that the step waits for a shell if it fails.
	StaysOpen bool
	// Warnings open the step's log.
	Warnings []string
}

// Start says how a step's container waits for its turn. A step that is neither
// Late nor Gated does not wait: it runs as soon as the pod does.
type Start struct {
	// Late means that the container starts as the placeholder image.
	Late bool
	// Gated means that the container's shell waits for the start signal.
	Gated bool
	// Prefetch lets a Late and Gated step get its image ahead of its turn,
	// because no earlier step could publish that image.
	Prefetch bool
}

// Waits reports whether the runner has to start the step.
func (s Start) Waits() bool { return s.Late || s.Gated }

// When says in which state of the stage a step runs.
type When string

// The states in which a step may run.
const (
	OnSuccess When = "success"
	OnFailure When = "failure"
	Always    When = "always"
)

// OnFail says what a step's failure does to its stage.
type OnFail string

// The effects of a step's failure.
const (
	FailStage  OnFail = "fail"
	FailIgnore OnFail = "ignore"
	FailFast   OnFail = "fast"
)

// CloneStep is the name of the step that the runner adds to fetch the source.
const CloneStep = "clone"

// SocketStep is the name of the service that the runner adds in place of the host's docker.sock.
const SocketStep = "Docker daemon"

// EnvAttempt is the variable that counts the attempts at a stage, from 1.
const EnvAttempt = "DRONE_STAGE_ATTEMPT"

// ExitEarly is the exit code with which a step ends its stage early and successfully.
const ExitEarly = 78
