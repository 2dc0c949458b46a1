package need

import "github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"

// Disk is what a stage has taken of its node's disk.
type Disk struct {
	// Workspace is -1 if it was not measured, or is on a claim.
	Workspace int64
	// Layers is the sum for all Docker daemons, since the node keeps each one's until the pod is gone.
	Layers int64
}

// DiskOf adds up what a stage's steps have measured.
func DiskOf(uses []Use, workspaceOnClaim bool) Disk {
	disk := Disk{Workspace: -1}
	for _, use := range uses {
		disk.Layers = min(disk.Layers+use.Layers, MaxBytes)
		if !workspaceOnClaim {
			disk.Workspace = max(disk.Workspace, use.Workspace)
		}
	}
	return disk
}

// Total is -1 if nothing was measured.
func (d Disk) Total() int64 {
	if d.Layers == 0 {
		return d.Workspace
	}
	return max(d.Workspace, 0) + d.Layers
}

// minDiskTooSmall lets a pod that reserved no disk get some after an eviction.
const minDiskTooSmall = 512 * quantity.MiB

// DiskTooSmall gives the disk that a pod needs more than, once its node has evicted it for disk.
func DiskTooSmall(reserved, used int64) int64 { return max(reserved, used, minDiskTooSmall) }
