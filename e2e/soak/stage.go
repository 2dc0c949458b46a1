package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// fate is what is to become of a stage.
type fate string

const (
	passes    fate = "left to pass"
	fails     fate = "left to fail"
	cancelled fate = "cancelled"
	deleted   fate = "pod deleted"
	upgraded  fate = "begun by the last release"
	// These three have rerun, and a last step with rerun: false.
	spared    fate = "with rerun, left to pass"
	reclaimed fate = "with rerun, pod lost before its last step"
	deploying fate = "with rerun, pod lost in its last step"
)

func (f fate) hasRerun() bool { return f == spared || f == reclaimed || f == deploying }

// stage is one build of the soak.
type stage struct {
	fate fate
	// after is how long after its acceptance a stage is cancelled or loses its pod.
	after time.Duration
	// killAfter, if not zero, is how long after its acceptance the daemon is killed.
	killAfter time.Duration

	build *dronetest.Build
	// letEnd lets the step that is held end. Until then a stage cannot escape its fate by being quick.
	letEnd    func()
	pushed    time.Time
	accepted  time.Time
	disturbed bool
}

const maxDelay = 12 * time.Second

// drawStages puts the kills in the first half, so that the last daemon lives long enough to show a leak.
func drawStages(random *rand.Rand, count, kills int) (stages []*stage) {
	fates := []fate{passes, passes, passes, fails, cancelled, deleted, deploying}
	// Most of what can go wrong does so early, so short delays are the likelier.
	delay := func() time.Duration {
		return 1 + time.Duration(float64(maxDelay)*random.Float64()*random.Float64())
	}
	for range count {
		stages = append(stages, &stage{fate: fates[random.IntN(len(fates))], after: delay()})
	}
	for _, i := range random.Perm(count / 2)[:kills] {
		stages[i].killAfter = delay()
	}
	return stages
}

// onSpotNodes gives every stage rerun, and has every fifth lose its pod.
func onSpotNodes(stages []*stage) []*stage {
	for i, st := range stages {
		st.fate = spared
		if i%5 == 0 {
			st.fate = reclaimed
		}
	}
	return stages
}

// warmUp has the daemon make whatever it makes only once.
func warmUp() []*stage {
	return []*stage{{fate: passes}, {fate: fails}, {fate: cancelled, after: 3 * time.Second}, {fate: deleted, after: 3 * time.Second}}
}

// steps has both ways of starting, steps side by side, and one that runs only after a failure.
var steps = []struct{ name, keys string }{
	{"first", ""},
	{"gated", ", depends_on: [first]"},
	{"late", ", depends_on: [first], pull: always"},
	{"last", ", depends_on: [gated, late]"},
	{"notify", ", depends_on: [last], when: {status: [failure]}"},
}

// effect is the name under which a step of a build calls the witness.
func effect(build any, step string) string { return fmt.Sprint(build, "/", step) }

func (s *soak) push(st *stage) {
	number := len(s.h.Builds()) + 1
	body := "steps:\n"
	if st.fate.hasRerun() {
		body = "rerun: 2\n" + body
	} else if st.fate == deleted {
		body = "rerun: 0\n" + body
	}
	for _, step := range steps {
		exit := 0
		if st.fate.hasRerun() && step.name == "last" {
			step.keys += ", rerun: false"
		}
		if st.fate == fails && step.name == "last" {
			exit = 3
		}
		body += fmt.Sprintf("- {name: %s, image: alpine, commands: ['echo begun with $(cut -d\" \" -f4 ~/.netrc)', %q, sleep 0.5, echo ended, exit %d]%s}\n",
			step.name, s.witness.Command(effect(number, step.name)), exit, step.keys)
	}
	switch st.fate {
	case passes, fails, spared:
	case reclaimed:
		st.letEnd = s.witness.Hold(effect(number, "gated"))
	default:
		st.letEnd = s.witness.Hold(effect(number, "last"))
	}
	s.pushed = append(s.pushed, st)
	// Only a public repository lets a successor learn the IDs of steps that a runner announced as it died.
	st.build, st.pushed = s.h.Build(body, dronetest.Public()), time.Now()
}
