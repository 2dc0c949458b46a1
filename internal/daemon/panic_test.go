package daemon

import (
	"context"
	"sync"
	"testing"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage"
)

// faultyReporter panics once, in the call that it names.
type faultyReporter struct {
	in   string
	once sync.Once
}

func (r *faultyReporter) call(name string) error {
	if name == r.in {
		r.once.Do(func() { panic("planted") })
	}
	return nil
}

func (r *faultyReporter) Begin(context.Context, drone.Stage) error { return r.call("Begin") }
func (r *faultyReporter) End(context.Context, drone.Stage) error   { return nil }
func (r *faultyReporter) Step(drone.Step)                          { _ = r.call("Step") }
func (r *faultyReporter) Line(int, string)                         { _ = r.call("Line") }
func (r *faultyReporter) Card(int, []byte)                         {}

func TestAPanicCostsOneStage(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.newRunner(nil)
		var stages sync.WaitGroup
		// Begin is called in a job, and the others in the loop.
		for i, in := range []string{"Begin", "Step", "Line", "nothing"} {
			job := intake.Job{
				Stage: &drone.Stage{ID: int64(i + 1), Name: "default"}, Repo: &drone.Repo{Timeout: 60},
				File: []byte("kind: pipeline\ntype: kubernetes\nname: default\nclone: {disable: true}\nsteps: [{name: " + in + ", image: alpine, commands: [work]}]"),
			}
			s, err := r.runner.Prepare(w.t.Context(), job, &faultyReporter{in: in}, r.log)
			if err != nil {
				w.t.Fatal(err)
			}
			want := stage.Result{Status: drone.StatusError, Reason: failure.Internal}
			if in == "nothing" {
				want = stage.Result{Status: drone.StatusPassing, Reason: failure.None}
			}
			stages.Go(func() {
				if got := s.Run(w.t.Context(), w.t.Context()); got.Status != want.Status || got.Reason != want.Reason {
					w.t.Errorf("with a panic in %s the stage ends as %s (%s)", in, got.Status, got.Reason)
				}
			})
		}
		stages.Wait()
	})
}
