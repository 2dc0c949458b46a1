package compiler_test

import (
	"fmt"
	"testing"
)

func TestABareCPUUnderTenIsCoresInAPipelineAndInAPolicysLimitsAndDefaults(t *testing.T) {
	const step = "steps: [{name: a, image: golang, commands: [ls], resources: %s}]\nclone: {disable: true}\n"
	for _, c := range []struct {
		pipeline, resources, policy string
		request, limit              int64
	}{
		{resources: "{requests: {cpu: 2}, limits: {cpu: 4}}", request: 2000, limit: 4000},
		{pipeline: "resources: {requests: {cpu: 3}}", request: 3000},
		{resources: "{requests: {cpu: 8}}", policy: "resources: {limit: {cpu: 4}, max_request: {cpu: 2}}", request: 2000, limit: 4000},
		{policy: "resources: {defaults: [{image: golang, request: {cpu: 1}}]}", request: 1000},
		{policy: "resources: {request: {cpu: 5}}", request: 5},
		{policy: "resources: {request: {cpu: 1}, min_request: {cpu: 7}}", request: 7},
	} {
		in := input(t, fmt.Sprintf(step, c.resources)+c.pipeline)
		setPolicy(t, in, c.policy)
		_, a := find(t, compile(t, in), "a")
		got := []int64{a.Resources.Requests.Cpu().MilliValue(), a.Resources.Limits.Cpu().MilliValue()}
		equal(t, fmt.Sprintf("%+v", c), got, []int64{c.request, c.limit})
	}
}
