package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Cause is why a cache is cold. Metrics use it as a label.
type Cause string

// The causes. None is that of a warm cache.
const (
	None        Cause = "none"
	New         Cause = "new"
	Off         Cause = "off"
	Unsupported Cause = "unsupported"
	Forbidden   Cause = "forbidden"
	Busy        Cause = "busy"
	Full        Cause = "full"
	Limit       Cause = "limit"
	Quota       Cause = "quota"
	Unavailable Cause = "unavailable"
	NoSource    Cause = "no_source"
)

// Cold is why a stage gets no claim. Its words speak of the cache as "it".
type Cold struct {
	Cause Cause
	Words string
}

func (c *Cold) Error() string { return c.Words }

// Pool lends claims. It is safe for concurrent use.
type Pool struct {
	client   *kube.Client
	settings config.Cache
	clock    clock.PassiveClock
	log      *logrus.Entry
	// making keeps this runner's stages from passing a bound together.
	making *semaphore.Weighted
	// namespaces has those in which a stage has asked for a claim.
	namespaces sync.Map
}

// NewPool sends no request.
func NewPool(client *kube.Client, settings config.Cache, clock clock.PassiveClock, log *logrus.Entry) *Pool {
	return &Pool{client: client, settings: settings, clock: clock, log: log, making: semaphore.NewWeighted(1)}
}

// Request asks for a claim for a pod that is about to be made.
type Request struct {
	Key            Key
	Namespace, Pod string
	Size           int64
	// Copy asks for a warm claim to copy. No claim is made or deleted for it.
	Copy bool
	// Fresh asks for one that no step has had.
	Fresh bool
}

const (
	// takeWithin is the longest that a stage waits for the API server to give it a claim.
	takeWithin = 5 * time.Second
	// After a claim got no volume, its stages do not wait for one again for so long.
	restUnbound = 5 * time.Minute
	// retrySmall is how long stages do without a claim that only seems too small.
	retrySmall = 24 * time.Hour
)

// Take lends a claim to the request's pod, or says why it does not. The API server's
// checks of names and resource versions let only one pod have it, whatever its runner.
func (p *Pool) Take(ctx context.Context, r Request) (Claim, *Cold) {
	forbidden := &Cold{Forbidden, "the runner may not manage persistentvolumeclaims in namespace " + r.Namespace}
	if p.client.Permissions.Lacks(kube.UseCaches, r.Namespace) {
		return Claim{}, forbidden
	}
	p.namespaces.Store(r.Namespace, true)
	ctx, cancel := context.WithTimeout(ctx, takeWithin)
	defer cancel()
	var claim Claim
	t := taker{pool: p, Request: r, names: map[string]bool{}}
	err := kube.Retry(ctx, isWorthRepeating, func(ctx context.Context) (err error) {
		claim, err = t.try(ctx)
		return err
	})
	switch cold, isCold := errors.AsType[*Cold](err); {
	case err == nil || isCold:
		return claim, cold
	case p.lacksPermission(r.Namespace, err):
		return Claim{}, forbidden
	}
	return Claim{}, &Cold{Unavailable, "Kubernetes gave it no claim: " + kube.WithoutURL(err)}
}

// HasWarm reports whether Take would now lend a warm claim. It is false where that cannot be read.
func (p *Pool) HasWarm(ctx context.Context, r Request) bool {
	ctx, cancel := context.WithTimeout(ctx, takeWithin)
	defer cancel()
	claims, err := p.list(ctx, r.Namespace, labelCache+"="+r.Key.digest())
	return err == nil && slices.ContainsFunc(claims, func(c Claim) bool {
		isFree := c.Key == r.Key && c.Warm && c.Holder == "" && c.IsBound() && !c.IsGoing() && !c.TooSmall
		if r.Copy {
			return isFree && c.canBeCopied()
		}
		return isFree && taker{pool: p, Request: r}.suits(c)
	})
}

func isWorthRepeating(err error) bool {
	_, isCold := errors.AsType[*Cold](err)
	return !isCold && (kube.IsTransient(err) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err))
}

// lacksPermission tells the Role's refusal from that of a quota or an admission policy, and notes it.
func (p *Pool) lacksPermission(namespace string, err error) bool {
	if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), " in API group ") {
		return false
	}
	p.client.Permissions.Note(kube.UseCaches, namespace, err)
	return true
}

// taker is one call of Take.
type taker struct {
	pool *Pool
	Request
	// names are those that some claim is known to have.
	names map[string]bool
}

func (t taker) try(ctx context.Context) (Claim, error) {
	p := t.pool
	claims, err := p.list(ctx, t.Namespace, labelCache+"="+t.Key.digest())
	if err != nil {
		return Claim{}, err
	}
	for _, c := range claims {
		t.names[c.Name()] = true
		if c.Holder == t.Pod && !c.IsGoing() {
			return c, nil // the answer to an earlier try was lost
		}
	}
	claims = slices.DeleteFunc(claims, func(c Claim) bool { return c.IsGoing() || c.Key != t.Key })
	slices.SortFunc(claims, warmestFirst)
	if t.Copy {
		return t.findSource(ctx, claims)
	}
	var inUse int
	var tooSmall *Claim
	for _, c := range claims {
		switch standing, err := p.standingOf(ctx, c); {
		case err != nil:
			return Claim{}, err
		case standing == InUse:
			inUse++
		case standing == Abandoned, !t.suits(c), c.TooSmall && !c.isSurelyTooSmall() && p.clock.Since(c.Used) > retrySmall:
			if err := p.discard(ctx, c, "its pod has vanished, its size or storage class is out of date, or it gets another try"); err != nil {
				return Claim{}, err
			}
		case c.TooSmall:
			tooSmall = &c
		case !c.IsBound() && c.Misses > 0 && p.clock.Since(c.Used) < restUnbound:
			return Claim{}, &Cold{Unavailable, fmt.Sprintf("its claim got no volume a moment ago; the events of the claim %s say why", c.Name())}
		case t.Fresh && c.Warm:
			inUse++
		default:
			return t.hold(ctx, c)
		}
	}
	if tooSmall != nil {
		return Claim{}, t.doWithout(ctx, *tooSmall)
	}
	if inUse >= p.settings.Pool {
		return Claim{}, &Cold{Busy, fmt.Sprintf("other builds have all of its claims (%d)", inUse)}
	}
	return t.create(ctx)
}

func (t taker) hold(ctx context.Context, c Claim) (Claim, error) {
	c.Holder, c.Used = t.Pod, t.pool.clock.Now()
	_, err := t.pool.objects(t.Namespace).Update(ctx, c.stored(), metav1.UpdateOptions{})
	return c, err
}

// findSource holds a claim like any other stage, as a disk serves one node, and nobody may write during the copy.
func (t taker) findSource(ctx context.Context, claims []Claim) (Claim, error) {
	cold := &Cold{NoSource, "this build can only have a copy of the default branch's, and this pipeline has none there that is fit to copy"}
	for _, c := range claims {
		switch standing, err := t.pool.standingOf(ctx, c); {
		case err != nil:
			return Claim{}, err
		case standing == InUse:
			cold = &Cold{Busy, "this build can only have a copy of the default branch's, which another build is using"}
		case standing == Free && c.canBeCopied():
			return t.hold(ctx, c)
		}
	}
	return Claim{}, cold
}

// doWithout keeps a claim that is surely too small from expiring, as a new one would fail a build again.
func (t taker) doWithout(ctx context.Context, c Claim) *Cold {
	size := quantity.FormatBytes(c.Size())
	if !c.isSurelyTooSmall() {
		return &Cold{Full, fmt.Sprintf("a build ran out of disk space, and may have needed more than all of its %s; it gets another try within a day", size)}
	}
	c.Used = t.pool.clock.Now()
	_, _ = t.pool.objects(t.Namespace).Update(ctx, c.stored(), metav1.UpdateOptions{}) // the next stage tries again
	return &Cold{Full, fmt.Sprintf("one build has needed more than all of its %s; it stays so until it is made larger, or cleared", size)}
}

// suits keeps a claim that is larger than asked for, so that branches with different sizes do not take turns at replacing it.
func (t taker) suits(c Claim) bool {
	settings := t.pool.settings
	return ptr.Deref(c.object.Spec.StorageClassName, "") == settings.StorageClass && c.Size() >= t.Size && c.Size() <= settings.MaxBytes()
}

// create takes the first name that is free, so of two runners that want one more claim only one gets it.
func (t taker) create(ctx context.Context) (Claim, error) {
	p := t.pool
	if err := p.making.Acquire(ctx, 1); err != nil {
		return Claim{}, err
	}
	defer p.making.Release(1)
	all, err := p.list(ctx, t.Namespace, labelCache)
	if err != nil {
		return Claim{}, err
	}
	if slices.ContainsFunc(all, func(c Claim) bool { return c.Key == t.Key && !t.names[c.Name()] }) {
		return Claim{}, errOvertaken
	}
	all = slices.DeleteFunc(all, Claim.IsGoing)
	victims, cold := makeRoom(t.Key, all, p.settings, p.clock.Now())
	if cold != nil {
		return Claim{}, cold
	}
	for _, victim := range victims {
		if err := p.discard(ctx, victim, "a new claim needs its place"); err != nil {
			return Claim{}, err
		}
	}
	number := 1
	for t.names[plan.CacheClaimName(t.Key.digest(), number)] {
		number++
	}
	c := newClaim(t.Request, number, p.settings.StorageClass)
	c.Holder, c.Used = t.Pod, p.clock.Now()
	_, err = p.objects(t.Namespace).Create(ctx, c.stored(), metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		t.names[c.Name()] = true
	} else if apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota") {
		return Claim{}, t.overQuota(ctx, all, len(victims) > 0, err)
	}
	return c, err
}

var errOvertaken = errors.New("other stages keep making claims for it")

// overQuota makes room for the next build, if a claim may yield. A quota counts a claim until it is gone.
func (t taker) overQuota(ctx context.Context, all []Claim, madeRoom bool, refusal error) *Cold {
	if candidates := yieldTo(t.Key, all, t.pool.clock.Now()); !madeRoom && len(candidates) > 0 && !canNeverFit(refusal) {
		_ = t.pool.discard(ctx, candidates[0], "a new claim needs its part of the quota") // the next build tries again
	}
	_, words, _ := strings.Cut(refusal.Error(), "exceeded quota: ")
	return &Cold{Quota, "a claim for it would exceed the ResourceQuota " + words}
}

func canNeverFit(refusal error) bool { return !failure.Refusal(refusal, "", "", 0).QuotaFull }

// Return takes a claim back from a pod, unless another has it by now.
func (p *Pool) Return(ctx context.Context, namespace, name, pod string, outcome Outcome) error {
	err := kube.Retry(ctx, isWorthRepeating, func(ctx context.Context) error {
		object, err := p.objects(namespace).Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		c := claimOf(object)
		if c.Holder != pod || c.IsGoing() {
			return nil
		}
		var why string
		c.State, why = c.After(outcome, p.clock.Now())
		if why != "" {
			return p.discard(ctx, c, why)
		}
		_, err = p.objects(namespace).Update(ctx, c.stored(), metav1.UpdateOptions{})
		return err
	})
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// Get reads a claim afresh.
func (p *Pool) Get(ctx context.Context, namespace, name string) (Claim, error) {
	ctx, cancel := context.WithTimeout(ctx, takeWithin)
	defer cancel()
	object, err := p.objects(namespace).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return Claim{}, err
	}
	return claimOf(object), nil
}

func (p *Pool) objects(namespace string) coreclient.PersistentVolumeClaimInterface {
	return p.client.Core.PersistentVolumeClaims(namespace)
}

func (p *Pool) list(ctx context.Context, namespace, selector string) (claims []Claim, _ error) {
	list, err := p.objects(namespace).List(ctx, metav1.ListOptions{LabelSelector: kube.OwnObjects + "," + selector})
	if err != nil {
		return nil, err
	}
	for i, object := range list.Items {
		if plan.IsCacheClaim(object.Name) {
			claims = append(claims, claimOf(&list.Items[i]))
		}
	}
	return claims, nil
}

func (p *Pool) standingOf(ctx context.Context, c Claim) (_ Standing, err error) {
	var holder *corev1.Pod
	if c.Holder != "" {
		holder, err = p.client.Core.Pods(c.Namespace()).Get(ctx, c.Holder, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			holder, err = nil, nil
		}
	}
	return c.standing(holder, p.clock.Now()), err
}

// discard deletes only the version that was judged, so a claim that has been taken since stays.
func (p *Pool) discard(ctx context.Context, c Claim, why string) error {
	only := &metav1.Preconditions{UID: &c.object.UID, ResourceVersion: &c.object.ResourceVersion}
	err := p.objects(c.Namespace()).Delete(ctx, c.Name(), metav1.DeleteOptions{Preconditions: only})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err == nil {
		p.log.WithFields(logrus.Fields{"repo": c.Repo, "stage": c.Pipeline, "claim": c.Name()}).Info("removed a cache: " + why)
	}
	return err
}
