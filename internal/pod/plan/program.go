package plan

// ProgramAnnotation names the program that a container runs when it starts. A container's command cannot change with
// its image, and the placeholder lacks a step's own program, so the command of such a step refers to this annotation.
func ProgramAnnotation(container string) string { return "io.drone.program/" + container }

// EntrypointAnnotation holds what ProgramAnnotation has to be while the container has the step's image.
func EntrypointAnnotation(container string) string { return "io.drone.entrypoint/" + container }

// IdleAnnotation holds what ProgramAnnotation has to be while the container has the placeholder.
func IdleAnnotation(container string) string { return "io.drone.idle/" + container }

// Bind changes a pod's annotations for a container that gets its step's image.
func Bind(annotations map[string]string, container string) {
	if key := WorkspaceAnnotation(container); annotations[key] != "" {
		annotations[key] = WorkspaceDir
	}
	setProgram(annotations, container, EntrypointAnnotation(container))
}

// Unbind changes a pod's annotations for a container that gets the placeholder again.
func Unbind(annotations map[string]string, container string) {
	setProgram(annotations, container, IdleAnnotation(container))
}

func setProgram(annotations map[string]string, container, from string) {
	if program, found := annotations[from]; found {
		annotations[ProgramAnnotation(container)] = program
	}
}
