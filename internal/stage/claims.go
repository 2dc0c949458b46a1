package stage

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/cache"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// claims borrows a cache's claim, measures it, and gives it back.
type claims struct {
	stage *current
	inbox *inbox
	lease *lease.Lease
	clock clock.PassiveClock
	pool  *cache.Pool
	// host is the Drone server's, or empty for a stage that has none.
	host string

	// hasWarm is what the pool said at askedAt. Both belong to the job that watches the pod.
	hasWarm bool
	askedAt time.Time
}

// warmFresh is how long an answer on warm claims stands. A pod with a claim gets a look every second.
const warmFresh = 5 * time.Second

func (c *claims) request() cache.Request {
	p, in := c.stage.plan, c.stage.input
	// Each pipeline has claims of its own, as those of one build run at once.
	key := cache.KeyOf(c.host, in.Repo, in.Build)
	key.Pipeline, key.Owners = in.Pipeline.Name, p.Cache.Owners
	key.Platform = cmp.Or(in.Pipeline.Platform.OS, "linux") + "/" + cmp.Or(in.Pipeline.Platform.Arch, "amd64")
	return cache.Request{Key: key, Namespace: p.Pod.Namespace, Pod: p.Pod.Name, Size: p.Cache.Size, Copy: p.Cache.Copier != nil}
}

// warmFinder gives a function for the background that tells whether a pod with a cold cache could have a warm one by now.
func (c *claims) warmFinder() func(context.Context) bool {
	if !c.stage.state.CouldUseWarmClaim() {
		return func(context.Context) bool { return false }
	}
	request := c.request()
	return func(ctx context.Context) bool {
		if c.clock.Since(c.askedAt) >= warmFresh {
			c.hasWarm, c.askedAt = c.pool.HasWarm(ctx, request), c.clock.Now()
		}
		return c.hasWarm
	}
}

func (c *claims) borrow(ctx context.Context, a schedule.BorrowClaim) {
	request := c.request()
	request.Fresh = a.Fresh
	c.inbox.job(func() (schedule.Event, error) {
		if err := c.lease.Valid(ctx, nil); err != nil {
			return nil, err
		}
		asked := c.clock.Now()
		claim, cold := c.pool.Take(ctx, request)
		if cold != nil {
			return schedule.ClaimDenied{Cold: *cold}, nil
		}
		return schedule.ClaimLent{
			Claim: schedule.Claim{Namespace: request.Namespace, Name: claim.Name(), Pod: request.Pod, Volume: volumeOf(claim)},
			Warm:  claim.Warm, Size: claim.Size(), Builds: claim.Builds(), Stopped: claim.Stopped, AskedAt: asked.Unix(),
		}, nil
	})
}

func volumeOf(claim cache.Claim) schedule.Volume {
	return schedule.Volume{Capacity: claim.Capacity(), First: claim.First}
}

// stepsWithCache gives the numbers of the plan's steps that mount any part of the cache.
func stepsWithCache(p *plan.Plan) []int {
	return stepsWhere(p, func(_ plan.Step, c corev1.Container) bool { return plan.MountsCache(c) })
}

func stepsWhere(p *plan.Plan, holds func(plan.Step, corev1.Container) bool) (numbers []int) {
	for _, step := range p.Steps {
		if slices.ContainsFunc(p.Pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == step.Container && holds(step, c) }) {
			numbers = append(numbers, step.Number)
		}
	}
	return numbers
}

// isSafeToStop is true of a step that writes only image layers. A detached step is stopped
// in every stage, long after it has fetched its dependencies, so its links do not count either.
func isSafeToStop(step plan.Step, container corev1.Container) bool {
	return !slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool {
		return m.Name == plan.CacheVolume && !m.ReadOnly && !plan.IsLayers(m) && (!step.Detached || m.MountPath != script.CacheDir)
	})
}

func cacheNeed(p *plan.Plan) *schedule.CacheNeed {
	return &schedule.CacheNeed{
		Steps: stepsWithCache(p), SafeToStop: stepsWhere(p, isSafeToStop), Hidden: p.Cache.Hidden,
		Copy: p.Cache.Copier != nil, Unsupported: p.Cache.Unsupported,
	}
}

// measure reads a claim that had no volume yet when it was lent, or that another runner borrowed.
func (c *claims) measure(ctx context.Context, claim schedule.Claim, log *logrus.Entry) schedule.Volume {
	found, err := c.pool.Get(ctx, claim.Namespace, claim.Name)
	if err != nil {
		log.WithError(err).Debug("cannot read the cache's claim, so it is not known how full this step has left it")
		return schedule.Volume{}
	}
	return volumeOf(found)
}

func (c *claims) giveBack(ctx context.Context, r schedule.ClaimReturn) error {
	if r.Claim.Name == "" {
		return nil
	}
	return c.pool.Return(ctx, r.Claim.Namespace, r.Claim.Name, r.Claim.Pod, r.Outcome)
}

// giveBackAfter comes once the pod, which may be nil, is removed, or is kept and stopping.
func (c *claims) giveBackAfter(ctx context.Context, pod *livePod, r schedule.ClaimReturn, log *logrus.Entry) {
	if err := c.giveBack(ctx, r.Given(pod.hasStopped())); err != nil {
		log.WithError(err).Warn("cannot give the cache's claim back, so it will be replaced by an empty one")
	}
}

// scannedLog looks in a step's output for the words of a full disk, and for a Docker daemon's lack of room.
type scannedLog struct {
	engine.Log
	complaints cache.Complaints
	room       script.RoomScanner
	// daemonDisk is the pod's, or nil if the step is not detached.
	daemonDisk *atomic.Pointer[script.Filesystem]
}

func (s *scannedLog) Write(p []byte) (int, error) {
	s.complaints.Scan(p)
	if s.daemonDisk != nil {
		if room := s.room.Scan(p); room != nil {
			s.daemonDisk.Store(room)
		}
	}
	return s.Log.Write(p)
}
