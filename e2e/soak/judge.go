package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// judge checks a stage that has ended.
func (s *soak) judge(st *stage, end *drone.Stage) {
	outcome := fmt.Sprintf("%s: %s", st.fate, end.Status)
	if attempts := len(end.Steps) / len(steps); attempts > 1 {
		outcome += fmt.Sprint(" in attempt ", attempts)
	}
	s.outcomes[outcome]++
	if problem := s.problemOf(st, end); problem != "" {
		s.t.Errorf("a stage that was %s %s:\n%s", st.fate, problem, st.build.Report())
	}
}

func (s *soak) problemOf(st *stage, end *drone.Stage) string {
	want := cmp.Or(map[fate]string{fails: drone.StatusFailing, cancelled: drone.StatusKilled, deleted: drone.StatusError, deploying: drone.StatusError}[st.fate], drone.StatusPassing)
	if st.fate == deleted && len(s.podsOf(st)) > 1 {
		want = drone.StatusPassing // it was lost before any step began, and replaced
	}
	switch {
	case end.Status != want:
		return fmt.Sprintf("ended as %s, want %s", end.Status, want)
	case want == drone.StatusError && !strings.Contains(end.Error, map[fate]string{deleted: "deleted", deploying: "rerun: false"}[st.fate]):
		return "does not say so"
	case want == drone.StatusKilled || want == drone.StatusError:
		return ""
	case len(end.Steps) != st.attempts()*len(steps):
		return fmt.Sprintf("has %d steps, want %d", len(end.Steps), st.attempts()*len(steps))
	}
	for _, step := range end.Steps[len(end.Steps)-len(steps):] {
		if problem := s.problemOfStep(st, step); problem != "" {
			return fmt.Sprintf("has a step %q that %s", step.Name, problem)
		}
	}
	return ""
}

// problemOfStep is for a stage that ran to its end.
func (s *soak) problemOfStep(st *stage, step *drone.Step) string {
	status, runs := drone.StatusPassing, 1
	switch {
	case step.Name == "notify" && st.fate != fails:
		status, runs = drone.StatusSkipped, 0
	case step.Name == "last" && st.fate == fails:
		status = drone.StatusFailing
	}
	if ran := len(s.witness.Calls(effect(st.build.Number, step.Name))); step.Status != status || ran < runs || ran > runs*st.maxRuns(step.Name) {
		return fmt.Sprintf("ran %d times and ended as %s, want %d and %s", ran, step.Status, runs, status)
	}
	log, _ := st.build.StoredLog(step.Name)
	if runs == 1 && harness.Printed(log) != "begun with ******\nended\n" {
		return "has lost or doubled lines of its log, or not masked the clone token"
	}
	return ""
}

func (st *stage) attempts() int {
	if st.fate == reclaimed {
		return 2
	}
	return 1
}

func (st *stage) maxRuns(step string) int {
	if step == "last" {
		return 1
	}
	return st.attempts()
}

// checkNoStepRanTwice comes last, since a step could also run again after its stage has ended.
func (s *soak) checkNoStepRanTwice() {
	for _, st := range s.pushed {
		for _, step := range steps {
			if ran := len(s.witness.Calls(effect(st.build.Number, step.name))); ran > st.maxRuns(step.name) {
				s.t.Errorf("step %q ran %d times:\n%s", step.name, ran, st.build.Report())
			}
		}
	}
}
