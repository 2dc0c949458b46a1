package store

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

const (
	sweepEvery = time.Hour
	// A listing can be large, so the pauses between those that fail grow long.
	firstPause, maxPause = time.Second, time.Minute
)

// Run keeps the cache up to date, and removes entries that are unused or beyond the
// bounds, until ctx ends. An informer would hold every entry whole while it lists them.
func (s *Store) Run(ctx context.Context) {
	if s.namespace == "" {
		s.log.Info(ErrNoNamespace.Error())
		return
	}
	pauses := retry.Backoff(firstPause, maxPause)
	for warned := false; ctx.Err() == nil; {
		version, err := s.load(ctx)
		if err == nil {
			pauses, warned = retry.Backoff(firstPause, maxPause), false
			err = s.follow(ctx, version)
		}
		s.note(err)
		switch {
		case lacksPermission(err):
			retry.Sleep(ctx, kube.RecheckAfter)
		case version == "" && !warned && ctx.Err() == nil:
			s.log.WithError(err).Warn("cannot list the history, and will keep trying")
			warned = true
		}
		retry.Sleep(ctx, pauses.Step())
	}
}

// Load reads all entries once, for a command that is to see what a daemon would.
func (s *Store) Load(ctx context.Context) error {
	_, err := s.load(ctx)
	return s.explain("read", err)
}

func (s *Store) load(ctx context.Context) (version string, err error) {
	listed := map[string]bool{}
	version, err = s.list(ctx, func(object *corev1.ConfigMap) { listed[s.remember(object).name] = true })
	if err != nil {
		return "", err
	}
	s.cache.sync(listed, version)
	s.log.WithField("pipelines", len(listed)).Debug("read the history")
	return version, nil
}

// follow watches and sweeps until the watch cannot go on from where it was.
func (s *Store) follow(ctx context.Context, version string) error {
	var sweeper sync.WaitGroup
	defer sweeper.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	sweeper.Go(func() { s.keepSweeping(ctx) })

	for ctx.Err() == nil {
		options := metav1.ListOptions{LabelSelector: Selector, ResourceVersion: version, AllowWatchBookmarks: true}
		// The watch outlives its request, so it cannot have that request's deadline.
		watcher, err := kube.Read(ctx, func(context.Context) (watch.Interface, error) { return s.objects().Watch(ctx, options) })
		if err == nil {
			version, err = s.apply(watcher, version)
		}
		if err != nil && !kube.IsTransient(err) {
			return err
		}
		retry.Sleep(ctx, firstPause)
	}
	return nil
}

// apply gives the version at which the watch ended.
func (s *Store) apply(watcher watch.Interface, version string) (string, error) {
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		object, isEntry := event.Object.(*corev1.ConfigMap)
		switch {
		case !isEntry:
			return version, apierrors.FromObject(event.Object)
		case event.Type == watch.Deleted:
			s.cache.remove(object.Name, object.ResourceVersion)
		case event.Type != watch.Bookmark:
			s.remember(object)
		}
		version = object.ResourceVersion
	}
	return version, nil
}

func (s *Store) keepSweeping(ctx context.Context) {
	for ctx.Err() == nil {
		s.sweep(ctx)
		select {
		case <-ctx.Done():
		case <-s.crowded:
		case <-time.After(sweepEvery):
		}
	}
}

// sweep deletes only the version that it has judged, so an entry that has been used since stays.
func (s *Store) sweep(ctx context.Context) {
	for _, surplus := range s.bounds.surplus(s.cache.all(), s.clock.Now()) {
		options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &surplus.version}}
		err := kube.Retry(ctx, kube.IsTransient, func(ctx context.Context) error { return s.objects().Delete(ctx, surplus.name, options) })
		s.note(err)
		switch {
		case apierrors.IsConflict(err), apierrors.IsNotFound(err):
			continue
		case lacksPermission(err), ctx.Err() != nil:
			return
		case err != nil:
			s.log.WithError(err).Warn("cannot remove old history")
			return
		}
		s.cache.remove(surplus.name, surplus.version)
		s.logFor(surplus.key).WithField("configmap", surplus.name).Infof("removed a pipeline's history: %s", surplus.why)
	}
}
