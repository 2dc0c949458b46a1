package failure

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// Ended explains the end of a step's own container. It returns nil where the
// exit code says it all.
func (p Pod) Ended(step plan.Step, end *corev1.ContainerStateTerminated) *Failure {
	switch {
	case p.IsOOMKill(step, end):
		return p.OutOfMemory(step) // also with exit code 0, as under cgroup v1 the kill can take just a child
	case end.ExitCode == 0:
		return nil
	case end.Reason == "StartError" || end.Reason == "ContainerCannotRun":
		return cannotStart(step, end.Message)
	case end.Reason == "ContainerStatusUnknown":
		return New(NodeLost, fmt.Sprintf("node %s lost the container of step %q.", p.Spec.NodeName, step.Name), restartCure)
	}
	return nil
}

const killedExitCode = 137

// EndedWithoutClosing is Ended for a container whose log has no closing line.
// On cgroup v2 a kill for memory takes the launcher too, and containerd at times
// reports it as a plain error.
func (p Pod) EndedWithoutClosing(step plan.Step, end *corev1.ContainerStateTerminated) *Failure {
	if end.ExitCode == killedExitCode && end.Reason == "Error" {
		return p.outOfMemory(step, "was killed (exit code 137):", true)
	}
	return p.Ended(step, end)
}

// launcherShell is how runc and crun quote the program of a step that has a script.
var launcherShell = []string{`"/bin/sh"`, "`/bin/sh`"}

func cannotStart(step plan.Step, words string) *Failure {
	cure := "Check the image's entrypoint, and the step's command, user and volumes."
	switch {
	case step.Token != "" && containsAny(words, launcherShell...):
		cure = "A step with commands or an entrypoint needs /bin/sh, which runs them. Use an image that has a shell, " +
			"or remove both and give the arguments of the image's own entrypoint as command."
	case containsAny(words, "error mounting", "failed to mkdir", "subpath", "not a directory"):
		cure = "Check the step's volumes: a file can be mounted only over a file, a directory only over a directory, " +
			"and a host path must exist where the node cannot make it."
	}
	// The runtime's chain of callers comes first, and says nothing about the step.
	if _, cause, found := strings.Cut(words, "unable to start container process: "); found {
		words = cause
	}
	return &Failure{Reason: StartFailed, Cause: sentence("step %q could not start in image %s: %s", step.Name, step.Image, words), Cure: cure}
}

// Hopeless explains a wait of a step's own container that no patience will
// end. It returns nil if the kubelet may still succeed.
func (p Pod) Hopeless(step plan.Step, waiting *corev1.ContainerStateWaiting) *Failure {
	switch {
	case waiting.Reason == "InvalidImageName", waiting.Reason == "ErrImageNeverPull":
		return Pull(step, waiting.Message)
	case IsPullError(waiting) && diagnosePull(waiting.Message).lasting:
		return Pull(step, waiting.Message)
	case waiting.Reason == "CreateContainerConfigError" && !p.AwaitsOwnSecret(waiting):
		return cannotStart(step, waiting.Message)
	case waiting.Reason == "CreateContainerError" && cannotBeCreated(waiting.Message):
		return cannotStart(step, waiting.Message)
	}
	return nil
}

// cannotBeCreated tells a fault of the step from a runtime that is only busy.
// CRI-O finds a missing program at this point, and containerd only at the start.
func cannotBeCreated(words string) bool {
	return containsAny(words, "no command specified", "no users found", "no groups found", "unable to find user", "unable to find group", "failed to mkdir") ||
		containsAny(words, "container create failed") && containsAny(words, "not found", "no such file", "permission denied", "not a directory", "is a directory")
}

// AwaitsOwnSecret reports whether a container waits for a Secret of the
// runner's, which is made a moment after the pod.
func (p Pod) AwaitsOwnSecret(waiting *corev1.ContainerStateWaiting) bool {
	return waiting.Reason == "CreateContainerConfigError" && containsAny(waiting.Message, `secret "`+p.Name, "secret cache")
}

func containsAny(text string, parts ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// PlaceholderEnded explains a placeholder that did not last until its step's turn.
func PlaceholderEnded(step plan.Step, image string, end *corev1.ContainerStateTerminated) *Failure {
	return &Failure{
		Reason: StartFailed,
		Cause: sentence("step %q could not start: its placeholder %s ended early with exit code %d (%s) %s",
			step.Name, image, end.ExitCode, end.Reason, end.Message),
		Cure: "Check the step's volumes, user and memory limit. If they are right, ask the runner's operator to check DRONE_IMAGE_PLACEHOLDER.",
	}
}

const startTimeoutCure = "If it only needs longer, an operator can raise DRONE_ENGINE_CONTAINER_START_TIMEOUT."

// SlowStep explains a step that did not start in time. Waiting may be nil.
func SlowStep(step plan.Step, waiting *corev1.ContainerStateWaiting, limit time.Duration) *Failure {
	if IsPullError(waiting) {
		return Pull(step, waiting.Message)
	}
	return &Failure{
		Reason: StartTimeout,
		Cause:  sentence("step %q did not start within %s, %s", step.Name, limit, StepWait(step, waiting)),
		Cure:   startTimeoutCure,
	}
}

// StepWait says what a step waits for once its turn has come. Waiting may be nil.
func StepWait(step plan.Step, waiting *corev1.ContainerStateWaiting) string {
	switch {
	case IsPullError(waiting):
		return fmt.Sprintf("waiting for image %s, which the node will try again: %s", step.Image, RegistryWords(waiting.Message))
	case waiting != nil && waiting.Message != "":
		return fmt.Sprintf("waiting for its container (%s): %s", waiting.Reason, waiting.Message)
	}
	return "waiting for image " + step.Image
}

// SlowService explains a service that did not pass its readiness check in time.
func SlowService(step plan.Step, limit time.Duration) *Failure {
	cure := "Read its log, check its ready: block, or raise ready.timeout: each try is cut off at half of that, or at 5s if that is more. A port is tried on the pod's address, not on localhost."
	if step.Name == plan.SocketStep {
		cure = "The runner adds it for docker.sock: show its log to the runner's operator, who sets DRONE_IMAGE_DOCKER."
	}
	return &Failure{Reason: NotReady, Cause: fmt.Sprintf("service %q was not ready within %s.", step.Name, limit), Cure: cure}
}

// EndedUnready explains a service that ended before it passed its readiness check.
func EndedUnready(name string, exitCode int) *Failure {
	return &Failure{
		Reason: NotReady,
		Cause:  fmt.Sprintf("service %q ended with exit code %d before it was ready.", name, exitCode),
		Cure:   "Read its log. All steps and services share one network, so no two can listen on one port.",
	}
}
