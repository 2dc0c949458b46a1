package sizing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// bounds is what all LimitRanges together demand of one resource. The API server
// enforces every range, so the strictest figure counts. Of several defaults it
// takes any; the lowest is taken here, so that the pod is always the same.
type bounds struct {
	min, max, defaultLimit, defaultRequest bound
	// ratio is the most that limit ÷ request may be, in thousandths.
	ratio bound
}

// bound is a figure and the LimitRange that it comes from.
type bound struct {
	value int64
	from  string
	set   bool
}

func readBounds(ranges []corev1.LimitRange, r quantity.Resource) (container, pod bounds) {
	for _, limitRange := range ranges {
		for _, item := range limitRange.Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				container.add(limitRange.Name, item, corev1.ResourceName(r))
			}
			if item.Type == corev1.LimitTypePod {
				pod.add(limitRange.Name, item, corev1.ResourceName(r))
			}
		}
	}
	return container, pod
}

func (b *bounds) add(from string, item corev1.LimitRangeItem, name corev1.ResourceName) {
	unit := int64(1000)
	if name == corev1.ResourceCPU {
		unit = 1
	}
	if q, ok := item.Min[name]; ok {
		if n := roundUp(thousandths(q, unit), unit) / unit; n > b.min.value {
			b.min = bound{n, from, true}
		}
	}
	b.max.tighten(from, item.Max, name, unit)
	b.ratio.tighten(from, item.MaxLimitRequestRatio, name, 1)
	b.defaultRequest.tighten(from, item.DefaultRequest, name, unit)
	b.defaultLimit.tighten(from, item.Default, name, unit)
	// The API server uses a maximum as the default where there is no other.
	b.defaultLimit.tighten(from, item.Max, name, unit)
}

func (b *bound) tighten(from string, list corev1.ResourceList, name corev1.ResourceName, unit int64) {
	if q, ok := list[name]; ok {
		if n := thousandths(q, unit) / unit; !b.set || n < b.value {
			*b = bound{n, from, true}
		}
	}
}

// thousandths keeps a figure within the range that sizing works in.
func thousandths(q resource.Quantity, unit int64) int64 {
	if q.Cmp(*resource.NewMilliQuantity(maxAmount*unit, resource.DecimalSI)) > 0 {
		return maxAmount * unit
	}
	return max(q.MilliValue(), 0)
}

// ratioHolds compares in floating point as the API server does, which refuses
// some figures that are exactly at the ratio, such as 2007 ÷ 1000 at 2.007.
func ratioHolds(limit, request, ratio int64) bool {
	return request > 0 && float64(limit)/float64(request)*1000 <= float64(ratio)
}

// minRequestForRatio returns the smallest request, in whole units, that a limit needs.
func minRequestForRatio(limit, ratio, unit int64) int64 {
	request := roundUp(mulDiv(limit, 1000, ratio), unit)
	for request < limit && !ratioHolds(limit, request, ratio) {
		request += unit
	}
	return min(request, limit)
}

// maxLimitForRatio returns the largest limit, in whole units, that a request allows.
func maxLimitForRatio(request, ratio, unit int64) int64 {
	limit := roundDown(min(mulDiv(request, ratio, 1000), maxAmount), unit)
	for limit > request && !ratioHolds(limit, request, ratio) {
		limit -= unit
	}
	return max(limit, request)
}

func rangesAtWork(ranges []corev1.LimitRange, steps []Sized) (names []string) {
	if !slices.ContainsFunc(steps, Sized.fittedToRange) {
		return nil
	}
	for _, limitRange := range ranges {
		if slices.ContainsFunc(limitRange.Spec.Limits, concernsPods) {
			names = append(names, limitRange.Name)
		}
	}
	slices.Sort(names)
	return names
}

func concernsPods(item corev1.LimitRangeItem) bool {
	return item.Type == corev1.LimitTypeContainer || item.Type == corev1.LimitTypePod
}

func (s Sized) fittedToRange() bool {
	return slices.ContainsFunc(quantity.Resources(), func(r quantity.Resource) bool {
		return s.RequestRules.Get(r).comesFromRange() || s.LimitRules.Get(r).comesFromRange()
	})
}
