package usage

import (
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Advice says why a step should ask for something else, and gives the YAML to
// paste. It is two lines without a last newline, or "" if there is nothing to do.
func Advice(step Step, sizes sizing.Result) string {
	// Most steps need less than a guess, so that is not worth a line in every log.
	findings := slices.DeleteFunc(judge(step, sizes), func(f finding) bool {
		return f.fit == need.TooHigh && step.Sized.Estimated.Get(f.resource).IsGuess()
	})
	if !slices.ContainsFunc(findings, finding.isFar) {
		return ""
	}
	proposal := propose(step.Sized, findings)
	if _, holds := proposal.applyTo(sizes); !holds {
		return ""
	}
	var reasons []string
	for _, f := range findings {
		if f.isFar() {
			reasons = append(reasons, f.reason())
		}
	}
	instruction := proposal.Instruction()
	return "Advice: this step reserves " + strings.Join(reasons, " and ") + ". " + strings.ToUpper(instruction[:1]) + instruction[1:]
}

func (f finding) reason() string {
	switch {
	case f.fit == need.TooHigh:
		return "too much " + f.resource.Noun() + " (other builds cannot use it)"
	case f.resource == quantity.CPU:
		return "too little CPU (it is slow on a busy node)"
	}
	return "too little memory (it may be evicted)"
}

func propose(step sizing.Sized, findings []finding) Proposal {
	p := asWritten(step)
	for _, f := range findings {
		p.request(f.resource, f.request)
	}
	return p
}
