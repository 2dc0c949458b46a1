package policy

import (
	"maps"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/validity"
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
	checkCatchAll(policies, &faults)
	if len(faults) > 0 {
		return nil, faults.Err()
	}
	return policies, nil
}

// decode reads what one document says itself.
func decode(root yamldoc.Node, faults *yamldoc.Problems) *document {
	name := root.Peek("name")
	if name != "" {
		root = root.Called("policy", name)
	}
	root, report := root.Reporting()
	report.Strict = true
	p := &Policy{Place: root.Place(), Name: name}
	fields := p.fields()
	root.Fields(fields)
	if len(report.Errors) == 0 {
		p.tryPatch(&report.Errors)
		p.checkValues(&report.Errors)
	}
	// Notes are errors here: where a setting is ignored, a looser one would apply.
	for _, fault := range slices.Concat(report.Errors, report.Notes) {
		faults.Add(fault)
	}
	for _, key := range fields.Keys() {
		p.warnOfVariables(root.Get(key))
	}
	p.own = settings{p.Resources, p.MaxStages}
	p.Warnings = yamldoc.Problems(p.Warnings).Sorted()
	return &document{Policy: p, root: root}
}

// checkValues finds the values that Kubernetes would refuse.
func (p *Policy) checkValues(faults *yamldoc.Problems) {
	check := func(key string, fault error) {
		if fault != nil {
			faults.Add(p.Place.Problem(key, "%s: %v", key, fault))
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
}

func (p *Policy) fields() yamldoc.Fields {
	fields := p.settingFields()
	maps.Copy(fields, p.misplacedFields())
	maps.Copy(fields, yamldoc.Fields{
		"kind":    checkKind,
		"type":    yamldoc.Ignore,
		"version": yamldoc.Ignore,
		"name":    func(n yamldoc.Node) { n.Text() }, // decode has read it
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
		"rerun":               p.decodeReruns,
		"node_selector":       yamldoc.Into(&p.NodeSelector, yamldoc.Node.StringMap),
		"step_timeout":        yamldoc.Into(&p.StepTimeout, pipeline.DecodeTimeout),
		"service_account":     yamldoc.Into(&p.ServiceAccount, yamldoc.Node.Text),
		"trust_forks":         yamldoc.Into(&p.TrustForks, yamldoc.Node.Bool),
		"tolerations":         yamldoc.ListInto(&p.Tolerations, pipeline.DecodeToleration),
	})
}

// decodeReruns only warns of a value that it cannot read, as that allows no rerun.
func (p *Policy) decodeReruns(n yamldoc.Node) {
	n, report := n.Reporting()
	p.Reruns = pipeline.DecodeReruns(n)
	p.Warnings = append(p.Warnings, report.Notes...)
}

func checkKind(n yamldoc.Node) {
	if kind := n.Text(); kind != "" && !strings.EqualFold(kind, "policy") {
		n.Errorf("a policy file cannot hold a %s; write \"kind: policy\"", yamldoc.Quote(kind))
	}
}
