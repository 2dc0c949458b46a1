package stage

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sirupsen/logrus"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// Found is a stage that no runner holds.
type Found struct {
	Claim lease.Claim
	// Object is nil if the stage has no Lease, and Pod if it has had no pod.
	Object *coordinationv1.Lease
	Pod    *corev1.Pod
	// Gone means that Pod is what is known of one that no longer exists.
	Gone bool
	// End, if not nil, is why the stage is to be ended and not carried on.
	End *failure.Failure
}

// Resume takes a stage over, and reads nothing of it before its record has counted the takeover.
// It fails with lease.ErrLost if another runner was faster, or the holder is back, or it is too early for a suspect.
func (r *Runner) Resume(ctx context.Context, found Found, server Server, log *logrus.Entry) (*Stage, error) {
	state, first := schedule.Resume(found.Claim.State, !found.Claim.Lease.HandedOver(), r.rules())
	s := r.newStage(state, first, server, log)
	if s == nil {
		return nil, lease.ErrLost
	}
	if state.IsSuspect() && found.End == nil && !s.ticket.Isolate(r.Config.Engine.Lease.Value()) {
		s.close()
		return nil, lease.ErrLost
	}
	s.found, s.plan = &found, recordedPlan(state.Record, found.Pod)
	server.Inherit(state.Record)
	server.PassOver(state.Record.Rerun.EarlierSteps())
	err := s.lease.TakeOver(ctx, found.Claim, found.Object)
	if err == nil && found.Pod != nil && !found.Gone {
		err = s.adopt(ctx)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// adopt takes the pod by writing it. A stage whose pod cannot be written is ended
// instead: by the holder of its Lease, or by any runner once it has timed out.
func (s *Stage) adopt(ctx context.Context) error {
	s.attempt = s.newAttempt(s.plan)
	deadline, _ := s.state.Deadline()
	bounded, cancel := context.WithTimeout(ctx, max(deadline.Sub(s.runner.clock.Now()), kube.RequestTimeout))
	defer cancel()
	err := s.attempt.pod.Adopt(bounded)
	if err == nil || ctx.Err() != nil || errors.Is(err, lease.ErrLost) {
		return err
	}
	if s.runner.clock.Now().Before(deadline) && (kube.IsTransient(err) || !s.lease.Standing().HasObject) {
		return err
	}
	s.found.End = cmp.Or(s.found.End, failure.Orphan(fmt.Sprintf("its pod cannot be updated: %s", kube.WithoutURL(err))))
	s.unfence()
	return nil
}

// recordedPlan has as much of a stage's plan as it takes to follow and remove its pod, which may be nil.
func recordedPlan(state record.State, pod *corev1.Pod) *plan.Plan {
	p := &plan.Plan{Pod: pod, Steps: state.Planned()}
	for _, name := range state.Secrets {
		p.Secrets = append(p.Secrets, plan.Secret{Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}}})
	}
	if pod != nil && plan.HasOwnNamespace(pod.Namespace, pod.Name) {
		p.Namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: pod.Namespace}}
	}
	return p
}
