package need_test

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
)

func TestAStagesDiskIsItsLargestWorkspaceAndAllOfItsLayers(t *testing.T) {
	builds := []need.Use{{Workspace: 100}, {Workspace: -1, Layers: 2000}, {Workspace: 30, Layers: 500}}
	for name, c := range map[string]struct {
		disk need.Disk
		want int64
	}{
		"two image builds":       {need.DiskOf(builds, false), 2600},
		"a workspace on a claim": {need.DiskOf(builds, true), 2500},
		"only such a workspace":  {need.DiskOf(builds[:1], true), -1},
		"nothing measured":       {need.DiskOf([]need.Use{need.Unmeasured()}, false), -1},
	} {
		if got := c.disk.Total(); got != c.want {
			t.Errorf("%s: the disk is %d, want %d", name, got, c.want)
		}
	}
}
