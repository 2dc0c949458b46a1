//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// applyLimitRange returns once the API server's cache has the range, which shows in a dry run's limits.
func applyLimitRange(h *harness.Harness, limits string) {
	h.Apply("{apiVersion: v1, kind: LimitRange, metadata: {name: house}, spec: {limits: " + limits + "}}")
	h.Until("the LimitRange to take effect", func() bool {
		return h.Kubectl("run", "probe", "--image=alpine", "--dry-run=server", "--output=jsonpath={.spec.containers[0].resources.limits}") != ""
	})
}

const houseRules = `[
  {type: Container, min: {cpu: 20m, memory: 16Mi}, max: {cpu: 1, memory: 512Mi},
   default: {cpu: 500m, memory: 128Mi}, defaultRequest: {cpu: 150m, memory: 64Mi}, maxLimitRequestRatio: {memory: 4}},
  {type: Pod, min: {cpu: 150m}, max: {memory: 1Gi}}]`

func TestAPodIsFittedToTheNamespacesLimitRange(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	applyLimitRange(h, houseRules)
	h.Daemon()
	build := h.Build(`
steps:
- {name: small, image: alpine, commands: ["true"], resources: {requests: {cpu: 17, memory: 8MiB}}}
- {name: above-default, image: alpine, commands: ["true"], resources: {requests: {cpu: 30, memory: 200MiB}}}
- {name: above-max, image: alpine, commands: ["true"], resources: {requests: {cpu: 30}, limits: {cpu: 4000, memory: 2GiB}}}
- {name: silent, image: alpine, commands: ["true"]}
`)

	h.Expect(build, "success")
	got := map[string]string{}
	for _, container := range h.Pod(build).Spec.Containers {
		requests, limits := container.Resources.Requests, container.Resources.Limits
		got[container.Name] = fmt.Sprintf("%v/%v %v/%v", requests.Cpu(), limits.Cpu(), requests.Memory(), limits.Memory())
	}
	want := map[string]string{
		"small":         "20m/500m 32Mi/128Mi",
		"above-default": "30m/500m 200Mi/200Mi",
		"above-max":     "30m/1 248Mi/512Mi",
		"silent":        "70m/500m 32Mi/128Mi",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the containers' requests and limits (-want +got):\n%s", diff)
	}
	h.Contains(harness.Notes(build.Log("small")), `LimitRange "house"`)
}

func TestALimitRangeThatTheRunnerMayNotReadNamesTheSettingThatSatisfiesIt(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	applyLimitRange(h, "[{type: Container, min: {cpu: 60m}, max: {memory: 512Mi}, default: {cpu: 500m, memory: 128Mi}}]")
	daemon := h.DaemonAs(harness.OldRole())
	two := func(resources string) string {
		return fmt.Sprintf("steps:\n- {name: a, image: alpine, commands: ['true'], resources: %s}\n- {name: b, image: alpine, commands: ['true'], resources: %[1]s}\n", resources)
	}

	for resources, words := range map[string][]string{
		"{}":                                    {"minimum cpu", "resources.requests.cpu", "DRONE_RESOURCE_MIN_REQUEST_CPU", "limitranges"},
		"{requests: {cpu: 60, memory: 200MiB}}": {"default limit", "resources.limits.memory"},
		"{requests: {cpu: 60}, limits: {memory: 1GiB}}": {"maximum memory", "resources.limits.memory"},
	} {
		refused := h.Build(two(resources))
		h.Expect(refused, "error")
		h.Contains(refused.Stage().Error, words...)
	}

	h.Expect(h.Build(two("{requests: {cpu: 60, memory: 200MiB}, limits: {memory: 200MiB}}")), "success")
	if said := linesWith(daemon.Output(), "no permission to list limitranges"); said != 1 {
		t.Errorf("the runner's log names the permission in %d lines, want 1", said)
	}
}
