package charts

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

func TestAnAddressAndASecretAreEnough(t *testing.T) {
	r := render(t, required)
	equal(t, "objects", r.keys(""), []string{
		"ConfigMap drone/" + name, "Deployment drone/" + name,
		"Role default/" + name, "Role default/" + name + "-history", "Role default/" + name + "-leases",
		"RoleBinding default/" + name, "RoleBinding default/" + name + "-history", "RoleBinding default/" + name + "-leases",
		"Service drone/" + name, "ServiceAccount drone/" + name,
	})
	equal(t, "settings", r.settings(t), map[string]string{
		"DRONE_RPC_PROTO":                          "https",
		"DRONE_RPC_HOST":                           "drone.example.com",
		"DRONE_NAMESPACE_DEFAULT":                  "default",
		"DRONE_PRUNE_NAMESPACES":                   "default",
		"DRONE_RUNNER_SERVICE_ACCOUNT":             "drone/" + name,
		"DRONE_RUNNER_DRAIN_TIMEOUT":               "20s",
		"DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE": "1GiB",
	})
	env := r.pod(t).Spec.Containers[0].Env
	secret := env[0].ValueFrom.SecretKeyRef
	equal(t, "the secret", env[0].Name+" "+secret.Name+" "+secret.Key, "DRONE_RPC_SECRET drone-rpc DRONE_RPC_SECRET")
	equal(t, "the name", env[1].Name+" "+env[1].ValueFrom.FieldRef.FieldPath, "DRONE_RUNNER_NAME metadata.name")
}

// loaded gives the settings and the policies of a release, as its runner reads them.
func loaded(t *testing.T, values string, flags ...string) *config.Config {
	t.Helper()
	r := render(t, required+values, flags...)
	settings := r.settings(t)
	if settings["DRONE_POLICY_FILE"] != "" {
		settings["DRONE_POLICY_FILE"] = filepath.Join(t.TempDir(), "policy.yml")
		file := object[corev1.ConfigMap](t, r, "ConfigMap drone/"+name+"-policy").Data["policy.yml"]
		check(t, os.WriteFile(settings["DRONE_POLICY_FILE"], []byte(file), 0o600))
	}
	for _, variable := range config.Variables() {
		t.Setenv(variable, settings[variable])
		delete(settings, variable)
	}
	equal(t, "variables that the runner does not know", settings, map[string]string{})
	cfg, err := config.Load()
	check(t, err)
	return cfg
}

func TestLearningIsSetHoweverHelmReadsTheWord(t *testing.T) {
	for values, want := range map[string]sizing.Learn{
		"": sizing.Apply, "learn: null": sizing.Apply, "learn: show": sizing.Show, "learn: off": sizing.Off, "learn: 'off'": sizing.Off,
		"learn: apply\nenv: {DRONE_RESOURCE_LEARN: off}": sizing.Off,
	} {
		equal(t, values, loaded(t, values).Resources.Learn, want)
	}
	equal(t, "in a policy", loaded(t, "policies: [{resources: {learn: off}}]").Policies[0].Resources.Learn, sizing.Off)
}

func TestCoresStayCoresWhereHelmDropsTheDecimalPoint(t *testing.T) {
	cfg := loaded(t, `env: {DRONE_RESOURCE_LIMIT_CPU: 4.0, DRONE_RESOURCE_MAX_REQUEST_CPU: 1.5, DRONE_RESOURCE_REQUEST_CPU: 250, DRONE_RESOURCE_MIN_REQUEST_CPU: 2}
policies: [{resources: {limit: {cpu: 4.0}, max_request: {cpu: 2.0}, defaults: [{image: golang, request: {cpu: 1.0}}]}}]`)
	runner, policy := cfg.Resources, cfg.Policies[0].Resources
	equal(t, "the runner's", []int64{runner.Limit().CPU, runner.Maximum().CPU, runner.Total().CPU, runner.Minimum().CPU}, []int64{4000, 1500, 250, 2})
	equal(t, "the policy's", []int64{policy.Limit.CPU, policy.MaxRequest.CPU, policy.DefaultFor("golang").CPU}, []int64{4000, 2000, 1000})
	equal(t, "warnings", strings.Join(cfg.Warnings(), "\n"), "")
}

func TestAnHeirInAListCanClearAValue(t *testing.T) {
	cfg := loaded(t, "policies: [{name: default, service_account: a, priority_class: b}, {extends: default, match: {repo: a/*}, service_account: null}]")
	equal(t, "the heir", cfg.Policies[1].ServiceAccount+"/"+cfg.Policies[1].Controls.PriorityClass, "/b")
}

func TestTheRunnerReadsTheChartsSettingsWithoutAWarning(t *testing.T) {
	cfg := loaded(t, "rbac: {buildNamespaces: [a, b]}")
	equal(t, "warnings", strings.Join(cfg.Warnings(), "\n"), "")
	equal(t, "namespaces", cfg.BuildNamespaces(), []string{"a", "b"})
	equal(t, "knows its account", cfg.Runner.ServiceAccount.Is("drone", name), true)
}

func TestTheAddressMayBeTypedLoosely(t *testing.T) {
	settings := render(t, "rpc: {url: ' HTTP://drone.ci:8080/ ', existingSecret: s}").settings(t)
	equal(t, "address", settings["DRONE_RPC_PROTO"]+" "+settings["DRONE_RPC_HOST"], "http drone.ci:8080")
}

func TestBadValuesNameTheCure(t *testing.T) {
	for values, want := range map[string]string{
		"{}":                       "--set rpc.url=",
		"rpc: {existingSecret: s}": "--set rpc.url=",
		"rpc: {existingSecret: s}\nextraSecretNamesForEnvFrom: [tokens]": "--set rpc.url=",
		"rpc: {url: 'http://d'}":                                                              "--set rpc.existingSecret=",
		"rpc: {url: drone.example.com, existingSecret: s}":                                    "such as https://drone.example.com",
		required + "env: {DRONE_RPC_HOST: other}":                                             "Keep one of them",
		required + "env: {DRONE_RUNNER_DRAIN_TIMEOUT: soon}":                                  "Write it as 90s",
		required + "env: {DRONE_SERVER_PORT: http}":                                           "such as :3000",
		required + "env: {DRONE_RUNNER_LABELS: {a: b}}":                                       "DRONE_RUNNER_LABELS",
		required + "env: {DRONE_RUNNER_DRAIN_TIMEOUT: 1m}\nterminationGracePeriodSeconds: 60": "the runner needs 75",
		required + "image: {repository: drone/drone-runner-kube}":                             "the old runner's image",
		required + "ingress: {enabled: true}":                                                 "ingress.hosts is required",
		required + "learn: on":                                                                "learn",
		required + "replicas: 2":                                                              "replicas",
		required + "rbac: {buildNamespaces: [Builds]}":                                        "buildNamespaces",
	} {
		if _, err := template(t, values); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\ngot %v, want an error with %q", values, err, want)
		}
	}
}

func TestValuesOfDronesChartKeepTheirMeaning(t *testing.T) {
	r := render(t, read(t, "testdata/drone-chart-values.yaml"))
	equal(t, "settings", r.settings(t), map[string]string{
		"DRONE_RPC_HOST":                           "drone",
		"DRONE_DEBUG":                              "true",
		"DRONE_RUNNER_CAPACITY":                    "8",
		"DRONE_RESOURCE_REQUEST_MEMORY":            "104857600",
		"DRONE_SECRET_PLUGIN_ENDPOINT":             "http://drone-kubernetes-secrets:3000",
		"DRONE_NAMESPACE_DEFAULT":                  "default",
		"DRONE_PRUNE_NAMESPACES":                   "ci,default",
		"DRONE_RUNNER_SERVICE_ACCOUNT":             "drone/" + name,
		"DRONE_RUNNER_DRAIN_TIMEOUT":               "3585s",
		"DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE": "1GiB",
	})
	equal(t, "roles", r.keys("Role "), []string{"Role ci/" + name, "Role default/" + name, "Role default/" + name + "-history", "Role default/" + name + "-leases"})

	pod := r.pod(t)
	runner := pod.Spec.Containers[0]
	equal(t, "the last source, which wins", runner.EnvFrom[len(runner.EnvFrom)-1].SecretRef.Name, "my-drone-secrets")
	equal(t, "requests, which could exceed these limits", len(runner.Resources.Requests), 0)
	equal(t, "mount", runner.VolumeMounts[0].MountPath+" "+pod.Spec.Volumes[0].ConfigMap.Name, "/rules my-rules")
	equal(t, "annotation", pod.Annotations["team"], "platform")
	equal(t, "host", object[networkingv1.Ingress](t, r, "Ingress drone/"+name).Spec.Rules[0].Host, "runner.example.com")
	equal(t, "labels, as the selector cannot change", pod.Labels, map[string]string{
		"app.kubernetes.io/name": chart, "app.kubernetes.io/instance": "r", "app.kubernetes.io/component": chart,
	})
}

func TestSecretVariablesAppearOnlyInASecret(t *testing.T) {
	r := render(t, "env: {DRONE_RPC_SECRET: hunter2, DRONE_UI_PASSWORD: hunter2, DRONE_RUNNER_SECRETS: 'a:hunter2', DRONE_ENV_PLUGIN_TOKEN: hunter2}")
	for key, text := range r {
		if strings.Contains(text, "hunter2") {
			t.Errorf("%s shows a secret", key)
		}
	}
	source := r.pod(t).Spec.Containers[0].EnvFrom[1].SecretRef.Name
	data := object[corev1.Secret](t, r, "Secret drone/"+source).Data
	equal(t, "keys", len(data), 4)
	equal(t, "value", string(data["DRONE_RPC_SECRET"]), "hunter2")
}

func TestEnvWinsOverWhatTheChartDerivesUnlessBlank(t *testing.T) {
	r := render(t, required+"env: {DRONE_RUNNER_NAME: mine, DRONE_PRUNE_NAMESPACES: x, DRONE_SERVER_PORT: ':8080', DRONE_NAMESPACE_DEFAULT: ''}")
	runner := r.pod(t).Spec.Containers[0]
	equal(t, "the pod's name is set too", slices.ContainsFunc(runner.Env, func(v corev1.EnvVar) bool { return v.Name == "DRONE_RUNNER_NAME" }), false)
	equal(t, "pruned", r.settings(t)["DRONE_PRUNE_NAMESPACES"], "x")
	equal(t, "namespace", r.settings(t)["DRONE_NAMESPACE_DEFAULT"], "default")
	equal(t, "port", runner.Ports[0].ContainerPort, 8080)
}

func TestPoliciesReachTheRunnerAsAListOrAsText(t *testing.T) {
	const list = "policies: [{name: big, match: {repo: [octocat/*]}}, {name: default, resources: {limit: {memory: 8589934592}}}]\n"
	const text = "policies: |\n  name: big\n  match: {repo: [octocat/*]}\n  ---\n  name: default\n  resources: {limit: {memory: 8GiB}}\n"
	for _, values := range []string{list, text, list + "env: {DRONE_POLICY_FILE: /policy.yaml}"} {
		r := render(t, required+values)
		pod := r.pod(t).Spec
		mount := pod.Containers[0].VolumeMounts[0]
		equal(t, "path", mount.MountPath, r.settings(t)["DRONE_POLICY_FILE"])
		file := object[corev1.ConfigMap](t, r, "ConfigMap drone/"+pod.Volumes[0].ConfigMap.Name).Data[mount.SubPath]
		policies, err := policy.Parse(mount.MountPath, []byte(file))
		check(t, err)
		if len(policies) != 2 || policies[0].Name != "big" || policies[1].Resources.Limit.Memory != 8<<30 {
			t.Errorf("%s gave the file:\n%s", values, file)
		}
	}
}
