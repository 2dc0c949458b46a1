package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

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

type control struct {
	key    string
	set    bool
	decode func(node)
}

func (c *Controls) table() []control {
	return []control{
		{"affinity", c.Affinity != nil, yamldoc.Optional(&c.Affinity, yamldoc.Object[corev1.Affinity])},
		{"topology_spread", len(c.TopologySpread) > 0, yamldoc.Into(&c.TopologySpread, yamldoc.Object[[]corev1.TopologySpreadConstraint])},
		{"priority_class", c.PriorityClass != "", yamldoc.Into(&c.PriorityClass, decodeClassName)},
		{"runtime_class", c.RuntimeClass != "", yamldoc.Into(&c.RuntimeClass, decodeClassName)},
		{"pod_security_context", c.PodSecurityContext != nil, yamldoc.Optional(&c.PodSecurityContext, yamldoc.Object[corev1.PodSecurityContext])},
		{"security_context", c.SecurityContext != nil, yamldoc.Optional(&c.SecurityContext, yamldoc.Object[corev1.SecurityContext])},
		{"automount_service_account_token", c.AutomountServiceAccountToken != nil, yamldoc.Optional(&c.AutomountServiceAccountToken, node.Bool)},
		{"workspace_volume", c.WorkspaceVolume != nil, yamldoc.Optional(&c.WorkspaceVolume, decodeWorkspaceVolume)},
	}
}

// ControlKeys lists the YAML keys of all controls.
func ControlKeys() []string {
	var keys []string
	for _, control := range new(Controls).table() {
		keys = append(keys, control.key)
	}
	return keys
}

// Keys lists the YAML keys of the controls that are set.
func (c Controls) Keys() []string {
	var keys []string
	for _, control := range c.table() {
		if control.set {
			keys = append(keys, control.key)
		}
	}
	return keys
}

// Fields returns a document's other keys together with those that decode into c.
func (c *Controls) Fields(others yamldoc.Fields) yamldoc.Fields {
	all := fields{}
	maps.Copy(all, others)
	for _, control := range c.table() {
		all[control.key] = control.decode
	}
	return all
}

// Overlay returns c with each control that top sets replaced, whole, by top's.
// The result shares no memory with either.
func (c Controls) Overlay(top Controls) Controls {
	spread := slices.Clone(c.TopologySpread)
	if len(top.TopologySpread) > 0 {
		spread = slices.Clone(top.TopologySpread)
	}
	for i := range spread {
		spread[i] = *spread[i].DeepCopy()
	}
	return Controls{
		Affinity:                     cmp.Or(top.Affinity, c.Affinity).DeepCopy(),
		TopologySpread:               spread,
		PriorityClass:                cmp.Or(top.PriorityClass, c.PriorityClass),
		RuntimeClass:                 cmp.Or(top.RuntimeClass, c.RuntimeClass),
		PodSecurityContext:           cmp.Or(top.PodSecurityContext, c.PodSecurityContext).DeepCopy(),
		SecurityContext:              cmp.Or(top.SecurityContext, c.SecurityContext).DeepCopy(),
		AutomountServiceAccountToken: copyOf(cmp.Or(top.AutomountServiceAccountToken, c.AutomountServiceAccountToken)),
		WorkspaceVolume:              copyOf(cmp.Or(top.WorkspaceVolume, c.WorkspaceVolume)),
	}
}

func copyOf[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}

// Set parses one control's value from YAML or JSON text. Blank text sets nothing,
// and neither does text with a fault. The caller adds the name of the variable
// to an error.
func (c *Controls) Set(key, text string) error {
	var parsed Controls
	decode, known := parsed.Fields(nil)[key]
	if !known {
		return fmt.Errorf("%q is not a pod control; %s", key, yamldoc.Suggest(key, ControlKeys()))
	}
	root, fault := new(yamldoc.Parser).Parse(yamldoc.Text{Line: 1, Body: text})
	if fault != nil {
		return *fault
	}
	root, report := root.Reporting()
	decode(root)
	// No command shows the warnings of a variable, so they are errors.
	problems := slices.Concat(report.Errors, report.Notes)
	if len(problems) == 0 {
		*c = c.Overlay(parsed)
	}
	if !strings.Contains(strings.TrimSpace(text), "\n") {
		for i := range problems {
			problems[i].Line = 0
		}
	}
	return problems.Err()
}

func decodeClassName(n node) string {
	name := n.Text()
	if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		n.Errorf("%s is not the name of a class; use lower-case letters, digits, dashes and dots", yamldoc.Quote(name))
	}
	return name
}

func decodeWorkspaceVolume(n node) WorkspaceVolume {
	var v WorkspaceVolume
	n.Fields(fields{"size": yamldoc.Into(&v.Size, decodeBytes), "storage_class": yamldoc.Into(&v.StorageClass, decodeClassName)})
	if size := strings.TrimSpace(n.Peek("size")); n.IsMapping() && v.Size == 0 && (size == "" || size[0] == '0') {
		n.Errorf("needs a size above zero, such as \"size: 50GiB\"")
	}
	return v
}
