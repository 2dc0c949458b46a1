package policy

import (
	"regexp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// variable takes only the name, as a default after it may be a password.
var variable = regexp.MustCompile(`\$\{\w*`)

// warnOfVariables finds each ${...}, which people expect to be filled in as in a pipeline.
func (p *Policy) warnOfVariables(n yamldoc.Node) {
	switch {
	case n.IsMapping():
		for _, e := range n.Combined() {
			// In a sidecar's command, the variable is meant for its shell.
			if e.Key != "command" && e.Key != "args" {
				p.warnOfVariable(e.Node, e.Key)
				p.warnOfVariables(e.Node)
			}
		}
	case n.IsList():
		for _, item := range n.Items() {
			p.warnOfVariables(item)
		}
	default:
		p.warnOfVariable(n, n.Text())
	}
}

func (p *Policy) warnOfVariable(n yamldoc.Node, text string) {
	if start := variable.FindString(text); start != "" {
		p.Warnings = append(p.Warnings, n.Problem("%s} stays as it is written, because nothing is substituted in a policy file; write the value itself", start))
	}
}
