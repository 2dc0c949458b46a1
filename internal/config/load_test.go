package config

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func TestBlankVariablesGiveTheDefaultsThatOldSetUpsRelyOn(t *testing.T) {
	c := load(t, "DRONE_RUNNER_CAPACITY= ", "DRONE_IMAGE_CLONE=\n")
	equal(t, "words",
		[]string{c.RPC.Proto, c.UI.Realm, c.Server.Port, c.Images.Clone, c.Images.Placeholder, c.Namespace.Default, c.Tmate.Image},
		[]string{"http", "MyRealm", ":3000", "docker.io/drone/git:latest", "docker.io/drone/placeholder:1", "default", "docker.io/drone/drone-runner-docker:1"})
	equal(t, "capacity", c.Runner.Capacity, 100)
	equal(t, "start timeout", c.Engine.StartTimeout, seconds(480))
	equal(t, "stage total", c.Resources.Total(), quantity.Amounts{CPU: 100, Memory: 100 << 20})
	equal(t, "minimum", c.Resources.Minimum(), quantity.Amounts{CPU: 1, Memory: 4 << 20})
	equal(t, "tmate is on, the dashboard off, and the runner named", []bool{c.Tmate.Enabled, c.UI.Disable, c.Runner.Name != ""}, []bool{true, true, true})
}

func TestAPasswordTurnsTheDashboardOn(t *testing.T) {
	equal(t, "disabled", load(t, "DRONE_UI_PASSWORD=pass").UI.Disable, false)
}

func TestTheServersHostMayBeGivenAsAURL(t *testing.T) {
	equal(t, "server", load(t, "DRONE_RPC_HOST=https://drone.example.com/").RPC, RPC{Proto: "https", Host: "drone.example.com"})
}

func TestTheLinkToAServiceNamedDroneServerIsNoPortToListenOn(t *testing.T) {
	equal(t, "port", load(t, "DRONE_SERVER_PORT=tcp://10.96.0.7:80").Server.Port, ":3000")
}

func TestTheOlderNamesOfTheRegistryExtensionWin(t *testing.T) {
	x := load(t, "DRONE_REGISTRY_PLUGIN_ENDPOINT=http://new", "DRONE_REGISTRY_ENDPOINT=http://old", "DRONE_REGISTRY_PLUGIN_TOKEN=new", "DRONE_REGISTRY_SECRET=old").Extensions
	equal(t, "endpoint and token", x.RegistryEndpoint+" "+x.RegistryToken, "http://old old")
}

func TestABadValueNamesItsVariableAndTheCure(t *testing.T) {
	for entry, cure := range map[string]string{
		"DRONE_DEBUG=maybe":                       "neither true nor false",
		"DRONE_RUNNER_CAPACITY=ten":               "whole number",
		"DRONE_RUNNER_CAPACITY=0":                 "the least is 1",
		"DRONE_KUBE_CLIENT_QPS=fast":              "such as 10",
		"DRONE_ENGINE_LEASE=1":                    "the least is 3s",
		"DRONE_ENGINE_KEEP_FAILED=-1h":            "such as 1m30s",
		"DRONE_ENGINE_START=gate":                 "auto, late",
		"DRONE_RUNNER_PLATFORMS=linux/x86_64":     "linux/amd64,linux/arm64",
		"DRONE_RUNNER_PLATFORMS=,":                "names no platform",
		"DRONE_IMAGE_PULL_DEFAULT=sometimes":      "always, if-not-exists or never",
		"DRONE_LOG_FORMAT=xml":                    "text, json",
		"DRONE_RPC_PROTO=ftp":                     "http, https",
		"DRONE_SERVER_PORT=web":                   "such as :3000",
		"DRONE_RESOURCE_REQUEST_CPU=1 core":       "500",
		"DRONE_RESOURCE_LIMIT_MEMORY=-1GiB":       "MiB",
		"DRONE_RESOURCE_RESERVE=most":             "peak",
		"DRONE_LIMIT_REPOS=octocat/[":             "such as octocat/*",
		"DRONE_NAMESPACE_DEFAULT=Builds":          "lower-case",
		"DRONE_SERVICE_ACCOUNT_DEFAULT=a/b":       "lower-case",
		"DRONE_PRUNE_NAMESPACES=a b":              "lower-case",
		"DRONE_NAMESPACE_RULES=prod":              "key:value",
		"DRONE_LABELS_DEFAULT=team:core team":     `"core team"`,
		"DRONE_ANNOTATIONS_DEFAULT=a b:c":         "example.com/team",
		"DRONE_RUNNER_VOLUMES=/certs::ro":         "/host/path:/container/path",
		"DRONE_RUNNER_SERVICE_ACCOUNT=a/b/c":      "namespace/name",
		"DRONE_POD_SECURITY=baseline":             "write restricted",
		"DRONE_POD_ALLOWED_CONTROLS=affinities":   "affinity",
		"DRONE_POD_SECURITY_CONTEXT=runAsUsr: 1":  "runAsUser",
		"DRONE_POD_WORKSPACE_VOLUME={}":           "size: 50GiB",
		"DRONE_POLICY_FILE=/absent.yml":           "/absent.yml",
		"DRONE_RUNNER_ENV_FILE=/absent.env":       "/absent.env",
		"DRONE_NAMESPACE_RULES_FILE=/absent.yml":  "/absent.yml",
		"DRONE_SECRET_PLUGIN_ENDPOINT=vault:3000": "http://",
	} {
		t.Run(entry, func(t *testing.T) {
			name, _, _ := strings.Cut(entry, "=")
			mentions(t, " "+strings.ReplaceAll(refusal(t, entry), "(", " "), " "+name, cure)
		})
	}
}

func TestNoErrorShowsASecret(t *testing.T) {
	for _, entry := range []string{
		"DRONE_RUNNER_SECRETS=token=hunter2",
		"DRONE_RUNNER_SECRETS=token:a,hunter2",
		"DRONE_ENV_PLUGIN_ENDPOINT=user:hunter2@host",
		"DRONE_RUNNER_ENV_FILE=" + write(t, "TOKEN=\"hunter2\n"),
	} {
		if message := refusal(t, entry); strings.Contains(message, "hunter2") {
			t.Errorf("the error shows the secret: %s", message)
		}
	}
}

func TestOnlyWhatTalksToTheServerNeedsItsAddressAndSecret(t *testing.T) {
	err := load(t).RequireServer()
	if err == nil {
		t.Fatal("no server is needed")
	}
	mentions(t, err.Error(), "DRONE_RPC_HOST is not set", "DRONE_RPC_SECRET is not set")
	equal(t, "with both", load(t, "DRONE_RPC_HOST=a", "DRONE_RPC_SECRET=b").RequireServer(), nil)
}

func TestTheOperatorIsWarnedOfDoubtfulSettings(t *testing.T) {
	c := load(t, "DRONE_RESOURCE_LIMIT_CPU=12", "DRONE_SERVER_ACME=true", "DRONE_NAMESPACE_RULES=prod-*:a/b", "DRONE_POLICY_FILE="+write(t, "name: default\nresources: {limits: {memory: 1GiB}}\n"))
	mentions(t, strings.Join(c.Warnings(), "\n"), "DRONE_RESOURCE_LIMIT_CPU: ", "DRONE_SERVER_ACME", `"prod-*" protects nothing`, `is read as "limit"`, "DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE")
	equal(t, "with storage reserved", load(t, "DRONE_RESOURCE_MIN_REQUEST_CPU=2", "DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE=1GiB").Warnings(), nil)
}

func TestBuildsAreLookedForWhereverTheSettingsSendThem(t *testing.T) {
	policy := "DRONE_POLICY_FILE=" + write(t, "name: default\nmetadata: {namespace: policed}\n")
	equal(t, "named", load(t, policy, "DRONE_NAMESPACE_RULES=ruled:a/*,*:a/*", "DRONE_PRUNE_NAMESPACES=added,default").BuildNamespaces(), []string{"added", "default", "policed", "ruled"})
	equal(t, "all", load(t, "DRONE_PRUNE_NAMESPACES=*").BuildNamespaces(), []string{""})
	equal(t, "one for each stage", load(t, "DRONE_NAMESPACE_DEFAULT=drone-").BuildNamespaces(), []string{""})
}

func TestTheRunnerLearnsItsAccountFromItsToken(t *testing.T) {
	token := func(claims string) string {
		return write(t, "header."+base64.RawURLEncoding.EncodeToString([]byte(claims))+".signature")
	}
	equal(t, "a service account", accountOfToken(token(`{"sub":"system:serviceaccount:drone:runner"}`)), Account{"drone", "runner"})
	for _, path := range []string{token(`{"sub":"admin"}`), token("{"), write(t, "opaque"), "/absent"} {
		equal(t, path, accountOfToken(path), Account{})
	}
}
