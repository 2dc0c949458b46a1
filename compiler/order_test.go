package compiler_test

import (
	"fmt"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

func TestStepsWaitForTheRightSteps(t *testing.T) {
	type order = map[string][]string
	for name, c := range map[string]struct {
		body   string
		adjust func(*compiler.Input)
		want   order
	}{
		"in a row, through a step that cannot run": {
			body: `steps: [{name: a, image: x}, {name: b, image: x, when: {event: tag}}, {name: c, image: x}]`,
			want: order{"clone": nil, "a": {"clone"}, "c": {"a"}},
		},
		"in a graph, through an excluded step, and forwards": {
			body:   `steps: [{name: d, image: x, depends_on: [c]}, {name: a, image: x}, {name: b, image: x}, {name: c, image: x, depends_on: [a, b]}]`,
			adjust: func(in *compiler.Input) { in.Exclude = []string{"c"} },
			want:   order{"clone": nil, "a": {"clone"}, "b": {"clone"}, "d": {"a", "b"}},
		},
		"with only one step included, and no clone": {
			body:   `steps: [{name: a, image: x}, {name: b, image: x, depends_on: [clone, a]}]`,
			adjust: func(in *compiler.Input) { in.Include, in.NoClone = []string{"b"}, true },
			want:   order{"b": nil},
		},
		"after each service": {
			body: "services: [{name: db, image: x}, {name: mq, image: x}]\nsteps: [{name: a, image: x}, {name: b, image: x, depends_on: [a]}]",
			want: order{"clone": nil, "db": {"clone"}, "mq": {"clone"}, "a": {"clone", "db", "mq"}, "b": {"db", "mq", "a"}},
		},
		"without a cycle where services wait for steps": {
			body: "services: [{name: s, image: x, depends_on: [a]}, {name: u, image: x, depends_on: [b]}]\nsteps: [{name: a, image: x}, {name: b, image: x}]",
			want: order{"clone": nil, "s": {"a"}, "u": {"b"}, "a": {"clone"}, "b": {"clone", "s"}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			in := input(t, c.body)
			if c.adjust != nil {
				c.adjust(&in)
			}
			p, got := compile(t, in), order{}
			for _, s := range p.Steps {
				got[s.Name] = nil
				for _, number := range s.After {
					got[s.Name] = append(got[s.Name], p.Steps[number-1].Name)
				}
			}
			equal(t, "order", got, c.want)
		})
	}
}

func TestAPlanHasNoPodIfNoStepWouldRun(t *testing.T) {
	in := input(t, "clone: {disable: true}\n"+oneStep)
	in.Include = []string{"tset"}
	p := compile(t, in)
	if p.Pod != nil || len(p.Secrets) > 0 {
		t.Errorf("got the pod %v and %d Secrets", p.Pod, len(p.Secrets))
	}
	mentions(t, p.Warnings, `"tset"`)
}

func TestStatusConditionsDecideWhenAStepRuns(t *testing.T) {
	for status, want := range map[string]plan.When{
		"[]": plan.OnSuccess, "success": plan.OnSuccess, "changed": plan.OnSuccess, "{exclude: [failure]}": plan.OnSuccess,
		"failure": plan.OnFailure, "{exclude: [success]}": plan.OnFailure, "[success, failure]": plan.Always,
	} {
		s, _ := find(t, compile(t, input(t, "steps: [{name: a, image: x, when: {status: "+status+"}}]")), "a")
		equal(t, status, s.When, want)
	}
}

func TestTheFailureKeyDecidesWhatAFailureDoes(t *testing.T) {
	for failure, want := range map[string]plan.OnFail{
		"''": plan.FailStage, "ignore": plan.FailIgnore, "fast": plan.FailFast, "fast-fail": plan.FailFast, "fail-fast": plan.FailFast,
	} {
		equal(t, failure, compile(t, input(t, "steps: [{name: a, image: x, failure: "+failure+"}]")).Steps[1].OnFail, want)
	}
}

func TestEachStepStartsInTheWayThatSuitsIt(t *testing.T) {
	var (
		late     = plan.Start{Late: true}
		gated    = plan.Start{Gated: true}
		bound    = plan.Start{Gated: true, Late: true}
		prefetch = plan.Start{Gated: true, Late: true, Prefetch: true}
	)
	const digest = "@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	for name, c := range map[string]struct {
		first, second string
		want          plan.Start
	}{
		"an image that is needed early":      {"commands: [ls]", "image: node", gated},
		"after a detached step":              {"detach: true", "image: example.com/app", gated},
		"a later official image":             {"commands: [ls]", "image: golang", prefetch},
		"a later pinned image":               {"commands: [ls]", "image: example.com/app" + digest, bound},
		"a pinned official image":            {"commands: [ls]", "image: golang" + digest, prefetch},
		"a bare name that is not official":   {"commands: [make release]", "image: built:1", bound},
		"a mount that the step before lacks": {"commands: [ls]", "image: node, volumes: [{name: v, path: /drone/src/v}]", late},
		"a mount that both steps have":       {"commands: [ls], volumes: [{name: v, path: /drone/src/v}]", "image: node, volumes: [{name: v, path: /drone/src/v}]", gated},
		"another later image":                {"commands: [ls]", "image: example.com/app:1", bound},
		"pull: always":                       {"commands: [ls]", "image: node, pull: always", late},
		"only on failure":                    {"commands: [ls]", "image: node, when: {status: failure}", late},
		"a volume over /var/run":             {"commands: [ls]", "image: node, volumes: [{name: v, path: /var/run/}]", late},
		"a sub_path":                         {"commands: [ls]", "image: node, volumes: [{name: v, path: /v, sub_path: x}]", late},
		"an image named in a setting":        {"settings: {target: 'example.com/app:1'}", "image: example.com/app:1", late},
		"an image built on the node":         {"commands: [make IMAGE=app]", "image: app:1", late},
		"an image pushed under a variable":   {"commands: ['docker push $REGISTRY/app']", "image: example.com/team/app:1", late},
		"an image split over two settings":   {"settings: {registry: example.com, repo: team/app}", "image: example.com/team/app:1", late},
		"a word that is the image's last":    {"commands: [ls app]", "image: example.com/app:1", bound},
		"a program that is named like it":    {"commands: [node index.js]", "image: node", gated},
		"an image that is not an image name": {"commands: [ls]", "image: 'node:'", late},
	} {
		t.Run(name, func(t *testing.T) {
			p := compile(t, input(t, "volumes: [{name: v, temp: {}}]\nsteps:\n- {name: a, image: node, "+c.first+"}\n- {name: b, commands: [ls], "+c.second+"}"))
			s, container := find(t, p, "b")
			equal(t, "start", s.Start, c.want)
			equal(t, "has the placeholder", container.Image == config.Default().Images.Placeholder, c.want.Late)
			equal(t, "stdin", container.Stdin, c.want.Gated)
			equal(t, "start of the clone step", p.Steps[0].Start, plan.Start{})
		})
	}
}

func TestAServicesClientIsNoSlowerForSharingItsImage(t *testing.T) {
	for name, c := range map[string]struct {
		service, command string
		want             plan.Start
	}{
		"a step names the service":      {"", "go test -db postgres://postgres@db", plan.Start{Gated: true}},
		"the service may get a new one": {"pull: always", "go test -db postgres://postgres@db", plan.Start{Gated: true, Late: true, Prefetch: true}},
		"a step may push the image":     {"", "docker push postgres", plan.Start{Late: true}},
	} {
		p := compile(t, input(t, fmt.Sprintf(`services: [{name: db, image: postgres, %s}]
steps:
- {name: test, image: golang, commands: [%q]}
- {name: client, image: postgres, commands: [psql]}`, c.service, c.command)))
		client, _ := find(t, p, "client")
		equal(t, name, client.Start, c.want)
	}
}

func TestAnImageIsNotPulledEarlyForAStepThatWouldRunAfterThatPullFailed(t *testing.T) {
	for name, c := range map[string]struct {
		image, first, last string
		late               bool
	}{
		"the failure ends the stage":      {"team/app:1", "", "", false},
		"the failure is ignored":          {"team/app:1", "failure: ignore", "", true},
		"the step runs after any failure": {"team/app:1", "", "when: {status: [success, failure]}", true},
		"no step can publish the image":   {"golang", "failure: ignore", "", false},
	} {
		p := compile(t, input(t, fmt.Sprintf(`steps:
- {name: try, image: %[1]s, commands: [ls], %[2]s}
- {name: publish, image: alpine, commands: [make release]}
- {name: use, image: %[1]s, commands: [ls], %[3]s}`, c.image, c.first, c.last)))
		equal(t, name, p.Steps[3].Start, plan.Start{Gated: true, Late: c.late})
	}
}

func TestTheRunnerAndThePolicyCanRuleOutTheGate(t *testing.T) {
	in := input(t, oneStep)
	in.Config.Engine.Start = config.StartLate
	equal(t, "with late starts", compile(t, in).Steps[1].Start, plan.Start{Late: true})

	in = input(t, oneStep)
	setPolicy(t, in, "patch: {spec: {shareProcessNamespace: true}}")
	equal(t, "with shared processes", compile(t, in).Steps[1].Start, plan.Start{Late: true})
}

func TestFirstStepsWaitWhereStepsAtOnceAreLimited(t *testing.T) {
	in := input(t, oneStep)
	in.Config.Runner.MaxProcs = 1
	equal(t, "start of the clone step", compile(t, in).Steps[0].Start, plan.Start{Late: true})
}

func TestAStepOnThePlaceholderImageGetsAnotherSpelling(t *testing.T) {
	for placeholder, want := range map[string]string{
		"drone/placeholder:1":           "docker.io/drone/placeholder:1",
		"docker.io/drone/placeholder:1": "index.docker.io/drone/placeholder:1",
		"example.com/idle:latest":       "example.com/idle",
		"example.com/idle:1":            "EXAMPLE.COM/idle:1",
	} {
		in := input(t, "steps: [{name: a, image: '"+placeholder+"'}]")
		in.Config.Images.Placeholder = placeholder
		equal(t, placeholder, compile(t, in).Steps[1].Image, want)
	}
}
