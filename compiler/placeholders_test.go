package compiler_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// workspaceMounts returns the parts of the workspace's volume that each container mounts.
func workspaceMounts(p *plan.Plan) map[string][]string {
	mounts := map[string][]string{}
	for _, c := range slices.Concat(p.Pod.Spec.InitContainers, p.Pod.Spec.Containers) {
		for _, m := range c.VolumeMounts {
			if m.Name == "workspace" {
				mounts[c.Name] = append(mounts[c.Name], cmp.Or(m.SubPath+m.SubPathExpr, "."))
			}
		}
	}
	return mounts
}

func TestOnlyAPlaceholderThatWouldMakeADirectoryBeforeOtherStepsIsKeptOutOfTheWorkspace(t *testing.T) {
	const first, own = "{name: a, image: x, commands: [ls]}, ", "$(DRONE_WORKSPACE_SUBPATH)"
	for steps, want := range map[string][]string{
		first + "{name: b, image: x, working_dir: $$(HOME)/site}":                                   {own, own + "/$$(HOME)", own + "/$$(HOME)/site"},
		first + "{name: b, image: x, commands: [ls], volumes: [{name: v, path: /drone/src/cache}]}": {own, own + "/cache"},
		first + "{name: b, image: x, commands: [ls], working_dir: site}":                            {"."},
		first + "{name: b, image: x, working_dir: /site, volumes: [{name: v, path: /cache}]}":       {"."},
		"{name: b, image: x, working_dir: site}":                                                    {".", "site"},
	} {
		p := compile(t, input(t, "volumes: [{name: v, temp: {}}]\nsteps: ["+steps+"]"))
		_, diverted := p.Pod.Annotations[plan.WorkspaceAnnotation("b")]
		equal(t, steps, workspaceMounts(p)["b"], want)
		equal(t, steps+": the annotation", diverted, want[0] == own)
	}
}

func TestAPatchsContainersFollowTheWorkspaceInItsVolume(t *testing.T) {
	in := input(t, "steps: [{name: a, image: x, commands: [ls]}, {name: b, image: x, working_dir: site}]")
	setPolicy(t, in, "patch: {spec: {initContainers: [{name: seed, image: x, volumeMounts: [{name: workspace, mountPath: /w}]}]}}")
	mounts := workspaceMounts(compile(t, in))
	for _, name := range []string{"seed", "clone", "a"} {
		equal(t, name, mounts[name], []string{plan.WorkspaceDir})
	}
}
