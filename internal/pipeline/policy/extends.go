package policy

import (
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// document is a policy on its way through Parse.
type document struct {
	*Policy
	root yamldoc.Node
	// base is the document that this one extends, or nil.
	base *document
	// layered means that root and the policy hold what is inherited too.
	layered bool
}

// settings are the values that a policy writes itself. Messages name the policy that a value comes from.
type settings struct {
	resources Resources
	maxStages int
}

// definedIn returns the nearest policy that has written a value itself, starting with p. With none, it gives p.
func (p *Policy) definedIn(wrote func(own settings) bool) *Policy {
	for q := p; q != nil; q = q.Base {
		if wrote(q.own) {
			return q
		}
	}
	return p
}

// SetsMaxStages returns the name of the policy in which MaxStages is written: p, or one that it extends.
func (p *Policy) SetsMaxStages() string {
	return p.definedIn(func(own settings) bool { return own.maxStages != 0 }).Name
}

// link finds each document's base.
func link(documents []*document, faults *yamldoc.Problems) {
	for _, d := range documents {
		if name := d.root.Peek("extends"); name != "" {
			d.base = findBase(documents, d, name, faults)
		}
	}
	for _, d := range documents {
		if names := d.cycle(len(documents)); names != nil {
			faults.Add(d.root.Get("extends").Problem("goes in a circle (%s); remove one \"extends\"", strings.Join(names, " extends ")))
			d.base = nil // one fault is enough for the whole circle
		}
	}
}

func findBase(documents []*document, d *document, name string, faults *yamldoc.Problems) *document {
	named := slices.DeleteFunc(slices.Clone(documents), func(other *document) bool { return other.Name != name })
	key := d.root.Get("extends")
	switch len(named) {
	case 1:
		return named[0]
	case 0:
		faults.Add(key.Problem("no policy in the file is named %s; %s", yamldoc.Quote(name), suggestBase(documents, d, name)))
	default:
		faults.Add(key.Problem("the policies on lines %d and %d are both named %s; rename one", named[0].Place.Line, named[1].Place.Line, yamldoc.Quote(name)))
	}
	return nil
}

func suggestBase(documents []*document, d *document, name string) string {
	var names []string
	for _, other := range documents {
		if other != d && other.Name != "" {
			names = append(names, other.Name)
		}
	}
	if near := yamldoc.Nearest(name, names); near != "" {
		return "did you mean " + yamldoc.Quote(near) + "?"
	}
	return "write the \"name\" of another policy, or remove \"extends\""
}

// cycle returns the names along a chain of bases that comes back to d within so many links, or nil.
func (d *document) cycle(links int) []string {
	names := []string{yamldoc.Quote(d.Name)}
	for next := d.base; next != nil && len(names) <= links; next = next.base {
		names = append(names, yamldoc.Quote(next.Name))
		if next == d {
			return names
		}
	}
	return nil
}

// inherit lays the document over its base, and reads its settings again from the result.
func (d *document) inherit() {
	if d.layered || d.base == nil {
		return
	}
	d.base.inherit()
	p, base, under := d.Policy, d.base.Policy, d.base.root
	if p.NodeSelector != nil && len(p.NodeSelector) == 0 {
		under = under.Without("node_selector") // {} means "any node", as it does over a pipeline's
	}
	if !d.root.Get("patch").Clears() {
		p.Patch = slices.Concat(base.Patch, p.Patch)
	}
	// Layering removes a null, which here has a meaning of its own.
	cacheIsOff := p.Cache.Off || base.Cache.Off && !d.root.Get("cache").IsMapping()
	d.root, d.layered = d.root.Over(under, yamldoc.Layering{Spelling: canonicalPath, Replaces: choosesProfile}), true

	var all Policy
	d.root.Fields(all.settingFields())
	if len(all.Resources.Defaults) > 0 {
		all.Resources.Defaults = slices.Concat(p.Resources.Defaults, base.Resources.Defaults)
	}
	p.StepTimeout = all.StepTimeout
	p.Metadata, p.Resources, p.MaxStages, p.Controls = all.Metadata, all.Resources, all.MaxStages, all.Controls
	p.NodeSelector, p.ServiceAccount, p.Tolerations = all.NodeSelector, all.ServiceAccount, all.Tolerations
	p.Cache, p.Reruns, p.TrustForks = all.Cache, all.Reruns, all.TrustForks
	p.Cache.Off = cacheIsOff
	p.Base, base.extended = base, true
}

var resourceSynonyms = strings.NewReplacer(".requests", ".request", ".limits", ".limit", "ephemeral_storage", "ephemeral-storage")

func canonicalPath(path string) string {
	if strings.HasPrefix(path, "resources.") {
		return resourceSynonyms.Replace(path)
	}
	return path
}

// choosesProfile is true of a profile with a type of its own. Kubernetes would refuse it with the localhostProfile of another.
func choosesProfile(e yamldoc.Entry) bool {
	return (e.Key == "seccompProfile" || e.Key == "appArmorProfile") && e.IsMapping() && e.Peek("type") != ""
}
