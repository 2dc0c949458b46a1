package policy

import (
	"slices"

	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// Parse reads a policy file. The name is used in messages. The error holds
// every fault, one a line.
func Parse(name string, text []byte) ([]*Policy, error) {
	texts, err := yamldoc.Split(name, text)
	if err != nil {
		return nil, err
	}
	var (
		parser   yamldoc.Parser
		policies []*Policy
		faults   yamldoc.Problems
	)
	for _, t := range texts {
		root, fault := parser.Parse(t)
		if fault != nil {
			faults.Add(*fault)
		} else if !root.IsNull() {
			policies = append(policies, decode(root, &faults))
		}
	}
	if len(faults) > 0 {
		return nil, faults.Err()
	}
	warnOfShadows(policies)
	return policies, nil
}

func decode(root yamldoc.Node, faults *yamldoc.Problems) *Policy {
	if name := root.Peek("name"); name != "" {
		root = root.Called("policy", name)
	}
	root, report := root.Reporting()
	p := &Policy{Place: root.Place()}
	root.Fields(p.fields())
	if len(report.Errors) == 0 {
		p.tryPatch(&report.Errors)
	}
	for _, fault := range report.Errors {
		faults.Add(fault)
	}
	p.Warnings = slices.Concat(report.Notes, p.Warnings).Sorted()
	return p
}

func (p *Policy) fields() yamldoc.Fields {
	return p.Controls.Fields(yamldoc.Fields{
		"kind":            checkKind,
		"type":            yamldoc.Ignore,
		"version":         yamldoc.Ignore,
		"name":            yamldoc.Into(&p.Name, yamldoc.Node.Text),
		"match":           p.decodeMatch,
		"metadata":        yamldoc.Into(&p.Metadata, pipeline.DecodeMetadata),
		"resources":       p.decodeResources,
		"node_selector":   yamldoc.Into(&p.NodeSelector, yamldoc.Node.StringMap),
		"service_account": yamldoc.Into(&p.ServiceAccount, yamldoc.Node.Text),
		"tolerations":     yamldoc.ListInto(&p.Tolerations, pipeline.DecodeToleration),
		"patch":           yamldoc.Into(&p.Patch, decodePatch),
	})
}

func checkKind(n yamldoc.Node) {
	if kind := n.Text(); kind != "" && kind != "policy" {
		n.Notef("the document is read as a policy, not as %s; write \"kind: policy\"", yamldoc.Quote(kind))
	}
}

func (p *Policy) decodeMatch(n yamldoc.Node) {
	p.Match = pipeline.DecodeConditions(n)
	for _, key := range []string{"status", "paths"} {
		if condition := n.Get(key); !condition.IsNull() {
			condition.Notef("has no effect in a policy; remove it")
		}
	}
}

func (p *Policy) decodeResources(n yamldoc.Node) {
	var z pipeline.Sizes
	r := &p.Resources
	z.Block(n, yamldoc.Fields{
		"request":     z.Amounts(&r.Request),
		"limit":       z.Amounts(&r.Limit),
		"min_request": z.Minimum(&r.MinRequest),
		"max_request": z.Amounts(&r.MaxRequest),
		"reserve":     yamldoc.Into(&r.Reserve, pipeline.DecodeReserve),
	}, map[string]string{"requests": "request", "limits": "limit"})
	p.Warnings = z.Warnings
}

// warnOfShadows finds the policies that follow one without conditions.
func warnOfShadows(policies []*Policy) {
	first := slices.IndexFunc(policies, (*Policy).matchesAll)
	if first < 0 {
		return
	}
	for _, p := range policies[first+1:] {
		p.Warnings = append(p.Warnings, p.Place.Problem("",
			"never applies, because the policy on line %d matches every build; move that one to the end", policies[first].Place.Line))
	}
}

func (p *Policy) matchesAll() bool {
	m := p.Match
	return !slices.ContainsFunc([]manifest.Condition{m.Action, m.Branch, m.Cron, m.Event, m.Instance, m.Ref, m.Repo, m.Target},
		func(c manifest.Condition) bool { return len(c.Include)+len(c.Exclude) > 0 })
}
