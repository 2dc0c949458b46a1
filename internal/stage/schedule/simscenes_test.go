package schedule_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// Some faults show only where several rare things meet. A scene sets those up, and leaves the order of events to the seed.

func sceneStep(name string, exitCode int, length time.Duration, after ...int) *simStep {
	return &simStep{exitCode: exitCode, length: length, Step: record.Step{
		Name: name, After: after, Gated: len(after) > 0, When: string(plan.OnSuccess), OnFail: string(plan.FailStage), Result: record.Result{Status: drone.StatusPending},
	}}
}

// crashWhen kills the holder as soon as a condition holds of its pod.
func (w *world) crashWhen(holds func(pod *object) bool) {
	w.spawn(nil, func(t *task) {
		t.await(func() bool { return w.livePod() != nil && holds(w.livePod()) })
		w.holder.exited = true
		w.crashes++
	})
}

// withSkippedStep has a step that is skipped if the first step's failure is heard of before the second step's end.
// A successor may hear of them in the other order, and run it.
func (w *world) withSkippedStep(more ...*simStep) {
	w.steps = append([]*simStep{sceneStep("fails", 1, 0), sceneStep("passes", 0, 0), sceneStep("skipped", 0, time.Second, 2)}, more...)
}

func TestAStepThatIsStoppedForAKillInAnotherKeepsItsCacheUntilItsPodHasStopped(t *testing.T) {
	var reruns int
	for seed := range uint64(100) {
		w := newWorld(rand.New(rand.NewPCG(seed, 0)), noBug, false)
		w.faults, w.reruns, w.timeout, w.obstacle, w.rules.LimitSteps, w.cacheTrouble = 0, 1, 3600, "", false, noTrouble
		w.steps, w.cacheSteps = []*simStep{sceneStep("writes", 0, time.Minute), sceneStep("beside", 0, time.Minute)}, []int{1}
		w.run()
		if w.violation != "" {
			t.Errorf("seed %d: %s", seed, w.violation)
		}
		if slices.Contains(w.reached, "a rerun after a step's kill") {
			reruns++
		}
	}
	if reruns < 5 {
		t.Errorf("only %d seeds have a kill", reruns)
	}
}

func (w *world) withDeployment(hasLeases bool) {
	w.hasLeases, w.reruns, w.steps = hasLeases, 2, []*simStep{sceneStep("first", 0, 0), sceneStep("deploy", 0, time.Minute, 1)}
	w.steps[1].Once = true
}

func TestTheSimulationFindsRareFaultsInTheirScenes(t *testing.T) {
	for planted, c := range map[bug]struct {
		want  string
		scene func(*world)
	}{
		shrinksUnsavedSkip: {"without its request", func(w *world) {
			w.withSkippedStep(sceneStep("long", 0, time.Minute))
			w.crashWhen(func(pod *object) bool { return pod.shrunk[2] })
		}},
		returnsUnsavedSkip: {"writes to it", func(w *world) {
			w.withSkippedStep()
			w.cacheSteps = []int{3}
			w.crashWhen(func(pod *object) bool { return pod.claim.Holder == "" })
		}},
		assumesPodStopped: {"writes to it", func(w *world) {
			w.reruns, w.steps, w.cacheSteps = 1, []*simStep{sceneStep("long", 0, time.Minute)}, []int{1}
		}},
		unreadMeansUnbegun: {"untrue", func(w *world) {
			w.steps = []*simStep{sceneStep("first", 0, 0), sceneStep("second", 0, 0, 1), sceneStep("fails", 1, 0)}
			w.crashWhen(func(pod *object) bool { return pod.begun() == 3 })
		}},
		rerunsFromLastTrace: {"rerun: false", func(w *world) { w.withDeployment(false) }},
		trustsPodsRecord: {"rerun: false", func(w *world) {
			w.withDeployment(false)
			w.crashWhen(func(pod *object) bool { return pod.begun() == 2 })
		}},
		hidesWaitingKill: {"though it was killed", func(w *world) {
			w.withDeployment(true)
			w.steps[0].length = 3 * time.Second
		}},
	} {
		t.Run(string(planted), func(t *testing.T) {
			t.Parallel()
			var found []string
			for seed := range uint64(100) {
				play := func(planted bug) string {
					w := newWorld(rand.New(rand.NewPCG(seed, 0)), planted, false)
					w.faults, w.reruns, w.timeout, w.obstacle, w.rules.LimitSteps, w.cacheSteps, w.cacheTrouble = 0, 0, 3600, "", false, nil, noTrouble
					w.nodes = simNodes{}
					c.scene(w)
					w.run()
					return w.violation
				}
				if violation := play(noBug); violation != "" {
					t.Errorf("seed %d, with no fault planted: %s", seed, violation)
				}
				found = append(found, play(planted))
			}
			if !slices.ContainsFunc(found, func(violation string) bool { return strings.Contains(violation, c.want) }) {
				t.Errorf("no seed finds %q", c.want)
			}
		})
	}
}
