package failure

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// MountGrace is how long a pod waits for a missing ConfigMap or Secret, which a
// controller may be about to copy into a new namespace.
const MountGrace = 30 * time.Second

// Unmountable explains a pod that has started no container and never will,
// because a volume cannot be mounted. Event is its latest warning. It returns
// nil if the kubelet may still succeed.
func (p Pod) Unmountable(event string, waited time.Duration) *Failure {
	if !strings.HasPrefix(event, "MountVolume.SetUp failed") {
		return nil
	}
	cause := sentence("node %s cannot mount a volume: %s", p.Spec.NodeName, event)
	isMissing := func(v outsideVolume) bool {
		return containsAny(event, strings.ToLower(fmt.Sprintf("%s %q not found", v.kind, v.object)))
	}
	switch {
	case containsAny(event, "hostpath type check failed") || containsAny(event, " : mkdir ") && containsAny(event, "read-only file system", "not a directory"):
		return New(VolumeMissing, cause, "Check the volume's host path on that node. With sub_path it must be a directory.")
	case waited >= MountGrace && slices.ContainsFunc(p.outsideVolumes(), isMissing):
		return New(VolumeMissing, cause, p.volumeCure(event))
	}
	return nil
}

func (p Pod) volumeCure(words string) string {
	return fmt.Sprintf("Check that what it needs exists in namespace %s: %s.", p.Namespace, describe(p.suspectVolumes(words)))
}

// outsideVolume is a volume that needs an object which someone else makes.
type outsideVolume struct{ name, kind, object string }

func (p Pod) outsideVolumes() (volumes []outsideVolume) {
	required := func(optional *bool) bool { return optional == nil || !*optional }
	for _, v := range p.Spec.Volumes {
		switch {
		case v.PersistentVolumeClaim != nil:
			volumes = append(volumes, outsideVolume{v.Name, "claim", v.PersistentVolumeClaim.ClaimName})
		case v.Ephemeral != nil:
			volumes = append(volumes, outsideVolume{v.Name, "storage for claim", p.Name + "-" + v.Name})
		case v.ConfigMap != nil && required(v.ConfigMap.Optional):
			volumes = append(volumes, outsideVolume{v.Name, "ConfigMap", v.ConfigMap.Name})
		case v.Secret != nil && required(v.Secret.Optional) && !strings.HasPrefix(v.Secret.SecretName, p.Name):
			volumes = append(volumes, outsideVolume{v.Name, "Secret", v.Secret.SecretName})
		}
	}
	return volumes
}

// suspectVolumes narrows the outside volumes to those whose object Kubernetes' words name.
func (p Pod) suspectVolumes(words string) []outsideVolume {
	named := slices.DeleteFunc(p.outsideVolumes(), func(v outsideVolume) bool { return !strings.Contains(words, `"`+v.object+`"`) })
	if len(named) > 0 {
		return named
	}
	return p.outsideVolumes()
}

func describe(volumes []outsideVolume) string {
	parts := make([]string, len(volumes))
	for i, v := range volumes {
		parts[i] = fmt.Sprintf("volume %q (%s %q)", pipelineName(v.name), v.kind, v.object)
	}
	return strings.Join(parts, ", ")
}

// pipelineName drops what the compiler puts before the name of a pipeline's volume.
func pipelineName(volume string) string { return strings.TrimPrefix(volume, "volume-") }
