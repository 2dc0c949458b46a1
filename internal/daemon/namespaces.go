package daemon

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
)

// emptyNamespaces lists the per-stage namespaces whose runner died before it had made their pod.
func (d *Daemon) emptyNamespaces(ctx context.Context) (names []string) {
	if !slices.Contains(d.Config.BuildNamespaces(), metav1.NamespaceAll) {
		return nil
	}
	namespaces, err := d.Engine.StageNamespaces(ctx)
	if err != nil && ctx.Err() == nil {
		d.log.WithError(err).Warn("cannot list the per-stage namespaces")
	}
	for _, namespace := range namespaces {
		if lease, _, ok := d.Keeper.Read(&namespace.ObjectMeta); !ok || !lease.Lapsed() || !plan.IsMadeUp(namespace.Name) || namespace.DeletionTimestamp != nil {
			continue
		}
		if pod, err := d.Engine.Pod(ctx, namespace.Name, namespace.Name); pod == nil && err == nil {
			names = append(names, namespace.Name)
		}
	}
	return names
}

func (d *Daemon) removeNamespace(ctx context.Context, name string) {
	log := d.log.WithField("namespace", name)
	if err := d.Engine.RemoveNamespace(ctx, name); err != nil {
		log.WithError(err).Warn("cannot remove a per-stage namespace that has no pod")
		return
	}
	d.Metrics.OrphanRemoved()
	log.Info("removed a per-stage namespace that has no pod")
}
