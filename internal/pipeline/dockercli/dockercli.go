// Package dockercli reads what a step's commands ask of the docker program. It expands no variable, and runs nothing.
package dockercli

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// Call has the words of one simple command, without their quotes. "docker-compose" counts as "docker compose".
type Call []string

// Read gives the calls of all programs in the order in which they stand, or none if the commands are no valid script.
func Read(commands []string) (calls []Call) {
	text := strings.Join(commands, "\n")
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return nil
	}
	unquote := strings.NewReplacer(`"`, "", "'", "")
	syntax.Walk(file, func(node syntax.Node) bool {
		expr, isCall := node.(*syntax.CallExpr)
		if !isCall || len(expr.Args) == 0 {
			return true
		}
		var call Call
		for _, word := range expr.Args {
			call = append(call, unquote.Replace(text[word.Pos().Offset():word.End().Offset()]))
		}
		calls = append(calls, call.canonical())
		return false // a call in its arguments only gives it a word
	})
	return calls
}

func (c Call) canonical() Call {
	switch {
	case len(c) > 1 && c[0] == "sudo":
		return c[1:].canonical()
	case c[0] == "docker-compose":
		return append(Call{"docker", "compose"}, c[1:]...)
	case c.begins("docker", "container"), c.begins("docker", "image"), c.begins("docker", "buildx"):
		return append(Call{"docker"}, c[2:]...)
	}
	return c
}

func (c Call) begins(words ...string) bool {
	return len(c) >= len(words) && slices.Equal(c[:len(words)], words)
}

var (
	detachFlag = regexp.MustCompile(`^(-[itP]*d[itP]*|--detach(=true)?)$`)
	// switchFlag matches the common flags of "docker run" that take no value.
	switchFlag  = regexp.MustCompile(`^(-[ditP]+|--(rm|detach|init|interactive|tty|privileged|publish-all|read-only))$|=`)
	restartFlag = regexp.MustCompile(`--restart[= ](always|unless-stopped)`)
)

// runOptions gives the words of "docker run" before the image. Those after it belong to the container's program.
func (c Call) runOptions() []string {
	if !c.begins("docker", "run") {
		return nil
	}
	end := 2
	for end < len(c) && strings.HasPrefix(c[end], "-") {
		if !switchFlag.MatchString(c[end]) {
			end++
		}
		end++
	}
	return c[2:min(end, len(c))]
}

// Detaches reports whether the call starts containers and returns while they run.
func (c Call) Detaches() bool {
	if c.begins("docker", "compose") && slices.Contains(c, "up") {
		return slices.ContainsFunc(c, detachFlag.MatchString)
	}
	return slices.ContainsFunc(c.runOptions(), detachFlag.MatchString)
}

// Restarts reports whether the call's container is meant to outlive a restart of its host.
func (c Call) Restarts() bool { return restartFlag.MatchString(strings.Join(c.runOptions(), " ")) }

// LeavesContainersAlone is true of the calls that often end a deployment, and that neither use nor stop a running container.
func (c Call) LeavesContainersAlone() bool {
	if c[0] == "docker" && len(c) > 1 {
		return slices.Contains([]string{"ps", "ls", "images", "rmi", "prune", "system", "logout"}, c[1]) || c.begins("docker", "compose", "ps")
	}
	return slices.Contains([]string{"echo", "true", ":"}, c[0])
}

// Tags gives the names of the image that the call builds.
func (c Call) Tags() (tags []string) {
	if !c.begins("docker", "build") {
		return nil
	}
	for i, word := range c[1:] {
		if tag, isJoined := strings.CutPrefix(word, "--tag="); isJoined {
			tags = append(tags, tag)
		} else if c[i] == "-t" || c[i] == "--tag" {
			tags = append(tags, word)
		}
	}
	return tags
}
