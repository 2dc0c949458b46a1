package sizing

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func amounts(milli, mebibytes int64) quantity.Amounts {
	return quantity.Amounts{CPU: milli, Memory: mebibytes * quantity.MiB}
}

func disk(mebibytes int64) quantity.Amounts {
	return quantity.Amounts{Storage: mebibytes * quantity.MiB}
}

// chain makes each step wait for the one before.
func chain(steps ...Step) []Step {
	for i := 1; i < len(steps); i++ {
		steps[i].After = []int{i - 1}
	}
	return steps
}

func example() Input {
	return Input{Minimum: amounts(1, 4), Total: amounts(100, 100), Steps: chain(
		Step{Name: "clone", Clone: true}, Step{Name: "none"}, Step{Name: "low", Request: amounts(50, 100)},
		Step{Name: "mid", Request: amounts(300, 250)}, Step{Name: "high", Request: amounts(1500, 3072)},
	)}
}

func mustSize(t *testing.T, in Input) Result {
	t.Helper()
	result, err := Size(in)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

// written gives one resource of each container as the pod has it: "request" or "request/limit".
func written(result Result, name corev1.ResourceName) string {
	var cells []string
	for _, step := range result.Steps {
		cell, requirements := "-", step.Requirements()
		if request, ok := requirements.Requests[name]; ok {
			cell = request.String()
		}
		if limit, ok := requirements.Limits[name]; ok {
			cell += "/" + limit.String()
		}
		cells = append(cells, cell)
	}
	return strings.Join(cells, " ")
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreUnexported(Result{}, Sized{})); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func mentions(t *testing.T, got any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if text := fmt.Sprint(got); !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func TestTheWorkedExample(t *testing.T) {
	for name, c := range map[string]struct {
		minimum, total quantity.Amounts
		cpu, memory    string
	}{
		"no settings": {cpu: "1m 1m 50m 300m 1500m", memory: "4Mi 4Mi 100Mi 250Mi 3Gi"},
		"minimum":     {minimum: amounts(100, 200), cpu: "100m 100m 100m 300m 1500m", memory: "200Mi 200Mi 200Mi 250Mi 3Gi"},
		"small total": {total: amounts(1000, 2048), cpu: "1m 1m 50m 300m 1500m", memory: "4Mi 4Mi 100Mi 250Mi 3Gi"},
		"both":        {amounts(100, 200), amounts(1000, 2048), "100m 100m 100m 300m 1500m", "200Mi 200Mi 200Mi 250Mi 3Gi"},
		"large total": {total: amounts(3000, 4096), cpu: "575m 575m 50m 300m 1500m", memory: "337Mi 337Mi 100Mi 250Mi 3Gi"},
	} {
		t.Run(name, func(t *testing.T) {
			in := example()
			in.Minimum, in.Total = c.minimum.Or(in.Minimum), c.total.Or(in.Total)
			result := mustSize(t, in)
			same(t, written(result, "cpu"), c.cpu)
			same(t, written(result, "memory"), c.memory)
			same(t, written(result, "ephemeral-storage"), "- - - - -")
		})
	}
}

func TestStepsThatAskForNothingShareTheStageTotal(t *testing.T) {
	result := mustSize(t, Input{Steps: make([]Step, 5), Minimum: amounts(1, 4), Total: amounts(200, 100)})
	same(t, written(result, "cpu"), "40m 40m 40m 40m 40m")
	same(t, written(result, "memory"), "20Mi 20Mi 20Mi 20Mi 20Mi")
	same(t, result.Warnings, nil)
}

func TestEarlierStepsTakeTheOddUnits(t *testing.T) {
	result := mustSize(t, Input{Steps: make([]Step, 3), Total: amounts(101, 100)})
	same(t, written(result, "cpu"), "34m 34m 33m")
	same(t, written(result, "memory"), "34Mi 33Mi 33Mi")
	same(t, result.Warnings, nil)
}

func TestWhatSilentStepsCannotHoldGoesToTheOthers(t *testing.T) {
	steps := []Step{{Limit: amounts(50, 0)}, {}, {Request: amounts(100, 0)}, {Request: amounts(200, 0)}}
	result := mustSize(t, Input{Steps: steps, Maximum: amounts(400, 0), Total: amounts(851, 0)})
	same(t, written(result, "cpu"), "50m/50m 400m 151m 250m")
	same(t, []Rule{result.Steps[1].RequestRules.CPU, result.Steps[2].RequestRules.CPU}, []Rule{ShareOfTotal, RaisedToTotal})
}

func TestALoweredRequestIsAWarningWithItsCure(t *testing.T) {
	for cure, c := range map[string]struct {
		ownLimit, limit, maximum quantity.Amounts
		rule                     Rule
	}{
		"resources.limits.memory":           {ownLimit: amounts(0, 256), limit: amounts(0, 512), rule: LoweredToLimit},
		"DRONE_RESOURCE_LIMIT_MEMORY":       {ownLimit: amounts(0, 512), limit: amounts(0, 256), rule: LoweredToLimit},
		"DRONE_RESOURCE_MAX_REQUEST_MEMORY": {limit: amounts(0, 512), maximum: amounts(0, 256), rule: LoweredToMaximum},
	} {
		steps := []Step{{Name: "test", Request: amounts(0, 1024), Limit: c.ownLimit}}
		step := mustSize(t, Input{Steps: steps, Limit: c.limit, Maximum: c.maximum}).Steps[0]
		same(t, step.RequestRules.Memory, c.rule)
		mentions(t, step.Warnings, `step "test": its memory request of 1GiB was lowered to 256MiB`, cure)
	}
}

func TestLoweringTheMinimumToALimitIsNoWarning(t *testing.T) {
	result := mustSize(t, Input{Steps: []Step{{Request: amounts(50, 0), Limit: amounts(80, 0)}}, Minimum: amounts(100, 0)})
	same(t, written(result, "cpu"), "80m/80m")
	same(t, result.Steps[0].Warnings, nil)
}

func TestTheJSONFormHasTheSameWarnings(t *testing.T) {
	result := mustSize(t, Input{Steps: []Step{{Name: "test", Request: amounts(0, 1024)}}, Maximum: amounts(0, 256)})
	text, err := json.Marshal(result)
	same(t, err, nil)
	var read struct{ Steps []struct{ Warnings []string } }
	same(t, json.Unmarshal(text, &read), nil)
	same(t, read.Steps[0].Warnings, result.Steps[0].Warnings)
	mentions(t, read.Steps[0].Warnings, "lowered to 256MiB")
}

func TestAStorageLimitHasARequestBesideItAndBindsNoOtherStep(t *testing.T) {
	steps := []Step{{Limit: disk(1024)}, {Name: "free", Request: disk(100)}}
	result := mustSize(t, Input{Steps: steps})
	same(t, written(result, "ephemeral-storage"), "0/1Gi 100Mi/1Pi")
	same(t, result.Steps[1].Limit.Storage, 0)
	same(t, result.Warnings, nil)

	result = mustSize(t, Input{Steps: steps, Limit: disk(2048)})
	same(t, written(result, "ephemeral-storage"), "0/1Gi 100Mi/2Gi")
	same(t, result.Warnings, nil)
}

func TestExtendedResourcesStayOnTheirContainerAndAreSummed(t *testing.T) {
	gpu := map[corev1.ResourceName]int64{"nvidia.com/gpu": 2, "hugepages-2Mi": 100 * quantity.MiB}
	result := mustSize(t, Input{Reserve: Peak, Steps: chain(Step{Extended: gpu}, Step{}, Step{Extended: gpu})})
	same(t, written(result, "nvidia.com/gpu"), "2/2 - 2/2")
	same(t, written(result, "hugepages-2Mi"), "100Mi/100Mi - 100Mi/100Mi")
	same(t, result.Extended["nvidia.com/gpu"], 4)
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	for want, in := range map[string]Input{
		`step "a": memory of 8192PiB is out of range`: {Steps: []Step{{Name: "a", Request: quantity.Amounts{Memory: math.MaxInt64}}}},
		"resources: cpu of -1m is out of range":       {Total: amounts(-1, 0)},
		`step "a" waits for itself`:                   {Steps: []Step{{Name: "a", After: []int{1}}, {After: []int{0}}}},
		"waits for step number 8 of 1":                {Steps: []Step{{After: []int{7}}}},
		"has 5000 steps":                              {Steps: make([]Step, 5000)},
		"write sum, peak or auto":                     {Reserve: "max"},
	} {
		_, err := Size(in)
		mentions(t, err, want)
	}
}

func TestTheLargestInputDoesNotOverflow(t *testing.T) {
	steps := make([]Step, maxSteps)
	for i := range steps {
		steps[i].Request.Memory = maxAmount
	}
	result := mustSize(t, Input{Steps: chain(steps...), Reserve: Peak})
	same(t, []int64{result.Sum.Memory, result.Total.Memory}, []int64{maxSteps * maxAmount, maxAmount})
}

func TestReserveIsReadInAnyCase(t *testing.T) {
	got, err := ParseReserve(" Peak ")
	same(t, got, Peak)
	same(t, err, nil)
	_, err = ParseReserve("max")
	mentions(t, err, `"max"`, "sum, peak or auto")
}
