package failure

import (
	"fmt"
	"slices"
	"strings"
)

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
