package stage

import (
	"context"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// These tests run stages with no server, as exec does. Those in internal/daemon have one.

// lastReport keeps the stage as it was reported at its end.
type lastReport struct{ stage drone.Stage }

func (*lastReport) Begin(context.Context, drone.Stage) error { return nil }
func (*lastReport) Step(drone.Step)                          {}
func (*lastReport) Line(int, string)                         {}
func (*lastReport) Card(int, []byte)                         {}

func (r *lastReport) End(_ context.Context, stage drone.Stage) error {
	r.stage = stage
	return nil
}

func TestEveryEndOfAStageIsReportedAndLeavesNothing(t *testing.T) {
	type scene struct {
		cluster *kubetest.Cluster
		stage   *Stage
		leave   func()
	}
	for _, c := range []struct {
		name   string
		act    func(scene)
		reason failure.Reason
		// statuses are those of the stage and of its steps.
		statuses, begun string
	}{
		{"its steps pass", func(s scene) { s.cluster.Release("held") }, failure.None, "success success success success", "one held three"},
		{"it is cancelled", func(s scene) { s.stage.Stop(failure.Cancellation()) }, failure.Cancelled, "killed success killed skipped", "one held"},
		{"it times out", func(scene) {}, failure.Timeout, "killed success killed skipped", "one held"},
		{"its runner leaves", func(s scene) { s.leave() }, failure.Shutdown, "error success error skipped", "one held"},
		{"its pod is deleted", func(s scene) { s.cluster.EditPods(func(*corev1.Pod) bool { return false }) }, failure.Deleted, "error success error skipped", "one held"},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				cluster, report := kubetest.New(), &lastReport{}
				settings := config.Default()
				settings.Engine.MaxReruns = 0
				s := prepare(t, newRunner(t, cluster.Link(), settings), 1, report, "one", "held", "three")
				holding, leave := context.WithCancel(t.Context())
				defer leave()
				time.AfterFunc(time.Minute, func() { c.act(scene{cluster, s, leave}) })
				result := s.Run(t.Context(), holding)
				statuses := []string{report.stage.Status}
				for _, step := range report.stage.Steps {
					statuses = append(statuses, step.Status)
				}
				if got := strings.Join(statuses, " "); got != c.statuses || result.Reason != c.reason {
					t.Errorf("the result is %q (%s), want %q (%s)", got, result.Reason, c.statuses, c.reason)
				}
				if got := strings.Join(cluster.Begun(), " "); got != c.begun {
					t.Errorf("the steps that began are %q, want %q", got, c.begun)
				}
				if left := cluster.Names("pods", "secrets"); len(left) > 0 {
					t.Errorf("the cluster still has %v", left)
				}
			})
		})
	}
}

func TestAStageThatIsStoppedGivesItsSlotToAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, settings := kubetest.New(), config.Default()
		settings.Runner.MaxProcs = 1
		runner := newRunner(t, cluster.Link(), settings)
		first := prepare(t, runner, 1, &lastReport{}, "held")
		go first.Run(t.Context(), t.Context())
		time.Sleep(time.Minute)
		time.AfterFunc(time.Minute, func() {
			if begun := cluster.Begun(); !slices.Equal(begun, []string{"held"}) {
				t.Errorf("with one slot, %v have begun", begun)
			}
			first.Stop(failure.Cancellation())
		})
		if result := prepare(t, runner, 2, &lastReport{}, "other").Run(t.Context(), t.Context()); result.Status != drone.StatusPassing {
			t.Errorf("the other stage ended as %s (%s)", result.Status, result.Reason)
		}
	})
}

func quietLog() *logrus.Entry {
	logger, _ := logtest.NewNullLogger()
	return logrus.NewEntry(logger)
}

func newRunner(t *testing.T, link *kubetest.Link, settings *config.Config) *Runner {
	t.Cleanup(func() { time.Sleep(5 * time.Minute) }) // for the timers of what has been stopped
	client, err := kube.New(link.Config(), quietLog(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return NewRunner(settings, client, record.Keeper{}, clock.RealClock{}, nil, quietLog())
}

// prepare gives a stage of steps that run in turn, with a timeout of five minutes.
func prepare(t *testing.T, runner *Runner, id int64, reporter Reporter, steps ...string) *Stage {
	var text string
	for _, step := range steps {
		text += "- {image: alpine, commands: [work], name: " + step + "}\n"
	}
	return prepareText(t, runner, id, reporter, 5, text)
}

func prepareText(t *testing.T, runner *Runner, id int64, reporter Reporter, minutes int64, steps string) *Stage {
	text := "kind: pipeline\ntype: kubernetes\nname: default\nclone: {disable: true}\nsteps:\n" + steps
	job := intake.Job{Stage: &drone.Stage{ID: id, Name: "default"}, Repo: &drone.Repo{Timeout: minutes}, Build: &drone.Build{}, File: []byte(text)}
	s, err := runner.Prepare(t.Context(), job, reporter, quietLog())
	if err != nil {
		t.Fatal(err)
	}
	return s
}
