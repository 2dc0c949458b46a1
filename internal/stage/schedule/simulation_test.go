package schedule_test

import (
	"flag"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// The simulation runs one stage through the real schedule and the real rules of the lease,
// of admission and of a cache's claims, in a model of the server, the cluster and the runners. A seed decides
// the steps, the faults, and the order of everything that could happen in either order.

var (
	seeds    = flag.Int("seeds", 500, "how many seeds the simulation tries")
	onlySeed = flag.Int("seed", 0, "the one seed to try, with a trace")
)

func TestSimulation(t *testing.T) {
	if *onlySeed != 0 {
		w := simulate(*onlySeed, noBug, true)
		t.Log("\n" + strings.Join(w.trace, "\n"))
		if w.violation != "" {
			t.Fatal(w.violation)
		}
		return
	}
	const shards = 4
	for shard := range shards {
		t.Run(fmt.Sprint("shard ", shard), func(t *testing.T) {
			t.Parallel()
			for seed := shard + 1; seed <= *seeds; seed += shards {
				if w := simulate(seed, noBug, false); w.violation != "" {
					t.Fatalf("%s\nTo see how: go test ./internal/stage/schedule -run 'TestSimulation$' -seed %d", w.violation, seed)
				}
			}
		})
	}
}

// bug is a fault that is planted between the runner's parts.
type bug string

const (
	noBug               bug = ""
	acceptsBeforeLease  bug = "a stage is accepted before it has a Lease"
	secretsBeforeRecord bug = "a pod gets its Secrets before the Lease names it"
	ignoresLapse        bug = "a holder whose lease has lapsed carries on"
	ignoresVersion      bug = "a takeover does not check the resource version"
	unreadMeansUnbegun  bug = "a log that cannot be read counts as a step that never began"
	retriesAnyLostPod   bug = "a lost pod is replaced though a step may have run"
	unlocksAtHandover   bug = "a handover deletes the Lease"
	forgetsExitCode     bug = "an inherited step's exit code is lost"
	shrinksRunningStep  bug = "a step loses its request when it begins"
	shrinksUnsavedSkip  bug = "a skipped step loses its request before the record has it"
	waitsForLearnedPod  bug = "a pod with learned sizes waits for a node like any other"
	overlooksBuilds     bug = "a pod does not see the builds that it waits behind"
	takesFullForSmall   bug = "full nodes count as too small"
	startsBeforeSave    bug = "a step with rerun: false begins before the record says so"
	rerunsFromLastTrace bug = "a successor without a Lease trusts the last record of a deleted pod"
	trustsPodsRecord    bug = "a successor without a Lease takes the pod's record for complete"
	rerunsOwnLimit      bug = "a kill at a step's own limit leads to a rerun"
	hidesWaitingKill    bug = "the kill of a container that waits is seen only at its turn"
	rerunsOwnEviction   bug = "an eviction for a limit of the pipeline's own leads to a rerun"
	ignoresCap          bug = "a stage does not wait for its repository's cap"
	jumpsQueue          bug = "a new stage does not look at the quota's queue"
	forgetsQueue        bug = "a stage that waits for a quota is not put in its queue"
	forgetsFallbacks    bug = "a successor does not read the record's fallbacks"
	keepsClaim          bug = "a pod that is replaced keeps its claim"
	assumesPodStopped   bug = "a pod that was removed counts as stopped"
	returnsUnsavedSkip  bug = "a claim goes back before the record has a skipped step that mounts it"
	neverStopsStep      bug = "a step is not stopped at its timeout"
	forgetsOpenStep     bug = "a successor does not read that a step has stayed open"
	trustsEnteredClaim  bug = "a claim is kept though a step has stayed open"
)

func TestTheSimulationFindsPlantedFaults(t *testing.T) {
	for planted, want := range map[bug]string{
		acceptsBeforeLease: "stranded", secretsBeforeRecord: "ran twice", ignoresLapse: "acted after", ignoresVersion: "acted after",
		retriesAnyLostPod: "ran twice", unlocksAtHandover: "stranded", forgetsExitCode: "untrue",
		shrinksRunningStep: "without its request", waitsForLearnedPod: "learning failed",
		overlooksBuilds: "only has to wait", takesFullForSmall: "only has to wait",
		startsBeforeSave: "rerun: false", rerunsOwnEviction: "without cause", rerunsOwnLimit: "without cause",
		ignoresCap: "beyond a cap", jumpsQueue: "passes an earlier one", forgetsQueue: "a later stage passes", forgetsFallbacks: "are repeated",
		keepsClaim: "not given back", neverStopsStep: "untrue", forgetsOpenStep: "has stayed open", trustsEnteredClaim: "a person may have",
	} {
		t.Run(string(planted), func(t *testing.T) {
			t.Parallel()
			for seed := 1; seed <= 10_000; seed++ {
				if strings.Contains(simulate(seed, planted, false).violation, want) {
					t.Logf("seed %d finds it", seed)
					return
				}
			}
			t.Errorf("no seed finds %q", want)
		})
	}
}

func TestTheSimulationReachesEveryEnd(t *testing.T) {
	missing := []string{
		"success", "failure", "killed", "error", "HandOver", "HandBack", "LetGo", "Survey", "Replan", "AwaitSlot", "Resize", "takeover without a pod", "takeover of a deleted pod",
		"attempt 3", "a rerun passes", "a rerun passes without a Lease", "no_attempt_left", "step_has_begun", "step_has_failed", "no_lease",
		"no_larger_size", "a rerun after a step's kill", "a rerun after a service's kill", "a rerun after a waiting step's kill",
		"AwaitRepo", "AwaitTurn", "AwaitOverdue", "TryPod", "AwaitLastStatus", "KeepPod", "SaveGuard", "SaveVerdicts", "StopStep",
		"new_pod", "unlearned", "ceiling", "trial", "peak", "no_cache", "a claim is given back", "a claim is discarded",
		"a claim is copied", "a rerun after a full cache's kill",
		"an open step is inherited", "an open step loses its pod",
	}
	for seed := 1; seed <= 10_000 && len(missing) > 0; seed++ {
		reached := simulate(seed, noBug, false).reached
		missing = slices.DeleteFunc(missing, func(what string) bool { return slices.Contains(reached, what) })
	}
	if len(missing) > 0 {
		t.Errorf("no seed reaches %q", missing)
	}
}

// task is something that goes on by itself, and can be interleaved with the others wherever it waits.
type task struct {
	owner *runner
	ready func() bool
	next  func() (func() bool, bool)
	stop  func()
	yield func(func() bool) bool
}

type taskStopped struct{}

// await lets others run, until a condition holds.
func (t *task) await(ready func() bool) {
	if !t.yield(ready) {
		panic(taskStopped{})
	}
}

func always() bool { return true }

// pause is a moment at which anything may happen, a crash too.
func (t *task) pause() { t.await(always) }

// spawn starts a task, which ends with its owner if it has one.
func (w *world) spawn(owner *runner, work func(*task)) {
	t := &task{owner: owner, ready: always}
	t.next, t.stop = iter.Pull(func(yield func(func() bool) bool) {
		defer func() {
			if value := recover(); value != nil && value != (taskStopped{}) {
				w.violate("panic: %v", value)
			}
		}()
		t.yield = yield
		work(t)
	})
	w.tasks = append(w.tasks, t)
}

func (w *world) sleep(t *task, length time.Duration) {
	until := w.now.Add(length)
	t.await(func() bool { return !w.now.Before(until) })
}

const maxTurns = 20_000

func simulate(seed int, planted bug, traced bool) *world {
	w := newWorld(rand.New(rand.NewPCG(uint64(seed), 0)), planted, traced)
	if w.oneIn(5) {
		w.makeDebugBuild()
	}
	w.run()
	return w
}

func (w *world) run() {
	var runnable []*task
	for turn := 0; w.violation == "" && !w.isQuiet(); turn++ {
		if turn == maxTurns {
			w.violate("the stage hangs as %s", w.stage.status)
		}
		w.tasks = slices.DeleteFunc(w.tasks, func(t *task) bool {
			if t.owner != nil && t.owner.exited || t.ready == nil {
				t.stop()
				return true
			}
			return false
		})
		runnable = runnable[:0]
		for _, t := range w.tasks {
			if (t.owner == nil || !w.now.Before(t.owner.frozenUntil)) && t.ready() {
				runnable = append(runnable, t)
			}
		}
		if len(runnable) == 0 {
			w.now = w.now.Add(time.Second)
			continue
		}
		t := runnable[w.random.IntN(len(runnable))]
		t.ready, _ = t.next()
		w.now = w.now.Add(time.Millisecond)
		w.disturb()
	}
	for _, t := range w.tasks {
		t.stop()
	}
	w.judge()
}
