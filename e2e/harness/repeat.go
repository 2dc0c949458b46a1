package harness

import (
	"os"
	"slices"
	"sync"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// A Repetition is a further run, under other conditions, of the tests that ask for it.
type Repetition string

const (
	// InLateMode runs a test again with DRONE_ENGINE_START=late. It is for one whose
	// subject is how a step with commands waits, starts, is stopped or is taken over.
	InLateMode Repetition = "late"
	// OnCgroupV2 runs a test again on the emulated node of scripts/vm-node, where all is many
	// times slower. It is for one whose subject is what the kernel does. Its pipelines go
	// through Build or Exec, and have no node_selector or tolerations of their own. Each
	// container takes about ten seconds to start there, so they have only a few steps.
	OnCgroupV2 Repetition = "vm"
)

const (
	emulatedNode  = "vm"
	emulatedTaint = "lab/vm"
)

// repeated has the names of the tests that asked for the current repetition.
var repeated sync.Map

// Repeat makes a test part of further runs. Call it before New.
func Repeat(t dronetest.T, repetitions ...Repetition) {
	if slices.Contains(repetitions, currentRepetition()) {
		repeated.Store(t.Name(), true)
	}
}

// currentRepetition is empty in the first run.
func currentRepetition() Repetition { return Repetition(os.Getenv(repetitionVariable)) }

func skipUnlessRepeated(t dronetest.T) {
	t.Helper()
	if _, asked := repeated.Load(t.Name()); !asked && currentRepetition() != "" {
		t.Skipf("it is not part of the repetition %q", currentRepetition())
	}
}

// placement returns the lines of a pipeline that put its pod where the current repetition needs it.
func placement() string {
	if currentRepetition() != OnCgroupV2 {
		return ""
	}
	return onNode(emulatedNode, emulatedTaint)
}

func (h *Harness) checkPlacement() {
	if currentRepetition() != OnCgroupV2 {
		return
	}
	for _, pod := range h.Pods() {
		if pod.Spec.NodeName != emulatedNode {
			h.t.Errorf("pod %s ran on %q, and so shows nothing about cgroup v2", pod.Name, pod.Spec.NodeName)
		}
	}
}
