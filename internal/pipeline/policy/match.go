package policy

import (
	"slices"
	"strings"

	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/glob"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// conditions returns the conditions that take patterns, by their keys.
func (p *Policy) conditions() map[string]*manifest.Condition {
	m := &p.Match
	return map[string]*manifest.Condition{
		"action": &m.Action, "branch": &m.Branch, "cron": &m.Cron, "event": &m.Event,
		"instance": &m.Instance, "ref": &m.Ref, "repo": &m.Repo, "target": &m.Target,
	}
}

func (p *Policy) matchFields() yamldoc.Fields {
	fields := yamldoc.Fields{"fork": func(n yamldoc.Node) {
		if n.IsNull() {
			n.Errorf("is empty; write true or false")
		}
		p.Fork = new(n.Bool())
	}}
	for key, condition := range p.conditions() {
		fields[key] = func(n yamldoc.Node) { *condition = p.decodeCondition(key, n) }
	}
	return fields
}

// decodeMatch is stricter than a step's when. A condition that is dropped there runs one step too many.
// Here it gives builds a policy that is not meant for them, or keeps them from one that is.
func (p *Policy) decodeMatch(n yamldoc.Node) {
	switch {
	case n.IsMapping():
		decodeAll(n, p.matchFields())
	case n.IsScalar() && n.Text() == "never":
		p.never = true
	default:
		n.Errorf("must be a mapping of conditions, such as \"repo: acme/*\", or \"never\" in a policy that is only there to be extended")
	}
}

// decodeAll is Fields for a mapping in which no key may be there only for its anchors.
func decodeAll(n yamldoc.Node, fields yamldoc.Fields) {
	for _, e := range n.Combined() {
		if decode, known := fields[e.Key]; known {
			decode(e.Node)
		} else {
			e.Refuse(fields.Keys())
		}
	}
}

func (p *Policy) decodeCondition(key string, n yamldoc.Node) (c manifest.Condition) {
	pattern := func(n yamldoc.Node) string { return p.decodePattern(key, n) }
	switch {
	case n.IsScalar():
		c.Include = []string{pattern(n)}
	case n.IsMapping():
		decodeAll(n.Alone(), yamldoc.Fields{"include": yamldoc.ListInto(&c.Include, pattern), "exclude": yamldoc.ListInto(&c.Exclude, pattern)})
	default:
		c.Include = yamldoc.List(n, pattern)
	}
	if isEmpty(n) {
		n.Errorf("is empty, so it excludes no build; add a pattern, or remove it")
	}
	return c
}

func isEmpty(condition yamldoc.Node) bool {
	if condition.IsMapping() {
		return !slices.ContainsFunc(condition.Alone().Combined(), func(e yamldoc.Entry) bool { return !isEmpty(e.Node) })
	}
	return condition.IsNull() || (condition.IsList() && condition.Len() == 0)
}

func (p *Policy) decodePattern(key string, n yamldoc.Node) string {
	if !n.IsScalar() {
		n.Errorf("this is not a pattern; write one such as acme/*, and include or exclude without a dash")
		return ""
	}
	pattern := n.Text()
	// People give the default policy a condition that nothing meets, so that it is not tried in its turn.
	if cure := cureOfPattern(key, pattern); cure != "" && p.Name != "default" {
		n.Errorf("no build can match %s; %s", yamldoc.Quote(pattern), cure)
	}
	return pattern
}

// knownValues has all the values that the Drone server gives to some of a build's facts.
var knownValues = map[string][]string{
	"event":  pipeline.Events,
	"action": {"opened", "synchronized", "create"},
}

// cureOfPattern says what to write instead of a pattern that no build can match, or is "".
func cureOfPattern(key, pattern string) string {
	values, hasKnownValues := knownValues[key]
	isPath := strings.Contains(pattern, "/") || pattern == "**"
	switch {
	case strings.Contains(pattern, "${"):
		return "nothing is substituted in a policy file, so write the value itself"
	case strings.HasPrefix(pattern, "!"):
		return "a ! negates nothing, so write the pattern under exclude, without it"
	case !glob.IsValid(pattern):
		return "close each [ and { before the next /, and do not nest braces"
	case hasKnownValues && !slices.ContainsFunc(values, func(value string) bool { return glob.Match(pattern, value) }):
		return "Drone has only " + strings.Join(values, ", ")
	case key != "target" && (strings.Contains(pattern, " ") || strings.Contains(pattern, ",") && !strings.Contains(pattern, "{")):
		return "write several patterns as a list in brackets"
	case key == "repo" && !isPath:
		return "write the owner and the name, such as acme/* or */*"
	case key == "ref" && !isPath:
		return "write a whole ref, such as refs/heads/main or refs/tags/*"
	}
	return ""
}

// misplacedFields refuses conditions beside match, and the usual wrong names for it.
// As unknown keys they would lack the cure, and pass if they had an anchor.
func (p *Policy) misplacedFields() yamldoc.Fields {
	fields := yamldoc.Fields{}
	for key := range p.matchFields() {
		fields[key] = func(n yamldoc.Node) { n.Errorf("this condition is outside match; indent it under \"match:\"") }
	}
	for _, key := range []string{"matches", "when", "trigger"} {
		fields[key] = func(n yamldoc.Node) { n.Errorf("unknown key; write the conditions under \"match:\"") }
	}
	return fields
}

// checkCatchAll looks at the policy that gets the builds which no conditions select. It must not take any that are meant for another, or for none.
func checkCatchAll(policies []*Policy, faults *yamldoc.Problems) {
	first, last := slices.IndexFunc(policies, (*Policy).MatchesAll), fallback(policies)
	if first < 0 {
		if last != nil && last.Name != "default" {
			last.Warnings = append(last.Warnings, last.Place.Problem("",
				"has no conditions, so it serves every build that no other policy matches; name it \"default\" if that is meant, or else write \"match: never\""))
		}
		return
	}
	all := policies[first]
	for _, p := range policies[first+1:] {
		if p.isTriedInOrder() {
			faults.Add(p.Place.Problem("", "never applies, because the policy on line %d matches every build; move that one to the end", all.Place.Line))
		}
	}
	switch {
	case all.Name == "default":
	case all.Base != nil && all.Base.isTriedInOrder():
		faults.Add(all.Place.Problem("extends", "matches every build, because conditions are not inherited; give it a \"match\" of its own, or name it \"default\""))
	case last != nil && last.Name == "default" && last.isUnconditionalBase():
		faults.Add(all.Place.Problem("", "matches every build, so the policy \"default\" never applies; give it a \"match\""))
	}
}

// MatchesAll reports whether the policy takes every build that those before it leave.
func (p *Policy) MatchesAll() bool { return p.hasNoConditions() && !p.extended }

func (p *Policy) isTriedInOrder() bool { return !p.never && !p.isUnconditionalBase() }

// isUnconditionalBase reports whether a policy has no conditions and another extends it. It is tried last,
// because people write it first, where it would shadow all that extend it.
func (p *Policy) isUnconditionalBase() bool { return p.hasNoConditions() && p.extended }

func (p *Policy) hasNoConditions() bool { return !p.never && p.Fork == nil && !p.hasPatterns() }

func (p *Policy) hasPatterns() bool {
	for _, c := range p.conditions() {
		if len(c.Include)+len(c.Exclude) > 0 {
			return true
		}
	}
	return false
}
