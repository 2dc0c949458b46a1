package policy

import (
	"maps"
	"slices"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
	"github.com/dronerunnerkube/drone-runner-kube/internal/validity"
)

// Parse reads a policy file. The name is used in messages. The error holds
// every fault that makes the file unusable, one a line. Those that spoil only
// one policy are in its Mistyped and Invalid.
func Parse(name string, text []byte) ([]*Policy, error) {
	texts, err := yamldoc.Split(name, text)
	if err != nil {
		return nil, err
	}
	var (
		parser    yamldoc.Parser
		documents []*document
		faults    yamldoc.Problems
	)
	for _, t := range texts {
		root, fault := parser.Parse(t)
		if fault != nil {
			faults.Add(*fault)
		} else if !root.IsNull() {
			documents = append(documents, decode(root, &faults))
		}
	}
	if len(faults) == 0 { // a base may be the document that could not be read
		link(documents, &faults)
	}
	if len(faults) > 0 {
		return nil, faults.Err()
	}
	var policies []*Policy
	for _, d := range documents {
		d.inherit()
		policies = append(policies, d.Policy)
	}
	for _, p := range policies {
		p.checkValues()
	}
	warnOfShadows(policies)
	warnOfWideMatches(policies)
	return policies, nil
}

// decode reads what one document says itself.
func decode(root yamldoc.Node, faults *yamldoc.Problems) *document {
	if name := root.Peek("name"); name != "" {
		root = root.Called("policy", name)
	}
	root, report := root.Reporting()
	p := &Policy{Place: root.Place()}
	fields := p.fields()
	root.Fields(fields)
	if len(report.Errors) == 0 {
		p.tryPatch(&report.Errors)
	}
	for _, fault := range report.Errors {
		faults.Add(fault)
	}
	p.findStrayConditions(root)
	for _, key := range fields.Keys() {
		noteVariables(root.Get(key))
	}
	p.own = settings{p.Resources, p.MaxStages}
	p.Warnings = slices.DeleteFunc(slices.Concat(report.Notes, p.Warnings).Sorted(), func(note pipeline.Problem) bool {
		return slices.ContainsFunc(p.Mistyped, func(fault pipeline.Problem) bool { return fault.Line == note.Line })
	})
	return &document{Policy: p, root: root}
}

// checkValues puts each fault where its value stands, which may be in a base.
func (p *Policy) checkValues() {
	for _, bad := range p.badValues() {
		author := p
		for author.Base != nil && slices.Contains(author.Base.badValues(), bad) {
			author = author.Base
		}
		p.Invalid.Add(author.Place.Problem(bad.key, "%s: %s", bad.key, bad.cause))
	}
}

// badValue is a value that Kubernetes would refuse.
type badValue struct{ key, cause string }

func (p *Policy) badValues() (bad []badValue) {
	check := func(key string, fault error) {
		if fault != nil {
			bad = append(bad, badValue{key, fault.Error()})
		}
	}
	check("metadata.namespace", validity.Namespace(p.Metadata.Namespace))
	check("metadata.labels", validity.Labels(p.Metadata.Labels))
	check("metadata.annotations", validity.Annotations(p.Metadata.Annotations))
	check("service_account", validity.Name(p.ServiceAccount))
	check("node_selector", validity.Labels(p.NodeSelector))
	for _, toleration := range p.Tolerations {
		check("tolerations", validity.Toleration(toleration))
	}
	return bad
}

func (p *Policy) fields() yamldoc.Fields {
	fields := p.settingFields()
	maps.Copy(fields, yamldoc.Fields{
		"kind":    checkKind,
		"type":    yamldoc.Ignore,
		"version": yamldoc.Ignore,
		"name":    yamldoc.Into(&p.Name, yamldoc.Node.Text),
		"extends": func(n yamldoc.Node) { n.Text() }, // link reads it, once all names are known
		"match":   p.decodeMatch,
		"patch":   p.decodePatch,
	})
	return fields
}

// settingFields are the keys that merge with those of a base. inherit copies each of their values.
func (p *Policy) settingFields() yamldoc.Fields {
	return p.Controls.Fields(yamldoc.Fields{
		"metadata":            yamldoc.Into(&p.Metadata, pipeline.DecodeMetadata),
		"cache":               yamldoc.Into(&p.Cache, decodeCache),
		"resources":           p.decodeResources,
		"max_stages_per_repo": yamldoc.Into(&p.MaxStages, yamldoc.Node.Count),
		"rerun":               yamldoc.Into(&p.Reruns, pipeline.DecodeReruns),
		"node_selector":       yamldoc.Into(&p.NodeSelector, yamldoc.Node.StringMap),
		"step_timeout":        yamldoc.Into(&p.StepTimeout, pipeline.DecodeTimeout),
		"service_account":     yamldoc.Into(&p.ServiceAccount, yamldoc.Node.Text),
		"tolerations":         yamldoc.ListInto(&p.Tolerations, pipeline.DecodeToleration),
	})
}

func checkKind(n yamldoc.Node) {
	if kind := n.Text(); kind != "" && kind != "policy" {
		n.Notef("the document is read as a policy, not as %s; write \"kind: policy\"", yamldoc.Quote(kind))
	}
}
