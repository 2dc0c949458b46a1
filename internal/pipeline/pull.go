package pipeline

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// PullWords lists the values of pull for a message.
const PullWords = "always, if-not-exists or never"

// ParsePull reads a pull policy in Drone's words or in Kubernetes'. It is "" where the image's tag decides.
func ParsePull(word string) (policy corev1.PullPolicy, known bool) {
	switch strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(word)) {
	case "always":
		return corev1.PullAlways, true
	case "ifnotexists", "ifnotpresent":
		return corev1.PullIfNotPresent, true
	case "never":
		return corev1.PullNever, true
	case "", "default":
		return "", true
	}
	return "", false
}

func decodePull(n node) corev1.PullPolicy {
	word := n.Text()
	policy, known := ParsePull(word)
	switch {
	case known:
	// Drone 0.8 wrote true. To ignore either would run a stale image.
	case yamldoc.IsTypo(word, "always"), strings.EqualFold(word, "true"):
		n.Notef("%s is read as always; write %s", yamldoc.Quote(word), PullWords)
		return corev1.PullAlways
	default:
		n.Notef("%s has no effect; write %s", yamldoc.Quote(word), PullWords)
	}
	return policy
}
