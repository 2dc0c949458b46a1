package compiler

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// receiveTree has the clone step unpack a working tree. Its standard input closes with
// the first stream, so one that is cut ends the step.
func receiveTree(d *draft) error {
	if d.Tree == nil {
		return nil
	}
	if d.onWindows() {
		return d.Pipeline.Place.Problem("platform", "--local needs a Linux pipeline, and this one is for Windows: push a branch, and name it with --repo-http and --commit-target")
	}
	clone := &d.clone().container
	for _, word := range script.ReceiveTree() {
		clone.Command = append(clone.Command, escape(word))
	}
	clone.Stdin, clone.StdinOnce, d.plan.Tree = true, true, d.Tree
	return nil
}

// checkRoomForTree refuses now what would fill the workspace, or have the pod evicted.
func checkRoomForTree(d *draft) error {
	if d.Tree == nil {
		return nil
	}
	if room, setBy := workspaceRoom(d.pod); room > 0 && d.Tree.Size > room {
		return fmt.Errorf("--local: the working tree and its .git take %s, but %s is %s: raise that, set clone.depth, or list what no build needs in .gitignore",
			quantity.FormatBytes(d.Tree.Size), setBy, quantity.FormatBytes(room))
	}
	return nil
}

// workspaceRoom returns the most that the workspace can hold, or 0 if the pod does not say.
func workspaceRoom(pod *corev1.Pod) (room int64, setBy string) {
	for _, c := range pod.Spec.Containers {
		room += c.Resources.Limits.StorageEphemeral().Value()
	}
	for _, v := range pod.Spec.Volumes {
		switch {
		case v.Name != workspaceVolume:
		case v.Ephemeral != nil && v.Ephemeral.VolumeClaimTemplate != nil:
			return v.Ephemeral.VolumeClaimTemplate.Spec.Resources.Requests.Storage().Value(), "the size of workspace_volume"
		case v.EmptyDir == nil:
			return 0, ""
		case v.EmptyDir.SizeLimit != nil && (room == 0 || v.EmptyDir.SizeLimit.Value() < room):
			return v.EmptyDir.SizeLimit.Value(), "the workspace's sizeLimit"
		}
	}
	return room, "the sum of the steps' limits on ephemeral storage"
}
