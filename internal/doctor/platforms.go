package doctor

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
)

const dockerPipeline = `kind: pipeline
type: docker
name: default
platform: {os: %s, arch: %s}
steps:
- {name: build, image: alpine, commands: ["true"]}
`

// checkPlatforms finds the platforms whose Docker pipelines the runner would take from other runners, and could not run.
func checkPlatforms(r *report, s sample, nodes []corev1.Node) {
	const cure = "Unless an autoscaler adds such nodes, take it out of DRONE_RUNNER_PLATFORMS."
	for _, platform := range s.settings.Runner.DockerPlatforms() {
		subject := s.subject + " for Docker pipelines on " + platform.String()
		s.pipeline = fmt.Sprintf(dockerPipeline, platform.OS, platform.Arch)
		in, err := s.input()
		if err != nil {
			return // as for the plain sample, which has said so
		}
		in.Unlearned = true
		p, err := compiler.Compile(in)
		if err != nil {
			r.add(fault, subject, err.Error())
			continue
		}
		selector := p.Pod.Spec.NodeSelector
		switch os, arch := selector[corev1.LabelOSStable], selector[corev1.LabelArchStable]; {
		case os != platform.OS || arch != platform.Arch:
			r.add(fault, subject, fmt.Sprintf("would run on %s/%s, which the node selector names.", os, arch),
				"Take the platform out of that selector, or out of DRONE_RUNNER_PLATFORMS.")
		case nodes != nil:
			checkFit(r, subject, p.Pod, nodes, cure)
		}
	}
}
