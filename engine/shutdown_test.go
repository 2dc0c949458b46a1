package engine

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const (
	scriptStep = "{name: held, image: alpine, commands: [work]}"
	pluginStep = "{name: held, image: plugins/s3}"
	nextPlugin = ", {name: next, image: plugins/slack}"
)

// runUntil runs a step, causes something after ten seconds, and gives the time from then to the step's result.
func (r *rig) runUntil(index int, cause func()) (exit Exit, took time.Duration, err error) {
	at := time.Now().Add(10 * time.Second)
	time.AfterFunc(time.Until(at), cause)
	exit, err = r.pod.Run(r.t.Context(), Turn{Step: r.steps[index], Log: &textLog{}})
	return exit, time.Since(at), err
}

func isNodeLoss(err error) bool {
	fault, ok := errors.AsType[*failure.Failure](err)
	return ok && fault.Reason == failure.NodeLost && fault.TakenAway
}

func TestAStepThatItsNodesShutdownStopsIsLostWithTheNode(t *testing.T) {
	for name, c := range map[string]struct {
		steps        string
		pluginExit   int32
		kubeletLasts time.Duration
	}{
		"a script":                        {scriptStep, 0, 3 * time.Second},
		"a script whose log is cut off":   {scriptStep, 0, 0},
		"a plugin":                        {pluginStep, 143, 3 * time.Second},
		"a plugin that fails, by another": {pluginStep + nextPlugin, 1, 3 * time.Second},
		"a plugin that exits with 0":      {pluginStep + nextPlugin, 0, 3 * time.Second},
	} {
		withPod(t, "["+c.steps+"]", func(r *rig) {
			_, took, err := r.runUntil(0, func() { r.cluster.ShutDownNode(c.pluginExit, c.kubeletLasts) })
			if !isNodeLoss(err) || took > 30*time.Second {
				r.t.Errorf("%s: after %s it ends with %v", name, took, err)
			}
		})
	}
}

func TestAPlaceholderThatAShutdownStopsIsLostWithTheNode(t *testing.T) {
	withPod(t, "[{name: first, image: alpine, commands: [work]}"+nextPlugin+"]", func(r *rig) {
		r.cluster.ShutDownNode(0, 3*time.Second)
		time.Sleep(time.Second)
		if _, err := r.run(r.t.Context(), 1); !isNodeLoss(err) {
			r.t.Errorf("the step ends with %v", err)
		}
	})
}

func TestAStepOnANodeThatLivesKeepsItsExitCodeAndWaitsOnlyAfterASignal(t *testing.T) {
	for name, c := range map[string]struct {
		steps     string
		code      int32
		signalled bool
		waits     bool
	}{
		"a script fails":             {scriptStep + nextPlugin, 1, false, false},
		"a script's command got one": {scriptStep + nextPlugin, 143, false, false},
		"a plugin fails":             {pluginStep + nextPlugin, 2, false, false},
		"a script signals itself":    {scriptStep, 143, true, true},
		"a script traps its own":     {scriptStep, 7, true, true},
		"a plugin exits with 143":    {pluginStep, 143, false, true},
	} {
		withPod(t, "["+c.steps+"]", func(r *rig) {
			exit, took, err := r.runUntil(0, func() { r.cluster.Exit("held", c.code, c.signalled) })
			if waited := took >= kubeletStopsWithin; err != nil || exit.Code != int(c.code) || waited != c.waits || took > kubeletStopsWithin+time.Second {
				r.t.Errorf("%s: after %s it ends with %d, %v", name, took, exit.Code, err)
			}
		})
	}
}

func TestAnOutageOfTheAPIServerIsNoShutdown(t *testing.T) {
	for _, outage := range []time.Duration{time.Minute, time.Hour} {
		withPod(t, "["+scriptStep+"]", func(r *rig) {
			exit, took, err := r.runUntil(0, func() {
				r.cluster.Exit("held", 143, true)
				time.Sleep(2 * time.Second)
				r.link.SetRule(func(kubetest.Request) error { return kubetest.ErrDown })
				time.AfterFunc(outage, func() { r.link.SetRule(nil) })
			})
			if err != nil || exit.Code != 143 || took > nodeKnownWithin+time.Second {
				r.t.Errorf("in an outage of %s, after %s the step ends with %d, %v", outage, took, exit.Code, err)
			}
		})
	}
}

// A placeholder ends with 143 where it is not the first process, as in a shared process namespace.
func TestThePlaceholdersEndAtASwapIsNoSignOfAShutdown(t *testing.T) {
	now := time.Now()
	ended := func(container, id string, code int32) corev1.ContainerStatus {
		end := &corev1.ContainerStateTerminated{ExitCode: code, StartedAt: metav1.NewTime(now.Add(-time.Minute)), FinishedAt: metav1.NewTime(now)}
		return corev1.ContainerStatus{Name: container, ContainerID: "memory://" + id, State: corev1.ContainerState{Terminated: end}}
	}
	first, late := plan.Step{Number: 1, Container: "first"}, plan.Step{Number: 2, Container: "late", Start: plan.Start{Late: true}}
	for id, want := range map[string]bool{"placeholder": false, "own": true} {
		v := view{Pod: failure.Pod{Steps: []plan.Step{first, late}}}
		v.setPod(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{plan.AnnotationBound: "late=placeholder"}},
			Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{ended("first", "first", 0), ended("late", id, sigtermExitCode)}},
		})
		for _, step := range v.Steps {
			if got := v.wasSignalled(step); got != want {
				t.Errorf("when the %s container has ended, wasSignalled(%s) = %t", id, step.Container, got)
			}
		}
	}
}
