package orphans

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// emptyNamespaces lists the per-stage namespaces whose runner died before it had made their pod.
func (c *Controller) emptyNamespaces(ctx context.Context) (names []string) {
	if !slices.Contains(c.runner.Config.BuildNamespaces(), metav1.NamespaceAll) {
		return nil
	}
	namespaces, err := c.runner.Engine.StageNamespaces(ctx)
	if err != nil && ctx.Err() == nil {
		c.log.WithError(err).Warn("cannot list the per-stage namespaces")
	}
	for _, namespace := range namespaces {
		lease, _, ok := c.runner.Leases.Keeper.Read(&namespace.ObjectMeta)
		if !ok || !lease.Lapsed(c.runner.Leases.Clock.Now()) || !plan.IsMadeUp(namespace.Name) || namespace.DeletionTimestamp != nil {
			continue
		}
		if pod, err := c.runner.Engine.Pod(ctx, namespace.Name, namespace.Name); pod == nil && err == nil {
			names = append(names, namespace.Name)
		}
	}
	return names
}

func (c *Controller) removeEmptyNamespaces(ctx context.Context) {
	for _, name := range c.emptyNamespaces(ctx) {
		log := c.log.WithField("namespace", name)
		if err := c.runner.Engine.RemoveNamespace(ctx, name); err != nil {
			log.WithError(err).Warn("cannot remove a per-stage namespace that has no pod")
			continue
		}
		c.runner.Metrics.OrphanRemoved()
		log.Info("removed a per-stage namespace that has no pod")
	}
}
