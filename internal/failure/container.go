package failure

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
)

// Ended explains the end of a step's own container. It returns nil where the
// exit code says it all.
func (p Pod) Ended(step plan.Step, end *corev1.ContainerStateTerminated) *Failure {
	switch {
	case end.ExitCode == 0:
		return nil // also if a child process was killed for memory
	case end.Reason == "OOMKilled":
		return p.outOfMemory(step)
	case end.Reason == "StartError" || end.Reason == "ContainerCannotRun":
		return cannotStart(step, end.Message)
	case end.Reason == "ContainerStatusUnknown":
		return New(NodeLost, fmt.Sprintf("node %s lost the container of step %q.", p.Spec.NodeName, step.Name), restartCure)
	}
	return nil
}

func (p Pod) outOfMemory(step plan.Step) *Failure {
	const memory = corev1.ResourceMemory
	resources := p.container(step.Container).Resources
	request, limit := amount(resources.Requests, memory), amount(resources.Limits, memory)
	key := "resources"
	if step.Name == plan.CloneStep && step.Token == "" {
		key = "clone.resources"
	}
	killed := fmt.Sprintf("step %q was killed: it ran out of memory", step.Name)
	if limit == 0 {
		return &Failure{
			Reason: OutOfMemory,
			Cause:  fmt.Sprintf("%s (no limit, request %s), because the node ran out.", killed, format(memory, request)),
			Cure:   fmt.Sprintf("Raise %s.requests.memory for this step to what it needs.", key),
		}
	}
	return &Failure{
		Reason: OutOfMemory,
		Cause:  fmt.Sprintf("%s (limit %s, request %s).", killed, format(memory, limit), format(memory, request)),
		Cure:   fmt.Sprintf("Raise %s.limits.memory for this step. If the limit is not the step's own, an operator has to raise it.", key),
	}
}

func cannotStart(step plan.Step, words string) *Failure {
	cure := "Check the image's entrypoint, and the step's command, user and volumes."
	if step.Token != "" && strings.Contains(words, "/bin/sh") {
		cure = "A step with commands needs /bin/sh. Use an image that has a shell."
	}
	// The runtime's chain of callers comes first, and says nothing about the step.
	if _, cause, found := strings.Cut(words, "unable to start container process: "); found {
		words = cause
	}
	return &Failure{Reason: StartFailed, Cause: sentence("step %q could not start in image %s: %s", step.Name, step.Image, words), Cure: cure}
}

// IsPullError reports whether a container waits because its image could not be had.
func IsPullError(waiting *corev1.ContainerStateWaiting) bool {
	return waiting != nil && (strings.Contains(waiting.Reason, "Image") || waiting.Reason == "RegistryUnavailable")
}

// Hopeless explains a wait of a step's own container that no patience will
// end. It returns nil if the kubelet may still succeed.
func (p Pod) Hopeless(step plan.Step, waiting *corev1.ContainerStateWaiting) *Failure {
	switch {
	case waiting.Reason == "InvalidImageName", waiting.Reason == "ErrImageNeverPull":
		return Pull(step, waiting.Message)
	case IsPullError(waiting) && refusedByRegistry(waiting.Message):
		return Pull(step, waiting.Message)
	case waiting.Reason == "CreateContainerConfigError" && !p.AwaitsOwnSecret(waiting):
		return cannotStart(step, waiting.Message)
	case waiting.Reason == "CreateContainerError" && containsAny(waiting.Message, "no command specified", "no users found", "no groups found"):
		return cannotStart(step, waiting.Message)
	}
	return nil
}

// AwaitsOwnSecret reports whether a container waits for a Secret of the
// runner's, which is made a moment after the pod.
func (p Pod) AwaitsOwnSecret(waiting *corev1.ContainerStateWaiting) bool {
	return waiting.Reason == "CreateContainerConfigError" && containsAny(waiting.Message, `secret "`+p.Name, "secret cache")
}

// An image's name may hold any word.
var namesInWords = regexp.MustCompile(`"[^"]*"|\S*/\S*`)

func refusedByRegistry(words string) bool {
	return containsAny(namesInWords.ReplaceAllString(words, ""), "not found", "manifest unknown", "name unknown", "does not exist", "unauthorized", "denied",
		"403 forbidden", "no basic auth", "no such host", "no match for platform", "no matching manifest")
}

func containsAny(text string, parts ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

const pullCure = "Check the image's name and tag, and image_pull_secrets if it is private."

// Pull explains an image that could not be pulled, in the kubelet's words.
func Pull(step plan.Step, words string) *Failure {
	return &Failure{Reason: ImagePull, Cause: sentence("step %q cannot pull its image %s: %s", step.Name, step.Image, RegistryWords(words)), Cure: pullCure}
}

// RegistryWords drops what the kubelet and the runtime put before a registry's
// answer. They name the image up to four times.
func RegistryWords(words string) string {
	for _, preamble := range []string{"ErrImagePull: ", " desc = ", "failed to pull and unpack image ", "failed to resolve reference "} {
		if _, rest, found := strings.Cut(words, preamble); found {
			words = rest
			if _, afterName, named := strings.Cut(rest, `": `); named && strings.HasPrefix(rest, `"`) {
				words = afterName
			}
		}
	}
	return words
}

// NotSwapped explains a placeholder that ended with no container in its place.
// The cause is only in the pod's events; event is empty where there is none.
func NotSwapped(step plan.Step, event string, eventsForbidden bool) *Failure {
	switch {
	case strings.HasPrefix(event, "Error: "):
		return cannotStart(step, strings.TrimPrefix(event, "Error: "))
	case event != "":
		return Pull(step, event)
	}
	failure := &Failure{Reason: ImagePull, Cause: fmt.Sprintf("step %q cannot pull or start its image %s.", step.Name, step.Image), Cure: pullCure}
	if eventsForbidden {
		failure.Cure += " To see the registry's answer here, the runner needs the permission to list and watch events."
	}
	return failure
}

// PlaceholderEnded explains a placeholder that did not last until its step's turn.
func PlaceholderEnded(step plan.Step, image string, end *corev1.ContainerStateTerminated) *Failure {
	return &Failure{
		Reason: StartFailed,
		Cause: sentence("step %q could not start: its placeholder %s ended early with exit code %d (%s) %s",
			step.Name, image, end.ExitCode, end.Reason, end.Message),
		Cure: "Check the step's volumes, user and memory limit, and the runner's DRONE_IMAGE_PLACEHOLDER.",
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

// Unready explains a service that did not pass its readiness check.
func Unready(step plan.Step, what string) *Failure {
	return &Failure{
		Reason: NotReady,
		Cause:  fmt.Sprintf("service %q %s.", step.Name, what),
		Cure:   "Read its log, check its ready: block, or raise ready.timeout. A port is tried on the pod's address, not on localhost.",
	}
}
