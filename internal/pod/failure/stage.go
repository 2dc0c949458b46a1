package failure

import (
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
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

// TimedOutWaiting explains a stage that reached its repository's timeout before it had a node.
func TimedOutWaiting(limit time.Duration, why string) *Failure {
	return New(Timeout, fmt.Sprintf("the stage timed out: it was still waiting at the repository's timeout of %s, as %s", limit, why),
		"Restart the build. If this happens often, ask the runner's operator for more room, or raise the timeout in the repository's settings.")
}

// Cancellation is the end of a stage that someone cancelled.
func Cancellation() *Failure { return New(Cancelled, "the build was cancelled.", "") }

const resultCure = "The build's page has the stage's result."

// EndedUnheard explains a stage that the server no longer lets its runner report.
func EndedUnheard() *Failure {
	return New(EndedByServer, "the Drone server has ended the stage, and the runner did not hear why.", resultCure)
}

// EndedAs explains a stage that has a result on the server, other than by a cancellation.
func EndedAs(status, words string) *Failure {
	return New(EndedByServer, sentence("the Drone server has ended the stage, with the status %s", strings.TrimSuffix(status+": "+words, ": ")), resultCure)
}

// NoDetails explains a stage whose build, file and secrets the server does not give.
func NoDetails(err error) *Failure {
	return New(Server, sentence("cannot get the stage's details: %v", err), "Restart the build. The Drone server's log has more.")
}

// Unreachable explains an API server that does not answer, or does not know the runner.
func Unreachable(host string, err error) *Failure {
	if apierrors.IsUnauthorized(err) {
		return New(Cluster, fmt.Sprintf("the Kubernetes cluster at %s refuses the runner's credentials.", host), credentialsCure)
	}
	return New(Cluster, sentence("cannot reach the Kubernetes cluster at %s: %v", host, err),
		"The runner's operator has to check that it is up, and that the kubeconfig (--kubeconfig, DRONE_KUBERNETES_CONFIG or KUBECONFIG) names it.")
}

// Orphan explains a stage whose runner is gone, and why no other carries it on.
func Orphan(why string) *Failure {
	return New(Orphaned, sentence("the runner that held this stage is gone, and it cannot be carried on: %s", why), restartCure)
}

// StoppedEarly explains a stage that no other runner would have found when its own stopped.
func StoppedEarly(hadPod bool) *Failure {
	const cure = "Restart the build. With the permission to use leases, another runner would have carried the stage on."
	if hadPod {
		return New(Shutdown, "the runner was stopped, and no other watches the namespace of the stage's pod.",
			cure+" An operator can also list the namespace in DRONE_PRUNE_NAMESPACES.")
	}
	return New(Shutdown, "the runner was stopped while the stage had no pod yet.", cure)
}

// Masked gives a copy of the failure with its secrets hidden.
func (f *Failure) Masked(hide func(string) string) *Failure {
	masked := *f
	masked.Cause, masked.Cure = hide(f.Cause), hide(f.Cure)
	return &masked
}

// Recover is deferred, and turns a panic into the failure of one stage. Only a
// runtime error is quoted, because any other value might hold a secret.
func Recover(log *logrus.Entry, fail func(*Failure)) {
	value := recover()
	if value == nil {
		return
	}
	what := fmt.Sprintf("%T", value)
	if err, ok := value.(runtime.Error); ok {
		what = err.Error()
	}
	log.WithField("stack", string(debug.Stack())).Errorf("a fault in the runner (%s) ends this stage", what)
	fail(New(Internal, "a fault in the runner ended the stage.", "Restart the build. The runner's log has the details, for a bug report."))
}
