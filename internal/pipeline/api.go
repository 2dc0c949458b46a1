package pipeline

import (
	"errors"
	"fmt"

	"github.com/drone/runner-go/manifest"
	corev1 "k8s.io/api/core/v1"
)

// The stated limits.
const (
	MaxFileSize = 4 << 20 // bytes, before and after substitution
	MaxSteps    = 500     // steps and services of one pipeline
)

// Problem is an error or a warning at a line of a file. Its Error and String
// methods give `.drone.yml:12: step "test": ...`.
type Problem struct {
	File string
	Line int
	Text string
}

func (p Problem) Error() string  { return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Text) }
func (p Problem) String() string { return p.Error() }

// Place is where a pipeline, a step, a volume or a policy stands in its file.
type Place struct {
	File string
	Line int
}

// Problem makes an error at the line of a key, such as "metadata.namespace" or
// "resources.limits", or at the place itself if the key is "" or absent. The
// text of a step's problem is prefixed with `step "name": `.
func (p Place) Problem(key, format string, args ...any) Problem {
	return Problem{p.File, p.Line, fmt.Sprintf(format, args...)}
}

// File is a .drone.yml that has been split into its documents.
type File struct {
	// Secrets holds the kind: secret documents, for runner-go's providers. It is never nil.
	Secrets *manifest.Manifest
}

var errPending = errors.New("pipeline: the parser is not built yet")

// Read substitutes vars into the text as Drone does (multi-line values are
// quoted here), and splits it into documents. The name is used in messages.
// It fails only if the whole file is unusable; a fault in one pipeline is
// reported by Lookup.
func Read(name string, text []byte, vars map[string]string) (*File, error) { return nil, errPending }

// Names lists the file's Kubernetes pipelines in order.
func (f *File) Names() []string { return nil }

// Faults lists the documents that could not be read at all, for lint.
func (f *File) Faults() []Problem { return nil }

// Lookup parses the Kubernetes pipeline with that name; "" and "default" are
// the same name. If there is none, the error lists the names that there are.
func (f *File) Lookup(name string) (*Pipeline, error) { return nil, errPending }

// Lint checks the structure and the trust rules. The error holds every fault, one a line.
// Dependencies may name later steps; "clone" is a valid one unless the clone step is disabled.
func (p *Pipeline) Lint(trusted bool) error { return errPending }

// AllWarnings returns the notes and all warnings in the order of their lines, for lint.
func (p *Pipeline) AllWarnings() []Problem { return nil }

// ServerRefusals lists what the Drone server would refuse in the raw text of a
// file, and what to write instead.
func ServerRefusals(name string, text []byte) []Problem { return nil }

// Controls are the settings of a pod that pipelines, policies and the runner's
// defaults share. A nil or empty field is not set.
type Controls struct {
	Affinity                     *corev1.Affinity
	TopologySpread               []corev1.TopologySpreadConstraint
	PriorityClass                string
	RuntimeClass                 string
	PodSecurityContext           *corev1.PodSecurityContext
	SecurityContext              *corev1.SecurityContext // for every container
	AutomountServiceAccountToken *bool
	WorkspaceVolume              *WorkspaceVolume
}

// WorkspaceVolume puts the workspace on a generic ephemeral volume.
type WorkspaceVolume struct {
	// Size is in bytes, and positive.
	Size int64
	// StorageClass is "" for the cluster's default.
	StorageClass string
}

// ControlKeys lists the YAML keys of all controls: affinity, topology_spread,
// priority_class, runtime_class, pod_security_context, security_context,
// automount_service_account_token and workspace_volume.
func ControlKeys() []string { return nil }

// Keys lists the YAML keys of the controls that are set.
func (c Controls) Keys() []string { return nil }

// Overlay returns c with each control that top sets replaced, whole, by top's.
// The result shares no memory with either.
func (c Controls) Overlay(top Controls) Controls { return c }

// Set parses one control's value from YAML or JSON text. Blank text sets nothing.
// The caller adds the name of the variable to an error.
func (c *Controls) Set(key, text string) error { return errPending }
