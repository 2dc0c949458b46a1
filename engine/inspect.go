package engine

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// Inspector asks a cluster questions, and changes nothing. It makes each
// request once, and returns the API server's errors as they are.
type Inspector struct{ client *kube.Client }

// Inspector returns the engine's view of the cluster for a check-up.
func (e *Engine) Inspector() Inspector { return Inspector{e.client} }

// Allowed reports whether the runner may use a verb on a resource, such as
// "pods/log". The namespace "" stands for the whole cluster.
func (i Inspector) Allowed(ctx context.Context, namespace, verb, resource string) (bool, error) {
	return i.client.Allowed(ctx, namespace, verb, resource)
}

// LimitRanges lists a namespace's ranges.
func (i Inspector) LimitRanges(ctx context.Context, namespace string) ([]corev1.LimitRange, error) {
	list, err := i.client.Core.LimitRanges(namespace).List(ctx, metav1.ListOptions{})
	return list.Items, err
}

// Quotas lists a namespace's quotas.
func (i Inspector) Quotas(ctx context.Context, namespace string) ([]corev1.ResourceQuota, error) {
	list, err := i.client.Core.ResourceQuotas(namespace).List(ctx, metav1.ListOptions{})
	return list.Items, err
}

// Nodes lists the cluster's nodes.
func (i Inspector) Nodes(ctx context.Context) ([]corev1.Node, error) {
	list, err := i.client.Core.Nodes().List(ctx, metav1.ListOptions{})
	return list.Items, err
}

// Try puts a plan's pod through admission in a dry run, and gives it as it would
// be stored. For a plan with a namespace of its own, only that can be tried.
func (i Inspector) Try(ctx context.Context, p *plan.Plan) (*corev1.Pod, error) {
	request := i.client.Core.RESTClient().Post().Param("dryRun", metav1.DryRunAll).WarningHandler(rest.NoWarnings{})
	if p.Namespace != nil {
		return p.Pod, request.Resource("namespaces").Body(p.Namespace).Do(ctx).Error()
	}
	admitted := &corev1.Pod{}
	return admitted, request.Namespace(p.Pod.Namespace).Resource("pods").Body(p.Pod).Do(ctx).Into(admitted)
}

// CheckMetrics fails if metrics.k8s.io does not tell what the pods of a namespace use.
func (i Inspector) CheckMetrics(ctx context.Context, namespace string) error {
	return i.client.Usage.Check(ctx, namespace)
}
