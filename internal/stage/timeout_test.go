package stage

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// timedReport also keeps the moment at which the first step's result came.
type timedReport struct {
	lastReport
	firstEnded time.Time
}

func (r *timedReport) Step(step drone.Step) {
	if step.Number == 1 && step.Stopped != 0 {
		r.firstEnded = time.Now()
	}
}

func TestTheRunnerKeepsATimeoutThatNoLauncherKeeps(t *testing.T) {
	const plugin = "- {name: held, image: plugins/s3, timeout: 10m}"
	const after = "\n- {name: after, image: alpine, commands: [work], when: {status: [success, failure]}}"
	refuseOneUpdate := func(_ *kubetest.Cluster, link *kubetest.Link) {
		var refused atomic.Bool
		link.SetRule(func(request kubetest.Request) error {
			if request.Verb == "update" && !refused.Swap(true) {
				return kubetest.Forbidden(request)
			}
			return nil
		})
	}
	for name, c := range map[string]struct {
		step string
		// act comes at a moment, unless it is nil.
		at     time.Duration
		act    func(*kubetest.Cluster, *kubetest.Link)
		took   time.Duration
		reason failure.Reason
		words  string
	}{
		"a plugin is stopped": {step: plugin, took: 10 * time.Minute, reason: failure.StepTimeout, words: "its timeout of 10m."},
		"a plugin that ends in time is left alone": {
			step: plugin, at: 599 * time.Second, act: func(c *kubetest.Cluster, _ *kubetest.Link) { c.Release("held") }, took: 599 * time.Second, reason: failure.None,
		},
		"a script whose launcher misses its timeout is stopped like a plugin": {
			step: "- {name: held, image: alpine, commands: [work], timeout: 10m, retries: 1}",
			took: 2 * (10*time.Minute + script.MaxTryOverhead), reason: failure.StepTimeout, words: "timed out",
		},
		"a step fails even if the cluster refuses to stop it": {
			step: "- {name: held, image: plugins/s3, timeout: 5s}", at: 3 * time.Second, act: refuseOneUpdate,
			// The refusal shows when the stop is asked for again, a second later.
			took: 6 * time.Second, reason: failure.StepTimeout, words: "could not be stopped",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster, report, began := kubetest.New(), &timedReport{}, time.Now()
				link := cluster.Link()
				if c.act != nil {
					time.AfterFunc(c.at, func() { c.act(cluster, link) })
				}
				result := prepareText(t, newRunner(t, link, config.Default()), 1, report, 60, c.step+after).Run(t.Context(), t.Context())
				if result.Reason != c.reason || !strings.Contains(report.stage.Error, c.words) {
					t.Errorf("the stage ends as %s: %q, want %s: %q", result.Reason, report.stage.Error, c.reason, c.words)
				}
				if took := report.firstEnded.Sub(began); took < c.took || took > c.took+200*time.Millisecond {
					t.Errorf("the step took %s, want %s", took, c.took)
				}
				if status := report.stage.Steps[1].Status; status != drone.StatusPassing {
					t.Errorf("the next step in the pod ends as %s", status)
				}
			})
		})
	}
}
