package schedule_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// maxReplay is the longest that a successor needs to read a step's log from its start.
const maxReplay = 5 * time.Second

// poison is a thing of the stage's that crashes every runner which deals with it.
type poison string

const (
	inFile   poison = "its file"
	inOutput poison = "a line of output"
	inUpload poison = "the upload of a log"
)

// poisonAfter is how long the long step runs before it prints its poison.
const poisonAfter = time.Minute

// meets crashes the runner if the stage has that poison, and does not return then.
func (r *runner) meets(t *task, p poison) {
	if r.w.poison == p {
		r.w.log("%s crashes on %s", r.name, p)
		r.exited = true
		r.w.crashes++
		t.pause()
	}
}

// readLog follows a step's output from its start. Only the first step has poison.
func (r *runner) readLog(t *task, a schedule.RunStep, stopped func() bool) {
	w := r.w
	if a.Inherited && w.poison != "" {
		w.sleep(t, w.upTo(maxReplay))
	}
	isPrinted := func() bool {
		end := r.pod.ends[0]
		return a.Step == 1 && !r.noOutput && !end.IsZero() && !w.now.Before(end.Add(poisonAfter-w.steps[0].length))
	}
	if w.poison == inOutput && isPrinted() {
		r.meets(t, inOutput)
	}
	if a.Inherited && a.Mode == schedule.Start {
		r.send(schedule.StepCaughtUp{Step: a.Step})
	}
	if w.poison == inOutput && a.Step == 1 {
		t.await(func() bool { return isPrinted() || stopped() })
		if isPrinted() {
			r.meets(t, inOutput)
		}
	}
}

// withLongStep gives a world with no faults of its own, whose first step takes long.
func withLongStep(seed int) *world {
	w := newWorld(rand.New(rand.NewPCG(uint64(seed), 0)), noBug, false)
	w.cacheTrouble = noTrouble
	w.faults, w.reruns, w.timeout, w.obstacle = 0, 0, 3600, ""
	for _, step := range w.steps {
		step.Once, step.OnFail = false, "fail"
	}
	first := w.steps[0]
	first.length, first.Detached, first.When = 10*time.Minute, false, "success"
	return w
}

func TestAStageThatOnlyOutlivesItsRunnersIsCarriedOn(t *testing.T) {
	var outlived int
	for seed := 1; seed <= 60; seed++ {
		w, kills := withLongStep(seed), 0
		if w.hasLeases && seed%2 == 0 {
			w.quotaFull = w.now.Add(5 * time.Minute)
		}
		w.spawn(nil, func(t *task) {
			for ; kills < 2*schedule.MaxCrashes; kills++ {
				t.await(func() bool { return w.holder != nil && !w.holder.exited && (w.hasLeases || w.holder.hasRun) })
				w.sleep(t, 3*time.Second)
				w.holder.exited = true
			}
		})
		w.run()
		if w.violation != "" {
			t.Errorf("seed %d: %s", seed, w.violation)
		}
		if kills == 2*schedule.MaxCrashes && w.stage.status != drone.StatusError {
			outlived++
		}
	}
	if outlived < 30 {
		t.Errorf("only %d stages outlived all their runners", outlived)
	}
}

func TestAStageThatCrashesItsRunnersIsEnded(t *testing.T) {
	for _, p := range []poison{inFile, inOutput, inUpload} {
		var ended int
		for seed := 1; seed <= 40; seed++ {
			w := withLongStep(seed)
			w.poison, w.hasLeases = p, w.hasLeases || p == inFile
			w.run()
			// One more runner may crash in ending the stage.
			if w.violation != "" || w.crashes > schedule.MaxCrashes+1 {
				t.Errorf("%s, seed %d: %d crashes. %s", p, seed, w.crashes, w.violation)
			}
			if w.crashes >= schedule.MaxCrashes && (w.stage.reason == failure.Orphaned || p == inUpload) {
				ended++
			}
		}
		if ended < 20 {
			t.Errorf("%s ended only %d stages", p, ended)
		}
	}
}
