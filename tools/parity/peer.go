package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
)

// peerSpec is a part of what the Docker runner's compile prints.
type peerSpec struct {
	Steps   []peerStep
	Volumes []struct {
		Temp *struct{ Name string }
		Host *struct{ Name, Path string }
	}
}

type peerStep struct {
	Name, Image string
	Detach      bool
	RunPolicy   string   `json:"run_policy"`
	DependsOn   []string `json:"depends_on"`
	Environment map[string]string
	Secrets     []struct{ Name, Env string }
	Volumes     []struct{ Name, Path string }
}

// peerRefusal is what the Docker runner says of a file that it does not take.
type peerRefusal string

func (r peerRefusal) Error() string { return string(r) }

func compileWithPeer(peer, file string, b build) ([]step, error) {
	command := exec.Command(peer, "compile", "--clone", "--source="+file, "--stage-name="+b.pipeline,
		"--repo-trusted", "--repo-namespace="+owner, "--repo-name="+name, "--repo-slug="+owner+"/"+name,
		"--build-event="+b.event, "--commit-target="+b.branch, "--commit-ref="+b.ref, "--commit-after="+commit, "--commit-fork="+owner+"/"+name)
	command.Env = []string{} // it would pass this process's proxy on to the steps
	output, err := command.Output()
	if exit, hasRun := errors.AsType[*exec.ExitError](err); hasRun {
		return nil, peerRefusal(exit.Stderr)
	} else if err != nil {
		return nil, err
	}
	var spec peerSpec
	if err := json.Unmarshal(output, &spec); err != nil {
		return nil, fmt.Errorf("%s does not print what drone-runner-docker does: %w", peer, err)
	}
	return spec.steps(b), nil
}

func (spec peerSpec) steps(b build) (steps []step) {
	follows, counts := map[string][]string{}, map[string]bool{}
	runs := func(s peerStep) bool { return b.allSteps || s.RunPolicy != "never" }
	for _, s := range spec.Steps {
		follows[s.Name], counts[s.Name] = s.DependsOn, runs(s) && !s.Detach
	}
	for _, s := range spec.Steps {
		if !runs(s) {
			continue
		}
		for _, secret := range s.Secrets {
			if secret.Env != "" {
				s.Environment[secret.Env] = secretValue(secret.Name)
			}
		}
		next := step{
			Name: s.Name, Image: imageref.Parse(s.Image).Full, Detached: s.Detach,
			Variables: lasting(s.Environment), Mounts: spec.mounts(s), After: ancestors(s.Name, follows, counts),
		}
		if !b.allSteps {
			next.When = strings.TrimPrefix(cmp.Or(s.RunPolicy, "on-success"), "on-")
		}
		steps = append(steps, next)
	}
	return steps
}

func (spec peerSpec) mounts(s peerStep) map[string]string {
	sources := map[string]string{}
	for _, v := range spec.Volumes {
		switch {
		case v.Temp != nil && v.Temp.Name == "_workspace":
			sources[v.Temp.Name] = workspace
		case v.Temp != nil:
			sources[v.Temp.Name] = temporary
		case path.Base(v.Host.Path) == socket:
			sources[v.Host.Name] = socket
		default:
			sources[v.Host.Name] = v.Host.Path
		}
	}
	mounts := map[string]string{}
	for _, m := range s.Volumes {
		if source, isDeclared := sources[m.Name]; isDeclared {
			mounts[path.Clean(strings.TrimSuffix(m.Path, ":ro"))] = source
		}
	}
	return mounts
}
