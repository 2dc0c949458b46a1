// Package config holds the settings that all commands share. It reads the
// DRONE_* variables and the files that they name, and touches no network.
package config

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Config is every setting of the runner.
type Config struct {
	Debug     bool   `envconfig:"DRONE_DEBUG"`
	Trace     bool   `envconfig:"DRONE_TRACE"`
	LogFormat string `envconfig:"DRONE_LOG_FORMAT"`

	RPC        RPC
	UI         UI
	Server     Server
	Runner     Runner
	Limit      Limit
	Kubernetes Kubernetes
	Engine     Engine
	Prune      Prune
	Resources  Resources
	Extensions Extensions
	Images     Images
	Namespace  Namespace
	Pod        Pod
	Untrusted  Untrusted
	Tmate      Tmate
	Cache      Cache
	Metrics    Metrics
	Report     Report

	PolicyFile string           `envconfig:"DRONE_POLICY_FILE"`
	Policies   []*policy.Policy `ignored:"true"`
	// Proxy has the runner's own proxy variables, which steps inherit.
	Proxy map[string]string `ignored:"true"`
}

// RPC says how to reach the Drone server.
type RPC struct {
	Proto      string `envconfig:"DRONE_RPC_PROTO"`
	Host       string `envconfig:"DRONE_RPC_HOST"`
	Secret     string `envconfig:"DRONE_RPC_SECRET"`
	SkipVerify bool   `envconfig:"DRONE_RPC_SKIP_VERIFY"`
	Dump       bool   `envconfig:"DRONE_RPC_DUMP_HTTP"`
	DumpBody   bool   `envconfig:"DRONE_RPC_DUMP_HTTP_BODY"`
}

// UI configures the dashboard. Disable is also true where there is no password.
type UI struct {
	Disable  bool   `envconfig:"DRONE_UI_DISABLE"`
	Username string `envconfig:"DRONE_UI_USERNAME"`
	Password string `envconfig:"DRONE_UI_PASSWORD"`
	Realm    string `envconfig:"DRONE_UI_REALM"`
}

// Server configures the runner's own HTTP server. Only Port has an effect.
type Server struct {
	Port  string `envconfig:"DRONE_SERVER_PORT"`
	Proto string `envconfig:"DRONE_SERVER_PROTO"`
	Host  string `envconfig:"DRONE_SERVER_HOST"`
	Acme  bool   `envconfig:"DRONE_SERVER_ACME"`
}

// Runner is what this runner takes on, and what it gives to every stage.
type Runner struct {
	Name         string   `envconfig:"DRONE_RUNNER_NAME"`
	Capacity     int      `envconfig:"DRONE_RUNNER_CAPACITY"`
	MaxWaiting   int      `envconfig:"DRONE_RUNNER_MAX_WAITING"`
	MaxProcs     int      `envconfig:"DRONE_RUNNER_MAX_PROCS"`
	Labels       Map      `envconfig:"DRONE_RUNNER_LABELS"`
	DrainTimeout Duration `envconfig:"DRONE_RUNNER_DRAIN_TIMEOUT"`
	// Types is never empty.
	Types     pipeline.Types `envconfig:"DRONE_RUNNER_TYPES"`
	Platforms Platforms      `envconfig:"DRONE_RUNNER_PLATFORMS"`
	// Environ includes the variables of EnvFile.
	Environ          Map    `envconfig:"DRONE_RUNNER_ENVIRON"`
	EnvFile          string `envconfig:"DRONE_RUNNER_ENV_FILE"`
	Secrets          Map    `envconfig:"DRONE_RUNNER_SECRETS"`
	Volumes          Map    `envconfig:"DRONE_RUNNER_VOLUMES"`
	PrivilegedImages List   `envconfig:"DRONE_RUNNER_PRIVILEGED_IMAGES"`
	// PrivilegedBuiltins is nil by default: the built-in plugins are then privileged in a trusted
	// repository, and confined in any other. False allows neither.
	PrivilegedBuiltins *bool   `envconfig:"DRONE_RUNNER_PRIVILEGED_BUILTINS"`
	ServiceAccount     Account `envconfig:"DRONE_RUNNER_SERVICE_ACCOUNT"`
	NetrcCloneOnly     bool    `envconfig:"DRONE_NETRC_CLONE_ONLY"`
	Cards              bool    `envconfig:"DRONE_FLAG_ENABLE_CARDS"`
}

// Limit says which builds the runner admits.
type Limit struct {
	Repos   List `envconfig:"DRONE_LIMIT_REPOS"`
	Events  List `envconfig:"DRONE_LIMIT_EVENTS"`
	Trusted bool `envconfig:"DRONE_LIMIT_TRUSTED"`
}

// Kubernetes says how to reach the cluster. A zero QPS or Burst leaves the
// choice to the engine.
type Kubernetes struct {
	Config string  `envconfig:"DRONE_KUBERNETES_CONFIG"`
	QPS    float32 `envconfig:"DRONE_KUBE_CLIENT_QPS"`
	Burst  int     `envconfig:"DRONE_KUBE_CLIENT_BURST"`
}

// The values of Engine.Start.
const (
	StartAuto = "auto"
	StartLate = "late"
)

// Engine says how pods are run.
type Engine struct {
	Start        string   `envconfig:"DRONE_ENGINE_START"`
	StartTimeout Duration `envconfig:"DRONE_ENGINE_CONTAINER_START_TIMEOUT"`
	NodeGrace    Duration `envconfig:"DRONE_ENGINE_NODE_GRACE"`
	PodRetries   int      `envconfig:"DRONE_ENGINE_POD_RETRIES"`
	MaxReruns    int      `envconfig:"DRONE_ENGINE_MAX_RERUNS"`
	ProtectPods  bool     `envconfig:"DRONE_ENGINE_PROTECT_PODS"`
	MaxRetries   int      `envconfig:"DRONE_ENGINE_MAX_RETRIES"`
	KeepFailed   Duration `envconfig:"DRONE_ENGINE_KEEP_FAILED"`
	Lease        Duration `envconfig:"DRONE_ENGINE_LEASE"`
	Measure      bool     `envconfig:"DRONE_ENGINE_MEASURE"`
	// ShowUsage puts sizes, use and advice in a build's log.
	ShowUsage bool `envconfig:"DRONE_ENGINE_SHOW_USAGE"`
	// WaitForLogs is accepted from old set-ups, and has no effect.
	WaitForLogs string `envconfig:"DRONE_ENGINE_CONTAINER_TIME_TO_WAIT_FOR_LOGS"`
}

// Prune says where and how often to look for orphans.
type Prune struct {
	Namespaces List     `envconfig:"DRONE_PRUNE_NAMESPACES"`
	Interval   Duration `envconfig:"DRONE_PRUNE_INTERVAL"`
}

// Extensions are the sources of secrets, registry credentials and variables.
type Extensions struct {
	SecretEndpoint     string `envconfig:"DRONE_SECRET_PLUGIN_ENDPOINT"`
	SecretToken        string `envconfig:"DRONE_SECRET_PLUGIN_TOKEN"`
	SecretSkipVerify   bool   `envconfig:"DRONE_SECRET_PLUGIN_SKIP_VERIFY"`
	RegistryEndpoint   string `envconfig:"DRONE_REGISTRY_PLUGIN_ENDPOINT"`
	RegistryToken      string `envconfig:"DRONE_REGISTRY_PLUGIN_TOKEN"`
	RegistrySkipVerify bool   `envconfig:"DRONE_REGISTRY_PLUGIN_SKIP_VERIFY"`
	EnvEndpoint        string `envconfig:"DRONE_ENV_PLUGIN_ENDPOINT"`
	EnvToken           string `envconfig:"DRONE_ENV_PLUGIN_TOKEN"`
	EnvSkipVerify      bool   `envconfig:"DRONE_ENV_PLUGIN_SKIP_VERIFY"`
	DockerConfig       string `envconfig:"DRONE_DOCKER_CONFIG"`

	// Load moves these older names into the fields above.
	OldRegistryEndpoint     string `envconfig:"DRONE_REGISTRY_ENDPOINT"`
	OldRegistrySecret       string `envconfig:"DRONE_REGISTRY_SECRET"`
	OldRegistryPluginSecret string `envconfig:"DRONE_REGISTRY_PLUGIN_SECRET"`
}

// Images are the images that the runner adds to a pod, and when it pulls those of steps.
type Images struct {
	Clone       string     `envconfig:"DRONE_IMAGE_CLONE"`
	Placeholder string     `envconfig:"DRONE_IMAGE_PLACEHOLDER"`
	Docker      string     `envconfig:"DRONE_IMAGE_DOCKER"`
	Pull        PullPolicy `envconfig:"DRONE_IMAGE_PULL_DEFAULT"`
}

// Tmate configures the remote shell of a debug build.
type Tmate struct {
	Enabled bool   `envconfig:"DRONE_TMATE_ENABLED"`
	Image   string `envconfig:"DRONE_TMATE_IMAGE"`
	Host    string `envconfig:"DRONE_TMATE_HOST"`
	Port    string `envconfig:"DRONE_TMATE_PORT"`
	RSA     string `envconfig:"DRONE_TMATE_FINGERPRINT_RSA"`
	ED25519 string `envconfig:"DRONE_TMATE_FINGERPRINT_ED25519"`
}

// Metrics says what /metrics has beyond its fixed series.
type Metrics struct {
	// Owners is how many repository owners get series of their own.
	Owners int `envconfig:"DRONE_METRICS_OWNERS"`
}

// Report has the prices of a core-hour and a GiB-hour, in any currency.
type Report struct {
	CPUPrice    float64 `envconfig:"DRONE_REPORT_PRICE_CPU"`
	MemoryPrice float64 `envconfig:"DRONE_REPORT_PRICE_MEMORY"`
}

// Default returns the settings of an empty environment. Its images have full
// names, since CRI-O refuses short ones.
func Default() *Config {
	return &Config{
		LogFormat: "text",
		RPC:       RPC{Proto: "http"},
		UI:        UI{Realm: "MyRealm"},
		Server:    Server{Port: ":3000"},
		Runner: Runner{
			Types: pipeline.Types{pipeline.Kubernetes}, Platforms: Platforms{{OS: "linux", Arch: "amd64"}},
			Capacity: 100, MaxWaiting: 200, Cards: true, DrainTimeout: Duration(20 * time.Second),
		},
		Engine: Engine{
			Start:        StartAuto,
			StartTimeout: Duration(480 * time.Second),
			NodeGrace:    Duration(time.Minute),
			PodRetries:   3,
			MaxReruns:    3,
			ProtectPods:  true,
			Lease:        Duration(30 * time.Second),
			Measure:      true,
			MaxRetries:   5,
			ShowUsage:    true,
		},
		Prune:     Prune{Interval: Duration(time.Minute)},
		Resources: Resources{Reserve: sizing.Auto, ReserveWait: Duration(time.Minute), Learn: sizing.Apply, Release: true},
		Images:    Images{Clone: "docker.io/drone/git:latest", Placeholder: "docker.io/drone/placeholder:1", Docker: "docker.io/library/docker:28-dind"},
		Namespace: Namespace{Default: "default"},
		Cache:     defaultCache(),
		Tmate:     Tmate{Enabled: true, Image: "docker.io/drone/drone-runner-docker:1"},
	}
}
