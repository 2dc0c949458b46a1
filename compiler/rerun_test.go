package compiler_test

import (
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// stepsWhere lists the names of the steps of which something holds.
func stepsWhere(p *plan.Plan, holds func(plan.Step) bool) string {
	var names []string
	for _, step := range p.Steps {
		if holds(step) {
			names = append(names, step.Name)
		}
	}
	return strings.Join(names, " ")
}

func TestWhoDecidesOnRerunsAndWhichStepsRuleThemOut(t *testing.T) {
	const steps = `
steps:
- {name: test, image: alpine, commands: [work]}
- {name: upload, image: plugins/s3}
- {name: deploy, image: alpine, commands: [work], rerun: false}
`
	const safe = "- {name: safe, image: plugins/s3, rerun: true}\n"
	for name, c := range map[string]struct {
		pipeline, policy, event, more string
		attempt, reruns               int
		once, variable, warning       string
	}{
		"nobody":                        {reruns: 3, once: "upload deploy", variable: "1"},
		"a step":                        {more: safe, reruns: 3, once: "upload deploy", variable: "1"},
		"the pipeline":                  {pipeline: "2", reruns: 2, once: "deploy", variable: "1"},
		"the pipeline, against":         {pipeline: "0", more: safe},
		"the policy":                    {policy: "1", reruns: 1, once: "upload deploy", variable: "1"},
		"the policy, against":           {policy: "0"},
		"the pipeline over the policy":  {pipeline: "false", policy: "2"},
		"the operator's bound":          {pipeline: "9", reruns: 3, once: "deploy", variable: "1", warning: "DRONE_ENGINE_MAX_RERUNS"},
		"the bound on a policy":         {policy: "9", reruns: 3, once: "upload deploy", variable: "1"},
		"the last attempt":              {pipeline: "2", attempt: 3, reruns: 2, variable: "3"},
		"nobody, in a promotion":        {event: "promote", reruns: 3, once: "clone test upload deploy", variable: "1"},
		"the policy, in a rollback":     {policy: "2", event: "rollback", reruns: 2, once: "clone test upload deploy", variable: "1"},
		"a step, for a tag":             {event: "tag", more: safe, reruns: 3, once: "test upload deploy", variable: "1"},
		"the pipeline, in a promotion":  {pipeline: "2", policy: "2", event: "promote", reruns: 2, once: "deploy", variable: "1"},
		"an unreadable wish, for a tag": {pipeline: "yes", policy: "2", event: "tag", reruns: 2, once: "clone test upload deploy", variable: "1", warning: "no effect"},
	} {
		in := input(t, "rerun: "+c.pipeline+steps+c.more)
		setPolicy(t, in, "rerun: "+c.policy)
		in.Build.Event, in.Attempt = c.event, c.attempt
		p := compile(t, in)
		equal(t, name+": reruns", p.Reruns, c.reruns)
		equal(t, name+": steps", stepsWhere(p, func(s plan.Step) bool { return s.Once }), c.once)
		equal(t, name+": variable", environment(t, p, "test")[plan.EnvAttempt], c.variable)
		equal(t, name+": a warning", len(p.Warnings) > 0, c.warning != "")
		mentions(t, p.Warnings, c.warning)
	}
}

func TestWhatMakesAStepUnsafeToRepeat(t *testing.T) {
	const script, mounted = "commands: [work]", "commands: [work], volumes: [{name: v, path: /v}]"
	patch := func(spec string) string { return "patch: {spec: {" + spec + "}}" }
	private := func(in *compiler.Input) { in.Netrc = &drone.Netrc{Machine: "git", Login: "me", Password: "hush"} }
	for name, c := range map[string]struct {
		top, step, policy string
		edit              func(*compiler.Input)
		want              plan.Hazard
	}{
		"a script":                    {step: script},
		"an entrypoint":               {step: "entrypoint: [work]"},
		"a server":                    {step: "detach: true"},
		"a plugin":                    {step: "pull: always", want: plan.IsPlugin},
		"a detached plugin":           {step: "detach: true, settings: {to: there}", want: plan.IsPlugin},
		"a plugin that a script runs": {step: script + ", settings: {to: there}", want: plan.IsPlugin},

		"a secret":                {step: script + ", environment: {A: {from_secret: token}}", want: plan.HasSecret},
		"a server's secret":       {step: "detach: true, environment: {A: {from_secret: token}}", want: plan.HasSecret},
		"a secret that is denied": {step: script + ", environment: {A: {from_secret: withheld}}"},
		"a secret for pulling":    {top: "image_pull_secrets: [registry]", step: script},
		"a mounted Secret":        {top: "volumes: [{name: v, secret: {name: s}}]", step: mounted, want: plan.HasSecret},
		"a masked variable":       {step: script, want: plan.HasSecret, edit: func(in *compiler.Input) { in.Variables = []compiler.Variable{{Name: "A", Value: "b", Masked: true}} }},
		"a plain variable":        {step: script, edit: func(in *compiler.Input) { in.Variables = []compiler.Variable{{Name: "A", Value: "b"}} }},

		"idle clone credentials":     {step: "commands: [git fetch --tags, echo push]", edit: private},
		"a push with them":           {step: "commands: [git -C docs push origin pages]", edit: private, want: plan.UsesCredentials},
		"their password":             {step: "commands: [./publish $DRONE_NETRC_PASSWORD]", edit: private, want: plan.UsesCredentials},
		"a push with no credentials": {step: "commands: [git push]"},

		"privileges":         {step: script + ", privileged: true", want: plan.HasPrivileges},
		"a policy's, to all": {step: script, policy: "security_context: {capabilities: {add: [SYS_ADMIN]}}", want: plan.HasPrivileges},
		"a user namespace":   {top: "services: [{name: builder, image: plugins/docker}]", step: script, edit: func(in *compiler.Input) { in.Repo.Trusted = false }},

		"a host volume":           {top: "volumes: [{name: v, host: {path: /v}}]", step: mounted, want: plan.HasVolume},
		"one that it lacks":       {top: "volumes: [{name: v, host: {path: /v}}]", step: script},
		"a claim":                 {top: "volumes: [{name: v, claim: {name: c}}]", step: mounted, want: plan.HasVolume},
		"a temporary volume":      {top: "volumes: [{name: v, temp: {}}]", step: mounted},
		"a ConfigMap":             {top: "volumes: [{name: v, config_map: {name: c}}]", step: mounted},
		"a cache":                 {top: "volumes: [{name: v, cache: {}}]", step: mounted},
		"the workspace's claim":   {step: script, policy: "workspace_volume: {size: 1GiB}"},
		"a service account":       {top: "service_account_name: deployer", step: script, want: plan.HasServiceAccount},
		"a policy's account":      {step: script, policy: "service_account: deployer", want: plan.HasServiceAccount},
		"the account of all pods": {step: script, edit: func(in *compiler.Input) { in.Config.Pod.ServiceAccount = "builds" }},

		"a patch's Secret":           {step: script, policy: patch("containers: [{name: it, envFrom: [{secretRef: {name: s}}]}]"), want: plan.HasSecret},
		"a patch for another step":   {step: script, policy: patch("containers: [{name: other, envFrom: [{secretRef: {name: s}}]}]")},
		"a patch's share":            {step: script, policy: patch("volumes: [{name: n, nfs: {server: s, path: /}}], containers: [{name: it, volumeMounts: [{name: n, mountPath: /n}]}]"), want: plan.HasVolume},
		"a patch's privileged proxy": {step: script, policy: patch("containers: [{name: dind, image: docker, securityContext: {privileged: true}}]"), want: plan.HasPrivileges},
		"a patch's host network":     {step: script, policy: patch("hostNetwork: true"), want: plan.HasPrivileges},
		"a patch's account":          {step: script, policy: patch("serviceAccountName: deployer"), want: plan.HasServiceAccount},

		"a debug build": {step: script, want: plan.DebugBuild, edit: func(in *compiler.Input) { in.Build.Debug, in.Config.Tmate.Host = true, "tmate" }},
	} {
		t.Run(name, func(t *testing.T) {
			in := input(t, c.top+"\nsteps: [{name: it, image: alpine, "+c.step+"}]")
			in.Repo.Trusted, in.Secrets = true, map[string]compiler.Secret{"token": {Value: "hush"}, "registry": {Value: `{"auths": {}}`}}
			setPolicy(t, in, c.policy)
			if c.edit != nil {
				c.edit(&in)
			}
			for _, step := range compile(t, in).Steps {
				if step.Name == "it" || c.want != plan.DebugBuild && step.Hazard != "" {
					equal(t, step.Name, step.Name+": "+string(step.Hazard), "it: "+string(c.want))
				}
			}
		})
	}
}

func TestAStepThatIsOnlyNamedCloneIsJudgedLikeAnyOther(t *testing.T) {
	step, _ := find(t, compile(t, input(t, "clone: {disable: true}\nsteps: [{name: clone, image: plugins/s3}]")), "clone")
	equal(t, "the hazard", step.Hazard, plan.IsPlugin)
}

func TestAStepIsRepeatableIfItEndsBeforeRerunsCanBeRuledOut(t *testing.T) {
	const (
		service = "services: [{name: db, image: postgres}]\n"
		test    = "steps:\n- {name: test, image: alpine, commands: [work]}\n"
		upload  = "- {name: upload, image: plugins/s3}\n"
		after   = "- {name: after, image: alpine, commands: [work], depends_on: [test]}\n"
		notify  = "- {name: notify, image: plugins/slack, when: {status: [failure]}}\n"
	)
	for body, want := range map[string]string{
		service + test:               "clone db test",
		service + test + upload:      "clone test",
		service + test + notify:      "clone db test",
		test + upload + after:        "clone",
		"rerun: 0\n" + test:          "",
		"rerun: 1\n" + test + upload: "clone test upload",
	} {
		in := input(t, body)
		isRepeatable := func(s plan.Step) bool { return s.Repeatable }
		equal(t, body, stepsWhere(compile(t, in), isRepeatable), want)
		in.Attempt = 4
		equal(t, body+" in its last attempt", stepsWhere(compile(t, in), isRepeatable), "")
	}
}

func TestRerunsChangeNoStepsWayToStart(t *testing.T) {
	const steps = `
clone: {disable: true}
steps:
- {name: script, image: alpine, commands: [work], rerun: false}
- {name: plugin, image: plugins/s3}
- {name: other, image: alpine, commands: [work]}
- {name: last, image: alpine, commands: [work], depends_on: [other], rerun: false}
`
	without := compile(t, input(t, "rerun: 0"+steps))
	for i, step := range compile(t, input(t, steps)).Steps {
		equal(t, step.Name, step.Start, without.Steps[i].Start)
	}
}

func TestAfterAnEvictionAPodAsksForMoreWithinTheBounds(t *testing.T) {
	const mib = quantity.MiB
	const steps = `
clone: {disable: true}
steps:
- {name: silent, image: alpine, commands: [work]}
- {name: written, image: alpine, commands: [work], resources: {requests: {memory: 200MiB}}}
- {name: limited, image: alpine, commands: [work], resources: {requests: {memory: 100MiB}, limits: {memory: 500MiB}}}
`
	all := sizing.TooSmall{Steps: map[string]int64{"silent": 400 * mib, "written": 400 * mib, "limited": 400 * mib}}
	for name, c := range map[string]struct {
		tooSmall sizing.TooSmall
		policy   string
		// want is the memory of each step under sum, and the pod's memory and disk.
		want []int64
	}{
		"no eviction":          {want: []int64{4, 200, 100, 304, 0}},
		"steps":                {tooSmall: all, want: []int64{600, 600, 500, 1700, 0}},
		"steps, at their peak": {tooSmall: all, policy: "reserve: peak", want: []int64{600, 600, 500, 600, 0}},
		"with learning off":    {tooSmall: all, policy: "learn: off", want: []int64{600, 600, 500, 1700, 0}},
		"the maximum":          {tooSmall: all, policy: "max_request: {memory: 450MiB}", want: []int64{450, 450, 450, 1350, 0}},
		"the pod's memory":     {tooSmall: sizing.TooSmall{Pod: quantity.Amounts{Memory: 304 * mib}}, want: []int64{156, 200, 100, 456, 0}},
		"the disk":             {tooSmall: sizing.TooSmall{Pod: quantity.Amounts{Storage: 512 * mib}}, want: []int64{4, 200, 100, 304, 768}},
		"the most disk":        {tooSmall: sizing.TooSmall{Pod: quantity.Amounts{Storage: 512 * mib}}, policy: "max_request: {ephemeral-storage: 100MiB}", want: []int64{4, 200, 100, 304, 300}},
	} {
		in := input(t, steps)
		in.Config.Resources.Learn = sizing.Show
		setPolicy(t, in, "resources: {"+c.policy+"}")
		in.TooSmall = c.tooSmall
		sizes := compile(t, in).Sizes
		var got []int64
		for _, step := range sizes.Steps {
			got = append(got, step.Unscaled.Memory/mib)
		}
		equal(t, name, append(got, sizes.Total.Memory/mib, sizes.Total.Storage/mib), c.want)
	}
}
