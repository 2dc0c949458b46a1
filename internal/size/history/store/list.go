package store

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
)

const (
	// pageSize bounds the memory that a listing takes.
	pageSize = 200
	// pageTries lets a command say soon that the cluster is away.
	pageTries = 4
)

// Unreadable is an entry that cannot be used.
type Unreadable struct {
	// Name is the ConfigMap's. Key is what the entry says of itself, and may be empty.
	Name string
	Key  history.Key
	// Err is ErrTooNew, or says how the entry is damaged.
	Err error
}

// Each reads every history from the cluster, in no order, and holds only a few at
// a time. A missing permission gives an error for which apierrors.IsForbidden holds.
func (s *Store) Each(ctx context.Context, visit func(*history.Pipeline)) (unreadable []Unreadable, err error) {
	empty := true
	_, err = s.list(ctx, func(object *corev1.ConfigMap) {
		empty = false
		e := entryOf(object, s.clock.Now())
		if p, err := e.read(e.key); err != nil {
			unreadable = append(unreadable, Unreadable{Name: e.name, Key: e.key, Err: err})
		} else {
			visit(p)
		}
	})
	if err == nil && empty && s.lacksNamespace(ctx) {
		err = ErrMissingNamespace
	}
	return unreadable, s.explain("read", err)
}

// lacksNamespace tries a write as a dry run. Listing a missing namespace is no error, and reading it needs a ClusterRole.
func (s *Store) lacksNamespace(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, readWithin)
	defer cancel()
	_, err := s.objects().Create(ctx, Object(history.New(history.Key{})), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return apierrors.IsNotFound(err)
}

// Read gives one pipeline's whole history from the cluster, or nil if it has none.
func (s *Store) Read(ctx context.Context, key history.Key) (*history.Pipeline, error) {
	if s.namespace == "" {
		return nil, ErrNoNamespace
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	e, err := s.fetch(ctx, Name(key))
	if e == nil {
		return nil, s.explain("read", err)
	}
	p, err := e.read(key)
	if err != nil {
		return nil, fmt.Errorf("cannot use the ConfigMap %s/%s: %w", s.namespace, e.name, err)
	}
	return p, nil
}

// Forget deletes the entry of the given name, whatever its format.
func (s *Store) Forget(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, writeWithin)
	defer cancel()
	err := kube.Delete(ctx, func(ctx context.Context) error { return s.objects().Delete(ctx, name, metav1.DeleteOptions{}) })
	if err == nil {
		s.cache.remove(name, "")
	}
	return s.explain("delete", err)
}

// ForgetStep removes one step from a pipeline's history.
func (s *Store) ForgetStep(ctx context.Context, key history.Key, step string) error {
	if _, err := s.Read(ctx, key); err != nil {
		return err
	}
	return s.change(ctx, key, history.MergedNeeds, func(p *history.Pipeline) bool { return p.ForgetStep(step) })
}

func (s *Store) explain(verb string, err error) error {
	switch {
	case err == nil || s.namespace == "":
		return err
	case lacksPermission(err):
		return fmt.Errorf("cannot %s the history: %w. The history needs get, list, watch, create, update and delete on configmaps in the namespace %q", verb, err, s.namespace)
	}
	return fmt.Errorf("cannot %s the history in the namespace %q: %w", verb, s.namespace, err)
}

// list gives the resource version of the listing. Visit has one page while the next is on its way.
func (s *Store) list(ctx context.Context, visit func(*corev1.ConfigMap)) (version string, err error) {
	if s.namespace == "" {
		return "", ErrNoNamespace
	}
	pages := make(chan []corev1.ConfigMap)
	go func() {
		defer close(pages)
		for next := ""; ; {
			var page *corev1.ConfigMapList
			page, err = s.page(ctx, next)
			if err != nil {
				return
			}
			pages <- page.Items
			version, next = page.ResourceVersion, page.Continue
			if next == "" {
				return
			}
		}
	}()
	for items := range pages {
		for i := range items {
			visit(&items[i])
		}
	}
	return version, err
}

// page asks for no compression, which would take the API server longer than the sending.
func (s *Store) page(ctx context.Context, next string) (*corev1.ConfigMapList, error) {
	var page corev1.ConfigMapList
	options, tries := metav1.ListOptions{LabelSelector: Selector, Limit: pageSize, Continue: next}, 0
	again := func(err error) bool { return tries < pageTries && kube.IsTransient(err) }
	return &page, kube.Retry(ctx, again, func(ctx context.Context) error {
		tries++
		return s.client.Core.RESTClient().Get().Namespace(s.namespace).Resource("configmaps").
			VersionedParams(&options, scheme.ParameterCodec).SetHeader("Accept-Encoding", "identity").Do(ctx).Into(&page)
	})
}
