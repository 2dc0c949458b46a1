// Package store keeps each pipeline's history in a ConfigMap, where all replicas
// share it. Whatever is wrong with it, a build only goes without learned sizes.
package store

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
)

const (
	// readWithin is the longest that a build waits for its history.
	readWithin = 2 * time.Second
	// writeWithin ends the attempts at one write.
	writeWithin = 20 * time.Second
	cachedUsage = 8 << 20
)

// ErrNoNamespace is the error of a store that has nowhere to keep anything.
var ErrNoNamespace = errors.New("no history is kept, as each stage has a namespace of its own: set DRONE_STATE_NAMESPACE")

// ErrMissingNamespace is the error of a store whose namespace the cluster does not have.
var ErrMissingNamespace = errors.New("the namespace does not exist: create it, or name another in DRONE_STATE_NAMESPACE")

// Store is safe for concurrent use.
type Store struct {
	client    *kube.Client
	namespace string
	clock     clock.PassiveClock
	log       *logrus.Entry
	cache     cache
	bounds    bounds
	// turns keeps this runner's writes of one entry from conflicting with each other.
	turns [64]chan struct{}
	// crowded asks for a sweep.
	crowded chan struct{}
}

// New sends no request. With no namespace, the store keeps nothing.
func New(client *kube.Client, namespace string, clock clock.PassiveClock, log *logrus.Entry) *Store {
	s := &Store{
		client: client, namespace: namespace, clock: clock, log: log, bounds: defaultBounds(),
		cache: cache{entries: map[string]*entry{}, images: imageIndex{}, room: cachedUsage, lists: lru.New(cachedLists)}, crowded: make(chan struct{}, 1),
	}
	for i := range s.turns {
		s.turns[i] = make(chan struct{}, 1)
	}
	return s
}

func (s *Store) objects() coreclient.ConfigMapInterface { return s.client.Core.ConfigMaps(s.namespace) }

// IsOff reports whether the store has no namespace, or has lately been refused there.
func (s *Store) IsOff() bool {
	return s.namespace == "" || s.client.Permissions.Lacks(kube.UseHistory, s.namespace)
}

// lacksPermission tells the Role's refusal from that of a quota or an admission policy.
func lacksPermission(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " in API group ")
}

func (s *Store) note(err error) {
	if lacksPermission(err) {
		s.client.Permissions.Note(kube.UseHistory, s.namespace, err)
	}
}

// Get gives what a pipeline's sizes are learned from, without its totals and runs,
// or nil if there is nothing to use. It makes one short request, or none once Run has listed.
func (s *Store) Get(ctx context.Context, key history.Key) *history.Pipeline {
	if s.IsOff() {
		return nil
	}
	name := Name(key)
	e, synced := s.cache.get(name)
	if !synced {
		ctx, cancel := context.WithTimeout(ctx, readWithin)
		defer cancel()
		var err error
		e, err = s.fetch(ctx, name)
		if err != nil && !lacksPermission(err) {
			s.logFor(key).WithError(err).Warn("cannot read the pipeline's history, so no size is learned for this stage")
		}
	}
	if e == nil {
		return nil
	}
	p, err := e.sizes()
	if err != nil {
		s.logFor(key).WithError(err).Warn("cannot use the pipeline's history in full, so this stage's sizes may be guesses")
	}
	return p
}

// Evidence is Get, with what other pipelines show of the images. The store knows of those once Run or Load has listed.
func (s *Store) Evidence(ctx context.Context, key history.Key, images []string) history.Evidence {
	if s.IsOff() {
		return history.Evidence{}
	}
	return history.Evidence{Pipeline: s.Get(ctx, key), Images: s.cache.guesses(key, images), Read: s.clock.Now()}
}

func (s *Store) logFor(key history.Key) *logrus.Entry {
	return s.log.WithFields(logrus.Fields{"repo": key.Repo, "stage": key.Pipeline, "configmap": Name(key)})
}

// fetch gives nil for an entry that does not exist.
func (s *Store) fetch(ctx context.Context, name string) (*entry, error) {
	object, err := s.objects().Get(ctx, name, metav1.GetOptions{})
	s.note(err)
	switch {
	case apierrors.IsNotFound(err):
		s.cache.remove(name, "")
		return nil, nil
	case err != nil:
		return nil, err
	}
	return s.remember(object), nil
}

// remember leaves out a ConfigMap that is not the runner's, since the watch would not report its deletion.
func (s *Store) remember(object *corev1.ConfigMap) *entry {
	e := entryOf(object, s.clock.Now())
	if errors.Is(e.fault, errNotOurs) {
		s.cache.remove(e.name, "")
	} else {
		s.cache.put(*e)
	}
	return e
}

// Add stores a stage. Adding it again changes nothing. Without the permission it does nothing.
func (s *Store) Add(ctx context.Context, stage history.Stage) error {
	if s.IsOff() {
		return nil
	}
	if stage.ID == 0 { // a write whose answer is lost is repeated, and has to be recognised
		stage.ID = 1<<62 + rand.Int64N(1<<61)
	}
	if now := s.clock.Now(); stage.Ended.IsZero() || stage.Ended.After(now) {
		stage.Ended = now
	}
	err := s.change(ctx, stage.Key, stage.Class.Kind.Part(), func(p *history.Pipeline) bool { return p.Add(stage) })
	if lacksPermission(err) {
		return nil
	}
	return err
}

// change has edit applied to the latest version of a history, which it may have to do several times.
// The API server's check of the resource version keeps it from undoing another runner's write.
func (s *Store) change(ctx context.Context, key history.Key, rank history.Part, edit func(*history.Pipeline) (changed bool)) error {
	ctx, cancel := context.WithTimeout(ctx, writeWithin)
	defer cancel()
	name := Name(key)
	turn := s.turns[crc32.ChecksumIEEE([]byte(name))%uint32(len(s.turns))]
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
	case <-ctx.Done():
		return fmt.Errorf("cannot write the ConfigMap %s/%s: %w", s.namespace, name, context.Cause(ctx))
	}

	e, _ := s.cache.get(name)
	e = s.cache.withList(e)
	stale := e != nil && (!e.isWhole() || e.isForeign())
	err := kube.Retry(ctx, isWorthRepeating, func(ctx context.Context) (err error) {
		if stale {
			e, err = s.fetch(ctx, name)
			if err != nil {
				return err
			}
		}
		stale = true
		return s.write(ctx, key.Stored(), e, rank, edit)
	})
	if err != nil {
		return fmt.Errorf("cannot write the ConfigMap %s/%s: %w", s.namespace, name, err)
	}
	return nil
}

// errVanished means that an update found no entry. A creation gets the same answer where the namespace is missing.
var errVanished = errors.New("it has been deleted")

func isWorthRepeating(err error) bool {
	if errors.Is(err, ErrTooNew) || errors.Is(err, errNotOurs) || errors.Is(err, errFull) {
		return false
	}
	return errors.Is(err, errVanished) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || kube.IsTransient(err)
}

// write replaces old, which is nil if there is no entry yet. A pull request's new entry displaces only one of a less trusted rank.
func (s *Store) write(ctx context.Context, key history.Key, old *entry, rank history.Part, edit func(*history.Pipeline) bool) error {
	p, damage := history.New(key), error(nil)
	if old != nil {
		if old.isForeign() {
			return old.fault
		}
		p, damage = old.read(key)
	}
	if !edit(p) {
		return nil
	}
	entries := s.cache.all()
	isFull := old == nil && s.bounds.isFull(entries, key.Repo, history.ForkNeeds)
	if isFull && rank != history.MergedNeeds && s.bounds.isFull(entries, key.Repo, rank) {
		return errFull
	}
	object, err := s.save(ctx, objectOf(p, s.bounds.room(entries, key.Repo, old, rank)), old)
	s.note(err)
	if err != nil {
		return err
	}
	if damage != nil {
		s.logFor(key).WithError(damage).Warn("the pipeline's history was damaged, and what could not be read starts afresh")
	}
	s.remember(object)
	if isFull {
		select {
		case s.crowded <- struct{}{}:
		default:
		}
	}
	return nil
}

func (s *Store) save(ctx context.Context, object *corev1.ConfigMap, old *entry) (*corev1.ConfigMap, error) {
	if old == nil {
		return s.objects().Create(ctx, object, metav1.CreateOptions{})
	}
	object.ResourceVersion = old.version
	object, err := s.objects().Update(ctx, object, metav1.UpdateOptions{})
	if apierrors.IsNotFound(err) {
		return nil, errVanished
	}
	return object, err
}
