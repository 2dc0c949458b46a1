package doctor

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// checkMetrics asks in one namespace, as the API is the whole cluster's.
func (c checkup) checkMetrics(ctx context.Context) {
	namespaces := c.settings.BuildNamespaces()
	if !c.settings.Engine.Measure || len(namespaces) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	reportMetrics(c.report, c.cluster.CheckMetrics(ctx, namespaces[0]))
}

func reportMetrics(r *report, answer error) {
	const subject = "metrics.k8s.io"
	switch {
	case answer == nil:
		r.add(ok, subject, "images with no shell are measured too")
	case apierrors.IsForbidden(answer): // the check of the permissions has said so
	case apierrors.IsNotFound(answer):
		r.add(warning, subject, "the cluster does not have it, so "+withoutMetrics+". Install metrics-server if you run any.")
	default:
		r.add(warning, subject, fmt.Sprintf("it does not answer (%v), so %s. Check metrics-server.", answer, withoutMetrics))
	}
}
