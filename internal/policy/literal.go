package policy

import (
	"regexp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// variable takes only the name, as a default after it may be a password.
var variable = regexp.MustCompile(`\$\{\w*`)

// noteVariables finds each ${...}, which people expect to be filled in as in a pipeline.
func noteVariables(n yamldoc.Node) {
	switch {
	case n.IsMapping():
		for _, e := range n.Combined() {
			// In a sidecar's command, the variable is meant for its shell.
			if e.Key != "command" && e.Key != "args" {
				noteVariable(e.Node, e.Key)
				noteVariables(e.Node)
			}
		}
	case n.IsList():
		for _, item := range n.Items() {
			noteVariables(item)
		}
	default:
		noteVariable(n, n.Text())
	}
}

func noteVariable(n yamldoc.Node, text string) {
	if start := variable.FindString(text); start != "" {
		n.Notef("%s} stays as it is written, because nothing is substituted in a policy file; write the value itself", start)
	}
}
