package daemon

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// deployment is a step that must not run twice.
const deployment = "held-deploy, rerun: false"

var roles = map[string]kubetest.Rule{"with Leases": nil, "under the old Role": oldRole}

func withoutReruns(c *config.Config) { c.Engine.MaxReruns = 0 }

func (w *world) deletePods() { w.EditPods(func(*corev1.Pod) bool { return false }) }

// evict leaves the pods in place, as a kubelet does.
func (w *world) evict(words string) {
	w.EditPods(func(pod *corev1.Pod) bool {
		pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{
			Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet, Message: words,
		})
		return true
	})
}

func (w *world) expectSteps(build *dronetest.Build, want ...string) {
	w.t.Helper()
	var got []string
	for _, step := range build.Stage().Steps {
		got = append(got, step.Name+": "+step.Status)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("the steps are %q, want %q", got, want)
	}
}

func (w *world) expectInLog(build *dronetest.Build, step string, words ...string) {
	w.t.Helper()
	for _, word := range words {
		if log := build.Log(step); !strings.Contains(log, word) {
			w.t.Errorf("the log of %q lacks %q:\n%s", step, word, log)
		}
	}
}

func TestEachAttemptHasItsOwnStepsOnTheServer(t *testing.T) {
	for name, role := range roles {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.repeats = []string{"one", "held"}
				r := w.start(role)
				build := w.push("rerun: 2", "one", "held", "three")
				w.deletePods()
				time.Sleep(2 * takeover)
				w.Release("held")
				w.expect(build, drone.StatusPassing, "")
				w.expectBegun("one", "held", "one", "held", "three")
				w.expectSteps(build, "one (attempt 1): success", "held (attempt 1): error", "three (attempt 1): skipped", "one: success", "held: success", "three: success")
				w.expectInLog(build, "held (attempt 1)", "held runs", "was deleted", "as attempt 2 of 3")
				w.expectInLog(build, "one", "This is attempt 2 of 3", "Attempt 1 was cut short: the pod", "one runs")
				w.expectInLog(build, "three", "This is attempt 2 of 3.")
				day := w.stored().Days[0]
				for _, line := range []string{`stage_reruns_total{reason="deleted"} 1`, `stages_total{reason="none",result="success"} 1`, "stages_running 0"} {
					if !r.hasMetric(line) || day.Runs != 1 || len(day.Failures) > 0 {
						t.Errorf("the metrics lack %s, or the stage does not count once: %+v", line, day)
					}
				}
			})
		})
	}
}

func TestTheAttemptsAreCountedAcrossRunnersThatDieWithThePod(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repeats = []string{"held"}
		r := w.start(nil)
		build := w.push("rerun: 2", "held")
		for range 3 {
			r.kill()
			w.deletePods()
			r = w.start(nil)
			time.Sleep(takeover)
		}
		w.expect(build, drone.StatusError, "last attempt, 3 of 3")
		w.expectBegun("held", "held", "held")
		w.expectSteps(build, "held (attempt 1): error", "held (attempt 2): error", "held: error")
		if !r.hasMetric(`stage_reruns_denied_total{obstacle="no_attempt_left"} 1`) {
			t.Error("the end is not counted")
		}
	})
}

func TestARunnerMayDieOrLeaveAtAnyReportOfARerun(t *testing.T) {
	for _, how := range []string{"dies", "leaves"} {
		for reports := range int32(9) {
			t.Run(fmt.Sprintf("%s after %d", how, reports), func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.repeats = []string{"one", "held"}
					first := w.start(nil)
					// Only a public repository tells the IDs of steps whose announcement got no answer.
					build := w.Push(pipeline("rerun: 1", "one", "held"), dronetest.Public())
					time.Sleep(5 * time.Second)
					var seen atomic.Int32
					for _, kind := range []dronetest.Kind{dronetest.Upload, dronetest.EndStep, dronetest.Detail, dronetest.BeginStage, dronetest.BeginStep} {
						w.After(kind, func(*dronetest.Call) {
							if seen.Add(1) == reports+1 {
								map[string]func(){"dies": first.kill, "leaves": first.cancel}[how]()
							}
						})
					}
					w.deletePods()
					time.Sleep(5 * time.Second)
					w.start(nil)
					if seen.Load() <= reports {
						t.Fatalf("a rerun has only %d reports", seen.Load())
					}
					time.Sleep(takeover)
					w.Release("held")
					w.expect(build, drone.StatusPassing, "")
					w.expectBegun("one", "held", "one", "held")
					w.expectSteps(build, "one (attempt 1): success", "held (attempt 1): error", "one: success", "held: success")
				})
			})
		}
	}
}

func TestAStepThatMustNotRunTwiceIsInTheRecordBeforeItBegins(t *testing.T) {
	for name, role := range roles {
		for _, steps := range [][]string{{deployment}, {"one", deployment}} {
			t.Run(fmt.Sprint(name, " ", len(steps)), func(t *testing.T) {
				inWorld(t, func(w *world) {
					first := w.start(role)
					build := w.Push(pipeline("rerun: 2", steps...))
					for !slices.Contains(w.Begun(), "held-deploy") {
						time.Sleep(time.Millisecond)
					}
					first.kill()
					w.start(role)
					time.Sleep(time.Second)
					w.deletePods()
					w.expect(build, drone.StatusError, `step "held-deploy" has rerun: false`)
				})
			})
		}
	}
}

func TestAStepThatMustNotRunTwiceDoesNotBeginWhileTheRecordCannotSaySo(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(nil)
		build := w.push("rerun: 2", "held", deployment)
		r.link.SetRule(forbid(func(r kubetest.Request) bool { return r.Resource == "leases" && r.Verb == "update" }))
		w.Release("held")
		w.expect(build, drone.StatusError, "Lease")
		w.expectBegun("held")
	})
}

func TestWithoutALeaseOnlyAPodThatIsStillThereLetsASuccessorRerun(t *testing.T) {
	for want, lose := range map[string]func(*world){
		drone.StatusError:   (*world).deletePods,
		drone.StatusPassing: func(w *world) { w.evict("imminent node shutdown") },
	} {
		inWorld(t, func(w *world) {
			w.repeats = []string{"held"}
			first := w.start(oldRole)
			build := w.push("rerun: 2", "held")
			first.kill()
			w.start(oldRole)
			w.start(oldRole)
			time.Sleep(time.Second)
			lose(w)
			time.Sleep(takeover)
			w.Release("held")
			w.expect(build, want, map[string]string{drone.StatusError: "permission to use leases"}[want])
			w.expectBegun(map[string][]string{drone.StatusError: {"held"}, drone.StatusPassing: {"held", "held"}}[want]...)
		})
	}
}

func TestAnEvictionRaisesTheNextPodAndTeaches(t *testing.T) {
	for _, how := range []sizing.Learn{sizing.Off, sizing.Show} {
		inWorld(t, func(w *world) {
			w.repeats = []string{"held"}
			first := w.start(nil, learn(how))
			build := w.push("rerun: 1", "held")
			w.evict("The node was low on resource: memory. Container held was using 400Mi, request is 100Mi, has larger consumption of memory.")
			time.Sleep(10 * time.Second)
			first.kill()
			second := w.start(nil, learn(how))
			time.Sleep(takeover)
			asked := w.Pods()[0].Spec.Containers[0].Resources.Requests.Memory().Value()
			w.Release("held")
			w.expect(build, drone.StatusPassing, "")
			w.expectInLog(build, "held", "asks for 600MiB of memory, and the last asked for 100MiB", "raised for the rerun")
			if told := second.lineOf("held")["memory.requested"]; asked != 600*quantity.MiB || told != asked {
				t.Errorf("the new pod asks for %d, and its successor says %v", asked, told)
			}
			if learned := w.stored().Step("held", "alpine").Request.Memory; how == sizing.Show && learned != asked {
				t.Errorf("the history proposes %d", learned)
			}
		})
	}
}

func TestTheRepositorysTimeoutAndACancellationEndAllAttempts(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repeats = []string{"held"}
		w.start(nil)
		build := w.Push(pipeline("rerun: 3", "held"), dronetest.Timeout(1))
		time.Sleep(40 * time.Second)
		w.deletePods()
		w.expect(build, drone.StatusKilled, "timeout of 1m0s")
		if stage := build.Stage(); stage.Stopped-stage.Started > 65 {
			t.Errorf("the stage took %d s", stage.Stopped-stage.Started)
		}
	})
	for _, kind := range []dronetest.Kind{dronetest.Upload, dronetest.Detail, dronetest.BeginStage} {
		inWorld(t, func(w *world) {
			w.start(nil)
			build := w.push("rerun: 3", "held")
			w.Before(kind, dronetest.Once(func(*dronetest.Call) { build.Cancel() }))
			w.deletePods()
			time.Sleep(time.Minute)
			if stage := build.Stage(); stage.Status != drone.StatusKilled || len(stage.Steps) != 1 {
				t.Errorf("cancelled at %s:\n%s", kind, build.Report())
			}
		})
	}
}

func TestALogThatTheServerRefusesOnlyDelaysARerun(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repeats = []string{"held"}
		w.start(nil)
		build := w.push("rerun: 1", "held")
		lost := build.Step("held").ID
		w.Before(dronetest.Upload, func(call *dronetest.Call) {
			if call.ID == lost {
				call.Status = http.StatusInternalServerError
			}
		})
		w.deletePods()
		time.Sleep(5 * time.Minute)
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
		w.expectSteps(build, "held (attempt 1): error", "held: success")
	})
}

func TestWithoutALeaseARerunThatComesTooLateLeavesNoStepPending(t *testing.T) {
	for _, kind := range []dronetest.Kind{dronetest.Upload, dronetest.Detail} {
		inWorld(t, func(w *world) {
			w.start(oldRole)
			build := w.push("rerun: 1", "held")
			w.Before(kind, dronetest.Once(func(*dronetest.Call) { time.Sleep(takeover) }))
			w.deletePods()
			w.expect(build, drone.StatusError, "permission to use leases")
			if report := build.Report(); strings.Contains(report, ": pending") || strings.Contains(report, ": running") {
				t.Error(report)
			}
		})
	}
}

func TestALongNameStillFitsTheServerWhenItsAttemptIsAdded(t *testing.T) {
	inWorld(t, func(w *world) {
		name := "held" + strings.Repeat("é", 96)
		w.repeats = []string{name}
		w.start(nil)
		build := w.push("rerun: 1", name)
		w.deletePods()
		w.Release(name)
		w.expect(build, drone.StatusPassing, "")
		w.expectSteps(build, "held"+strings.Repeat("é", 84)+" (attempt 1): error", name+": success")
	})
}

func TestThePipelineOrTheOperatorCanTurnRerunsOff(t *testing.T) {
	for header, most := range map[string]int{"rerun: 0": 3, "": 0, "rerun: 2": 0} {
		inWorld(t, func(w *world) {
			w.start(nil, func(c *config.Config) { c.Engine.MaxReruns = most })
			build := w.push(header, "held")
			w.deletePods()
			w.expect(build, drone.StatusError, "than the runner.\nRestart the build.")
		})
	}
}
