package failure

import (
	"fmt"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// IsPullError reports whether a container waits because its image could not be had.
func IsPullError(waiting *corev1.ContainerStateWaiting) bool {
	return waiting != nil && (strings.Contains(waiting.Reason, "Image") || waiting.Reason == "RegistryUnavailable")
}

// pullFault is a kind of failed pull.
type pullFault struct {
	// signs are the words of the kubelet, containerd and CRI-O for it, in lower case.
	signs []string
	// lasting means that another try cannot help.
	lasting bool
	cure    string
}

const (
	nameCure    = "Check the image's name and tag, and image_pull_secrets if it is private."
	unknownCure = nameCure + " If they are right, the registry may have been busy: restart the build."
)

// pullFaults is ranked, as a registry may say "denied" of a rate limit too.
var pullFaults = []pullFault{
	{
		signs: []string{"pull qps exceeded"},
		cure:  "The node was asked for too many images at once. Restart the build. An operator can raise the kubelet's registryPullQPS and registryBurst.",
	},
	{
		signs: []string{"too many requests", "toomanyrequests", "rate limit", "rate exceeded"},
		cure:  "The registry limits the rate of pulls. Restart the build later, or pull with an account or through a mirror.",
	},
	{
		signs: []string{"no match for platform", "no matching manifest", "no image found in image index", "no image found in manifest list"}, lasting: true,
		cure: "The image is not built for the node's architecture. Use one that is, or choose other nodes with platform.arch.",
	},
	{
		signs: []string{"short name mode", "short-name"}, lasting: true,
		cure: "The node takes no short names. An operator has to give DRONE_IMAGE_CLONE and DRONE_IMAGE_PLACEHOLDER with their registry, as in docker.io/drone/git.",
	},
	{
		signs: []string{"not found", "manifest unknown", "name unknown", "does not exist", "unauthorized", "denied", "403 forbidden", "no basic auth", "no such host"}, lasting: true,
		cure: nameCure,
	},
	{
		// From Kubernetes 1.35 the kubelet says so too of an image that it has, but pulled with other credentials.
		signs: []string{"pull policy of never"}, lasting: true,
		cure: "Check the image's name and tag, and the step's pull. If the node pulled the image with credentials, the step needs the same in image_pull_secrets.",
	},
	{
		signs: []string{"invalid reference format", "couldn't parse image"}, lasting: true,
		cure: "Check the image's name and tag, and the step's pull.",
	},
}

// An image's name may hold any word.
var namesInWords = regexp.MustCompile(`"[^"]*"|\S*/\S*`)

// givesNoCause matches all that an older kubelet says between its tries, without the image's name.
var givesNoCause = regexp.MustCompile(`^(Back-off pulling image)?\s*$`)

func diagnosePull(words string) pullFault {
	words = namesInWords.ReplaceAllString(words, "")
	for _, fault := range pullFaults {
		if containsAny(words, fault.signs...) {
			return fault
		}
	}
	if givesNoCause.MatchString(words) {
		return pullFault{cure: unknownCure}
	}
	return pullFault{cure: "The registry did not refuse the image: the node failed to fetch it. Restart the build. If this lasts, an operator has to check the registry and the node's way to it."}
}

// Pull explains an image that could not be pulled, in the kubelet's words.
func Pull(step plan.Step, words string) *Failure {
	return &Failure{
		Reason: ImagePull,
		Cause:  sentence("step %q cannot pull its image %s: %s", step.Name, step.Image, RegistryWords(words)),
		Cure:   diagnosePull(words).cure + latestCure(step),
	}
}

// latestCure is for an image that was built on the node, or whose registry is away.
func latestCure(step plan.Step) string {
	if step.Clone || !strings.HasSuffix(step.Image, ":latest") {
		return ""
	}
	return " The node's own copy of a latest image serves only with pull: if-not-exists."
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
	failure := &Failure{
		Reason: ImagePull,
		Cause:  fmt.Sprintf("step %q cannot pull or start its image %s.", step.Name, step.Image),
		Cure:   unknownCure + latestCure(step),
	}
	if eventsForbidden {
		failure.Cure += " To see the registry's answer here, the runner needs the permission to list and watch events."
	}
	return failure
}
