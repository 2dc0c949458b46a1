package sizing

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// ranges makes a LimitRange of each item, named r0, r1 and so on.
func ranges(t *testing.T, items ...string) []corev1.LimitRange {
	t.Helper()
	all := make([]corev1.LimitRange, len(items))
	for i, item := range items {
		all[i].Name = "r" + strconv.Itoa(i)
		if err := yaml.UnmarshalStrict([]byte("limits: [{"+item+"}]"), &all[i].Spec); err != nil {
			t.Fatal(err)
		}
	}
	return all
}

func TestThePodIsFittedToTheLimitRanges(t *testing.T) {
	for _, c := range []struct {
		name, want, said string
		items            []string
	}{
		{"a minimum raises requests and limits", "400m 1 400m/400m", "limit of 300m became 400m", []string{"type: Container, min: {cpu: 400m}"}},
		{"a default limit gives way to a request", "10m/500m 1/1 100m/300m", "raised to the request", []string{"type: Container, default: {cpu: 500m}, defaultRequest: {cpu: 200m}, max: {cpu: 2}"}},
		{"the strictest maximum counts", "10m/800m 800m/800m 100m/300m", `LimitRange "r1" allows`, []string{"type: Container, max: {cpu: 2}", "type: Container, max: {cpu: 800m}"}},
		{"a ratio raises requests", "500m/1 1/1 150m/300m", RangeRatio.String(), []string{"type: Container, default: {cpu: 1}, maxLimitRequestRatio: {cpu: 2}"}},
		{"a ratio demands limits", "10m/40m 1/4 100m/300m", "at most 4 times the request", []string{"type: Container, maxLimitRequestRatio: {cpu: 4}"}},
		{"a pod's maximum is shared out as limits", "10m/355m 1/1345m 100m/300m", RangePod.String(), []string{"type: Pod, max: {cpu: 2}"}},
		{"a pod's maximum lowers requests", "10m/10m 505m/505m 55m/55m", "allows a pod 570m", []string{"type: Pod, max: {cpu: 570m}"}},
		{"a pod's minimum is a floor", "900m 1 100m/2", RangePod.String(), []string{"type: Pod, min: {cpu: 2}"}},
		{"a pod's ratio raises its total", "1050m/2 1/2 100m/300m", RangeRatio.String(), []string{"type: Container, default: {cpu: 2}", "type: Pod, maxLimitRequestRatio: {cpu: 2}"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			steps := []Step{{}, {Request: amounts(1000, 0)}, {Request: amounts(100, 0), Limit: amounts(300, 0)}}
			result := mustSize(t, Input{Steps: steps, Minimum: amounts(10, 0), LimitRanges: ranges(t, c.items...)})
			same(t, written(result, "cpu"), c.want)
			mentions(t, result.Explain(), c.said)
			mentions(t, result.Summary(), `Fitted to the namespace's LimitRange "r0"`)
		})
	}
}

func TestALimitRangeThatChangesNothingIsNotMentioned(t *testing.T) {
	in := example()
	want := mustSize(t, in)
	in.LimitRanges = ranges(t, "type: Container, min: {cpu: 1m}", "type: PersistentVolumeClaim, max: {storage: 1Gi}")
	same(t, mustSize(t, in), want)
}

func TestADefaultStorageLimitIsNotReservedByEveryStep(t *testing.T) {
	for request, want := range map[string]string{"2Gi": "0/2Gi", "100Mi": "100Mi/2Gi"} {
		item := "type: Container, default: {ephemeral-storage: 2Gi}, defaultRequest: {ephemeral-storage: " + request + "}"
		same(t, written(mustSize(t, Input{Steps: make([]Step, 1), LimitRanges: ranges(t, item)}), "ephemeral-storage"), want)
	}
}

func TestAMaximumOfGPUsGivesNoneToOtherSteps(t *testing.T) {
	steps := []Step{{}, {Extended: map[corev1.ResourceName]int64{"nvidia.com/gpu": 1}}}
	result := mustSize(t, Input{Steps: steps, LimitRanges: ranges(t, "type: Container, max: {nvidia.com/gpu: 2}")})
	same(t, written(result, "nvidia.com/gpu"), "0/0 1/1")
}

func TestARatioAllowsForTheAPIServersRounding(t *testing.T) {
	steps := []Step{{Limit: amounts(2007, 0)}}
	result := mustSize(t, Input{Steps: steps, LimitRanges: ranges(t, "type: Container, maxLimitRequestRatio: {cpu: 2007m}")})
	same(t, written(result, "cpu"), "1001m/2007m")
}

func TestWhereNothingFitsTheErrorNamesTheRangeAndTheCure(t *testing.T) {
	for want, items := range map[string][]string{
		`less than the 2GiB that LimitRange "r1" demands`:       {"type: Container, max: {memory: 1Gi}", "type: Container, min: {memory: 2Gi}"},
		"the runner allows 1000m. Ask the runner's operator to": {"type: Container, min: {cpu: 2}"},
		"2 steps need at least 200m of cpu":                     {"type: Pod, max: {cpu: 150m}"},
		"the steps can request only 2000m":                      {"type: Pod, min: {cpu: 3}"},
		"Set resources.requests.ephemeral-storage":              {"type: Container, maxLimitRequestRatio: {ephemeral-storage: 2}"},
		`step "train" asks for 2 of nvidia.com/gpu`:             {"type: Container, max: {nvidia.com/gpu: 0}"},
		"the pod asks for 2 of nvidia.com/gpu":                  {"type: Pod, max: {nvidia.com/gpu: 1}"},
	} {
		steps := []Step{{}, {Name: "train", Extended: map[corev1.ResourceName]int64{"nvidia.com/gpu": 2}}}
		_, err := Size(Input{Steps: steps, Minimum: amounts(100, 0), Limit: amounts(1000, 0), LimitRanges: ranges(t, items...)})
		mentions(t, err, want, `LimitRange "r0"`)
	}
}

func randomItem(random *rand.Rand) corev1.LimitRangeItem {
	list := func(from, to int64) corev1.ResourceList {
		figures := corev1.ResourceList{}
		for _, r := range quantity.Resources() {
			if random.IntN(3) == 0 {
				figures[corev1.ResourceName(r)] = toKubernetes(corev1.ResourceName(r), from*grain(r)+random.Int64N((to-from)*grain(r)))
			}
		}
		return figures
	}
	item := corev1.LimitRangeItem{Type: corev1.LimitTypePod, Min: list(1, 1000), Max: list(1000, 12000)}
	if random.IntN(2) == 0 {
		item = corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Min: list(1, 100), DefaultRequest: list(100, 300), Default: list(300, 1000), Max: list(1000, 3000)}
	}
	item.MaxLimitRequestRatio = list(1, 2)
	for _, r := range quantity.Resources() {
		ratio := 1000 + random.Int64N(50)*100
		if item.MaxLimitRequestRatio[corev1.ResourceName(r)] != (resource.Quantity{}) {
			item.MaxLimitRequestRatio[corev1.ResourceName(r)] = *resource.NewMilliQuantity(ratio, resource.DecimalSI)
		}
	}
	return item
}

// refusal checks a container or a pod as the API server does.
func refusal(item corev1.LimitRangeItem, name corev1.ResourceName, r corev1.ResourceRequirements) string {
	request, hasRequest := r.Requests[name]
	limit, hasLimit := r.Limits[name]
	least, hasMin := item.Min[name]
	most, hasMax := item.Max[name]
	ratio, hasRatio := item.MaxLimitRequestRatio[name]
	_, hasDefault := item.Default[name]
	_, hasDefaultRequest := item.DefaultRequest[name]
	switch {
	case hasDefault && !hasLimit, hasDefaultRequest && !hasRequest:
		return "a default would be filled in"
	case hasLimit && item.Type == corev1.LimitTypeContainer && request.Cmp(limit) > 0:
		return "a request is above its limit"
	case hasMin && (request.Cmp(least) < 0 || hasLimit && limit.Cmp(least) < 0):
		return "below the minimum"
	case hasMax && (!hasLimit || limit.Cmp(most) > 0 || request.Cmp(most) > 0):
		return "above the maximum"
	case hasRatio && (request.IsZero() || limit.IsZero() || float64(limit.MilliValue())/float64(request.MilliValue())*1000 > float64(ratio.MilliValue())):
		return "above the ratio"
	}
	return ""
}

func subjects(item corev1.LimitRangeItem, result Result) (all []corev1.ResourceRequirements) {
	add := func(to, from corev1.ResourceList) {
		for name, q := range from {
			q.Add(to[name])
			to[name] = q
		}
	}
	pod := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
	for _, step := range result.Steps {
		all = append(all, step.Requirements())
		add(pod.Requests, step.Requirements().Requests)
		add(pod.Limits, step.Requirements().Limits)
	}
	if item.Type == corev1.LimitTypePod {
		return []corev1.ResourceRequirements{pod}
	}
	return all
}

func fault(in Input, result Result, r quantity.Resource) string {
	for _, limitRange := range in.LimitRanges {
		item := limitRange.Spec.Limits[0]
		for _, subject := range subjects(item, result) {
			if why := refusal(item, corev1.ResourceName(r), subject); why != "" {
				return fmt.Sprintf("%s: %s", item.Type, why)
			}
		}
	}
	for _, step := range result.Steps {
		request, limit := step.Request.Get(r), orNoBound(step.Limit.Get(r))
		if limit > orNoBound(in.Limit.Get(r)) || request > min(limit, orNoBound(in.Maximum.Get(r))) {
			return "beyond the runner's limit or maximum"
		}
	}
	return ""
}

func TestAFittedPodPassesEveryLimitRange(t *testing.T) {
	const runs = 8000
	fitted := 0
	for seed := range uint64(runs) {
		in, random := randomInput(seed)
		in.Reserve = []Reserve{Sum, Peak}[seed%2]
		if seed%4 > 1 {
			in, random = randomGuessedInput(t, seed)
			in.Ceiling = someAmounts(random, 4000)
		}
		for range 1 + random.IntN(3) {
			in.LimitRanges = append(in.LimitRanges, corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{randomItem(random)}}})
		}
		result, err := Size(in)
		if err != nil {
			if !strings.Contains(err.Error(), "LimitRange") {
				t.Fatalf("seed %d: %v", seed, err)
			}
			continue
		}
		fitted++
		for _, r := range quantity.Resources() {
			if why := fault(in, result, r); why != "" {
				t.Fatalf("seed %d, %s: %s\n%s", seed, r, why, result.Explain())
			}
		}
	}
	if fitted < runs*3/4 {
		t.Errorf("only %d of %d pods were fitted", fitted, runs)
	}
}
