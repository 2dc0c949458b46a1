package doctor

import (
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

func TestMetricsThatAreMissingOrDownAreOneLine(t *testing.T) {
	said := func(answer error) string { return printed(func(r *report) { reportMetrics(r, answer) }) }
	missing, down := said(apierrors.NewNotFound(schema.GroupResource{}, "")), said(apierrors.NewServiceUnavailable("no endpoints"))

	expect(t, said(nil), ok, "are measured")
	expect(t, missing, warning, "not measured", "Install metrics-server")
	expect(t, down, warning, "no endpoints", "not measured")
	if all := missing + down + said(apierrors.NewForbidden(schema.GroupResource{}, "", nil)); strings.Count(all, "\n") != 2 {
		t.Errorf("want one line each, and none for a refusal:\n%s", all)
	}
}

func TestAPermissionIsAskedForOnlyWhereItsFeatureIsOn(t *testing.T) {
	settings := config.Default()
	asked := func() []bool {
		all := slices.Concat(permissionsForBuilds(*settings), permissionsForState(*settings))
		has := func(wanted permission) bool {
			return slices.ContainsFunc(all, func(p permission) bool { return p.resource == wanted.resource })
		}
		return []bool{has(metricsPermission), has(resizePermission), has(historyPermission)}
	}
	byDefault := asked()
	settings.Engine.Measure, settings.Resources.Release, settings.Resources.Learn = false, false, sizing.Off
	allOff := asked()
	settings.Policies = []*policy.Policy{{}}
	settings.Policies[0].Resources.Learn = sizing.Apply

	if slices.Contains(byDefault, false) || slices.Contains(allOff, true) || !asked()[2] {
		t.Errorf("metrics, resize and history are asked for: %v by default, %v when off, %v where a policy learns", byDefault, allOff, asked())
	}
}
