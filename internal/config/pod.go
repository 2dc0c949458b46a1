package config

import (
	"fmt"
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

// Restricted is the value of Pod.Security that makes pods pass the Pod
// Security level of that name.
const Restricted = "restricted"

// Pod holds the defaults of every build pod.
type Pod struct {
	ServiceAccount string `envconfig:"DRONE_SERVICE_ACCOUNT_DEFAULT"`
	NodeSelector   Map    `envconfig:"DRONE_NODE_SELECTOR_DEFAULT"`
	Annotations    Map    `envconfig:"DRONE_ANNOTATIONS_DEFAULT"`
	Labels         Map    `envconfig:"DRONE_LABELS_DEFAULT"`

	Security string `envconfig:"DRONE_POD_SECURITY"`
	// AssignedIDs leaves a restricted pod's user and groups to the cluster, as OpenShift demands.
	AssignedIDs     bool `envconfig:"DRONE_POD_ASSIGNED_IDS"`
	AllowedControls List `envconfig:"DRONE_POD_ALLOWED_CONTROLS"`

	// Controls is parsed from Text.
	Controls pipeline.Controls `ignored:"true"`
	Text     ControlsText
}

// ControlsText holds the pod controls as YAML or JSON.
type ControlsText struct {
	Affinity           string `envconfig:"DRONE_POD_AFFINITY"`
	TopologySpread     string `envconfig:"DRONE_POD_TOPOLOGY_SPREAD"`
	PriorityClass      string `envconfig:"DRONE_POD_PRIORITY_CLASS"`
	RuntimeClass       string `envconfig:"DRONE_POD_RUNTIME_CLASS"`
	PodSecurityContext string `envconfig:"DRONE_POD_SECURITY_CONTEXT"`
	SecurityContext    string `envconfig:"DRONE_POD_CONTAINER_SECURITY_CONTEXT"`
	AutomountToken     string `envconfig:"DRONE_POD_AUTOMOUNT_SERVICE_ACCOUNT_TOKEN"`
	WorkspaceVolume    string `envconfig:"DRONE_POD_WORKSPACE_VOLUME"`
}

// Allows reports whether pipelines may set the control with that YAML key.
func (p Pod) Allows(key string) bool {
	return slices.Contains(p.AllowedControls, key) || slices.Contains(p.AllowedControls, "*")
}

func (p *Pod) parseControls() error {
	for _, c := range []struct{ variable, key, text string }{
		{"DRONE_POD_AFFINITY", "affinity", p.Text.Affinity},
		{"DRONE_POD_TOPOLOGY_SPREAD", "topology_spread", p.Text.TopologySpread},
		{"DRONE_POD_PRIORITY_CLASS", "priority_class", p.Text.PriorityClass},
		{"DRONE_POD_RUNTIME_CLASS", "runtime_class", p.Text.RuntimeClass},
		{"DRONE_POD_SECURITY_CONTEXT", "pod_security_context", p.Text.PodSecurityContext},
		{"DRONE_POD_CONTAINER_SECURITY_CONTEXT", "security_context", p.Text.SecurityContext},
		{"DRONE_POD_AUTOMOUNT_SERVICE_ACCOUNT_TOKEN", "automount_service_account_token", p.Text.AutomountToken},
		{"DRONE_POD_WORKSPACE_VOLUME", "workspace_volume", p.Text.WorkspaceVolume},
	} {
		if c.text == "" {
			continue
		}
		if err := p.Controls.Set(c.key, c.text); err != nil {
			return fmt.Errorf("%s: %w", c.variable, err)
		}
	}
	return nil
}
