package doctor

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"
)

func (c checkup) checkQuotas(ctx context.Context, subject string, pod *corev1.Pod, secrets int) {
	quotas, err := c.cluster.Quotas(ctx, pod.Namespace)
	if err != nil {
		c.add(unchecked, subject, "not compared with quotas: "+whyUnread(err, "resourcequotas", "rbac.resourceQuotas"))
		return
	}
	checkRoom(c.report, subject, quotas, quotaUsage(pod, secrets), c.settings.Runner.Capacity)
}

// quotaUsage is what a stage counts for, under each name that a quota may use.
func quotaUsage(pod *corev1.Pod, secrets int) corev1.ResourceList {
	one, several := *resource.NewQuantity(1, resource.DecimalSI), *resource.NewQuantity(int64(secrets), resource.DecimalSI)
	all := corev1.ResourceList{"pods": one, "count/pods": one, "secrets": several, "count/secrets": several}
	for name, amount := range podresource.PodRequests(pod, podresource.PodResourcesOptions{}) {
		all[name], all["requests."+name] = amount, amount
	}
	for name, amount := range podresource.PodLimits(pod, podresource.PodResourcesOptions{}) {
		all["limits."+name] = amount
	}
	return all
}

func checkRoom(r *report, subject string, quotas []corev1.ResourceQuota, needed corev1.ResourceList, capacity int) {
	room, words := tightestQuota(quotas, needed)
	switch {
	case room == 0:
		r.add(fault, subject, "no stage fits "+words+".", "Raise the quota, or lower DRONE_RESOURCE_* or the policy's sizes.")
	case room < int64(capacity):
		r.add(warning, subject, fmt.Sprintf("only %s at once can fit %s.", plural(room, "stage"), words),
			fmt.Sprintf("The others wait their turn. Raise the quota, or lower DRONE_RUNNER_CAPACITY from %d.", capacity))
	default:
		r.add(ok, subject, fmt.Sprintf("no quota holds it below %s at once", plural(capacity, "stage")))
	}
}

// tightestQuota finds the bound that admits the fewest stages into an empty namespace.
func tightestQuota(quotas []corev1.ResourceQuota, needed corev1.ResourceList) (room int64, words string) {
	room = math.MaxInt64
	for _, quota := range quotas {
		if !coversEveryBuild(quota.Spec) {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(quota.Spec.Hard)) {
			hard, each := quota.Spec.Hard[name], needed[name]
			if n := howManyFit(each, hard); n < room {
				room, words = n, fmt.Sprintf("ResourceQuota %s: it allows %s=%s, and a stage needs %s", quota.Name, name, &hard, &each)
			}
		}
	}
	return room, words
}

// coversEveryBuild reports whether a quota's scopes match all build pods, which always have a deadline and requests.
// The dry run finds the quotas with other scopes.
func coversEveryBuild(spec corev1.ResourceQuotaSpec) bool {
	return spec.ScopeSelector == nil && !slices.ContainsFunc(spec.Scopes, func(scope corev1.ResourceQuotaScope) bool {
		return scope != corev1.ResourceQuotaScopeTerminating && scope != corev1.ResourceQuotaScopeNotBestEffort
	})
}

// howManyFit says how often each fits into all.
func howManyFit(each, all resource.Quantity) int64 {
	switch {
	case each.IsZero():
		return math.MaxInt64
	case max(each.Value(), all.Value()) > resource.MaxMilliValue:
		return all.Value() / each.Value()
	}
	return all.MilliValue() / each.MilliValue()
}
