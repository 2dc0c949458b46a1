package main

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/manifest"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// What can be mounted, beside a path of the host. The stage's own daemon counts as the host's.
const (
	workspace = "the workspace"
	temporary = "a temporary volume"
	socket    = pipeline.SocketName
)

func secretValue(name string) string { return "the secret " + name }

func compile(file string, text []byte, b build) ([]step, error) {
	settings := config.Default()
	settings.Runner.Types = pipeline.Types{pipeline.Docker}
	in, err := intake.New(settings).Check(intake.Job{
		File: text, FileName: file,
		Repo:  &drone.Repo{Trusted: true, Namespace: owner, Name: name, Slug: owner + "/" + name},
		Build: &drone.Build{Number: 1, Event: b.event, Target: b.branch, Ref: b.ref, After: commit, Fork: owner + "/" + name},
		Stage: &drone.Stage{Number: 1, Name: b.pipeline},
	})
	if err != nil {
		return nil, err
	}
	in.Pipeline.Trigger = manifest.Conditions{} // the server's matter
	in.Name, in.AnyBuild, in.Secrets = "drone-parity", b.allSteps, map[string]compiler.Secret{}
	for _, secret := range in.SecretNames() {
		if !slices.Contains(in.Pipeline.PullSecrets, secret) {
			in.Secrets[secret] = compiler.Secret{Value: secretValue(secret)}
		}
	}
	p, err := compiler.Compile(in)
	if err != nil {
		return nil, err
	}
	return stepsOf(p, b), nil
}

func stepsOf(p *plan.Plan, b build) (steps []step) {
	follows, counts := map[string][]string{}, map[string]bool{}
	for _, s := range p.Steps {
		for _, number := range s.After {
			follows[s.Name] = append(follows[s.Name], p.Steps[number-1].Name)
		}
		counts[s.Name] = !s.Detached
	}
	for i, s := range p.Steps {
		if s.Name == plan.SocketStep {
			continue
		}
		container := p.Pod.Spec.Containers[i]
		next := step{
			Name: s.Name, Image: imageref.Parse(s.Image).Full, Detached: s.Detached,
			Variables: lasting(variablesOf(p, container)), Mounts: mountsOf(p.Pod, container), After: ancestors(s.Name, follows, counts),
		}
		if !b.allSteps {
			next.When = string(s.When)
		}
		steps = append(steps, next)
	}
	return steps
}

func variablesOf(p *plan.Plan, c corev1.Container) map[string]string {
	secrets, variables := map[string]map[string][]byte{}, map[string]string{}
	for _, secret := range p.Secrets {
		secrets[secret.Object.Name] = secret.Object.Data
	}
	for _, from := range c.EnvFrom {
		for name, value := range secrets[from.SecretRef.Name] {
			variables[name] = string(value)
		}
	}
	for _, v := range c.Env {
		variables[v.Name] = strings.ReplaceAll(v.Value, "$$", "$")
		if from := v.ValueFrom; from != nil && from.SecretKeyRef != nil {
			variables[v.Name] = string(secrets[from.SecretKeyRef.Name][from.SecretKeyRef.Key])
		}
	}
	maps.DeleteFunc(variables, func(_, value string) bool { return isRunners(value) }) // such as the clone step's HOME
	return variables
}

func isRunners(dir string) bool { return strings.HasPrefix(dir, "/run/drone") }

// mountsOf leaves out the runner's own files, such as scripts.
func mountsOf(pod *corev1.Pod, c corev1.Container) map[string]string {
	mounts := map[string]string{}
	for _, m := range c.VolumeMounts {
		v := pod.Spec.Volumes[slices.IndexFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name })]
		switch at := path.Clean(m.MountPath); {
		case isRunners(at), v.Secret != nil, v.Name == "resolver":
		case v.Name == "workspace":
			mounts[at] = workspace
		case v.HostPath != nil:
			mounts[at] = v.HostPath.Path
		case m.SubPath == socket:
			mounts[at] = socket
		default:
			mounts[at] = temporary
		}
	}
	return mounts
}
