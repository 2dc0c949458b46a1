// Package pipeline reads .drone.yml: it substitutes variables, parses the
// documents, and checks a pipeline's structure. It works on bytes alone and
// touches no file, network or cluster.
//
// The usual order is [Read], [File.Lookup], [Pipeline.Lint].
package pipeline

import (
	"github.com/drone/runner-go/manifest"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// DefaultWorkspace is the workspace of a pipeline that names none.
const DefaultWorkspace = "/drone/src"

// Pipeline is one document with kind: pipeline.
type Pipeline struct {
	Place Place
	Type  Type

	// Name is "default" where the file gives none.
	Name string

	// The Drone server acts on these four.
	DependsOn   []string
	Concurrency int
	Node        map[string]string
	Trigger     manifest.Conditions
	// UnreadTrigger is set if the server drops a part of Trigger. It is the error of a build that Trigger rules out.
	UnreadTrigger *Problem

	Clone    Clone
	Platform manifest.Platform
	// Reruns is how often the stage may run again after the loss of its pod, or nil if that is not set.
	Reruns *int

	// Resources.Requests is the stage total. Lint refuses limits here.
	Resources Resources
	// Reserve is resources.reserve, or "" if it is not set.
	Reserve sizing.Reserve
	// Learn is resources.learn, or "" if it is not set.
	Learn sizing.Learn

	Environment map[string]string
	Services    []*Step
	Steps       []*Step
	Volumes     []*Volume
	PullSecrets []string
	// Workspace is the directory that the steps share, as written. SourceDir is where the
	// source is in it, which only a Docker pipeline can choose.
	Workspace, SourceDir string

	Metadata       Metadata
	NodeName       string
	NodeSelector   map[string]string
	ServiceAccount string
	Tolerations    []corev1.Toleration
	// DNSConfig is nil if the file sets nothing in it.
	DNSConfig   *corev1.PodDNSConfig
	HostAliases []corev1.HostAlias
	Controls    Controls

	// Warnings open the build's log. They cover the steps too, which may be skipped because
	// of the very mistake, but for what is in [Step.Warnings] and [Clone.Warnings].
	Warnings []Problem
	// Mistakes are for Lint to refuse.
	Mistakes []Problem
}

// Clone configures the clone step.
type Clone struct {
	Disable    bool
	Depth      int
	Retries    int
	SkipVerify bool
	Trace      bool
	Resources  Resources
	// Warnings belong in the clone step's log.
	Warnings []Problem
}

// Metadata is what a pipeline or a policy sets in the pod's metadata.
type Metadata struct {
	Namespace   string
	Labels      map[string]string
	Annotations map[string]string
}

// Resources is a resources block.
type Resources struct {
	Requests quantity.Amounts
	Limits   quantity.Amounts
	// Extended holds resources such as nvidia.com/gpu, whose request is their
	// limit, whichever of the two the file gave. Only steps and services have any.
	Extended map[corev1.ResourceName]int64
}

// Volume is an entry of a pipeline's volumes. At most one source is set. A
// volume with none draws a note, and mounts of it are left out of the pod, as
// are mounts of a volume that is not declared.
type Volume struct {
	Place Place

	Name      string
	Temp      *TempVolume
	Host      *HostVolume
	Claim     *ClaimVolume
	ConfigMap *ObjectVolume
	Secret    *ObjectVolume
	Cache     *CacheVolume
	Socket    *SocketVolume
}

// CacheVolume is a directory that lasts from build to build.
type CacheVolume struct {
	// Size is in bytes; zero leaves it to the runner.
	Size int64
}

// TempVolume is an empty directory that lives as long as the pod.
type TempVolume struct {
	// Memory is true for medium: memory, in any letter case.
	Memory bool
	// SizeLimit is in bytes; zero means none.
	SizeLimit int64
}

// HostVolume is a path on the node.
type HostVolume struct {
	Path string
}

// ClaimVolume is an existing PersistentVolumeClaim.
type ClaimVolume struct {
	Name     string
	ReadOnly bool
}

// ObjectVolume is an existing ConfigMap or Secret.
type ObjectVolume struct {
	Name string
	// DefaultMode is nil if it is not set.
	DefaultMode *int32
	Optional    bool
}
