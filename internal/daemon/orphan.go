package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/server"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage"
)

// secondLook is how long a holder has to renew a lapsed lease once the API
// server is seen to answer. After an outage every lease has lapsed.
const secondLook = 2 * time.Second

// orphan is a pod whose lease has run out, or whose stage was handed over.
type orphan struct {
	*Daemon
	pod  *corev1.Pod
	gone bool
	// end, if set, is why its stage is to be ended instead of carried on.
	end *failure.Failure
	// patient means that the stage may wait for a later try, if the server or an extension fails.
	patient bool
}

// carryOn takes the pod's stage over, or removes a pod that has none. It does
// nothing if somebody turns out to hold the pod. Once begun, it goes on until holding ends.
func (o orphan) carryOn(taking, holding context.Context) error {
	lease, packed, _ := o.Keeper.Read(&o.pod.ObjectMeta)
	if !lease.Ended && o.slots.holds(lease.Stage) {
		return nil
	}
	if unheld, err := o.isUnheld(taking, lease); !unheld {
		return err
	}
	state, unreadable := packed.Unpack()
	if lease.Ended {
		return o.remove(taking, state.Secrets)
	}
	if !o.slots.take(lease.Stage) {
		return nil
	}
	defer o.slots.free(lease.Stage)
	if unreadable != nil {
		return o.endUnread(taking, lease.Stage, unreadable)
	}
	return o.takeOver(taking, holding, stage.Found{Pod: o.pod, Lease: lease, State: state})
}

// isUnheld asks the API server, since the watch may be behind.
func (o orphan) isUnheld(ctx context.Context, lease record.Lease) (bool, error) {
	if o.gone || lease.HandedOver() {
		return true, nil
	}
	for look := 0; lease.Lapsed(); look++ {
		pod, err := o.Engine.Pod(ctx, o.pod.Namespace, o.pod.Name)
		if err != nil || pod == nil {
			return false, err
		}
		if now, _, _ := o.Keeper.Read(&pod.ObjectMeta); now != lease || look == 1 {
			return now == lease, nil
		}
		select {
		case <-time.After(secondLook):
		case <-ctx.Done():
		}
	}
	return false, nil
}

func (o orphan) takeOver(taking, holding context.Context, found stage.Found) error {
	row := found.State.Stage
	report := o.server.Report(row, o.log)
	defer report.Close()
	report.Inherit(found.State.Receipts())

	job, err := report.Refresh(taking)
	switch {
	case err == nil && (job.Stage.BuildID != row.BuildID || job.Stage.Created != row.Created):
		return o.remove(taking, found.State.Secrets) // the server has a new database
	case err == nil && o.gone && server.IsOver(job.Stage.Status):
		return nil
	case err == nil:
		found.Job = &job
	case taking.Err() != nil, o.patient && !server.IsGone(err):
		return err
	default:
		job = intake.Job{Stage: &row, Repo: &drone.Repo{}, Build: &drone.Build{}}
	}
	log, shown := o.logOf(job), o.show(job, report)
	report.LogTo(log.WithField("pod", o.pod.Name))
	found.Patient = o.patient && !report.IsCancelled()
	s, err := o.Resume(taking, found, shown, log)
	if errors.Is(err, stage.ErrTaken) {
		return nil
	} else if err != nil {
		return err
	}

	if status := job.Stage.Status; server.IsOver(status) && status != drone.StatusKilled {
		s.Stop(failure.Orphan("the Drone server has ended it"))
	}
	if o.end != nil && !report.IsCancelled() {
		s.Stop(o.end)
	}
	if o.gone || s.IsStopped() || report.IsCancelled() {
		o.Metrics.OrphanRemoved()
	} else {
		o.Metrics.TakenOver()
	}
	o.run(holding, s, shown)
	return nil
}

// endUnread ends a stage whose steps are unknown.
func (o orphan) endUnread(ctx context.Context, stageID int64, why error) error {
	job, err := o.server.Detail(ctx, stageID)
	if err == nil && !server.IsOver(job.Stage.Status) {
		report := o.server.Report(*job.Stage, o.logOf(job))
		defer report.Close()
		if _, err = report.Refresh(ctx); err == nil {
			o.run(ctx, o.Failed(*job.Stage, failure.Orphan(why.Error()), report, o.logOf(job)), o.show(job, report))
		}
	}
	if err != nil && !server.IsGone(err) {
		return err
	}
	return o.remove(ctx, nil)
}

// remove takes the pod last, as its record leads to the rest.
func (o orphan) remove(ctx context.Context, secrets []string) error {
	var err error
	if o.pod.Namespace == o.pod.Name && plan.IsMadeUp(o.pod.Name) {
		err = o.Engine.RemoveNamespace(ctx, o.pod.Namespace)
	}
	if err != nil {
		return err
	}
	if err = o.Engine.RemovePod(ctx, o.pod, secrets...); err == nil && !o.gone {
		o.Metrics.OrphanRemoved()
		o.log.WithField("pod", o.pod.Name).Info("removed a pod that no runner holds")
	}
	return err
}
