package daemon

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

func TestARegistryPasswordThatRotatesWithholdsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		login := func(password string) func(*config.Config) {
			path, auth := filepath.Join(t.TempDir(), "config.json"), base64.StdEncoding.EncodeToString([]byte("user:"+password))
			if err := os.WriteFile(path, []byte(`{"auths": {"docker.io": {"auth": "`+auth+`"}}}`), 0o600); err != nil {
				w.t.Fatal(err)
			}
			return func(c *config.Config) { c.Extensions.DockerConfig = path }
		}
		first := w.start(nil, login("the-first-password"))
		build := w.push("", "held")
		if secrets := strings.Join(w.Names("secrets"), " "); !strings.Contains(secrets, "-pull") {
			w.t.Fatalf("the pod has no pull secret: %s", secrets)
		}
		first.stop()
		w.start(nil, login("the-second-password"))
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
		if log := build.Log("held"); !strings.Contains(log, "held runs") {
			w.t.Errorf("the log is %q", log)
		}
	})
}

// withTwoSecrets has a held step that prints the secrets small and large.
const withTwoSecrets = "kind: pipeline\ntype: kubernetes\nname: default\nclone: {disable: true}\nsteps:\n" +
	"- {name: held, image: alpine, commands: [work], environment: {SMALL: {from_secret: small}, LARGE: {from_secret: large}}}\n" +
	"- {name: two, image: alpine, commands: [work]}\n"

func (w *world) pushWithSecrets(small, large string) *dronetest.Build {
	build := w.Push(withTwoSecrets, dronetest.Secret("small", small), dronetest.Secret("large", large))
	time.Sleep(5 * time.Second)
	return build
}

func (w *world) changeSecret(name, value string) {
	w.Push("kind: pipeline\ntype: docker\nname: other\nsteps: [{name: a, image: b}]", dronetest.Secret(name, value))
}

func (w *world) expectReads(want int) {
	w.t.Helper()
	if got := len(w.Calls(dronetest.Detail)); got != want {
		w.t.Errorf("the details were read %d times, want %d", got, want)
	}
}

const (
	bothMasked = "held runs\nLARGE=******\nSMALL=******\n"
	withheld   = "output is withheld"
)

func (w *world) expectLog(build *dronetest.Build, step, want string) {
	w.t.Helper()
	if log := build.Log(step); !strings.Contains(log, want) || want == withheld && strings.Contains(log, " runs\n") {
		w.t.Errorf("the log is %.500q, want %q", log, want)
	}
}

// editRecord changes the record of a stage without a Lease.
func (w *world) editRecord(edit func(*record.Lease, *record.State)) {
	w.EditPods(func(pod *corev1.Pod) bool {
		keeper := record.NewKeeper(w.Address, w.Secret)
		header, packed, _ := keeper.Read(&pod.ObjectMeta)
		state, err := packed.Unpack()
		edit(&header, &state)
		keeper.Write(&pod.ObjectMeta, header, state.Pack())
		return err == nil
	})
}

// asFormat makes such a record what an earlier release wrote.
func (w *world) asFormat(format int) {
	w.editRecord(func(header *record.Lease, state *record.State) {
		header.Format = format
		state.Stage.Version-- // as it was before the announcement
		if format == 1 {
			state.Masks, state.Pod, state.Arrived = nil, nil, 0
		}
	})
	w.EditPods(func(pod *corev1.Pod) bool {
		delete(pod.Annotations, plan.AnnotationDetails)
		delete(pod.Annotations, plan.AnnotationSecrets)
		return true
	})
}

func TestSuccessorsMaskSecretsThatHaveChangedAndReadNoDetails(t *testing.T) {
	for _, role := range []kubetest.Rule{nil, oldRole} {
		inWorld(t, func(w *world) {
			first := w.start(role)
			build := w.pushWithSecrets("the-first-value", strings.Repeat("0123456789", 4000))
			for _, pod := range w.Pods() {
				if text := fmt.Sprint(pod); strings.Contains(text, "the-first-value") || strings.Contains(text, w.CloneTokens()[0]) {
					w.t.Error("the pod has a secret in clear")
				}
			}
			first.stop()
			w.changeSecret("small", "the-second-value")
			w.changeSecret("large", "another")
			second := w.start(role)
			second.awaitTakeover()
			time.Sleep(5 * time.Second)
			second.kill()
			w.start(role).awaitTakeover()
			w.Release("held")

			w.expect(build, drone.StatusPassing, "")
			w.expectLog(build, "held", bothMasked)
			w.expectLog(build, "held", "Reserved for this stage")
			w.expectReads(1)
		})
	}
}

func TestASuccessorGivesAPodThatHasNotStartedTheSecretsThatItWasMadeFor(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.start(func(r kubetest.Request) error {
			if r.Resource == "secrets" {
				return kubetest.ErrDown
			}
			return nil
		})
		build := w.pushWithSecrets("the-first-value", "the-other-value")
		first.kill()
		w.changeSecret("small", "")
		w.start(nil)
		w.Release("held")

		w.expect(build, drone.StatusPassing, "")
		w.expectLog(build, "held", bothMasked)
		w.expectReads(1)
	})
}

func TestASecretThatIsTooLargeToSealIsLookedUpAgain(t *testing.T) {
	large := strings.Repeat("0123456789", 10_000)
	for changed, want := range map[string]string{"small": bothMasked, "large": withheld} {
		inWorld(t, func(w *world) {
			first := w.start(oldRole)
			build := w.pushWithSecrets("the-first-value", large)
			first.stop()
			w.changeSecret(changed, "the-second-value")
			w.start(oldRole)
			w.Release("held")

			w.expect(build, drone.StatusPassing, "")
			w.expectLog(build, "held", want)
			w.expectReads(2)
		})
	}
}

func TestALostPodCostsNoReadButThatOfItsRerun(t *testing.T) {
	for header, want := range map[string]struct {
		status string
		reads  int
	}{"rerun: 0": {drone.StatusError, 1}, "": {drone.StatusPassing, 2}} {
		inWorld(t, func(w *world) {
			w.repeats = []string{"held"}
			first := w.start(nil)
			build := w.push(header, "held")
			first.kill()
			w.EditPods(func(*corev1.Pod) bool { return false })
			w.start(nil)
			w.Release("held")

			w.expect(build, want.status, "")
			w.expectReads(want.reads)
		})
	}
}

func TestTheRenewedTokenOfAnEarlierFormatIsFoundInTheOutput(t *testing.T) {
	for _, format := range []int{2, 3} {
		inWorld(t, func(w *world) {
			first := w.start(oldRole)
			build := w.pushWithSecrets("the-first-value", "the-other-value")
			first.stop()
			w.asFormat(format)
			w.EditPods(func(pod *corev1.Pod) bool {
				env := pod.Spec.Containers[1].Env // a step prints its name
				env[slices.IndexFunc(env, func(v corev1.EnvVar) bool { return v.Name == "DRONE_STEP_NAME" })].Value = "login " + w.CloneTokens()[0]
				return true
			})
			second := w.start(oldRole)
			time.Sleep(5 * time.Second)
			second.kill()
			w.start(oldRole)
			w.Release("held")

			w.expect(build, drone.StatusPassing, "")
			w.expectLog(build, "held", bothMasked)
			w.expectLog(build, "two", "login ****** runs\n")
			w.expectReads(2)
		})
	}
}

func TestThePodOfAnEarlierFormatPassesWithItsOutputWithheldWhereASecretIsNotKnown(t *testing.T) {
	for name, c := range map[string]struct {
		format int
		then   func(*world)
	}{
		"format 1 has no fingerprints": {1, func(*world) {}},
		"a secret has changed":         {3, func(w *world) { w.changeSecret("small", "the-second-value") }},
		"the details fail": {3, func(w *world) {
			w.Before(dronetest.Detail, func(call *dronetest.Call) {
				if !slices.Contains(w.Begun(), "two") {
					call.Status = http.StatusInternalServerError
				}
			})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first := w.start(oldRole)
				build := w.pushWithSecrets("the-first-value", "the-other-value")
				first.stop()
				w.asFormat(c.format)
				c.then(w)
				w.start(nil)
				w.Release("held")

				w.expect(build, drone.StatusPassing, "")
				w.expectLog(build, "held", withheld)
				w.expectLog(build, "two", withheld)
			})
		})
	}
}

func TestARunningPipelineThatTheSuccessorWouldRefuseKeepsItsLog(t *testing.T) {
	for _, format := range []int{3, record.Format} {
		inWorld(t, func(w *world) {
			first := w.start(oldRole)
			build := w.pushWithSecrets("the-first-value", "the-other-value")
			first.stop()
			if format < record.Format {
				w.asFormat(format)
			}
			w.start(oldRole, func(c *config.Config) { c.Limit.Trusted = true })
			w.Release("held")

			w.expect(build, drone.StatusPassing, "")
			w.expectLog(build, "held", bothMasked)
		})
	}
}

// A release may read a file differently from the one before it, as it does with other settings.
func TestThePodOfAnEarlierFormatKeepsItsLogWhereTheSuccessorWouldLookUpFewerSecrets(t *testing.T) {
	for name, when := range map[string]string{"it would leave the step out": "{event: [tag]}", "it cannot read the file": "{"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				limit := func(when string) func(*config.Config) {
					return func(c *config.Config) { c.Runner.Environ = map[string]string{"WHEN": when} }
				}
				first := w.start(oldRole, limit("{event: [push]}"))
				file := withTwoSecrets + "- name: three\n  image: alpine\n  commands: [work]\n  environment: {THIRD: {from_secret: third}}\n  when: ${WHEN}\n"
				build := w.Push(file, dronetest.Secret("small", "the-first-value"), dronetest.Secret("large", "the-other-value"), dronetest.Secret("third", "the-third-value"))
				time.Sleep(5 * time.Second)
				first.stop()
				w.asFormat(3)
				second := w.start(oldRole, limit(when))
				time.Sleep(5 * time.Second)
				second.kill()
				w.start(oldRole, limit(when))
				w.Release("held")

				w.expect(build, drone.StatusPassing, "")
				w.expectLog(build, "held", bothMasked)
				w.expectLog(build, "three", "THIRD=******\n")
			})
		})
	}
}
