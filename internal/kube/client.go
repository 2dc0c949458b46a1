// Package kube is the runner's connection to a cluster: its client, its shared
// informers, how requests are repeated, and which permissions it lacks.
package kube

import (
	"cmp"
	"fmt"
	"net/http"
	"sync"

	"github.com/go-logr/logr/funcr"
	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/kubelog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

const defaultQPS, defaultBurst = 200, 400

// Client is shared by all stages.
type Client struct {
	Config      *rest.Config
	Core        *coreclient.CoreV1Client
	Leases      coordinationclient.LeasesGetter
	Pods        *PodInformers
	Usage       *Usage
	Permissions *Permissions
}

var routeClientLog sync.Once

// Connect reads the credentials that kubectl would use, or those of the
// runner's own pod. It sends no request. Metrics may be nil.
func Connect(settings config.Kubernetes, log *logrus.Entry, counters *metrics.Metrics) (*Client, error) {
	// client-go logs an error for every stream that the runner ends on purpose.
	routeClientLog.Do(func() {
		klog.SetLogger(funcr.New(func(_, message string) { log.WithField("source", "client-go").Trace(message) }, funcr.Options{}))
	})
	access, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(kubeconfigs(settings), &clientcmd.ConfigOverrides{}).ClientConfig()
	const cure = "Name a kubeconfig with --kubeconfig, DRONE_KUBERNETES_CONFIG or KUBECONFIG, or run inside a cluster."
	switch {
	case clientcmd.IsEmptyConfig(err):
		return nil, failure.New(failure.Cluster, "no Kubernetes cluster is configured.", cure)
	case err != nil:
		return nil, failure.New(failure.Cluster, fmt.Sprintf("cannot read the Kubernetes cluster's kubeconfig: %v.", err), cure)
	}
	access.QPS, access.Burst = cmp.Or(settings.QPS, defaultQPS), cmp.Or(settings.Burst, defaultBurst)
	access.UserAgent, access.ContentType = "drone-runner-kube", runtime.ContentTypeProtobuf
	access.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	access.Wrap(kubelog.LimitWindow)
	return New(access, log, counters)
}

// ContextNamespace gives the namespace of the kubeconfig's current context, or "". It leaves a fault of the kubeconfig to Connect.
func ContextNamespace(settings config.Kubernetes) string {
	file, err := kubeconfigs(settings).Load()
	if err != nil || file.Contexts[file.CurrentContext] == nil {
		return ""
	}
	return file.Contexts[file.CurrentContext].Namespace
}

func kubeconfigs(settings config.Kubernetes) *clientcmd.ClientConfigLoadingRules {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = settings.Config
	return rules
}

// New makes a client with the given access.
func New(access *rest.Config, log *logrus.Entry, counters *metrics.Metrics) (*Client, error) {
	guarded, outage := rest.CopyConfig(access), new(lastOutage)
	guarded.Wrap(func(next http.RoundTripper) http.RoundTripper { return transport{next, outage, counters} })
	core, err := coreclient.NewForConfig(guarded)
	if err != nil {
		return nil, fmt.Errorf("cannot use the cluster's credentials: %w", err)
	}
	leases, err := coordinationclient.NewForConfig(guarded)
	if err != nil {
		return nil, err
	}
	permissions := &Permissions{log: log, outage: outage, refused: cache.NewExpiring()}
	// An extension that is down answers with 503, which the guard would take for an outage of the API server.
	usage, err := newUsage(access, permissions, log)
	return &Client{
		Config: access, Core: core, Leases: leases, Usage: usage, Permissions: permissions,
		Pods: &PodInformers{core: core, running: map[string]*sharedInformer{}},
	}, err
}
