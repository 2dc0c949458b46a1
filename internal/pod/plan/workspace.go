package plan

// WorkspaceDir is the workspace's directory in its volume, in a pod that keeps placeholders out of it.
const WorkspaceDir = "workspace"

// WorkspaceAnnotation names the directory of that volume which a container gets as its workspace when it starts.
// Where a pod has the annotation, it changes to WorkspaceDir along with the container's image.
func WorkspaceAnnotation(container string) string { return "io.drone.workspace/" + container }
