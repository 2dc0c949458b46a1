// Package engine runs a plan's pod on Kubernetes. It is the only package that
// talks to the cluster, and it knows nothing of the Drone server.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/metrics"
)

const (
	defaultQPS   = 200
	defaultBurst = 400
	// requestTimeout ends a request to an API server that hangs, so that it can be made again.
	requestTimeout = 15 * time.Second
)

// Engine is a connection to a cluster, shared by all stages.
type Engine struct {
	rest         *rest.Config
	core         *coreclient.CoreV1Client
	log          *logrus.Entry
	metrics      *metrics.Metrics
	startTimeout time.Duration
	permissions  permissions

	mu        sync.Mutex
	informers map[string]*informer
	ranges    map[string]cachedRanges
}

// Connect reads the credentials that kubectl would use, or those of the
// runner's own pod. It sends no request. Metrics may be nil.
func Connect(settings *config.Config, log *logrus.Entry, counters *metrics.Metrics) (*Engine, error) {
	routeClientLog(log.Logger)
	access, err := credentials(settings.Kubernetes.Config)
	if err != nil {
		return nil, err
	}
	access.QPS = cmp.Or(float32(settings.Kubernetes.QPS), defaultQPS)
	access.Burst = cmp.Or(settings.Kubernetes.Burst, defaultBurst)
	access.UserAgent = "drone-runner-kube"
	access.ContentType = runtime.ContentTypeProtobuf
	access.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	counted := rest.CopyConfig(access)
	counted.Wrap(func(next http.RoundTripper) http.RoundTripper { return errorCounter{next, counters} })
	outages := new(outages)
	counted.Wrap(outages.guard)
	core, err := coreclient.NewForConfig(counted)
	if err != nil {
		return nil, fmt.Errorf("cannot use the cluster's credentials: %w", err)
	}
	return &Engine{
		rest: access, core: core, log: log, metrics: counters,
		startTimeout: settings.Engine.StartTimeout.Value(),
		permissions:  permissions{log: log, outages: outages},
		informers:    map[string]*informer{},
		ranges:       map[string]cachedRanges{},
	}, nil
}

func credentials(path string) (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	access, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	const cure = "Name a kubeconfig with --kubeconfig, DRONE_KUBERNETES_CONFIG or KUBECONFIG, or run inside a cluster."
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, failure.New(failure.Cluster, "no Kubernetes cluster is configured.", cure)
	case err != nil:
		return nil, failure.New(failure.Cluster, fmt.Sprintf("cannot read the Kubernetes cluster's kubeconfig: %v.", err), cure)
	}
	return access, nil
}

// Ping fails if the API server does not answer, or does not know the runner.
func (e *Engine) Ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := e.core.RESTClient().Get().AbsPath("/version").MaxRetries(0).Do(ctx).Error()
	if err != nil && !apierrors.IsForbidden(err) {
		return failure.Unreachable(e.rest.Host, err)
	}
	return nil
}

type cachedRanges struct {
	items []corev1.LimitRange
	until time.Time
}

// rangesFresh spares a burst of stages a request each.
const rangesFresh = 5 * time.Second

// LimitRanges gives a namespace's ranges, or none if they cannot be read. The
// API server then has the last word.
func (e *Engine) LimitRanges(ctx context.Context, namespace string) []corev1.LimitRange {
	e.mu.Lock()
	cached := e.ranges[namespace]
	e.mu.Unlock()
	if time.Now().Before(cached.until) || e.permissions.lacks(listRanges, namespace) {
		return cached.items
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := e.core.LimitRanges(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		e.permissions.note(listRanges, namespace, err)
		return cached.items
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ranges[namespace] = cachedRanges{list.Items, time.Now().Add(rangesFresh)}
	return list.Items
}

// errorCounter counts the answers that mean trouble. A conflict or a missing
// object is part of normal work.
type errorCounter struct {
	next    http.RoundTripper
	metrics *metrics.Metrics
}

func (c errorCounter) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(request)
	switch {
	case err != nil && request.Context().Err() != context.Canceled:
		c.metrics.APIError("kubernetes", 0)
	case err == nil && response.StatusCode > http.StatusBadRequest && response.StatusCode != http.StatusNotFound && response.StatusCode != http.StatusConflict:
		c.metrics.APIError("kubernetes", response.StatusCode)
	}
	return response, err
}
