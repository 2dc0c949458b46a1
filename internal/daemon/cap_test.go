package daemon

import (
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
)

// oneAtATime gives the repository a cap that it inherits.
func (w *world) oneAtATime(c *config.Config) {
	var err error
	c.Policies, err = policy.Parse("policy.yml", []byte("{name: default, max_stages_per_repo: 1}\n--- {name: team, extends: default, match: {repo: lab/*}}"))
	if err != nil {
		w.t.Fatal(err)
	}
}

func TestARepositorysStagesKeepTheirCapAndTheirOrder(t *testing.T) {
	for name, meanwhile := range map[string]func(*world, *runner){
		"one runner": func(*world, *runner) {},
		"a handover": func(w *world, r *runner) { r.stop(); w.start(nil, w.oneAtATime) },
		"a crash":    func(w *world, r *runner) { r.kill(); w.start(nil, w.oneAtATime) },
		"a handover in which the running stage comes last": func(w *world, r *runner) {
			r.stop()
			next := w.start(failPodUpdates, w.oneAtATime)
			time.Sleep(3 * time.Second)
			next.link.SetRule(nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first := w.start(nil, w.oneAtATime)
				w.push("", "held")
				w.push("", "a")
				w.push("", "b")
				meanwhile(w, first)
				time.Sleep(takeover)
				last := w.push("", "c")
				time.Sleep(takeover)
				w.expectBegun("held")
				w.Release("held")
				w.expect(last, drone.StatusPassing, "")
				w.expectBegun("held", "a", "b", "c")
			})
		})
	}
}

func failPodUpdates(r kubetest.Request) error {
	if r.Verb == "update" && r.Resource == "pods" {
		return kubetest.ErrDown
	}
	return nil
}

func TestACappedStageSaysWhyItWaitsAndEndsWithItsBuild(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(nil, w.oneAtATime, room(2, 5), func(c *config.Config) { c.Metrics.Owners = 1 })
		held, cancelled := w.push("", "held"), w.push("", "a")
		late := w.Push(pipeline("", "b"), dronetest.Timeout(1))
		time.Sleep(5 * time.Second)
		for _, line := range []string{"stages_capped 2", "stages_waiting 0", "drone_runner_full 0", `owner_stages_total{owner="lab",result="success"} 0`} {
			if !r.hasMetric(line) {
				w.t.Errorf("the metrics lack %s", line)
			}
		}
		cancelled.Cancel()
		w.expect(cancelled, drone.StatusKilled, "")
		late.Wait()
		log := late.Log("b")
		for _, words := range []string{`the policy "default" limits the stages of lab/app that run at once to 1`, "behind 2", "timeout"} {
			if !strings.Contains(log, words) {
				w.t.Errorf("the log lacks %q:\n%s", words, log)
			}
		}
		w.Release("held")
		w.expect(held, drone.StatusPassing, "")
		w.expectBegun("held")
	})
}
