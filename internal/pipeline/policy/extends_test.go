package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drone/runner-go/manifest"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// heir returns a policy that extends the one with every key.
func heir(t *testing.T, body string) *Policy {
	t.Helper()
	return mustParse(t, "name: team\nextends: large\nmatch: {repo: team/*, fork: false}\n"+body+"\n---\n"+full)[0]
}

func TestAnHeirSetsOneThingAndKeepsTheRest(t *testing.T) {
	for body, edit := range map[string]func(*Policy){
		"":                                     func(*Policy) {},
		"resources:\nmetadata:\n  # labels:":   func(*Policy) {},
		"resources: {request: {memory: 1GiB}}": func(p *Policy) { p.Resources.Request.Memory = 1 << 30 },
		"resources: {requests: {ephemeral-storage: 1GiB}}": func(p *Policy) { p.Resources.Request.Storage = 1 << 30 },
		"resources: {learn: apply}":                        func(p *Policy) { p.Resources.Learn = "apply" },
		"resources: {limit: null}":                         func(p *Policy) { p.Resources.Limit = quantity.Amounts{} },
		"resources: {defaults: []}":                        func(p *Policy) { p.Resources.Defaults = nil },
		"metadata: {labels: {team: a}}":                    func(p *Policy) { p.Metadata.Labels["team"] = "a" },
		"metadata: {labels: {tier: ~}}":                    func(p *Policy) { p.Metadata.Labels = nil },
		"tolerations: [{operator: Exists}]":                func(p *Policy) { p.Tolerations = []corev1.Toleration{{Operator: "Exists"}} },
		"max_stages_per_repo: 0":                           func(p *Policy) { p.MaxStages = 0 },
		"runtime_class: null":                              func(p *Policy) { p.Controls.RuntimeClass = "" },
		"patch: null":                                      func(p *Policy) { p.Patch = nil },
		"x: &x {service_account: other}\n<<: *x":           func(p *Policy) { p.ServiceAccount = "other" },
	} {
		t.Run(body, func(t *testing.T) {
			got, want := heir(t, body), mustParse(t, full)[0]
			wantEqual(t, want, got.Base)
			edit(want)
			want.Name, want.Match.Repo.Include, want.Base, want.Warnings = "team", []string{"team/*"}, got.Base, got.Warnings
			wantEqual(t, want, got)
		})
	}
}

func TestAnHeirKeepsTheRestOfASecurityContextAndOfASelector(t *testing.T) {
	policies := mustParse(t, `
{name: default, node_selector: {pool: ci}, security_context: {runAsUser: 1, capabilities: {drop: [ALL]}}}
--- {name: a, extends: default, match: {repo: a/*}, node_selector: {disk: ssd}, security_context: {runAsUser: 2}}
--- {name: b, extends: default, match: {repo: b/*}, node_selector: {}}
`)
	wantEqual(t, &corev1.SecurityContext{RunAsUser: new(int64(2)), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}, policies[1].Controls.SecurityContext)
	wantEqual(t, map[string]string{"pool": "ci", "disk": "ssd"}, policies[1].NodeSelector)
	wantEqual(t, map[string]string{}, policies[2].NodeSelector)
}

func TestAMappingThatNullHasEmptiedGivesWayToThePipelines(t *testing.T) {
	p := mustParse(t, `
{name: default, node_selector: {pool: ci}, security_context: {capabilities: {drop: [ALL]}}}
--- {name: a, extends: default, match: {repo: a/*}, node_selector: {pool: null}, security_context: {capabilities: {drop: null}}}
`)[1]
	if p.NodeSelector != nil || p.Controls.SecurityContext != nil {
		t.Errorf("the selector is %#v, and the security context %v", p.NodeSelector, p.Controls.SecurityContext)
	}
}

func TestAProfileOfAnotherTypeKeepsNothingOfTheBases(t *testing.T) {
	policies := mustParse(t, `
{name: default, security_context: {seccompProfile: &x {type: Localhost, localhostProfile: x}, appArmorProfile: *x}}
--- {name: a, extends: default, match: {repo: a/*}, security_context: {seccompProfile: &y {type: RuntimeDefault}, appArmorProfile: *y}}
--- {name: b, extends: default, match: {repo: b/*}, security_context: {seccompProfile: {localhostProfile: z}}}
`)
	wantEqual(t, &corev1.SecurityContext{
		SeccompProfile: &corev1.SeccompProfile{Type: "RuntimeDefault"}, AppArmorProfile: &corev1.AppArmorProfile{Type: "RuntimeDefault"},
	}, policies[1].Controls.SecurityContext)
	wantEqual(t, &corev1.SeccompProfile{Type: "Localhost", LocalhostProfile: new("z")}, policies[2].Controls.SecurityContext.SeccompProfile)
}

func TestPatchesApplyFromTheBaseOn(t *testing.T) {
	pod, err := heir(t, "patch: {spec: {schedulerName: batch}}").PatchPod(new(corev1.Pod))
	wantEqual(t, nil, err)
	wantEqual(t, corev1.PodSpec{HostUsers: new(false), SchedulerName: "batch"}, pod.Spec)
	pod, _ = heir(t, "patch: {spec: {hostUsers: true}}").PatchPod(new(corev1.Pod))
	wantEqual(t, new(true), pod.Spec.HostUsers)
}

func TestAFigureIsThatOfThePolicyThatWroteIt(t *testing.T) {
	p := mustParse(t, `
{name: app, extends: team, match: {repo: team/app}, resources: {limit: {memory: 2GiB}}}
--- {name: team, extends: large, match: {repo: team/*}, resources: {request: {cpu: 500}, defaults: [{image: node, request: {cpu: 50}}]}}
---
`+full)[0]
	wantEqual(t, "app large team large", strings.Join([]string{
		p.Sets(Limit, quantity.Memory), p.Sets(Limit, quantity.CPU), p.Sets(Request, quantity.CPU), p.SetsMaxStages(),
	}, " "))
	wantEqual(t, "team large", p.SetsDefault("node:22")+" "+p.SetsDefault("python"))
	wantEqual(t, quantity.Amounts{CPU: 50}, p.Resources.DefaultFor("node:22"))
	wantEqual(t, quantity.Amounts{Memory: 1 << 30}, p.Resources.DefaultFor("python"))
}

func TestACircleOrAnAmbiguousBaseIsOneError(t *testing.T) {
	for text, want := range map[string]string{
		"{name: z, extends: a}\n--- {name: a, extends: b}\n--- {name: b, extends: a}": `p.yml:2: policy "a": extends: goes in a circle ("a" extends "b" extends "a"); remove one "extends"`,
		"{name: a}\n--- {name: a}\n--- {name: b, extends: a}":                         `p.yml:3: policy "b": extends: the policies on lines 1 and 2 are both named "a"; rename one`,
	} {
		_, err := Parse("p.yml", []byte(text))
		wantEqual(t, want, fmt.Sprint(err))
	}
}

func TestABaseTakesNoBuildFromItsHeirs(t *testing.T) {
	const team = "\n--- {name: team, extends: %s, match: {repo: team/*}}"
	for _, c := range []struct{ base, name, others, warning string }{
		{"{name: default}", "default", "default", ""},
		{"{name: base, match: never}", "base", "", ""},
		{"{name: base}\n--- {name: default, match: {repo: none}}", "base", "default", ""},
		{"{name: base}", "base", "base", "serves every build that no other policy matches"},
	} {
		policies := mustParse(t, c.base+fmt.Sprintf(team, c.name))
		wantEqual(t, "team", Select(policies, manifest.Match{Repo: "team/app"}, false).Name)
		var others, warnings string
		if p := Select(policies, manifest.Match{Repo: "other/app"}, false); p != nil {
			others = p.Name
		}
		for _, p := range policies {
			for _, warning := range p.Warnings {
				warnings += warning.Text
			}
		}
		if others != c.others || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s: other builds get %q, with the warnings %q", c.base, others, warnings)
		}
		reachable, coversAll := Reachable(policies)
		wantEqual(t, c.others != "", coversAll)
		wantEqual(t, c.others == "base" || c.others == "default" && c.name == "default", len(reachable) == len(policies))
	}
}

func TestAPolicyThatWouldTakeEveryBuildByMistakeIsRefused(t *testing.T) {
	const shadows = `p.yml:2: policy "b": matches every build, so the policy "default" never applies; give it a "match"`
	for text, want := range map[string]string{
		"{name: a, match: {repo: a/*}}\n--- {name: b, extends: a}":                      `p.yml:2: policy "b": matches every build, because conditions are not inherited; give it a "match" of its own, or name it "default"`,
		"{name: default}\n--- {name: b, extends: default, service_account: publisher}":  shadows,
		"{name: default}\n--- {name: b}\n--- {name: c, extends: default, match: never}": shadows,
	} {
		_, err := Parse("p.yml", []byte(text))
		wantEqual(t, want, fmt.Sprint(err))
	}
	mustParse(t, "{name: a, match: {repo: a/*}}\n--- {name: default, extends: a}")
}
