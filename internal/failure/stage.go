package failure

import (
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	timeoutCure     = "Make it faster, or raise the timeout in the repository's settings."
	credentialsCure = "Renew the token or certificate in the kubeconfig, or check the runner's service account."
)

// TimedOut explains a stage that ran past its repository's timeout.
func TimedOut(limit time.Duration) *Failure {
	return New(Timeout, fmt.Sprintf("the stage timed out: it reached the repository's timeout of %s.", limit), timeoutCure)
}

// Cancellation is the end of a stage that someone cancelled.
func Cancellation() *Failure { return New(Cancelled, "the build was cancelled.", "") }

// Unreachable explains an API server that does not answer, or does not know the runner.
func Unreachable(host string, err error) *Failure {
	if apierrors.IsUnauthorized(err) {
		return New(Cluster, fmt.Sprintf("the Kubernetes cluster at %s refuses the runner's credentials.", host), credentialsCure)
	}
	return New(Cluster, sentence("cannot reach the Kubernetes cluster at %s: %v", host, err),
		"Check that it is up, and that the kubeconfig (--kubeconfig, DRONE_KUBERNETES_CONFIG or KUBECONFIG) names it.")
}

// Orphan explains a stage whose runner is gone, and why no other carries it on.
func Orphan(why string) *Failure {
	return New(Orphaned, sentence("the runner that held this stage is gone, and it cannot be carried on: %s", why), restartCure)
}

// StoppedEarly explains a stage that had no pod to hand over when its runner stopped.
func StoppedEarly() *Failure {
	return New(Shutdown, "the runner was stopped, and the stage had no pod that another runner would find.",
		"Restart the build. If it names a namespace of its own, an operator can list that in DRONE_PRUNE_NAMESPACES.")
}
