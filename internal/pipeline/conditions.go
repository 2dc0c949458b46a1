package pipeline

import (
	"slices"

	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/glob"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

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

// DecodeConditions reads a step's when, a pipeline's trigger or a policy's match.
func DecodeConditions(n yamldoc.Node) manifest.Conditions {
	var c manifest.Conditions
	n.Fields(conditionFields(&c))
	return c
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
	switch {
	case n.IsScalar():
		c.Include = []string{decodePattern(n)}
	case n.IsMapping():
		n.Alone().Fields(fields{"include": yamldoc.Into(&c.Include, decodePatterns), "exclude": yamldoc.Into(&c.Exclude, decodePatterns)})
	default:
		c.Include = decodePatterns(n)
	}
	return c
}

// decodePatterns drops what is of the wrong shape, as Drone does. To honour
// "exclude: main" would change which steps of an existing file run, and would
// differ from the server's reading of a trigger.
func decodePatterns(n node) []string {
	if !n.IsList() {
		if !n.IsNull() {
			n.Notef("has no effect, because Drone reads only a list here; put the value in brackets")
		}
		return nil
	}
	var patterns []string
	for _, item := range n.Items() {
		if item.IsMapping() || item.IsList() {
			item.Notef("has no effect, because it is not a pattern; write include or exclude without a dash")
			continue
		}
		patterns = append(patterns, decodePattern(item))
	}
	return patterns
}

func decodePattern(n node) string {
	pattern := n.Text()
	if !glob.IsValid(pattern) {
		n.Notef("%s is not a valid pattern, and may match nothing; close each [ and { before the next /, and do not nest braces", yamldoc.Quote(pattern))
	}
	return pattern
}

// maxPatterns bounds the time to match a pipeline's conditions, which aliases can repeat.
const maxPatterns = 256 << 10

func (p *Pipeline) checkPatternSize() error {
	size := 0
	for _, s := range p.allSteps() {
		w := s.When
		for _, c := range []manifest.Condition{w.Action, w.Branch, w.Cron, w.Event, w.Instance, w.Ref, w.Repo, w.Status, w.Target} {
			for _, pattern := range slices.Concat(c.Include, c.Exclude) {
				size += len(pattern) + 1
			}
		}
		if size > maxPatterns {
			return s.Place.Problem("when", "when: the patterns of the pipeline's steps pass the limit of 256 KiB; use fewer or shorter ones")
		}
	}
	return nil
}
