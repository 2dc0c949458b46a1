package pipeline

import (
	"os"
	"testing"
	"time"

	"github.com/drone/runner-go/manifest"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

func fullText(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/full.yml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestEveryKeyIsRead(t *testing.T) {
	p := mustLoad(t, fullText(t))
	wantEqual(t, nil, p.Lint())
	wantEqual(t, &Pipeline{
		Type: Kubernetes,
		Name: "default", Concurrency: 2, Node: map[string]string{"pool": "large"},
		Trigger:   manifest.Conditions{Branch: manifest.Condition{Include: []string{"main"}}, Event: manifest.Condition{Exclude: []string{"tag"}}},
		Clone:     Clone{Depth: 5, Retries: 2, SkipVerify: true, Trace: true, Resources: Resources{Requests: quantity.Amounts{CPU: 200}}},
		Platform:  manifest.Platform{OS: "linux", Arch: "arm64"},
		Resources: Resources{Requests: quantity.Amounts{CPU: 1500, Storage: 1 << 30}}, Reserve: sizing.Peak,
		Environment: map[string]string{"CGO_ENABLED": "0"}, PullSecrets: []string{"registry"}, Workspace: "/src",
		Metadata: Metadata{Namespace: "ci", Labels: map[string]string{"team": "a"}, Annotations: map[string]string{"note": "b"}},
		NodeName: "node-1", NodeSelector: map[string]string{"disk": "ssd"}, ServiceAccount: "builder",
		Tolerations: []corev1.Toleration{
			{Key: "ci", Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(30))},
			{Key: "spot", Value: "true", TolerationSeconds: new(int64(5))},
		},
		DNSConfig: &corev1.PodDNSConfig{
			Nameservers: []string{"192.0.2.1"}, Searches: []string{"example.com"},
			Options: []corev1.PodDNSConfigOption{{Name: "ndots", Value: new("2")}, {Name: "edns0"}},
		},
		HostAliases: []corev1.HostAlias{{IP: "192.0.2.2", Hostnames: []string{"git"}}},
		Controls:    Controls{PriorityClass: "low"},
		Volumes: []*Volume{
			{Name: "tmp", Temp: &TempVolume{Memory: true, SizeLimit: 64 << 20}},
			{Name: "node", Host: &HostVolume{Path: "/mnt"}},
			{Name: "cache", Claim: &ClaimVolume{Name: "cache", ReadOnly: true}},
			{Name: "config", ConfigMap: &ObjectVolume{Name: "config", DefaultMode: new(int32(0o644))}},
			{Name: "keys", Secret: &ObjectVolume{Name: "keys", Optional: true}},
		},
		Services: []*Step{{
			Name: "db", Image: "postgres", Detach: true, Entrypoint: []string{"postgres"}, Command: []string{"-p", "5433"},
			Ready: &Ready{Port: 5433, Timeout: 30 * time.Second},
		}},
		Steps: []*Step{{
			Name: "Test / all 🚀", Image: "golang", Pull: corev1.PullIfNotPresent, Shell: "sh", WorkingDir: "/src/app",
			Commands: []string{"go vet", "go test \\\n  ./...\n"}, DependsOn: []string{"clone", "db"},
			When: manifest.Conditions{Status: manifest.Condition{Include: []string{"success", "failure"}}}, Failure: FailureFast,
			Environment: map[string]Value{"TOKEN": {Secret: "token"}}, Settings: map[string]Value{"PLUGIN_TAGS": {Text: "a,b"}},
			LayerCache: new(false), Privileged: true, User: new(int64(1000)), Group: new(int64(0)),
			Resources: Resources{
				Requests: quantity.Amounts{CPU: 500, Memory: 250 << 20}, Limits: quantity.Amounts{CPU: 2000, Storage: 2 << 30},
				Extended: map[corev1.ResourceName]int64{"nvidia.com/gpu": 1, "hugepages-2Mi": 4 << 20},
			},
			Volumes: []Mount{{Name: "tmp", Path: "/tmp", SubPath: "a"}},
		}},
	}, p)
}

// The wanted values are what drone-runner-kube gives for the same text.
func TestSettingsAreEncodedAsPluginsExpect(t *testing.T) {
	for written, want := range map[string]string{
		`text`: "text", `yes`: "true", `off`: "false", `"yes"`: "yes", `1.10`: "1.1", `1.0`: "1", `.5`: "0.5",
		`1e3`: "1e3", `123e456`: "123e456", `0644`: "420", `089`: "89", `0x1F`: "31", `1_000`: "1000",
		`18446744073709551615`: "18446744073709551615", `2020-01-01`: "2020-01-01", `!!str 010`: "010", `!!binary aGk=`: "hi",
		`""`: "", `[]`: "", `{}`: "{}",
		`[a, 1, 1.10, on, "on", ~, 010]`:       "a,1,1.1,true,on,,8",
		`{z: 1, a: [x, no], "<": "a&b", 3: ~}`: `{"3":null,"\u003c":"a\u0026b","a":["x",false],"z":1}`,
		`[{a: 1}, b]`:                          `[{"a":1},"b"]`,
		`{k: {from_secret: x}}`:                `{"k":{"from_secret":"x"}}`,
	} {
		got := mustLoad(t, withStep("settings:", "  dry-run: "+written)).Steps[0].Settings
		wantEqual(t, map[string]Value{"PLUGIN_DRY-RUN": {Text: want}}, got)
	}
}

func TestVariablesKeepTheirSpellingAndNullOnesAreLeftOut(t *testing.T) {
	p := mustLoad(t, withStep(`environment: {A: 1.10, B: 010, C: yes, D: ~, E: "", F: {value: x}}`, "settings: {a: ~, b: {from_secret: s}}")+"environment: {G: ~}")
	wantEqual(t, map[string]Value{"A": {Text: "1.10"}, "B": {Text: "010"}, "C": {Text: "yes"}, "E": {}, "F": {Text: "x"}}, p.Steps[0].Environment)
	wantEqual(t, map[string]Value{"PLUGIN_B": {Secret: "s"}}, p.Steps[0].Settings)
	wantEqual(t, map[string]string{"G": ""}, p.Environment)
}

func TestOlderBooleansAreUnderstood(t *testing.T) {
	for word, want := range map[string]bool{"yes": true, "On": true, "y": true, "TRUE": true, "no": false, "off": false, "": false} {
		wantEqual(t, want, mustLoad(t, withStep("detach: "+word)).Steps[0].Detach)
	}
}

func TestMergesApplyInOrderAndCombineMappings(t *testing.T) {
	p := mustLoad(t, header+`
base: &base
  image: base
  commands: [a, b]
  environment: {A: base, B: {from_secret: b}}
  when: {branch: {exclude: [x]}, event: push}
  resources: {requests: {cpu: 4, memory: 1Gi}}
other: &other {image: other, working_dir: /x}
steps:
- name: test
  image: overridden
  <<: [*base, *other]
  commands: [c]
  environment: {B: {value: own}}
  when: {branch: {include: [main]}}
  resources: {requests: {cpu: 400}}
`)
	wantEqual(t, &Step{
		Name: "test", Image: "base", WorkingDir: "/x", Commands: []string{"c"},
		Environment: map[string]Value{"A": {Text: "base"}, "B": {Text: "own"}},
		When:        manifest.Conditions{Branch: manifest.Condition{Include: []string{"main"}}, Event: manifest.Condition{Include: []string{"push"}}},
		Resources:   Resources{Requests: quantity.Amounts{CPU: 400, Memory: 1 << 30}},
	}, p.Steps[0])
	wantOne(t, p.AllWarnings(), `:13: step "test": image: the merge (<<) below overrides`)
}

func TestTheLaterOfTwoKeysWins(t *testing.T) {
	p := mustLoad(t, withStep("image: busybox"))
	wantEqual(t, "busybox", p.Steps[0].Image)
	wantOne(t, p.Warnings, ":6:", "also on line 5")
}

func TestReadinessChecksAreRead(t *testing.T) {
	for written, want := range map[string]Ready{
		"{port: 5432}":                               {Port: 5432, Timeout: 2 * time.Minute},
		"{http: {port: 80}, timeout: 1m30s}":         {HTTP: &HTTPCheck{Port: 80, Path: "/"}, Timeout: 90 * time.Second},
		"{http: {port: 80, path: up}, timeout: 0.5}": {HTTP: &HTTPCheck{Port: 80, Path: "/up"}, Timeout: time.Second / 2},
		"{command: pg_isready -q}":                   {Command: "pg_isready -q", Timeout: 2 * time.Minute},
	} {
		wantEqual(t, &want, mustLoad(t, withStep("ready: "+written)).Steps[0].Ready)
	}
}
