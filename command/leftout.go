package command

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

const noStepWouldRun = "no step would run: see each step's when, and flags such as --build-event and --commit-target"

// conditionFlags has the flag that gives the fact of each condition.
var conditionFlags = map[string]string{
	"event": "--build-event", "action": "--build-action", "cron": "--build-cron", "target": "--build-target",
	"branch": "--commit-target", "ref": "--commit-ref", "repo": "--repo-slug", "instance": "--system-host",
}

// noteLeftOut names the steps that their conditions keep out of the build, in one line for those that need the same flags.
func (s streams) noteLeftOut(in compiler.Input) {
	var order []string
	names := map[string][]string{}
	for _, left := range in.LeftOut() {
		flags := flagsFor(left.Unmet)
		if names[flags] == nil {
			order = append(order, flags)
		}
		names[flags] = append(names[flags], strconv.Quote(left.Step))
	}
	for _, flags := range order {
		s.report("note", fmt.Sprintf("not in this build: %s; ask with %s", strings.Join(names[flags], ", "), flags))
	}
}

// plainValue is a pattern that matches only itself, and that is safe to paste into a shell.
var plainValue = regexp.MustCompile(`^\w[\w./-]{0,99}$`)

func flagsFor(unmet []pipeline.Condition) string {
	var words []string
	for _, c := range unmet {
		value := strings.ToUpper(c.Key)
		if i := slices.IndexFunc(c.Include, plainValue.MatchString); i >= 0 {
			value = c.Include[i]
		}
		words = append(words, conditionFlags[c.Key], value)
	}
	return strings.Join(words, " ")
}
