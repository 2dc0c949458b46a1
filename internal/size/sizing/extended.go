package sizing

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// fitExtended checks extended resources against the LimitRanges. They are never
// adjusted: a step with fewer GPUs than it asked for is another step.
func fitExtended(ranges []corev1.LimitRange, result *Result) error {
	if len(result.Steps) == 0 {
		return nil
	}
	for _, name := range extendedIn(ranges) {
		container, pod := readBounds(ranges, quantity.Resource(name))
		if err := pod.check("the pod", name, result.Extended[name]); err != nil {
			return err
		}
		for i := range result.Steps {
			step := &result.Steps[i]
			if err := container.check("step "+text.Quote(step.Name), name, step.Extended[name]); err != nil {
				return err
			}
			// Where nothing is written, the API server gives every container the default.
			step.Extended = plus(step.Extended, name, 0)
		}
	}
	return nil
}

func (b bounds) check(who string, name corev1.ResourceName, n int64) error {
	format := func(n int64) string { return quantity.FormatExtended(string(name), n) }
	switch {
	case b.max.set && n > b.max.value:
		return fmt.Errorf("%s asks for %s of %s, and LimitRange %q allows at most %s. Ask for less, or raise the LimitRange's max",
			who, format(n), name, b.max.from, format(b.max.value))
	case n < b.min.value:
		return fmt.Errorf("%s asks for %s of %s, and LimitRange %q demands at least %s. Ask for more, or lower the LimitRange's min",
			who, format(n), name, b.min.from, format(b.min.value))
	}
	return nil
}

func extendedIn(ranges []corev1.LimitRange) (names []corev1.ResourceName) {
	for _, limitRange := range ranges {
		for _, item := range limitRange.Spec.Limits {
			if concernsPods(item) {
				for _, list := range []corev1.ResourceList{item.Min, item.Max, item.Default, item.DefaultRequest} {
					names = slices.AppendSeq(names, maps.Keys(list))
				}
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name corev1.ResourceName) bool {
		return !strings.Contains(string(name), "/") && !quantity.IsHugePages(string(name))
	})
}

func plus(amounts map[corev1.ResourceName]int64, name corev1.ResourceName, n int64) map[corev1.ResourceName]int64 {
	if amounts == nil {
		amounts = map[corev1.ResourceName]int64{}
	}
	amounts[name] += n
	return amounts
}

// ExtendedNames returns the extended resources that the step asks for, sorted.
func (s Sized) ExtendedNames() []corev1.ResourceName { return askedFor(s.Extended) }

func askedFor(amounts map[corev1.ResourceName]int64) []corev1.ResourceName {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(amounts)), func(name corev1.ResourceName) bool { return amounts[name] == 0 })
}
