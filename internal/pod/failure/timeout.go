package failure

import (
	"fmt"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// StepTimedOut explains a step that was stopped at its own timeout. Unlike TimedOut, it ends no other step.
func StepTimedOut(step plan.Step) *Failure {
	fault := &Failure{
		Reason: StepTimeout,
		Cause:  fmt.Sprintf("%s timed out: it reached its timeout of %s", subject(step), AsWritten(step.Timeout)),
		Cure:   "The end of its log shows what it was doing. If it only needs longer, raise the step's timeout.",
	}
	if step.TimeoutIsDefault {
		fault.Cause += ", which the runner's policy sets"
		fault.Cure = fmt.Sprintf("The end of its log shows what it was doing. If it only needs longer, give the step a timeout of its own, as in \"timeout: %s\".",
			AsWritten(2*step.Timeout))
	}
	fault.Cause += "."
	return fault
}

// Unstoppable is StepTimedOut where the cluster has refused the image that would stop the step.
func Unstoppable(step plan.Step, refusal *Failure) *Failure {
	fault := StepTimedOut(step)
	fault.Cause += " It could not be stopped, and runs until the stage ends: " + refusal.Cause
	fault.Cure = "Ask the runner's operator to have the cluster admit DRONE_IMAGE_PLACEHOLDER, which takes the place of a step that is stopped."
	return fault
}

// AsWritten gives a time as a pipeline would have it: 10m, and not 10m0s.
func AsWritten(d time.Duration) string {
	text := d.String()
	for _, zeros := range []string{"m0s", "h0m"} {
		if strings.HasSuffix(text, zeros) {
			text = text[:len(text)-2]
		}
	}
	return text
}
