package policy

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drone/runner-go/manifest"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

const full = `kind: policy
name: large
match:
  repo: [acme/*]
  fork: false
trust_forks: true
metadata:
  namespace: ci
  labels: {tier: 1}
  annotations: {note: "$kept $$"}
resources:
  request: {cpu: 2000, memory: 4GiB, ephemeral_storage: 10GiB}
  limit: {cpu: 4.0}
  min_request: {cpu: 5}
  max_request: {cpu: 1500m, ephemeral-storage: 20Gi}
  reserve: peak
  learn: off
  defaults:
  - image: golang:*
    request: {cpu: 1000, memory: 512MiB}
  - {image: [node, python], request: {memory: 1GiB}}
max_stages_per_repo: 3
step_timeout: 10m
cache: {size: 2GiB, paths: [/go/pkg/, $HOME/.npm]}
node_selector: {}
service_account: builder
tolerations:
- {key: ci, operator: exists, effect: NoExecute, toleration_seconds: 30}
runtime_class: gvisor
patch:
  spec: {hostUsers: no}
`

func mustParse(t *testing.T, text string) []*Policy {
	t.Helper()
	policies, err := Parse("p.yml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return policies
}

func wantEqual[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(pipeline.Place{}), cmpopts.IgnoreUnexported(Policy{})); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEveryKeyIsRead(t *testing.T) {
	wantEqual(t, []*Policy{{
		Name: "large",
		Fork: new(false), TrustForks: true,
		Match:    manifest.Conditions{Repo: manifest.Condition{Include: []string{"acme/*"}}},
		Metadata: pipeline.Metadata{Namespace: "ci", Labels: map[string]string{"tier": "1"}, Annotations: map[string]string{"note": "$kept $$"}},
		Resources: Resources{
			Request: quantity.Amounts{CPU: 2000, Memory: 4 << 30, Storage: 10 << 30}, Limit: quantity.Amounts{CPU: 4000},
			MinRequest: quantity.Amounts{CPU: 5}, MaxRequest: quantity.Amounts{CPU: 1500, Storage: 20 << 30}, Reserve: sizing.Peak,
			Learn: "off", Defaults: []ImageDefault{
				{Images: []string{"golang:*"}, Request: quantity.Amounts{CPU: 1000, Memory: 512 << 20}},
				{Images: []string{"node", "python"}, Request: quantity.Amounts{Memory: 1 << 30}},
			},
		},
		MaxStages:      3,
		StepTimeout:    new(10 * time.Minute),
		Cache:          Cache{Paths: []string{"/go/pkg", "~/.npm"}, Size: 2 << 30},
		NodeSelector:   map[string]string{},
		ServiceAccount: "builder",
		Tolerations:    []corev1.Toleration{{Key: "ci", Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(30))}},
		Controls:       pipeline.Controls{RuntimeClass: "gvisor"},
		Patch:          Patch{{JSON: []byte(`{"spec":{"hostUsers":false}}`)}},
	}}, mustParse(t, full))
}

func TestAFileAsPeopleSaveItGivesTheSamePolicies(t *testing.T) {
	for name, text := range map[string]string{
		"CRLF and trailing blanks": strings.ReplaceAll(full, "\n", " \t\r\n"),
		"byte-order mark":          "\ufeff---\n" + full,
		"empty documents":          "# policies\n---\n---\n" + full + "...\n---\n",
		"no kind":                  strings.TrimPrefix(full, "kind: policy\n"),
		"anchors":                  "shared: &s {service_account: builder}\n" + strings.Replace(full, "service_account: builder", "<<: *s", 1),
		"a line over 64 KiB":       "#" + strings.Repeat("x", 100<<10) + "\n" + full,
	} {
		t.Run(name, func(t *testing.T) { wantEqual(t, mustParse(t, full), mustParse(t, text)) })
	}
}

func TestTheFirstMatchAppliesElseTheDefault(t *testing.T) {
	policies := mustParse(t, `
{name: default, match: {repo: none}}
--- {name: tags, match: {repo: acme/*, event: tag}}
--- {name: acme, match: {repo: {include: [acme/*], exclude: [acme/old]}}}
`)
	wantEqual(t, "tags", Select(policies, manifest.Match{Repo: "acme/app", Event: "tag"}, false).Name)
	wantEqual(t, "acme", Select(policies, manifest.Match{Repo: "acme/app", Event: "push"}, false).Name)
	wantEqual(t, "default", Select(policies, manifest.Match{Repo: "acme/old"}, false).Name)
	wantEqual(t, nil, Select(policies[1:], manifest.Match{Repo: "acme/old"}, false))
}

// second puts the text on line 5, in the second policy of a file.
func second(text string) string { return "name: a\nmatch: {repo: a/*}\n---\nname: b\n" + text }

func TestAFaultNamesItsLinePolicyAndKey(t *testing.T) {
	for written, want := range map[string]string{
		"resources: {limit: {memory: much}}": `policy "b": resources.limit.memory: "much"`,
		"node_selector: [a]":                 `policy "b": node_selector: must be a mapping`,
		"affinity: {node: {}}":               `policy "b": affinity.node: Kubernetes has no such key`,
		"extends: z":                         `policy "b": extends: no policy in the file is named "z"`,
		"extends: A":                         `policy "b": extends: no policy in the file is named "A"; did you mean "a"?`,
		"extends: b":                         `policy "b": extends: goes in a circle ("b" extends "b")`,
		"extends: [a]":                       `policy "b": extends: must be text, not a list`,
		"match: acme/*":                      `policy "b": match: must be a mapping of conditions`,
		"max_stages_per_repo: -1":            `policy "b": max_stages_per_repo: "-1" cannot be used`,
		"resources: {defaults: {golang: {memory: 1GiB}}}":       `policy "b": resources.defaults: must be a list`,
		"resources: {defaults: [{request: {memory: 1GiB}}]}":    `policy "b": resources.defaults[0]: names no image`,
		"resources: {defaults: [{image: golang}]}":              `policy "b": resources.defaults[0]: has no request`,
		"resources: {defaults: [{image: 'a, b', request: {}}]}": `policy "b": resources.defaults[0].image: "a, b" is not a pattern`,
		"metadata: {namespace: Builds}":                         `policy "b": metadata.namespace: "Builds"`,
		"metadata: {labels: {team: a b}}":                       `policy "b": metadata.labels: the value "a b"`,
		"metadata: {annotations: {a b: c}}":                     `policy "b": metadata.annotations: the key "a b"`,
		"service_account: Builder":                              `policy "b": service_account: "Builder"`,
		"node_selector: {pool: a b}":                            `policy "b": node_selector: the value "a b"`,
		"tolerations: [{value: a}]":                             `policy "b": tolerations: a toleration has no key`,
		"a: b: c":                                               "this is not valid YAML",
		"patch: text":                                           `policy "b": patch: must be a mapping`,
		"patch: {spec: {hostNetwrk: true}}":                     `policy "b": patch.spec.hostNetwrk: Kubernetes has no such key; did you mean "hostNetwork"?`,
		"patch: {spec: {volumes: [{emptyDir: {}}]}}":            `policy "b": patch.spec.volumes[0]: entries of this list are merged by "name"`,
		"patch: {spec: {overhead: {cpu: much}}}":                `policy "b": patch.spec.overhead.cpu: quantities must`,
		"patch: {spec: {$patch: sideways}}":                     `policy "b": patch: cannot be applied`,
		"patch: {metadata: {namespace: other}}":                 `policy "b": patch: changes the pod's name, namespace`,
		"patch: {spec: {restartPolicy: Always}}":                `policy "b": patch: changes the pod's name, namespace or restartPolicy`,
		"patch: {spec: {containers: ~}}":                        `policy "b": patch: removes the container of a step`,
	} {
		_, err := Parse("p.yml", []byte(second(written)))
		if err == nil || !strings.HasPrefix(err.Error(), "p.yml:5: "+want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%s: got %v, want only %s", written, err, want)
		}
	}
}

func TestDoubtfulKeysAreWarnings(t *testing.T) {
	for written, want := range map[string]string{
		"resources: {requests: {cpu: 100}}":                     `is read as "request"`,
		"resources: {request: {cpu: 2}}":                        "2000",
		"resources: {learn: always}":                            "off, show or apply",
		"metadata: {annotations: {team: 'x-${TEAM:-hunter2}'}}": "metadata.annotations.team: ${TEAM} stays as it is written",
		"patch: {spec: {schedulerName: '${S}', containers: [{name: a, image: b, args: ['${HOME}']}]}}": "${S} stays",
	} {
		got := mustParse(t, second(written))[1].Warnings
		if len(got) != 1 || got[0].Line != 5 || !strings.Contains(got[0].Text, want) {
			t.Errorf("%s: got %v, want one warning with %s", written, got, want)
		}
	}
}

func TestWhatWouldLetALooserRuleApplyIsAnError(t *testing.T) {
	for written, want := range map[string]string{
		"match: {repos: [acme/*]}":                `match.repos: unknown key; did you mean "repo"?`,
		"match: {repos: &anchored [acme/*]}":      "match.repos: unknown key",
		"match: {event: push, Repo: acme/*}":      "match.Repo: unknown key",
		"match: {repo: {includes: [acme/*]}}":     `did you mean "include"?`,
		"match: {repo: {include: acme/*}}":        "must be a list",
		"match: {repo: [{include: [acme/*]}]}":    "without a dash",
		"match: {repo: {exclude: [[other/*]]}}":   "without a dash",
		"match: {status: failure}":                "match.status: unknown key",
		"match:":                                  "must be a mapping",
		"match: {repo: }":                         "is empty",
		"match: {repo: []}":                       "is empty",
		"match: {repo: {include: , exclude: []}}": "is empty",
		"match: {fork: }":                         "is empty",
		"match: {fork: maybe}":                    "match.fork",
		"match: {forks: true}":                    `did you mean "fork"?`,
		"match: {event: pull-request}":            "Drone has only push, pull_request",
		"match: {event: {exclude: [pr]}}":         `no build can match "pr"`,
		"match: {action: open}":                   "opened",
		"match: {repo: '*'}":                      "the owner and the name",
		"match: {repo: 'a/b,c/d'}":                "as a list",
		"match: {ref: main}":                      "a whole ref",
		"match: {repo: ['!acme/app']}":            "under exclude",
		"match: {branch: '[a'}":                   "close each [",
		"match: {repo: ['${ORG}/*']}":             "nothing is substituted",
		"matches: &m {repo: acme/*}":              `under "match:"`,
		"when: {repo: acme/*}":                    `under "match:"`,
		"repo: acme/*":                            "outside match",
		"fork: true":                              "outside match",
		"branches: [main]":                        "unknown key",
		"conditions: {repo: acme/*}":              "unknown key",
		"metadata: {match: {repo: acme/*}}":       "metadata.match: unknown key",
		"service_account_name: a":                 `did you mean "service_account"?`,
		"resources: {limit: {memroy: 1GiB}}":      `did you mean "memory"?`,
		"resources: {maximum: {cpu: 1000}}":       "unknown key",
		"metadata: {namespace: a, namespace: b}":  "keep one",
		"kind: pipeline":                          `write "kind: policy"`,
	} {
		_, err := Parse("p.yml", []byte(second(written)))
		if got := fmt.Sprint(err); !strings.HasPrefix(got, "p.yml:5: ") || !strings.Contains(got, want) || strings.Contains(got, "\n") {
			t.Errorf("%s: got %v, want one fault with %s", written, err, want)
		}
	}
}

func TestEveryPatternThatABuildCanMatchIsRead(t *testing.T) {
	mustParse(t, `match: {event: ['pull_*', '{push,tag}'], repo: ['**', '{a,b}/*'], ref: [refs/tags/*, '**'], target: west europe, action: create}`)
}

func TestConditionsMayBeSharedThroughAnAnchor(t *testing.T) {
	for _, written := range []string{
		"x-match: &ours {repo: [acme/*]}\nmatch: {<<: *ours, event: push}",
		"shared: &ours {repo: [acme/*]}\nmatch: *ours",
		"repos: &ours [acme/*]\nmatch: {repo: *ours}",
	} {
		p := mustParse(t, "name: a\n"+written)
		wantEqual(t, p[0], Select(p, manifest.Match{Repo: "acme/app", Event: "push"}, false))
	}
}

func TestALabelNamedLikeAConditionIsNoStrayCondition(t *testing.T) {
	p := mustParse(t, "name: a\nnode_selector: {target: builds, match: a}\nmetadata: {labels: {repo: a}}")
	wantEqual(t, p[0], Select(p, manifest.Match{Repo: "acme/app"}, false))
}

func TestAPolicyThatCanNeverApplyIsAnError(t *testing.T) {
	_, err := Parse("p.yml", []byte("name: default\n---\nname: b\nmatch: {fork: true}\n"))
	wantEqual(t, `p.yml:3: policy "b": never applies, because the policy on line 1 matches every build; move that one to the end`, fmt.Sprint(err))
}

func TestAPatchMergesIntoACopyAndKeepsTheOrderOfContainers(t *testing.T) {
	p := mustParse(t, `
patch:
  metadata:
    labels: {added: 1, removed: null}
  spec:
    containers:
    - {name: sidecar, image: proxy}
    - {name: test, workingDir: /b}
    - {name: clone, workingDir: /a}
    volumes:
    - {name: old, $patch: delete}
`)[0]
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"kept": "a", "removed": "a"}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "clone", Image: "git"}, {Name: "build"}, {Name: "test"}},
			Volumes:    []corev1.Volume{{Name: "old"}, {Name: "kept"}},
		},
	}
	before := pod.DeepCopy()
	got, err := p.PatchPod(pod)
	wantEqual(t, nil, err)
	wantEqual(t, before, pod)
	wantEqual(t, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "a", Labels: map[string]string{"kept": "a", "added": "1"}},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{
				{Name: "clone", Image: "git", WorkingDir: "/a"}, {Name: "build"}, {Name: "test", WorkingDir: "/b"}, {Name: "sidecar", Image: "proxy"},
			},
			Volumes: []corev1.Volume{{Name: "kept"}},
		},
	}, got)
}

func TestWithoutAPatchThePodIsUnchanged(t *testing.T) {
	pod := new(corev1.Pod)
	if got, err := new(Policy).PatchPod(pod); got != pod || err != nil {
		t.Errorf("got %v, %v; want the same pod", got, err)
	}
}
