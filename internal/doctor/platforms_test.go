package doctor

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

func TestEachPlatformOfDockerPipelinesNeedsANode(t *testing.T) {
	node := corev1.Node{Status: corev1.NodeStatus{Allocatable: list("cpu=4 memory=8Gi")}}
	node.Labels = map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "arm64"}
	s := samples(*config.Default())[0]
	check := func(r *report) { checkPlatforms(r, s, []corev1.Node{node}) }
	if output := printed(check); output != "" {
		t.Errorf("a runner that takes no Docker pipelines is told:\n%s", output)
	}

	s.settings.Runner.Types = pipeline.Types{pipeline.Docker}
	expect(t, printed(check), fault, "Docker pipelines on linux/amd64", "fits no node", "DRONE_RUNNER_PLATFORMS")
	s.settings.Pod.NodeSelector = config.Map{corev1.LabelArchStable: "arm64"}
	expect(t, printed(check), fault, "would run on linux/arm64")
	s.settings.Runner.Platforms = config.Platforms{{OS: "linux", Arch: "arm64"}}
	expect(t, printed(check), ok, "fits 1 of 1 node")
}
