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
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Found is a stage that no runner holds.
type Found struct {
	Latest lease.Latest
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
	takeover := schedule.Takeover{Record: found.Latest.State, Crashed: !found.Latest.Lease.HandedOver(), BypassesLease: found.Latest.BypassesLease}
	takeover.HeldAt = timeline.At(found.Latest.Lease.Until.Add(-r.Leases.Length))
	hasPod := found.Pod != nil && !found.Gone
	if hasPod && plan.CacheClaim(found.Pod) != "" {
		takeover.Claim = schedule.Claim{Namespace: found.Pod.Namespace, Name: plan.CacheClaim(found.Pod), Pod: found.Pod.Name}
		takeover.ClaimSteps = stepsWithCache(recordedPlan(takeover.Record, found.Pod))
	}
	state := schedule.Resume(takeover, r.rules())
	s := r.newStage(state, server, log)
	if s == nil {
		return nil, lease.ErrLost
	}
	if state.IsSuspect() && found.End == nil {
		alone := s.queues.ticket.Isolate(r.Config.Engine.Lease.Value())
		if !alone {
			s.close()
			return nil, lease.ErrLost
		}
	}
	s.planner.found, s.plan = &found, recordedPlan(state.Record, found.Pod)
	server.Inherit(state.Record)
	server.SetEarlierSteps(state.Record.Rerun.EarlierSteps())
	err := s.lease.TakeOver(ctx, found.Latest, found.Object)
	if err == nil && hasPod {
		err = r.adopt(ctx, s, &found)
	}
	if err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// adopt takes the pod by writing it. A stage whose pod cannot be written is ended
// instead: by the holder of its Lease, or by any runner once it has timed out.
func (r *Runner) adopt(ctx context.Context, s *Stage, found *Found) error {
	live := s.pods.follow(s.plan, 0)
	live.inherit(s.state.Record.Steps)
	deadline, _ := s.state.Deadline()
	bounded, cancel := context.WithTimeout(ctx, max(deadline.Sub(r.clock.Now()), kube.RequestTimeout))
	defer cancel()
	err := live.Adopt(bounded)
	if err == nil || ctx.Err() != nil || errors.Is(err, lease.ErrLost) {
		return err
	}
	if r.clock.Now().Before(deadline) && (kube.IsTransient(err) || !s.lease.Standing().HasObject) {
		return err
	}
	found.End = cmp.Or(found.End, failure.Orphan(fmt.Sprintf("its pod cannot be updated: %s", kube.WithoutURL(err))))
	s.reports.unfence()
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
