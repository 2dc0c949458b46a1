package daemon

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
)

// custodian watches the leases on all pods of this Drone server, and sees to
// each pod that nobody holds.
type custodian struct {
	*Daemon
	tend func(*sighting)

	mu      sync.Mutex
	pods    map[types.UID]*sighting
	stopped bool
	tending sync.WaitGroup
}

// sighting is a pod as it was last seen, with an alarm for the end of its lease.
type sighting struct {
	pod   *corev1.Pod
	lease record.Lease
	gone  bool
	alarm *time.Timer
	busy  bool
	// failingSince is zero unless the last try to see to the pod failed.
	failingSince time.Time
}

// A takeover that fails, as when an extension or the server's git host is down,
// is tried again so often and for so long. Then the stage is ended.
const (
	retryEvery = 5 * time.Second
	retryFor   = 5 * time.Minute
)

func newCustodian(d *Daemon) *custodian {
	return &custodian{Daemon: d, pods: map[types.UID]*sighting{}}
}

// run returns once taking has ended and the stages that it took over have left.
func (c *custodian) run(taking, holding context.Context) {
	c.tend = func(s *sighting) { c.seeTo(taking, holding, s) }
	for _, namespace := range c.Config.BuildNamespaces() {
		go func() {
			if err := c.Engine.Observe(taking, namespace, c.hear); err != nil && taking.Err() == nil {
				c.log.WithError(err).WithField("namespace", namespace).
					Warn("no permission to list and watch pods here, so stages that a runner leaves here are neither carried on nor removed")
			}
		}()
	}
	for taking.Err() == nil {
		for _, namespace := range c.emptyNamespaces(taking) {
			c.removeNamespace(taking, namespace)
		}
		select {
		case <-taking.Done():
		case <-time.After(c.Config.Prune.Interval.Value()):
		}
	}
	c.mu.Lock()
	c.stopped = true
	c.mu.Unlock()
	c.tending.Wait()
}

func (c *custodian) hear(pod *corev1.Pod, gone bool) {
	lease, _, ok := c.Keeper.Read(&pod.ObjectMeta)
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.pods[pod.UID]
	if s == nil {
		s = &sighting{}
		s.alarm = time.AfterFunc(time.Hour, func() { c.tend(s) })
		c.pods[pod.UID] = s
	}
	renewed := s.lease != lease
	if s.pod, s.lease, s.gone = pod, lease, gone; renewed {
		s.failingSince = time.Time{}
	}
	switch {
	case !ok, gone && (lease.Ended || !s.busy && c.slots.holds(lease.Stage)):
		c.forget(s)
	case renewed || gone:
		s.alarm.Reset(s.due())
	}
}

func (s *sighting) due() time.Duration {
	if s.lease.HandedOver() {
		return 0
	}
	return time.Until(s.lease.Until)
}

func (c *custodian) forget(s *sighting) {
	s.alarm.Stop()
	delete(c.pods, s.pod.UID)
}

// seeTo deals with a pod whose lease has run out.
func (c *custodian) seeTo(taking, holding context.Context, s *sighting) {
	c.mu.Lock()
	if s.busy || c.stopped || c.pods[s.pod.UID] == nil {
		c.mu.Unlock()
		return
	}
	s.busy = true
	orphan, replaced := orphan{Daemon: c.Daemon, pod: s.pod, gone: s.gone}, s.gone && c.hasPodOf(s.lease.Stage)
	orphan.patient = s.failingSince.IsZero() || time.Since(s.failingSince) < retryFor
	lease, failingSince := s.lease, s.failingSince
	c.tending.Add(1)
	defer c.tending.Done()
	c.mu.Unlock()

	var err error
	if !replaced {
		err = orphan.carryOn(taking, holding)
	}
	if err == nil {
		failingSince = time.Time{}
	} else if failingSince.IsZero() && taking.Err() == nil {
		failingSince = time.Now()
		c.log.WithError(err).WithField("pod", orphan.pod.Name).Warn("cannot see to a pod that no runner holds; trying again later")
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	switch s.busy, s.failingSince = false, failingSince; {
	case c.pods[s.pod.UID] == nil:
	case orphan.gone && err == nil:
		c.forget(s)
	case s.lease != lease || s.gone != orphan.gone:
		s.alarm.Reset(s.due())
	case err != nil && orphan.patient:
		s.alarm.Reset(retryEvery)
	default:
		s.alarm.Reset(c.Config.Prune.Interval.Value())
	}
}

// hasPodOf runs under the lock.
func (c *custodian) hasPodOf(stage int64) bool {
	for _, s := range c.pods {
		if s.lease.Stage == stage && !s.gone && !s.lease.Ended {
			return true
		}
	}
	return false
}
