package engine

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

// expectTimeout runs a step and stops it at its timeout, which should come after so long. It gives the step's log.
func (r *rig) expectTimeout(index int, after time.Duration, words string) string {
	r.t.Helper()
	began, step, out := time.Now(), r.steps[index], &textLog{}
	ctx, cancel := context.WithCancel(r.t.Context())
	defer cancel()
	stop := func(ranFor time.Duration) {
		retry.Sleep(ctx, step.Timeout-ranFor)
		if refused := r.pod.Stop(ctx, step); refused != nil {
			r.t.Error(refused)
		}
	}
	_, err := r.pod.Run(ctx, Turn{Step: step, Log: out, Running: stop, Status: plan.Status{Build: drone.StatusPassing, Stage: drone.StatusPassing}})
	fault, _ := errors.AsType[*failure.Failure](err)
	if fault == nil || fault.Reason != failure.StepTimeout || fault.OfPod || !strings.Contains(fault.Cause, words) {
		r.t.Errorf("Run gives %v, want a timeout with %q", err, words)
	}
	if took := time.Since(began); took < after || took > after+3*time.Second {
		r.t.Errorf("it took %s, want %s", took, after)
	}
	return out.text
}

func TestAPluginIsStoppedAtItsTimeoutAndKeepsItsLogAndItsCause(t *testing.T) {
	withPod(t, "[{name: one, image: alpine, commands: [work]}, {name: held, image: plugins/s3, timeout: 10m}]", func(r *rig) {
		time.Sleep(time.Hour)
		// The second run is a successor's.
		for _, after := range []time.Duration{10 * time.Minute, 0} {
			if log := r.expectTimeout(1, after, "its timeout of 10m."); log != "held runs\nheld is stopped\n" {
				r.t.Errorf("the log is %q", log)
			}
		}
		if !r.pod.Finished(r.steps[1]) {
			r.t.Error("the placeholder is taken for the step")
		}
		r.expectBegun("one", "held")
	})
}

func TestASuccessorCountsAPluginsTimeFromItsStart(t *testing.T) {
	withPod(t, "[{name: held, image: plugins/s3, timeout: 10m}]", func(r *rig) {
		ctx, cancel := context.WithTimeout(r.t.Context(), 6*time.Minute)
		defer cancel()
		began := time.Now()
		if _, err := r.run(ctx, 0); !errors.Is(err, context.DeadlineExceeded) {
			r.t.Errorf("Run gives %v", err)
		}
		r.expectTimeout(0, 10*time.Minute-time.Since(began)-time.Second, "timed out")
	})
}

func TestTheLogTellsOfEachTry(t *testing.T) {
	failed, late := script.Try{Number: 1, ExitCode: 3, Decision: script.Retry}, script.Try{Number: 2, ExitCode: 124, TimedOut: true, Decision: script.Retry}
	for want, c := range map[string]struct {
		tries   []script.Try
		killed  bool
		retried int
	}{
		"": {tries: []script.Try{{Number: 1}}},
		"try 1 of 3 failed with exit code 3. Try 2 follows.\ntry 2 of 3 was stopped at the step's timeout of 1h. Try 3 follows.\nthis step passed only on try 3 of 3.\n": {
			tries: []script.Try{failed, late, {Number: 3}}, retried: 2,
		},
		"try 1 of 3 failed with exit code 3. Try 2 follows.\ntry 2 of 3 failed with exit code 137. " + obstacles[script.NoRetryAfterOOM] + "\n": {
			tries: []script.Try{failed}, killed: true, retried: 1,
		},
		"try 1 of 3 failed with exit code 1. " + obstacles[script.NoRetryAfterOOM] + "\n": {
			tries: []script.Try{{Number: 1, ExitCode: 1, Decision: script.NoRetryAfterOOM}}, killed: true,
		},
	} {
		log := &textLog{}
		tries := tryLog{step: plan.Step{Timeout: time.Hour, Retries: 2}, log: log}
		for _, try := range c.tries {
			tries.ended(try)
		}
		if c.killed {
			tries.killedForMemory(137)
		}
		if log.text != want || tries.retries() != c.retried {
			t.Errorf("%d retries and the log %q, want %d and %q", tries.retries(), log.text, c.retried, want)
		}
	}
}
