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
// It stops where the commands turn to another daemon than the local one.
func Read(commands []string) (calls []Call) {
	text := strings.Join(commands, "\n")
	file, err := syntax.NewParser().Parse(strings.NewReader(text), "")
	if err != nil {
		return nil
	}
	unquote := strings.NewReplacer(`"`, "", "'", "")
	textOf := func(node syntax.Node) string { return unquote.Replace(text[node.Pos().Offset():node.End().Offset()]) }
	isLocal := true
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Assign:
			isLocal = isLocal && !assignsAnotherDaemon(textOf(node))
		case *syntax.CallExpr:
			if len(node.Args) == 0 {
				break
			}
			var call Call
			for _, word := range node.Args {
				call = append(call, textOf(word))
			}
			call = call.canonical()
			isLocal = isLocal && !call.begins("docker", "context", "use")
			if isLocal && !slices.ContainsFunc(node.Assigns, func(a *syntax.Assign) bool { return assignsAnotherDaemon(textOf(a)) }) {
				calls = append(calls, call)
			}
			return false // a call in its arguments only gives it a word
		}
		return isLocal
	})
	return calls
}

// NamesAnotherDaemon reports whether a variable leads the docker program away from the local socket.
func NamesAnotherDaemon(name, value string) bool {
	switch name {
	case "DOCKER_HOST":
		return value != "" && !strings.HasPrefix(value, "unix://")
	case "DOCKER_CONTEXT":
		return value != "" && value != "default"
	}
	return false
}

func assignsAnotherDaemon(assignment string) bool {
	name, value, _ := strings.Cut(assignment, "=")
	return NamesAnotherDaemon(name, value)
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
	daemonFlag  = regexp.MustCompile(`^(-H|--host|--context)`)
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

// Detaches reports whether the call starts containers of the local daemon, and returns while they run.
func (c Call) Detaches() bool {
	if c.begins("docker", "compose") && slices.Contains(c, "up") {
		return slices.ContainsFunc(c, detachFlag.MatchString) && !slices.ContainsFunc(c, daemonFlag.MatchString)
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
