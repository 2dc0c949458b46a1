package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/steplog"
)

// Found is a pod whose stage nobody holds.
type Found struct {
	Pod   *corev1.Pod
	Lease record.Lease
	State record.State
	// Job is nil if the server could not give it.
	Job *intake.Job
	// Patient makes an extension's failure an error, to be tried again, and not the end of the stage.
	Patient bool
}

// Resume takes a stage over. It fails with ErrTaken if another runner was
// faster, or the holder is back. After any error nothing has changed.
func (r *Runner) Resume(ctx context.Context, found Found, server Server, log *logrus.Entry) (*Stage, error) {
	s := r.newStage(found.State.Stage, server, log)
	s.row.Machine = r.Config.Runner.Name
	s.timeout, s.buildStatus = time.Duration(found.State.Timeout)*time.Second, found.State.BuildStatus
	s.plan = recordedPlan(found)
	s.progress = newProgress(s.plan.Steps)
	for i, step := range s.plan.Steps {
		s.progress.set(step, found.State.Steps[i].Result)
	}
	if stop := found.State.Stop; stop != nil {
		s.progress.abort(failure.New(failure.Reason(stop.Reason), stop.Error, ""))
	}
	if found.Lease.Format > record.Format {
		s.Stop(failure.Orphan(fmt.Sprintf("its record has format %d, and this older runner knows %d", found.Lease.Format, record.Format)))
	}
	if err := s.recall(ctx, found); err != nil {
		return nil, err
	}

	s.takeHold(&found.Lease)
	if err := s.pod.Adopt(ctx); err != nil {
		s.pod.Leave()
		return nil, err
	}
	return s, nil
}

func recordedPlan(found Found) *plan.Plan {
	p := &plan.Plan{Pod: found.Pod, Steps: found.State.Planned()}
	for _, name := range found.State.Secrets {
		p.Secrets = append(p.Secrets, plan.Secret{Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}})
	}
	if found.Pod.Namespace == found.Pod.Name && plan.IsMadeUp(found.Pod.Name) {
		p.Namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: found.Pod.Namespace}}
	}
	return p
}

// recall gets back what the record leaves out: the secrets to mask, and, if the
// pipeline still compiles to the same steps, their sizes and the means for a new pod.
func (s *Stage) recall(ctx context.Context, found Found) error {
	if found.Job == nil {
		s.withholdLogs("the Drone server does not give its details")
		return nil
	}
	in, err := s.Intake.Read(ctx, *found.Job)
	if ctx.Err() != nil || found.Patient && errors.Is(err, intake.ErrExtension) {
		return cmp.Or(err, ctx.Err())
	}
	if err != nil {
		masks, err := s.Intake.Masks(ctx, *found.Job)
		if s.masker = steplog.NewMasker(masks); err != nil {
			s.withholdLogs(fmt.Sprintf("its secrets cannot be read again: %v", err))
		}
		return ctx.Err()
	}
	s.masker, in.Peak = steplog.NewMasker(in.Masks()), found.State.Peak
	again, err := s.compile(ctx, in, found.Pod.Name)
	if err != nil || !slices.EqualFunc(again.Steps, s.plan.Steps, func(a, b plan.Step) bool { return a.Name == b.Name }) {
		return nil // the stage goes on without its sizes
	}
	s.input, s.secrets = &in, again.Secrets
	s.plan.Sizes, s.plan.Warnings = again.Sizes, again.Warnings
	for i, step := range again.Steps {
		s.plan.Steps[i].Warnings = step.Warnings
	}
	return nil
}

func (s *Stage) withholdLogs(why string) {
	s.unlogged = true
	s.Stop(failure.Orphan(why))
}

// rejoin finds the steps that were begun, and waits for a pod that has yet to start.
func (s *Stage) rejoin(ctx context.Context) {
	s.log.Info("taking the stage over")
	s.findBegun(ctx)
	lead, ok := s.progress.lead()
	if !ok || isOver(s.progress.result(lead)) || ctx.Err() != nil || s.progress.stop != nil || s.pod.Started() {
		return
	}
	s.note(lead, s.progress.result(lead))
	adopted := s.pod
	s.place(ctx, s.logOf(lead), func(ctx context.Context, log *steplog.Writer) error { return adopted.Complete(ctx, s.secrets, log) })
	if s.pod != adopted || s.progress.stop != nil {
		s.inherited = nil
	}
}

const questionsAtOnce = 8

// findBegun asks the pod too, because the record lags behind it.
func (s *Stage) findBegun(ctx context.Context) {
	ctx, cancel := lingering(ctx, lastChance)
	defer cancel()
	receipts, begun := s.server.Receipts(), make([]bool, len(s.plan.Steps))
	var questions errgroup.Group
	questions.SetLimit(questionsAtOnce)
	for i, step := range s.plan.Steps {
		switch status := s.progress.result(step).Status; {
		case status == drone.StatusPending:
			questions.Go(func() error { begun[i] = s.pod.Released(ctx, step); return nil })
		case status == drone.StatusSkipped && !receipts[i].Closed:
			s.note(step, s.progress.result(step))
		default:
			begun[i] = !receipts[i].Closed
		}
	}
	_ = questions.Wait() // none fails
	for i, step := range s.plan.Steps {
		if begun[i] {
			s.inherited = append(s.inherited, flight{Step: step, past: s.pod.Finished(step) || isOver(s.progress.result(step))})
		}
	}
}

// followBegun follows the steps that an earlier runner began.
func (w *walker) followBegun(ctx context.Context) {
	for _, f := range w.inherited {
		w.follow(ctx, f)
	}
	for _, f := range w.inherited {
		w.settleBefore(f.Step)
	}
}

func (w *walker) follow(ctx context.Context, f flight) {
	switch result := w.progress.result(f.Step); {
	case w.pod.Finished(f.Step):
		// Its own end counts, whatever has happened to the stage since.
		ctx = context.WithoutCancel(ctx)
	case isOver(result):
		// Only its log is wanted.
		ended, cancel := context.WithCancel(ctx)
		cancel()
		ctx = ended
	case result.Status == drone.StatusRunning:
		w.note(f.Step, result)
	}
	if f.Token == "" { // a script's log shows by itself whether it is whole
		w.logOf(f.Step).Note("another runner began this step. If the node has rotated the log since, its beginning is missing.")
	}
	w.takeRoom(f.Step, true)
	w.launch(ctx, f)
}

// settleBefore draws the conclusions from a step's having begun: of the steps
// that it waited for, the services are up, and those not begun were skipped.
func (w *walker) settleBefore(step plan.Step) {
	for _, number := range step.After {
		earlier := w.progress.steps[number-1]
		if _, flying := w.flying[number]; flying {
			w.progress.up[number-1] = earlier.Detached
		} else if w.progress.result(earlier).Status == drone.StatusPending {
			w.skip(earlier)
			w.settleBefore(earlier)
		}
	}
}
