package kube

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/cache"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
)

// Permission is something that the old runner's Role does not grant, with what the runner loses without it.
type Permission struct{ name, loss string }

// String gives its verbs and its resource.
func (p Permission) String() string { return p.name }

// The permissions that the runner can do without.
var (
	AttachPods     = Permission{"get and create pods/attach", "steps start about a second later"}
	WatchEvents    = Permission{"list and watch events", "builds cannot show the kubelet's words for a failed pull or mount"}
	ListRanges     = Permission{"list limitranges", "pods are not fitted to LimitRanges"}
	ListNamespaces = Permission{"list namespaces", "a per-stage namespace that never got its pod is not removed"}
	UseLeases      = Permission{"get, list, watch, create, update and delete leases", "a stage that has no pod does not survive its runner"}
	ReadMetrics    = Permission{"list pods.metrics.k8s.io", "images with no shell, such as kaniko's, are not measured"}
	UseHistory     = Permission{"get, list, watch, create, update and delete configmaps", "no history is kept and no size is learned"}
	UseCaches      = Permission{"get, list, create, update and delete persistentvolumeclaims", "every cache is cold"}
	WatchNodes     = Permission{"list and watch nodes", "a stage on a spot node of Karpenter's runs again only once the machine is gone"}
	ResizePods     = Permission{"patch pods/resize", "pods neither shrink nor grow, and each holds its first requests until its end"}
)

// RecheckAfter lets a Role that was extended take effect without a restart.
const RecheckAfter = 5 * time.Minute

// Permissions remembers what the runner was refused, so that it neither asks
// nor says so again for each step.
type Permissions struct {
	log     *logrus.Entry
	outage  *lastOutage
	refused *cache.Expiring
	logged  sync.Map
}

type grant struct {
	permission Permission
	namespace  string
}

// Lacks reports whether the permission was refused lately.
func (p *Permissions) Lacks(permission Permission, namespace string) bool {
	_, refused := p.refused.Get(grant{permission, namespace})
	return refused
}

// Note takes the error of a request that needed the permission.
func (p *Permissions) Note(permission Permission, namespace string, err error) {
	if !apierrors.IsForbidden(err) || p.outage.isRecent() {
		return
	}
	p.refused.Set(grant{permission, namespace}, true, RecheckAfter)
	p.Log(permission, namespace, nil)
}

// Log names a permission that the runner lacks, once. The cause may be nil.
func (p *Permissions) Log(permission Permission, namespace string, cause error) {
	log := p.log.WithField("namespace", namespace)
	if cause != nil {
		log = log.WithError(cause)
	}
	if _, logged := p.logged.LoadOrStore(permission, true); !logged {
		log.Infof("no permission to %s, so %s", permission.name, permission.loss)
	}
}

// Allowed asks whether the runner may use a verb on a resource, such as "pods/log" or
// "leases.coordination.k8s.io". The namespace "" stands for the whole cluster.
func (c *Client) Allowed(ctx context.Context, namespace, verb, resource string) (bool, error) {
	client, err := authorizationclient.NewForConfig(c.Config)
	if err != nil {
		return false, err
	}
	resource, subresource, _ := strings.Cut(resource, "/")
	parsed := schema.ParseGroupResource(resource)
	review, err := client.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{
			Namespace: namespace, Verb: verb, Group: parsed.Group, Resource: parsed.Resource, Subresource: subresource,
		}},
	}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
