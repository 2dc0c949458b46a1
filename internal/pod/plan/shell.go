package plan

import "time"

// Shell is a step that has failed and stays open, so that a person can enter it.
type Shell struct {
	Namespace, Pod, Container string
	// For is how long it stays open if nobody does.
	For time.Duration
}

// Command is what a person types to enter it. Kubernetes' names need no quotes.
func (s Shell) Command() string {
	return "drone-runner-kube shell --namespace " + s.Namespace + " " + s.Pod + " " + s.Container
}
