package config

import (
	"maps"
	"slices"
	"strings"
)

// HostMount is an entry of DRONE_RUNNER_VOLUMES: a path of the node that is mounted in every step.
type HostMount struct {
	HostPath, MountPath string
	ReadOnly            bool
}

// HostMounts returns the entries of Volumes, sorted by their path on the node.
func (r Runner) HostMounts() []HostMount {
	var mounts []HostMount
	for _, host := range slices.Sorted(maps.Keys(r.Volumes)) {
		target, readOnly := strings.CutSuffix(r.Volumes[host], ":ro")
		mounts = append(mounts, HostMount{HostPath: host, MountPath: target, ReadOnly: readOnly})
	}
	return mounts
}
