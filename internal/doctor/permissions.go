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

// need is a rule of the runner's Role.
type need struct {
	resource, verbs string
	// without and loss say how bad it is to lack it, and why.
	without verdict
	loss    string
	// value is the chart's that grants it.
	value string
}

var buildNeeds = []need{
	{"pods", "get list watch create update delete", fault, "no build can run", "rbac.buildNamespaces"},
	{"pods/log", "get", fault, "steps have no logs", "rbac.buildNamespaces"},
	{"secrets", "create delete", fault, "no build can run", "rbac.buildNamespaces"},
	{"pods/attach", "get create", warning, "steps start about a second later", "rbac.attach"},
	{"events", "list watch", warning, "builds cannot show the kubelet's words for a failed pull or mount", "rbac.events"},
	{"limitranges", "list", warning, "pods are not fitted to LimitRanges, which may then refuse them", "rbac.limitRanges"},
}

var perStageNeeds = []need{
	{"namespaces", "create delete", fault, "no stage can have a namespace of its own", "rbac.perStageNamespaces"},
	{"namespaces", "list", warning, "a per-stage namespace that never got its pod is not removed", "rbac.perStageNamespaces"},
}

const withoutLeases = "a stage is stranded if its runner dies before its pod exists"

var leaseNeed = need{"leases.coordination.k8s.io", "get list watch create update delete", warning, withoutLeases, "rbac.leases"}

const withoutMetrics = "plugins and services are not measured"

// These are needed only where their feature is on.
var (
	metricsNeed = need{"pods.metrics.k8s.io", "list", warning, withoutMetrics, "rbac.metrics"}
	resizeNeed  = need{"pods/resize", "patch", warning, "a pod holds all of its requests until its end", "rbac.resize"}
	historyNeed = need{"configmaps", "get list watch create update delete", warning, "no history is kept and no size is learned", "rbac.history"}
)

func (c checkup) checkPermissions(ctx context.Context) {
	for _, namespace := range c.settings.BuildNamespaces() {
		c.checkRole(ctx, namespace, needsOfBuilds(*c.settings))
	}
	if namespace := c.settings.StateNamespace(); namespace != "" {
		c.checkRole(ctx, namespace, needsOfState(*c.settings))
	} else {
		c.add(warning, "settings", "no namespace is set for Leases and the history, so "+withoutLeases+", and no size is learned: "+
			"set DRONE_STATE_NAMESPACE, for example to the runner's own")
	}
}

func needsOfBuilds(settings config.Config) []need {
	needs := slices.Clone(buildNeeds)
	if settings.Engine.Measure {
		needs = append(needs, metricsNeed)
	}
	if settings.Resources.Release {
		needs = append(needs, resizeNeed)
	}
	if settings.Cache.IsOn() {
		needs = append(needs, cacheNeed)
	}
	if usesPerStageNamespaces(settings) {
		needs = append(needs, perStageNeeds...)
	}
	return needs
}

func needsOfState(settings config.Config) []need {
	learns := func(p *policy.Policy) bool { return p.Resources.Learn != "" && p.Resources.Learn != sizing.Off }
	if settings.Resources.Learn != sizing.Off || slices.ContainsFunc(settings.Policies, learns) {
		return []need{leaseNeed, historyNeed}
	}
	return []need{leaseNeed}
}

func usesPerStageNamespaces(settings config.Config) bool {
	settings.Prune.Namespaces = nil
	return slices.Contains(settings.BuildNamespaces(), metav1.NamespaceAll)
}

func (c checkup) checkRole(ctx context.Context, namespace string, needs []need) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	subject := "permissions in " + namespace
	if namespace == metav1.NamespaceAll {
		subject = "permissions in all namespaces"
	}
	var granted []string
	for _, n := range needs {
		missing, err := c.missingVerbs(ctx, namespace, n)
		switch {
		case err != nil:
			c.add(fault, subject, fmt.Sprintf("the API server does not say what the runner may do: %v.", err), "Check the runner's credentials.")
			return
		case len(missing) > 0:
			c.add(n.without, subject, fmt.Sprintf("cannot %s %s, so %s.", strings.Join(missing, ", "), n.resource, n.loss), n.cure(namespace))
		case !slices.Contains(granted, n.resource):
			granted = append(granted, n.resource)
		}
	}
	if len(granted) > 0 {
		c.add(ok, subject, strings.Join(granted, ", "))
	}
}

func (c checkup) missingVerbs(ctx context.Context, namespace string, n need) (missing []string, _ error) {
	for verb := range strings.FieldsSeq(n.verbs) {
		allowed, err := c.cluster.Allowed(ctx, namespace, verb, n.resource)
		if err != nil {
			return nil, err
		}
		if !allowed {
			missing = append(missing, verb)
		}
	}
	return missing, nil
}

func (n need) cure(namespace string) string {
	if namespace == metav1.NamespaceAll {
		return "Add it to a ClusterRole of the runner's (in the chart: rbac.perStageNamespaces)."
	}
	return fmt.Sprintf("Add it to the runner's Role (in the chart: %s).", n.value)
}
