package daemon

import (
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
)

var withoutNodes = forbid(func(r kubetest.Request) bool { return r.Resource == "nodes" || r.Resource == "leases" })

func TestAStageThatCanRunAgainLeavesASpotNodeAtItsNotice(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repeats = []string{"held"}
		w.start(nil)
		build := w.push("rerun: 1", "held", deployment)
		if w.Pods()[0].Annotations["karpenter.sh/do-not-disrupt"] != "true" {
			t.Error("Karpenter may evict the pod to save a node")
		}
		w.DeleteNode("spot")
		time.Sleep(5 * time.Second)
		w.expectInLog(build, "held (attempt 1)", "spot node node is being taken away", "as attempt 2 of 2")
		w.ReplaceNode()
		w.Release("held")
		w.Release("held-deploy")
		w.expect(build, drone.StatusPassing, "")
		w.expectBegun("held", "held", "held-deploy")
	})
}

func TestASuccessorHeedsASpotNoticeThatCameWhileNoRunnerWatched(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repeats = []string{"held"}
		first := w.start(nil)
		build := w.push("rerun: 1", "held")
		first.kill()
		w.DeleteNode("spot")
		w.start(nil)
		time.Sleep(takeover)
		w.ReplaceNode()
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
		w.expectSteps(build, "held (attempt 1): error", "held: success")
	})
}

func TestAnyOtherStageUsesTheTimeThatItsNodeHasLeft(t *testing.T) {
	for name, c := range map[string]struct {
		header, step, capacityType string
		role                       kubetest.Rule
		linesOnRole                int
	}{
		"it has no rerun":          {"rerun: 0", "held", "spot", withoutNodes, 0},
		"its deployment has begun": {"rerun: 1", "held, rerun: false", "spot", nil, 0},
		"its machine will wait":    {"rerun: 1", "held", "on-demand", nil, 0},
		"the runner sees no nodes": {"rerun: 1", "held", "spot", withoutNodes, 1},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				r := w.start(c.role)
				build := w.push(c.header, c.step)
				w.DeleteNode(c.capacityType)
				time.Sleep(time.Minute)
				w.Release("held")
				w.expect(build, drone.StatusPassing, "")
				w.expectSteps(build, "held: success")
				if lines := r.logged("no permission to list and watch nodes"); lines != c.linesOnRole {
					t.Errorf("%d lines name the permission, want %d", lines, c.linesOnRole)
				}
			})
		})
	}
}

func TestAStageWithAFailedStepStaysOnItsSpotNode(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(nil)
		build := w.push("rerun: 1", "held", "held-notify, when: {status: [failure]}")
		w.Exit("held", 1, false)
		time.Sleep(5 * time.Second)
		w.DeleteNode("spot")
		time.Sleep(time.Minute)
		w.Release("held-notify")
		w.expect(build, drone.StatusFailing, "")
		w.expectSteps(build, "held: failure", "held-notify: success")
	})
}

func TestAStageRunsAgainAfterAShutdownThatOnlyItsExitCodeShows(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repeats = []string{"held"}
		w.start(withoutNodes)
		build := w.push("rerun: 1", "held")
		w.ShutDownNode(143, 2*time.Second)
		time.Sleep(30 * time.Second)
		w.ReplaceNode()
		w.Release("held")
		w.expect(build, drone.StatusPassing, "")
		w.expectInLog(build, "held (attempt 1)", "held runs", "node node was lost", "as attempt 2 of 2")
	})
}
