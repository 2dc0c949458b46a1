package doctor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// permission is a rule of the runner's Role.
type permission struct {
	resource string
	verbs    []string
	// severity and consequence say how bad it is to lack it, and why.
	severity    verdict
	consequence string
	// chartValue is the chart's value that grants it.
	chartValue string
}

// readWrite are the verbs for a kind of object that the runner manages and watches.
var readWrite = []string{"get", "list", "watch", "create", "update", "delete"}

var buildPermissions = []permission{
	{"pods", readWrite, fault, "no build can run", "rbac.buildNamespaces"},
	{"pods/log", []string{"get"}, fault, "steps have no logs", "rbac.buildNamespaces"},
	{"secrets", []string{"create", "delete"}, fault, "no build can run", "rbac.buildNamespaces"},
	{"pods/attach", []string{"get", "create"}, warning, "steps start about a second later", "rbac.attach"},
	{"events", []string{"list", "watch"}, warning, "builds cannot show the kubelet's words for a failed pull or mount", "rbac.events"},
	{"limitranges", []string{"list"}, warning, "pods are not fitted to LimitRanges, which may then refuse them", "rbac.limitRanges"},
}

var perStagePermissions = []permission{
	{"namespaces", []string{"create", "delete"}, fault, "no stage can have a namespace of its own", "rbac.perStageNamespaces"},
	{"namespaces", []string{"list"}, warning, "a per-stage namespace that never got its pod is not removed", "rbac.perStageNamespaces"},
}

const withoutLeases = "a stage is stranded if its runner dies before its pod exists"

var leasePermission = permission{"leases.coordination.k8s.io", readWrite, warning, withoutLeases, "rbac.leases"}

const withoutMetrics = "images with no shell, such as kaniko's, are not measured"

// These are needed only where their feature is on.
var (
	metricsPermission = permission{"pods.metrics.k8s.io", []string{"list"}, warning, withoutMetrics, "rbac.metrics"}
	resizePermission  = permission{"pods/resize", []string{"patch"}, warning, "pods neither shrink nor grow", "rbac.resize"}
	historyPermission = permission{"configmaps", readWrite, warning, "no history is kept and no size is learned", "rbac.history"}
)

func (c checkup) checkPermissions(ctx context.Context) {
	for _, namespace := range c.settings.BuildNamespaces() {
		c.checkRole(ctx, namespace, permissionsForBuilds(*c.settings))
	}
	if namespace := c.settings.StateNamespace(); namespace != "" {
		c.checkRole(ctx, namespace, permissionsForState(*c.settings))
	} else {
		c.add(warning, "settings", "no namespace is set for Leases and the history, so "+withoutLeases+", and no size is learned: "+
			"set DRONE_STATE_NAMESPACE, for example to the runner's own")
	}
}

func permissionsForBuilds(settings config.Config) []permission {
	permissions := slices.Clone(buildPermissions)
	if settings.Engine.Measure {
		permissions = append(permissions, metricsPermission)
	}
	if settings.Resources.Release {
		permissions = append(permissions, resizePermission)
	}
	if settings.Cache.IsOn() {
		permissions = append(permissions, cachePermission)
	}
	if usesPerStageNamespaces(settings) {
		permissions = append(permissions, perStagePermissions...)
	}
	return permissions
}

func permissionsForState(settings config.Config) []permission {
	learns := func(p *policy.Policy) bool { return p.Resources.Learn != "" && p.Resources.Learn != sizing.Off }
	if settings.Resources.Learn != sizing.Off || slices.ContainsFunc(settings.Policies, learns) {
		return []permission{leasePermission, historyPermission}
	}
	return []permission{leasePermission}
}

func usesPerStageNamespaces(settings config.Config) bool {
	settings.Prune.Namespaces = nil
	return slices.Contains(settings.BuildNamespaces(), metav1.NamespaceAll)
}

func (c checkup) checkRole(ctx context.Context, namespace string, permissions []permission) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	subject := "permissions in " + namespace
	if namespace == metav1.NamespaceAll {
		subject = "permissions in all namespaces"
	}
	var granted []string
	for _, p := range permissions {
		missing, err := c.missingVerbs(ctx, namespace, p)
		switch {
		case err != nil:
			c.add(fault, subject, fmt.Sprintf("the API server does not say what the runner may do: %v.", err), "Check the runner's credentials.")
			return
		case len(missing) > 0:
			c.add(p.severity, subject, fmt.Sprintf("cannot %s %s, so %s.", strings.Join(missing, ", "), p.resource, p.consequence), p.cure(namespace))
		case !slices.Contains(granted, p.resource):
			granted = append(granted, p.resource)
		}
	}
	if len(granted) > 0 {
		c.add(ok, subject, strings.Join(granted, ", "))
	}
}

func (c checkup) missingVerbs(ctx context.Context, namespace string, p permission) (missing []string, _ error) {
	for _, verb := range p.verbs {
		allowed, err := c.cluster.Allowed(ctx, namespace, verb, p.resource)
		if err != nil {
			return nil, err
		}
		if !allowed {
			missing = append(missing, verb)
		}
	}
	return missing, nil
}

func (p permission) cure(namespace string) string {
	if namespace == metav1.NamespaceAll {
		return "Add it to a ClusterRole of the runner's (in the chart: rbac.perStageNamespaces)."
	}
	return fmt.Sprintf("Add it to the runner's Role (in the chart: %s).", p.chartValue)
}
