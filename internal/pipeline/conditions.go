package pipeline

import (
	"slices"

	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/glob"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// Events has all that the Drone server sends.
var Events = []string{"push", "pull_request", "tag", "promote", "rollback", "cron", "custom"}

// Matches reports whether a build meets the conditions, status and paths aside.
// Use it and Allows in place of runner-go's methods, which take exponential time.
func Matches(c manifest.Conditions, build manifest.Match) bool {
	return len(Unmet(c, build)) == 0
}

// Condition is one key of a step's when, such as branch, with its patterns.
type Condition struct {
	Key string
	manifest.Condition
}

// Unmet lists the conditions that a build does not meet, status and paths aside.
func Unmet(c manifest.Conditions, build manifest.Match) []Condition {
	var unmet []Condition
	check := func(key string, condition manifest.Condition, value string) {
		if !Allows(condition, value) {
			unmet = append(unmet, Condition{key, condition})
		}
	}
	check("event", c.Event, build.Event)
	check("action", c.Action, build.Action)
	check("cron", c.Cron, build.Cron)
	check("target", c.Target, build.Target)
	check("branch", c.Branch, build.Branch)
	check("ref", c.Ref, build.Ref)
	check("repo", c.Repo, build.Repo)
	check("instance", c.Instance, build.Instance)
	return unmet
}

// Allows reports whether a value is not excluded, and is included if anything is.
func Allows(c manifest.Condition, value string) bool {
	matches := func(pattern string) bool { return glob.Match(pattern, value) }
	return !slices.ContainsFunc(c.Exclude, matches) && (len(c.Include) == 0 || slices.ContainsFunc(c.Include, matches))
}

// conditions makes the decoder of a step's when or a pipeline's trigger.
func conditions(c *manifest.Conditions) func(node) {
	return func(n node) { n.Fields(conditionFields(c)) }
}

// misplaced reads conditions that stand under the other's key: trigger in a step, or when in a pipeline.
func misplaced(right string, c *manifest.Conditions) func(node) {
	return func(n node) {
		if !n.IsMapping() {
			n.Notef("has no effect; write conditions under %q", right)
			return
		}
		n.Notef("is read as %q; write that", right)
		conditions(c)(n)
	}
}

func conditionFields(c *manifest.Conditions) fields {
	into := func(target *manifest.Condition) func(node) { return yamldoc.Into(target, decodeCondition) }
	return fields{
		"action": into(&c.Action), "branch": into(&c.Branch), "cron": into(&c.Cron), "event": into(&c.Event),
		"instance": into(&c.Instance), "paths": into(&c.Paths), "ref": into(&c.Ref), "repo": into(&c.Repo),
		"status": into(&c.Status), "target": into(&c.Target),
	}
}

func decodeCondition(n node) manifest.Condition {
	var c manifest.Condition
	if !n.IsMapping() {
		c.Include = decodePatterns(n)
		return c
	}
	list := func(n node) []string {
		if n.IsScalar() {
			n.Notef("is read as a list, which the Drone server and other runners need; put the value in brackets")
		}
		return decodePatterns(n)
	}
	n.Alone().Fields(fields{"include": yamldoc.Into(&c.Include, list), "exclude": yamldoc.Into(&c.Exclude, list)})
	return c
}

// decodePatterns leaves what is not a pattern to findMistakes.
func decodePatterns(n node) []string {
	var patterns []string
	for _, item := range patternNodes(n) {
		if !item.IsMapping() && !item.IsList() {
			patterns = append(patterns, item.Text())
		}
	}
	return patterns
}

func patternNodes(n node) []node {
	if n.IsList() || n.IsNull() {
		return n.Items()
	}
	return []node{n}
}

// unreadTrigger finds a part of the pipeline's trigger that the Drone server drops, though its meaning is clear.
func unreadTrigger(root node) *Problem {
	const because = "the pipeline is not meant for this build, which the Drone server starts all the same, as it "
	if hasMisplacedTrigger(root) {
		return new(root.Get("when").Problem(because + "reads only \"trigger\" here; write that"))
	}
	for _, e := range root.Get("trigger").Combined() {
		for _, list := range []node{e.Get("include"), e.Get("exclude")} {
			if list.IsScalar() && e.Key != "paths" {
				return new(list.Problem(because + "reads only a list here; put the value in brackets"))
			}
		}
	}
	return nil
}

// hasMisplacedTrigger is false of a when that is only there for the steps' anchors.
func hasMisplacedTrigger(root node) bool {
	return slices.ContainsFunc(root.Combined(), func(e yamldoc.Entry) bool { return e.Key == "when" && e.IsMapping() && !e.HoldsAnchors() })
}

// maxPatternBytes bounds the time to match a pipeline's conditions, which aliases can repeat.
const maxPatternBytes = 256 << 10

func (p *Pipeline) checkPatternSize() error {
	size := patternSize(p.Trigger)
	if size > maxPatternBytes {
		return p.Place.Problem("trigger", "trigger: the patterns pass the limit of 256 KiB; use fewer or shorter ones")
	}
	for _, s := range p.allSteps() {
		size += patternSize(s.When)
		if size > maxPatternBytes {
			return s.Place.Problem("when", "when: the patterns of the pipeline's steps pass the limit of 256 KiB; use fewer or shorter ones")
		}
	}
	return nil
}

func patternSize(w manifest.Conditions) (size int) {
	for _, c := range []manifest.Condition{w.Action, w.Branch, w.Cron, w.Event, w.Instance, w.Ref, w.Repo, w.Status, w.Target} {
		for _, pattern := range slices.Concat(c.Include, c.Exclude) {
			size += len(pattern) + 1
		}
	}
	return size
}
