package daemon

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

var pipelineKey = history.KeyOf("lab/app", "", "", "")

func learn(how sizing.Learn) func(*config.Config) {
	return func(c *config.Config) { c.Resources.Learn = how }
}

// teach stores a run of one step, through a runner that takes no stages.
func (w *world) teach(step string, memory int64) { w.teachAs(history.Class{}, step, memory) }

func (w *world) teachAs(class history.Class, step string, memory int64) {
	stage := history.Stage{Key: pipelineKey, Class: class, Reason: history.Passed, Disk: -1, Steps: []history.Step{
		{Name: step, Image: "alpine", Reason: history.Passed, Run: need.Run{Elapsed: time.Minute, CPU: 10, Memory: memory}},
	}}
	if err := w.newRunner(nil).runner.History.Add(w.t.Context(), stage); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) stored() *history.Pipeline {
	time.Sleep(time.Minute)
	p, err := w.newRunner(nil).runner.History.Read(w.t.Context(), pipelineKey)
	if err != nil {
		w.t.Fatal(err)
	}
	return p
}

// lineOf gives the fields of the line about a step's end.
func (r *runner) lineOf(step string) logrus.Fields {
	for _, entry := range slices.Backward(r.hook.AllEntries()) {
		if entry.Message == "done with the step" && entry.Data["step"] == step {
			return entry.Data
		}
	}
	return nil
}

func TestATakeoverKeepsTheSizesThatThePodWasMadeWith(t *testing.T) {
	inWorld(t, func(w *world) {
		w.teach("one", 400*quantity.MiB)
		w.teach("held", 400*quantity.MiB)
		first := w.start(nil, learn(sizing.Apply))
		build := w.push("", "one", "held")
		first.kill()
		w.teach("held", 9*quantity.GiB)
		second := w.start(nil, learn(sizing.Off))
		time.Sleep(takeover)
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")

		want, got := first.lineOf("one")["memory.requested"], second.lineOf("held")["memory.requested"]
		if asked, _ := want.(int64); got != want || asked < 400*quantity.MiB {
			t.Errorf("the successor says that the step had %v, and the first runner gave its like %v", got, want)
		}
		steps := w.stored().Steps
		if len(steps) != 2 || len(steps[0].Runs) != 2 || len(steps[1].Runs) != 3 {
			t.Errorf("the stage is not in the history once and whole: %+v", steps)
		}
	})
}

func TestAHistoryThatCannotBeReadGivesTheSizesOfNone(t *testing.T) {
	for name, trouble := range map[string]func(kubetest.Request) error{
		"forbidden": kubetest.Forbidden,
		"failing":   down,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.teach("a", quantity.GiB)
				r := w.start(func(r kubetest.Request) error {
					if r.Resource == "configmaps" {
						return trouble(r)
					}
					return nil
				}, learn(sizing.Apply))
				build := w.push("", "a")
				if got := build.Stage().Status; got != drone.StatusPassing || r.lineOf("a")["memory.requested"] != 512*quantity.MiB {
					t.Errorf("after 5 s the stage is %s, and its step had %v", got, r.lineOf("a"))
				}
			})
		})
	}
}

func TestAGuessThatIsTooLowDrawsAdviceOnlyWhereNoHistoryCorrectsIt(t *testing.T) {
	for _, isForbidden := range []bool{false, true} {
		inWorld(t, func(w *world) {
			w.start(func(r kubetest.Request) error {
				if r.Resource == "configmaps" && isForbidden {
					return kubetest.Forbidden(r)
				}
				return nil
			})
			build := w.push("", "held")
			w.Use("held", 2*quantity.GiB, 0)
			time.Sleep(5 * time.Second)
			w.Release("held")
			w.expect(build, drone.StatusPassing, "")
			if log := build.Log("held"); strings.Contains(log, "reserves too little memory") != isForbidden {
				t.Errorf("with the history forbidden: %t, the log is:\n%s", isForbidden, log)
			}
		})
	}
}

func TestEveryStageCountsInTheHistoryUnlessLearningIsOff(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(nil)
		w.expect(w.push("resources: {learn: off}", "a"), drone.StatusPassing, "")
		if p := w.stored(); p != nil {
			t.Fatalf("with learning off, the history is %+v", p)
		}
		w.expect(w.push("", "b"), drone.StatusPassing, "")
		w.expect(w.push("volumes: [{name: host, host: {path: /}}]", "c"), drone.StatusError, "trusted")
		day := w.stored().Days[0]
		if day.Runs != 2 || !slices.Equal(day.Failures, []history.Failures{{Reason: "invalid_pipeline", Count: 1}}) {
			t.Errorf("the totals are %+v", day)
		}
	})
}

func TestAPolicyThatTurnsLearningOffHoldsForAPipelineThatIsRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(nil, func(c *config.Config) {
			var err error
			c.Policies, err = policy.Parse("policy.yml", []byte("{name: default, resources: {learn: off}}"))
			if err != nil {
				t.Fatal(err)
			}
		})
		w.expect(w.push("volumes: [{name: host, host: {path: /}}]", "a"), drone.StatusError, "trusted")
		if p := w.stored(); p != nil {
			t.Errorf("the history is %+v", p)
		}
	})
}

// measure runs a build of one held step, which uses so many MiB.
func (w *world) measure(step string, mebibytes int64, options ...dronetest.PushOption) *dronetest.Build {
	build := w.Push(pipeline("", step), options...)
	time.Sleep(5 * time.Second)
	w.Use(step, mebibytes*quantity.MiB, 0)
	w.Release(step)
	w.expect(build, drone.StatusPassing, "")
	time.Sleep(time.Second)
	return build
}

func TestEachKindOfBuildTeachesItsOwnSizesAndARenamedStepKeepsThem(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(nil, learn(sizing.Apply))
		kinds := map[string][]dronetest.PushOption{
			"branch": nil, "tag": {dronetest.Tag("v1")}, "pull": {dronetest.PullRequest(dronetest.Slug)}, "fork": {dronetest.PullRequest("mallory/hello")},
		}
		for i, kind := range []string{"branch", "tag", "pull", "fork"} {
			w.measure("held-"+kind, 100*int64(i+1), kinds[kind]...)
		}
		kinds["tag"] = []dronetest.PushOption{dronetest.Tag("v2")}
		for kind, want := range map[string]string{"branch": "158MiB", "tag": "316MiB", "pull": "474MiB", "fork": "632MiB"} {
			step := "held-renamed-" + kind
			if log := w.measure(step, 10, kinds[kind]...).Log(step); !strings.Contains(log, want) || !strings.Contains(log, "learned from 1 build under another name") {
				t.Errorf("the step should have %s:\n%s", want, log)
			}
		}
	})
}

func TestARememberedCeilingOutlastsATakeover(t *testing.T) {
	inWorld(t, func(w *world) {
		const ceiling = 500 * quantity.MiB
		w.teach("held", 400*quantity.MiB)
		cut := history.Stage{Key: pipelineKey, Reason: history.Passed, Disk: -1, Ceiling: quantity.Amounts{Memory: ceiling}}
		if err := w.newRunner(nil).runner.History.Add(w.t.Context(), cut); err != nil {
			t.Fatal(err)
		}
		first := w.start(nil, learn(sizing.Apply))
		build := w.push("", "held")
		first.kill()
		second := w.start(nil, learn(sizing.Apply))
		time.Sleep(takeover)
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
		if got := second.lineOf("held")["memory.requested"]; got != ceiling {
			t.Errorf("the step had %v", got)
		}
	})
}

func TestALeakThatARerunCuresSizesNoLaterBuild(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repeats = []string{"held"}
		for range 10 {
			w.teach("held", 200*quantity.MiB)
		}
		w.start(nil, learn(sizing.Apply))
		build := w.push("", "held")
		w.killAt("held", 900)
		w.Use("held", 200*quantity.MiB, 0)
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
		if killedAt := w.stored().Steps[0].Present().TooSmall; killedAt != 900*quantity.MiB {
			t.Fatalf("the history has a kill at %d", killedAt)
		}
		w.expectInLog(w.push("", "held"), "held", "226MiB", "learned from 10 builds")
	})
}
