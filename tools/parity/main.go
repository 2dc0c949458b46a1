// Parity compares how this runner and Drone's Docker runner compile the same files.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/drone/runner-go/manifest"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const usage = `Usage: go run ./tools/parity DOCKER_RUNNER FILE...

Compiles each file's Docker pipelines with this runner, and with the program DOCKER_RUNNER,
for a trusted repository and several builds. It compares the steps, their images, variables,
mounts and order, and exits with 1 if a file compiles with both, but differently, or if none is the same.
`

// step is what is compared of one step.
type step struct {
	Name, Image string
	Detached    bool
	// When is the state of the stage in which it runs.
	When      string
	Variables map[string]string
	// Mounts says for each path what is there.
	Mounts map[string]string
	// After names all steps that come before it, but for services, which this runner starts first.
	After []string
}

type verdict string

const (
	same      verdict = "same"
	refused   verdict = "refused"
	different verdict = "different"
	invalid   verdict = "invalid for the Docker runner"
)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprint(os.Stderr, usage)
		os.Exit(2)
	}
	counts := map[verdict]int{}
	for _, file := range os.Args[2:] {
		v, details, err := compareFile(os.Args[1], file)
		if err != nil {
			fmt.Fprintln(os.Stderr, "error:", err)
			os.Exit(2)
		}
		counts[v]++
		if v != same {
			fmt.Printf("%s: %s\n  %s\n", file, v, strings.ReplaceAll(strings.TrimSpace(details), "\n", "\n  "))
		}
	}
	for _, v := range slices.Sorted(maps.Keys(counts)) {
		fmt.Printf("%4d %s\n", counts[v], v)
	}
	if counts[different] > 0 || counts[same] == 0 {
		os.Exit(1)
	}
}

// compareFile gives the gravest verdict on any of a file's pipelines and builds.
func compareFile(peer, file string) (v verdict, details string, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", "", err
	}
	documents, err := manifest.ParseRawBytes(text)
	if err != nil {
		return invalid, err.Error(), nil
	}
	documents = slices.DeleteFunc(documents, func(d *manifest.RawResource) bool {
		return d.Kind != "pipeline" || cmp.Or(d.Type, "docker") != "docker"
	})
	if len(documents) == 0 {
		return invalid, "it has no Docker pipeline", nil
	}
	v = same
	for _, document := range documents {
		for _, b := range builds {
			b.pipeline = cmp.Or(document.Name, "default")
			theirs, err := compileWithPeer(peer, file, b)
			if refusal, isRefusal := errors.AsType[peerRefusal](err); isRefusal {
				return invalid, string(refusal), nil
			} else if err != nil {
				return "", "", err
			}
			ours, err := compile(file, text, b)
			switch diff := gocmp.Diff(theirs, ours, cmpopts.EquateEmpty()); {
			case err != nil && v == same:
				v, details = refused, err.Error()
			case err == nil && diff != "" && v != different:
				v, details = different, fmt.Sprintf("pipeline %q, %s (-theirs +ours):\n%s", b.pipeline, b.ref, diff)
			}
		}
	}
	return v, details, nil
}

// build is one for which a pipeline is compiled.
type build struct {
	pipeline, event, branch, ref string
	// allSteps includes those that the build's facts rule out.
	allSteps bool
}

const (
	owner  = "octocat"
	name   = "hello"
	commit = "7fd1a60b01f91b314f59955a4e4d4e80d8edf11d"
)

var builds = []build{
	{event: "push", branch: "topic", ref: "refs/heads/topic", allSteps: true},
	{event: "push", branch: "master", ref: "refs/heads/master"},
	{event: "push", branch: "main", ref: "refs/heads/main"},
	{event: "pull_request", branch: "main", ref: "refs/pull/1/head"},
	{event: "tag", ref: "refs/tags/v1.2.3"},
}

// ancestors gives the names of all that a step follows, directly or not, which count.
func ancestors(of string, follows map[string][]string, counts map[string]bool) (names []string) {
	seen := map[string]bool{}
	for queue := slices.Clone(follows[of]); len(queue) > 0; queue = queue[1:] {
		if next := queue[0]; !seen[next] {
			seen[next], queue = true, append(queue, follows[next]...)
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(seen)), func(name string) bool { return !counts[name] })
}

// lasting drops the empty variables, which neither runner sets, and those that name a time, a script or the runner's own objects.
func lasting(variables map[string]string) map[string]string {
	maps.DeleteFunc(variables, func(name, value string) bool { return value == "" || ownVariable.MatchString(name) })
	return variables
}

var ownVariable = regexp.MustCompile(`^((DRONE|CI)_(BUILD|STAGE)_(CREATED|STARTED|FINISHED|STATUS)|DRONE_(SCRIPT|DOCKER_(NETWORK|VOLUME)_ID|STEP_(NAME|NUMBER)|STAGE_ATTEMPT))$`)
