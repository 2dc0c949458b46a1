package config

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// A reading is a variable's text, the setting that it fills, and the value wanted there.
type reading struct {
	text      string
	got, want any
}

func seconds(n int) Duration { return Duration(time.Duration(n) * time.Second) }

func serverReadings(c *Config) map[string]reading {
	return map[string]reading{
		"DRONE_DEBUG":              {"true", c.Debug, true},
		"DRONE_TRACE":              {"1", c.Trace, true},
		"DRONE_LOG_FORMAT":         {"JSON", c.LogFormat, "json"},
		"DRONE_RPC_PROTO":          {"https", c.RPC.Proto, "https"},
		"DRONE_RPC_HOST":           {"drone.example.com:8443", c.RPC.Host, "drone.example.com:8443"},
		"DRONE_RPC_SECRET":         {"secret\n", c.RPC.Secret, "secret"},
		"DRONE_RPC_SKIP_VERIFY":    {"True", c.RPC.SkipVerify, true},
		"DRONE_RPC_DUMP_HTTP":      {"true", c.RPC.Dump, true},
		"DRONE_RPC_DUMP_HTTP_BODY": {"true", c.RPC.DumpBody, true},
		"DRONE_UI_DISABLE":         {"true", c.UI.Disable, true},
		"DRONE_UI_USERNAME":        {"root", c.UI.Username, "root"},
		"DRONE_UI_PASSWORD":        {"pass", c.UI.Password, "pass"},
		"DRONE_UI_REALM":           {"Runner", c.UI.Realm, "Runner"},
		"DRONE_SERVER_PORT":        {"8080", c.Server.Port, ":8080"},
		"DRONE_SERVER_PROTO":       {"https", c.Server.Proto, "https"},
		"DRONE_SERVER_HOST":        {"runner.example.com", c.Server.Host, "runner.example.com"},
		"DRONE_SERVER_ACME":        {"true", c.Server.Acme, true},
		"DRONE_LIMIT_REPOS":        {"octocat/*, a/b", c.Limit.Repos, List{"octocat/*", "a/b"}},
		"DRONE_LIMIT_EVENTS":       {"push,tag,", c.Limit.Events, List{"push", "tag"}},
		"DRONE_LIMIT_TRUSTED":      {"true", c.Limit.Trusted, true},
	}
}

func runnerReadings(c *Config) map[string]reading {
	r, e := c.Runner, c.Engine
	return map[string]reading{
		"DRONE_RUNNER_NAME":                {"east", r.Name, "east"},
		"DRONE_RUNNER_CAPACITY":            {"7", r.Capacity, 7},
		"DRONE_RUNNER_MAX_WAITING":         {"9", r.MaxWaiting, 9},
		"DRONE_RUNNER_MAX_PROCS":           {"2", r.MaxProcs, 2},
		"DRONE_RUNNER_LABELS":              {"gpu:yes, zone: a", r.Labels, Map{"gpu": "yes", "zone": "a"}},
		"DRONE_RUNNER_TYPES":               {"Docker, kubernetes,docker,", r.Types, pipeline.Types{pipeline.Docker, pipeline.Kubernetes}},
		"DRONE_RUNNER_PLATFORMS":           {"Linux/ARM64, linux/arm/v7,linux/arm64,", r.Platforms, Platforms{{"linux", "arm64", ""}, {"linux", "arm", "v7"}}},
		"DRONE_RUNNER_DRAIN_TIMEOUT":       {"5m", r.DrainTimeout, seconds(300)},
		"DRONE_RUNNER_ENVIRON":             {"CACHE:http://cache:8080/a,EMPTY:", r.Environ, Map{"CACHE": "http://cache:8080/a", "EMPTY": ""}},
		"DRONE_RUNNER_ENV_FILE":            {os.DevNull, r.EnvFile, os.DevNull},
		"DRONE_RUNNER_SECRETS":             {"login:user:pass", r.Secrets, Map{"login": "user:pass"}},
		"DRONE_RUNNER_VOLUMES":             {"/certs:/etc/certs:ro,/a:/b", r.Volumes, Map{"/certs": "/etc/certs:ro", "/a": "/b"}},
		"DRONE_RUNNER_PRIVILEGED_IMAGES":   {"example.com/dind", r.PrivilegedImages, List{"example.com/dind"}},
		"DRONE_RUNNER_SERVICE_ACCOUNT":     {"drone/runner", r.ServiceAccount, Account{"drone", "runner"}},
		"DRONE_FLAG_ENABLE_CARDS":          {"false", r.Cards, false},
		"DRONE_RUNNER_PRIVILEGED_BUILTINS": {"false", r.PrivilegedBuiltins, new(false)},
		"DRONE_POD_ASSIGNED_IDS":           {"true", c.Pod.AssignedIDs, true},
		"DRONE_NETRC_CLONE_ONLY":           {"true", r.NetrcCloneOnly, true},
		"DRONE_KUBERNETES_CONFIG":          {"/kube/config", c.Kubernetes.Config, "/kube/config"},
		"DRONE_KUBE_CLIENT_QPS":            {"12.5", c.Kubernetes.QPS, float32(12.5)},
		"DRONE_KUBE_CLIENT_BURST":          {"30", c.Kubernetes.Burst, 30},
		"DRONE_ENGINE_START":               {"late", e.Start, StartLate},
		"DRONE_ENGINE_NODE_GRACE":          {"1m30s", e.NodeGrace, seconds(90)},
		"DRONE_ENGINE_POD_RETRIES":         {"0", e.PodRetries, 0},
		"DRONE_ENGINE_MAX_RERUNS":          {"1", e.MaxReruns, 1},
		"DRONE_ENGINE_PROTECT_PODS":        {"false", e.ProtectPods, false},
		"DRONE_ENGINE_MAX_RETRIES":         {"2", e.MaxRetries, 2},
		"DRONE_ENGINE_KEEP_FAILED":         {"1h", e.KeepFailed, seconds(3600)},
		"DRONE_ENGINE_LEASE":               {"10", e.Lease, seconds(10)},
		"DRONE_ENGINE_MEASURE":             {"false", e.Measure, false},
		"DRONE_PRUNE_NAMESPACES":           {"a,b", c.Prune.Namespaces, List{"a", "b"}},
		"DRONE_PRUNE_INTERVAL":             {"5s", c.Prune.Interval, seconds(5)},

		"DRONE_ENGINE_CONTAINER_START_TIMEOUT":         {"600", e.StartTimeout, seconds(600)},
		"DRONE_ENGINE_CONTAINER_TIME_TO_WAIT_FOR_LOGS": {"5", e.WaitForLogs, "5"},
	}
}

func sizeReadings(c *Config) map[string]reading {
	r := c.Resources
	return map[string]reading{
		"DRONE_RESOURCE_REQUEST_CPU":                   {"200m", r.Total().CPU, int64(200)},
		"DRONE_RESOURCE_REQUEST_MEMORY":                {"1 GiB", r.Total().Memory, int64(1 << 30)},
		"DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE":     {"2Gi", r.Total().Storage, int64(2 << 30)},
		"DRONE_RESOURCE_MIN_REQUEST_CPU":               {"10", r.Minimum().CPU, int64(10)},
		"DRONE_RESOURCE_MIN_REQUEST_MEMORY":            {"200MiB", r.Minimum().Memory, int64(200 << 20)},
		"DRONE_RESOURCE_MIN_REQUEST_EPHEMERAL_STORAGE": {"1048576", r.Minimum().Storage, int64(1 << 20)},
		"DRONE_RESOURCE_MAX_REQUEST_CPU":               {"2.0", r.Maximum().CPU, int64(2000)},
		"DRONE_RESOURCE_MAX_REQUEST_MEMORY":            {"3g", r.Maximum().Memory, int64(3 << 30)},
		"DRONE_RESOURCE_MAX_REQUEST_EPHEMERAL_STORAGE": {"4GB", r.Maximum().Storage, int64(4 << 30)},
		"DRONE_RESOURCE_LIMIT_CPU":                     {"4000", r.Limit().CPU, int64(4000)},
		"DRONE_RESOURCE_LIMIT_MEMORY":                  {"5GiB", r.Limit().Memory, int64(5 << 30)},
		"DRONE_RESOURCE_LIMIT_EPHEMERAL_STORAGE":       {"6GiB", r.Limit().Storage, int64(6 << 30)},
		"DRONE_RESOURCE_RESERVE":                       {"Peak", r.Reserve, sizing.Peak},
		"DRONE_RESOURCE_LEARN":                         {"Apply", r.Learn, sizing.Apply},
		"DRONE_RESOURCE_RELEASE":                       {"false", r.Release, false},
		"DRONE_ENGINE_SHOW_USAGE":                      {"false", c.Engine.ShowUsage, false},
		"DRONE_METRICS_OWNERS":                         {"60", c.Metrics.Owners, 60},
		"DRONE_REPORT_PRICE_CPU":                       {"0.04", c.Report.CPUPrice, 0.04},
		"DRONE_REPORT_PRICE_MEMORY":                    {"0.005", c.Report.MemoryPrice, 0.005},
		"DRONE_RESOURCE_RESERVE_WAIT":                  {"0", r.ReserveWait, seconds(0)},
		"DRONE_RESOURCE_EXTENDED":                      {"nvidia.com/*", r.Extended, List{"nvidia.com/*"}},
	}
}

func extensionReadings(c *Config) map[string]reading {
	x := c.Extensions
	return map[string]reading{
		"DRONE_SECRET_PLUGIN_ENDPOINT":      {"http://vault:3000", x.SecretEndpoint, "http://vault:3000"},
		"DRONE_SECRET_PLUGIN_TOKEN":         {"key\n", x.SecretToken, "key\n"},
		"DRONE_SECRET_PLUGIN_SKIP_VERIFY":   {"true", x.SecretSkipVerify, true},
		"DRONE_REGISTRY_PLUGIN_ENDPOINT":    {"https://ecr", x.RegistryEndpoint, "https://ecr"},
		"DRONE_REGISTRY_PLUGIN_TOKEN":       {"key", x.RegistryToken, "key"},
		"DRONE_REGISTRY_PLUGIN_SKIP_VERIFY": {"true", x.RegistrySkipVerify, true},
		"DRONE_REGISTRY_ENDPOINT":           {"https://old", x.RegistryEndpoint, "https://old"},
		"DRONE_REGISTRY_SECRET":             {"old", x.RegistryToken, "old"},
		"DRONE_REGISTRY_PLUGIN_SECRET":      {"older", x.RegistryToken, "older"},
		"DRONE_ENV_PLUGIN_ENDPOINT":         {"http://env", x.EnvEndpoint, "http://env"},
		"DRONE_ENV_PLUGIN_TOKEN":            {"key", x.EnvToken, "key"},
		"DRONE_ENV_PLUGIN_SKIP_VERIFY":      {"true", x.EnvSkipVerify, true},
		"DRONE_DOCKER_CONFIG":               {"/config.json", x.DockerConfig, "/config.json"},
		"DRONE_IMAGE_CLONE":                 {"mirror/git", c.Images.Clone, "mirror/git"},
		"DRONE_IMAGE_DOCKER":                {"mirror/dind", c.Images.Docker, "mirror/dind"},
		"DRONE_IMAGE_PLACEHOLDER":           {"mirror/idle", c.Images.Placeholder, "mirror/idle"},
		"DRONE_IMAGE_PULL_DEFAULT":          {"if-not-exists", c.Images.Pull, PullPolicy(corev1.PullIfNotPresent)},
		"DRONE_TMATE_ENABLED":               {"false", c.Tmate.Enabled, false},
		"DRONE_TMATE_IMAGE":                 {"mirror/tmate", c.Tmate.Image, "mirror/tmate"},
		"DRONE_TMATE_HOST":                  {"tmate", c.Tmate.Host, "tmate"},
		"DRONE_TMATE_PORT":                  {"2200", c.Tmate.Port, "2200"},
		"DRONE_TMATE_FINGERPRINT_RSA":       {"SHA256:a", c.Tmate.RSA, "SHA256:a"},
		"DRONE_TMATE_FINGERPRINT_ED25519":   {"SHA256:b", c.Tmate.ED25519, "SHA256:b"},
	}
}

func podReadings(c *Config) map[string]reading {
	p, controls := c.Pod, c.Pod.Controls
	return map[string]reading{
		"DRONE_POLICY_FILE":                {os.DevNull, c.PolicyFile, os.DevNull},
		"DRONE_NAMESPACE_DEFAULT":          {"drone-", c.Namespace.Default, PerStage},
		"DRONE_STATE_NAMESPACE":            {"state", c.StateNamespace(), "state"},
		"DRONE_NAMESPACE_RULES":            {"prod:ops/*,prod:a/b", c.Namespace.Rules, Rules{"prod": {"ops/*", "a/b"}}},
		"DRONE_NAMESPACE_RULES_FILE":       {os.DevNull, c.Namespace.RulesFile, os.DevNull},
		"DRONE_SERVICE_ACCOUNT_DEFAULT":    {"builds", p.ServiceAccount, "builds"},
		"DRONE_NODE_SELECTOR_DEFAULT":      {"example.com/pool:ci", p.NodeSelector, Map{"example.com/pool": "ci"}},
		"DRONE_ANNOTATIONS_DEFAULT":        {"role:arn:aws:iam::1:role/ci", p.Annotations, Map{"role": "arn:aws:iam::1:role/ci"}},
		"DRONE_LABELS_DEFAULT":             {"team:core", p.Labels, Map{"team": "core"}},
		"DRONE_UNTRUSTED_SERVICE_ACCOUNTS": {"build-*", c.Untrusted.ServiceAccounts, List{"build-*"}},
		"DRONE_UNTRUSTED_NODES":            {"pool=ci", c.Untrusted.Nodes, List{"pool=ci"}},
		"DRONE_POD_SECURITY":               {"restricted", p.Security, Restricted},
		"DRONE_POD_ALLOWED_CONTROLS":       {"affinity", p.Allows("affinity"), true},
		"DRONE_POD_AFFINITY":               {`{"nodeAffinity": {}}`, controls.Affinity, &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}}},
		"DRONE_POD_TOPOLOGY_SPREAD":        {"- maxSkew: 2\n", controls.TopologySpread, []corev1.TopologySpreadConstraint{{MaxSkew: 2}}},
		"DRONE_POD_PRIORITY_CLASS":         {"low", controls.PriorityClass, "low"},
		"DRONE_POD_RUNTIME_CLASS":          {"gvisor", controls.RuntimeClass, "gvisor"},
		"DRONE_POD_SECURITY_CONTEXT":       {"fsGroup: 5", controls.PodSecurityContext, &corev1.PodSecurityContext{FSGroup: new(int64(5))}},
		"DRONE_POD_WORKSPACE_VOLUME":       {"  size: 1GiB\n  storage_class: a", controls.WorkspaceVolume, &pipeline.WorkspaceVolume{Size: 1 << 30, StorageClass: "a"}},

		"DRONE_POD_CONTAINER_SECURITY_CONTEXT":      {"{runAsUser: 5}", controls.SecurityContext, &corev1.SecurityContext{RunAsUser: new(int64(5))}},
		"DRONE_POD_AUTOMOUNT_SERVICE_ACCOUNT_TOKEN": {"false", controls.AutomountServiceAccountToken, new(false)},
	}
}

func readings(c *Config) map[string]reading {
	all := map[string]reading{}
	for _, group := range []func(*Config) map[string]reading{serverReadings, runnerReadings, sizeReadings, extensionReadings, podReadings, cacheReadings} {
		maps.Copy(all, group(c))
	}
	return all
}

func TestEachVariableFillsItsSetting(t *testing.T) {
	defaults := readings(Default())
	equal(t, "the variables tried", slices.Sorted(maps.Keys(defaults)), Variables())
	for name, r := range defaults {
		t.Run(name, func(t *testing.T) {
			// With no password the dashboard is off, whatever DRONE_UI_DISABLE says.
			read := readings(load(t, "DRONE_UI_PASSWORD=set", name+"="+r.text))[name]
			equal(t, r.text, read.got, read.want)
		})
	}
}

func TestTheReferenceHasARowForEveryVariableAndNoOther(t *testing.T) {
	reference, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	name := regexp.MustCompile(`DRONE_[A-Z0-9_]+`)
	var listed []string
	for _, firstCell := range regexp.MustCompile("(?m)^\\| `DRONE_[^|]*").FindAllString(string(reference), -1) {
		listed = append(listed, name.FindAllString(firstCell, -1)...)
	}
	slices.Sort(listed)
	equal(t, "the variables of docs/configuration.md", listed, Variables())
}

func TestAMistypedVariableIsNamedWithTheNearestRightOne(t *testing.T) {
	equal(t, "messages", Mistyped([]string{
		"DRONE_RESOURCE_REQUESTS_CPU=1", "drone_debug=1", "DRONE_GITHUB_CLIENT_SECRET=hunter2",
		"DRONE_RPC_HOST=a", "HOME=/", "DRONE_PORT=tcp://10.0.0.1:80", "DRONE_SERVICE_HOST=10.0.0.1", "DRONE_PORT_80_TCP_ADDR=10.0.0.1",
	}), []string{
		"DRONE_GITHUB_CLIENT_SECRET is not a setting of this runner",
		"DRONE_RESOURCE_REQUESTS_CPU is not a setting of this runner; did you mean DRONE_RESOURCE_REQUEST_CPU?",
		"drone_debug is not a setting of this runner; did you mean DRONE_DEBUG?",
	})
}
