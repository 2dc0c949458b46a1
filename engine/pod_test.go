package engine

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const renewEvery = 10 * time.Second

// holder counts the writes that it has signed.
type holder struct {
	stamps atomic.Int64
	lost   atomic.Bool
}

func (*holder) RenewEvery() time.Duration { return renewEvery }

func (h *holder) Stamp(*corev1.Pod) error {
	if h.lost.Load() {
		return errors.New("lost")
	}
	h.stamps.Add(1)
	return nil
}

type textLog struct {
	mu   sync.Mutex
	text string
}

func (l *textLog) Note(text string) { _, _ = l.Write([]byte(text + "\n")) }

func (l *textLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text += string(p)
	return len(p), nil
}

// rig is a pod that has been placed in a cluster in memory.
type rig struct {
	t       *testing.T
	cluster *kubetest.Cluster
	link    *kubetest.Link
	holder  *holder
	steps   []plan.Step
	pod     *Pod
	logged  *logtest.Hook
}

// withPod also checks that Remove leaves nothing.
func withPod(t *testing.T, steps string, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		t.Cleanup(func() { time.Sleep(5 * time.Minute) }) // for the timers of what has been stopped
		settings := config.Default()
		in, err := intake.New(settings).Read(t.Context(), intake.Job{
			Repo:  &drone.Repo{Trusted: true},
			Stage: &drone.Stage{Name: "default"}, File: []byte("kind: pipeline\ntype: kubernetes\nname: default\nclone: {disable: true}\nsteps: " + steps),
		})
		must(err)
		in.Name = "drone-pod"
		p, err := compiler.Compile(in)
		must(err)
		r := &rig{t: t, cluster: kubetest.New(), holder: &holder{}, steps: p.Steps}
		r.link = r.cluster.Link()
		logger, logged := logtest.NewNullLogger()
		r.logged = logged
		client, err := kube.New(r.link.Config(), logrus.NewEntry(logger), nil)
		must(err)
		r.pod = New(client, settings, nil).NewPod(p, r.holder, logrus.NewEntry(logger))
		defer r.pod.Leave()
		must(r.pod.Create(t.Context(), &textLog{}))
		for start := r.pod.WatchStart(&textLog{}); !start.Look().Started; {
			must(start.Await(t.Context(), time.Hour, false))
		}
		test(r)
		r.link.SetRule(nil)
		must(r.pod.Remove(t.Context(), 0))
		if left := r.cluster.Names("pods", "secrets"); len(left) > 0 {
			t.Errorf("the cluster still has %v", left)
		}
	})
}

func (r *rig) run(ctx context.Context, index int) (log string, err error) {
	out := &textLog{}
	_, err = r.pod.Run(ctx, Turn{Step: r.steps[index], Log: out, Status: plan.Status{Build: drone.StatusPassing, Stage: drone.StatusPassing}})
	return out.text, err
}

func (r *rig) expectBegun(steps ...string) {
	r.t.Helper()
	if got := r.cluster.Begun(); !slices.Equal(got, steps) {
		r.t.Errorf("the steps that began are %v, want %v", got, steps)
	}
}

func (r *rig) forbid(verb, resource string) {
	r.link.SetRule(func(request kubetest.Request) error {
		if request.Verb == verb && request.Resource == resource {
			return kubetest.Forbidden(request)
		}
		return nil
	})
}

const (
	twoScripts = "[{name: one, image: alpine, commands: [work]}, {name: two, image: alpine, commands: [work]}]"
	heldScript = "[{name: held, image: alpine, commands: [work]}]"
)

func TestAStepBeginsAtItsTurnAndOnlyOnce(t *testing.T) {
	for _, steps := range []string{twoScripts, "[{name: one, image: alpine, commands: [work]}, {name: two, image: plugins/slack}]"} {
		withPod(t, steps, func(r *rig) {
			time.Sleep(time.Minute)
			if begun, err := r.pod.Begun(r.t.Context(), r.steps[1]); begun || err != nil {
				r.t.Errorf("before its turn, Begun gives %v, %v", begun, err)
			}
			r.expectBegun("one")
			for range 2 {
				if log, err := r.run(r.t.Context(), 1); err != nil || log != "two runs\n" {
					r.t.Errorf("Run gives %q, %v", log, err)
				}
			}
			if begun, err := r.pod.Begun(r.t.Context(), r.steps[1]); !begun || err != nil {
				r.t.Errorf("after its turn, Begun gives %v, %v", begun, err)
			}
			r.expectBegun("one", "two")
		})
	}
}

// The cluster in memory has no attach, so the step is one that an earlier signal has started.
func TestAStepThatBeginsWithinTheHeadStartCostsAWriteOnlyForANewStatus(t *testing.T) {
	for failed, want := range map[string]int64{"": 0, "ignored": 1} {
		withPod(t, twoScripts, func(r *rig) {
			var writes atomic.Int64
			r.link.StallsAttach.Store(true)
			r.link.SetRule(func(request kubetest.Request) error {
				if request.Verb == "update" && request.Resource == "pods" {
					writes.Add(1)
				}
				return nil
			})
			if _, err := r.run(r.t.Context(), 1); err != nil || writes.Swap(0) != 1 {
				r.t.Fatalf("the annotation did not start the step: %v", err)
			}
			status := plan.Status{Build: drone.StatusPassing, Stage: drone.StatusPassing, FailedSteps: failed}
			_, err := r.pod.Run(r.t.Context(), Turn{Step: r.steps[1], Log: &textLog{}, Status: status})
			time.Sleep(2 * attachHeadStart)
			if err != nil || writes.Load() != want {
				r.t.Errorf("with the failed steps %q there were %d writes, and %v", failed, writes.Load(), err)
			}
		})
	}
}

func TestAStepWhoseContextHasEndedIsNotStarted(t *testing.T) {
	withPod(t, twoScripts, func(r *rig) {
		ctx, cancel := context.WithCancel(r.t.Context())
		cancel()
		if _, err := r.run(ctx, 1); !errors.Is(err, context.Canceled) {
			r.t.Errorf("Run gives %v", err)
		}
		time.Sleep(time.Minute)
		r.expectBegun("one")
	})
}

func TestAStepWhoseLogCannotBeReadMayHaveBegun(t *testing.T) {
	withPod(t, twoScripts, func(r *rig) {
		r.forbid("get", "pods/log")
		if _, err := r.pod.Begun(r.t.Context(), r.steps[1]); err == nil {
			r.t.Error("Begun claims to know")
		}
	})
}

func TestALogIsWholeAfterAnOutage(t *testing.T) {
	withPod(t, heldScript, func(r *rig) {
		time.AfterFunc(time.Second, func() {
			r.link.SetRule(func(kubetest.Request) error { return kubetest.ErrDown })
			r.cluster.Release("held")
			time.Sleep(time.Minute)
			r.link.SetRule(nil)
		})
		if log, err := r.run(r.t.Context(), 0); err != nil || strings.Count(log, "held runs") != 1 || strings.Contains(log, "gap") {
			r.t.Errorf("Run gives %q, %v", log, err)
		}
	})
}

func TestAFaultOfThePodEndsARunningStep(t *testing.T) {
	for words, cause := range map[string]func(*rig){
		"was deleted":                  func(r *rig) { r.cluster.EditPods(func(*corev1.Pod) bool { return false }) },
		"refused an update of the pod": func(r *rig) { r.forbid("update", "pods") },
	} {
		withPod(t, heldScript, func(r *rig) {
			time.AfterFunc(time.Second, func() { cause(r) })
			log, err := r.run(r.t.Context(), 0)
			if fault, ok := errors.AsType[*failure.Failure](err); !ok || !strings.Contains(fault.Cause, words) || !strings.Contains(log, "held runs") {
				r.t.Errorf("Run gives %q, %v, want %q", log, err, words)
			}
		})
	}
}

func TestThePodIsRenewedOnlyWhileItIsHeld(t *testing.T) {
	withPod(t, twoScripts, func(r *rig) {
		before := r.holder.stamps.Load()
		time.Sleep(3*renewEvery + time.Second)
		if writes := r.holder.stamps.Load() - before; writes != 3 {
			r.t.Errorf("%d writes, want 3", writes)
		}
		r.holder.lost.Store(true)
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
		defer cancel()
		if _, err := r.run(ctx, 1); !errors.Is(err, context.DeadlineExceeded) {
			r.t.Errorf("Run gives %v", err)
		}
		r.expectBegun("one")
	})
}
