package pipeline

import (
	"time"

	"github.com/drone/runner-go/manifest"
	corev1 "k8s.io/api/core/v1"
)

// Step is an entry of steps or of services.
type Step struct {
	Place Place

	Name  string
	Image string
	// Pull is "" if the file names no policy, or one that does not exist.
	Pull corev1.PullPolicy

	Commands   []string
	Command    []string
	Entrypoint []string
	Shell      string
	WorkingDir string

	// Detach is true for a detached step and for every service.
	Detach    bool
	DependsOn []string
	When      manifest.Conditions
	Failure   Failure
	// Ready is nil if the step declares no readiness check.
	Ready *Ready
	// Timeout is nil if it is not set, and zero if the step is to have none.
	Timeout *time.Duration
	Retries int

	// Environment leaves out a key whose value is null.
	Environment map[string]Value
	// Settings is keyed by the variable's name, such as PLUGIN_REPO, and holds
	// values encoded as plugins expect them. Null settings are left out.
	Settings map[string]Value

	// Rerun is nil unless the step says whether it may run again in a new pod.
	Rerun *bool

	// LayerCache is nil unless the step says whether its Docker daemon keeps layers from build to build.
	LayerCache *bool

	Privileged bool
	// User and Group are nil if they are not set.
	User  *int64
	Group *int64

	Resources Resources
	Volumes   []Mount

	// Only a Docker pipeline sets these. SharedMemory is the size of the step's own /dev/shm in bytes, or zero for the pod's.
	Resolver     Resolver
	SharedMemory int64

	// Warnings belong in this step's log: they are about its resources.
	Warnings []Problem
}

// Value is a variable's text, or the name of the secret that holds it.
type Value struct {
	Text   string
	Secret string
}

// Mount is an entry of a step's volumes.
type Mount struct {
	Place Place

	Name    string
	Path    string
	SubPath string
	// ReadOnly is set only in a Docker pipeline.
	ReadOnly bool
}

// Failure says what a step's failure does to the stage.
type Failure string

// The failure policies. FailureFast also stands for fast-fail and fail-fast.
const (
	FailureDefault Failure = ""
	FailureIgnore  Failure = "ignore"
	FailureFast    Failure = "fast"
)

// DefaultReadyTimeout applies to a readiness check that sets no timeout.
const DefaultReadyTimeout = 2 * time.Minute

// Ready is the readiness check of a service or a detached step. Exactly one of
// Port, HTTP and Command is set.
type Ready struct {
	// Port must accept a TCP connection.
	Port int32
	HTTP *HTTPCheck
	// Command is a line of shell that must succeed in the service's container.
	Command string
	// Timeout is always positive.
	Timeout time.Duration
}

// HTTPCheck is a GET request that must succeed.
type HTTPCheck struct {
	Port int32
	// Path starts with a slash.
	Path string
}
