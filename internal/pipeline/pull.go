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
	policy, known := ParsePull(n.Text())
	if !known {
		n.Notef("%s has no effect; write %s", yamldoc.Quote(n.Text()), PullWords)
	}
	return policy
}
