package policy

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// conditionKeys are the conditions by which a policy is chosen.
func conditionKeys() []string {
	return []string{"action", "branch", "cron", "event", "instance", "ref", "repo", "target"}
}

// decodeMatch is stricter than a step's when. A condition that is dropped there
// runs one step too many; here it would give every repository the policy's
// service account and namespace.
func (p *Policy) decodeMatch(n yamldoc.Node) {
	if n.IsScalar() {
		if p.never = n.Text() == "never"; !p.never {
			n.Errorf("must be a mapping of conditions, such as \"repo: acme/*\", or \"never\" in a policy that is only there to be extended")
		}
		return
	}
	p.Match = pipeline.DecodeConditions(n)
	for _, e := range n.Combined() {
		switch {
		case e.Key == "status" || e.Key == "paths":
			e.Notef("has no effect in a policy; remove it")
		case !slices.Contains(conditionKeys(), e.Key):
			p.mistyped(e.Node, "unknown key", yamldoc.Suggest(e.Key, conditionKeys()))
		case isEmpty(e.Node):
			e.Notef("is empty, so it excludes no build; add a pattern, or remove it")
		case e.IsMapping():
			p.checkIncludeAndExclude(e.Node)
		case e.IsList():
			p.checkPatterns(e.Node)
		}
	}
}

func isEmpty(condition yamldoc.Node) bool {
	if condition.IsMapping() {
		return !slices.ContainsFunc(condition.Alone().Combined(), func(e yamldoc.Entry) bool { return !isEmpty(e.Node) })
	}
	return condition.IsNull() || (condition.IsList() && condition.Len() == 0)
}

func (p *Policy) checkIncludeAndExclude(condition yamldoc.Node) {
	keys := []string{"exclude", "include"}
	for _, e := range condition.Alone().Combined() {
		switch {
		case !slices.Contains(keys, e.Key):
			p.mistyped(e.Node, "unknown key", yamldoc.Suggest(e.Key, keys))
		case e.IsList():
			p.checkPatterns(e.Node)
		case !e.IsNull():
			p.mistyped(e.Node, "this is not a list", "put the value in brackets")
		}
	}
}

func (p *Policy) checkPatterns(list yamldoc.Node) {
	for _, item := range list.Items() {
		if item.IsMapping() || item.IsList() {
			p.mistyped(item, "this is not a pattern", "write include or exclude without a dash")
		}
	}
}

// findStrayConditions finds conditions that are beside match, or under a key that was meant to be it.
// It is more suspicious of a policy that has no others. In one that has, an unknown key may only be for anchors.
func (p *Policy) findStrayConditions(root yamldoc.Node) {
	known, hasNoOthers := p.fields(), p.hasNoConditions()
	for _, e := range root.Combined() {
		_, isKnown := known[e.Key]
		switch {
		case e.Key == "match" || strings.HasPrefix(e.Key, "x-"):
		case slices.Contains(conditionKeys(), e.Key), hasNoOthers && resemblesCondition(e.Key):
			p.mistyped(e.Node, "this condition is outside match", "indent it under \"match:\"")
		case !isKnown && hasConditions(e.Node) && (hasNoOthers || resemblesMatch(e.Key)):
			p.mistyped(e.Node, "unknown key", "write the conditions under \"match:\"")
		case hasNoOthers && e.IsMapping() && hasConditions(e.Get("match")):
			p.mistyped(e.Get("match"), "this is indented too far", "start \"match:\" at the left margin")
		}
	}
}

func resemblesMatch(key string) bool {
	return key == "when" || key == "trigger" || levenshtein.ComputeDistance(strings.ToLower(key), "match") <= 2
}

// resemblesCondition is true of a condition's key in any letter case, and of its plural.
func resemblesCondition(key string) bool {
	key = strings.ToLower(key)
	return slices.ContainsFunc(conditionKeys(), func(right string) bool { return key == right || key == right+"s" || key == right+"es" })
}

func hasConditions(n yamldoc.Node) bool {
	return n.IsMapping() && slices.ContainsFunc(n.Combined(), func(e yamldoc.Entry) bool { return resemblesCondition(e.Key) && !e.IsNull() })
}

func (p *Policy) mistyped(n yamldoc.Node, cause, cure string) {
	p.Mistyped.Add(n.Problem("%s, so the policy matches no build; %s", cause, cure))
}

// warnOfShadows finds the policies that follow one without conditions.
func warnOfShadows(policies []*Policy) {
	first := slices.IndexFunc(policies, (*Policy).MatchesAll)
	if first < 0 {
		return
	}
	for _, p := range policies[first+1:] {
		if p.never || p.standsBack() {
			continue
		}
		p.Warnings = append(p.Warnings, p.Place.Problem("",
			"never applies, because the policy on line %d matches every build; move that one to the end", policies[first].Place.Line))
	}
}

// warnOfWideMatches finds the policies that extends has left with more builds than their author may think.
func warnOfWideMatches(policies []*Policy) {
	last := fallback(policies)
	for _, p := range policies {
		switch {
		case p.Name == "default":
		case p == last && !slices.ContainsFunc(policies, (*Policy).MatchesAll):
			p.Warnings = append(p.Warnings, p.Place.Problem("",
				"has no conditions, so it serves every build that no other policy matches; name it \"default\" if that is meant, or else write \"match: never\""))
		case p.MatchesAll() && p.Base != nil && p.Base.isTriedInOrder():
			p.Warnings = append(p.Warnings, p.Place.Problem("extends",
				"matches every build, because conditions are not inherited; give it a \"match\" of its own"))
		case p.MatchesAll() && last != nil && last.Name == "default" && last.standsBack():
			p.Warnings = append(p.Warnings, p.Place.Problem("",
				"matches every build, so the policy \"default\" never applies; give it a \"match\""))
		}
	}
}

// MatchesAll reports whether the policy takes every build that those before it leave.
func (p *Policy) MatchesAll() bool { return p.hasNoConditions() && !p.extended }

func (p *Policy) isTriedInOrder() bool { return len(p.Mistyped) == 0 && !p.never && !p.standsBack() }

// standsBack is true of a base with no conditions. People write it first, where it would shadow all that extend it.
func (p *Policy) standsBack() bool { return p.hasNoConditions() && p.extended }

func (p *Policy) hasNoConditions() bool {
	m := p.Match
	return len(p.Mistyped) == 0 && !p.never && !slices.ContainsFunc([]manifest.Condition{m.Action, m.Branch, m.Cron, m.Event, m.Instance, m.Ref, m.Repo, m.Target},
		func(c manifest.Condition) bool { return len(c.Include)+len(c.Exclude) > 0 })
}
