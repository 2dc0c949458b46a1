package kube

import (
	"context"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/singleflight"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/rest"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	metricsclient "k8s.io/metrics/pkg/client/clientset/versioned/typed/metrics/v1beta1"
)

// UsageFresh is how long one list serves all of a namespace's stages. metrics-server has no new figures sooner.
const UsageFresh = 10 * time.Second

// Usage tells what the containers of the runner's pods use, from metrics.k8s.io.
type Usage struct {
	client      metricsclient.PodMetricsesGetter
	permissions *Permissions
	log         *logrus.Entry
	lists       *cache.Expiring
	listing     singleflight.Group
	logged      sync.Once
}

// podUsage has a namespace's pods by name.
type podUsage map[string]*metricsv1beta1.PodMetrics

func newUsage(access *rest.Config, permissions *Permissions, log *logrus.Entry) (*Usage, error) {
	client, err := metricsclient.NewForConfig(access)
	return &Usage{client: client, permissions: permissions, log: log, lists: cache.NewExpiring()}, err
}

// Of gives a pod's latest figures, which must not be changed, or nil if there are none.
func (u *Usage) Of(ctx context.Context, namespace, name string) *metricsv1beta1.PodMetrics {
	if u.permissions.Lacks(ReadMetrics, namespace) {
		return nil
	}
	found, _, _ := u.listing.Do(namespace, func() (any, error) {
		if pods, fresh := u.lists.Get(namespace); fresh {
			return pods, nil
		}
		// Other stages wait for this list, so it outlasts the one that asked.
		pods, err := u.list(context.WithoutCancel(ctx), namespace)
		u.lists.Set(namespace, pods, u.noteAnswer(namespace, err))
		return pods, nil
	})
	pods, _ := found.(podUsage)
	return pods[name]
}

// Check makes one request, and gives its error as it is.
func (u *Usage) Check(ctx context.Context, namespace string) error {
	_, err := u.list(ctx, namespace)
	return err
}

func (u *Usage) list(ctx context.Context, namespace string) (podUsage, error) {
	ctx, cancel := context.WithTimeout(ctx, RequestTimeout)
	defer cancel()
	list, err := u.client.PodMetricses(namespace).List(ctx, metav1.ListOptions{LabelSelector: OwnObjects})
	if err != nil {
		return nil, err
	}
	pods := make(podUsage, len(list.Items))
	for i := range list.Items {
		pods[list.Items[i].Name] = &list.Items[i]
	}
	return pods, nil
}

// noteAnswer logs the first failure, and gives the time for which an answer stands.
func (u *Usage) noteAnswer(namespace string, err error) time.Duration {
	switch {
	case apierrors.IsForbidden(err):
		u.permissions.Note(ReadMetrics, namespace, err)
	case apierrors.IsNotFound(err):
		u.logged.Do(func() { u.log.Info("the cluster has no metrics.k8s.io (metrics-server), so " + ReadMetrics.loss) })
		return RecheckAfter
	case err != nil:
		u.logged.Do(func() {
			u.log.WithError(err).Info("metrics.k8s.io does not answer, and until it does " + ReadMetrics.loss)
		})
	}
	return UsageFresh
}
