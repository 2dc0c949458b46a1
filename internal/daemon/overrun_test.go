package daemon

import (
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// use reports a step's memory in MiB, and gives the runner less time than the kubelet takes between two looks.
func (w *world) use(step string, memory int64) {
	w.Use(step, memory*quantity.MiB, 0)
	time.Sleep(3 * time.Second)
}

// shareNode starts two builds that leave a node of 1000MiB no room for a growth.
func (w *world) shareNode(greedyKeys string) (modest, greedy *dronetest.Build) {
	w.repeats = []string{"held-greedy"}
	w.SetNodeMemory(1000 * quantity.MiB)
	w.start(nil, learn(sizing.Apply))
	return w.push("", "held-modest, rerun: false, resources: {requests: {memory: 700MiB}}"), w.push("", "held-greedy"+asks300+greedyKeys)
}

func TestAPodThatOverrunsItsNodeMakesWayBeforeANeighbourIsEvicted(t *testing.T) {
	for name, order := range map[string][]string{"it rises last": {"held-modest", "held-greedy"}, "its neighbour rises last": {"held-greedy", "held-modest"}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				modest, greedy := w.shareNode("")
				w.use(order[0], 510)
				w.use(order[1], 510)
				w.expectInLog(greedy, "held-greedy (attempt 1)", "the node ran short of memory", `step "held-greedy" used 510MiB, with a request of 300MiB`, "as attempt 2 of 4")
				w.Release("held-modest")
				w.expect(modest, drone.StatusPassing, "")
				time.Sleep(10 * time.Second)
				w.expectRequests(900)
				w.Release("held-greedy")
				w.expect(greedy, drone.StatusPassing, "")
				w.expectSteps(modest, "held-modest: success")
			})
		})
	}
}

func TestAPodThatCannotGrowRunsOnUnlessItsNodeIsOverrunAndItCanRunAgain(t *testing.T) {
	for name, c := range map[string]struct {
		keys   string
		modest []int64
	}{
		"its neighbour leaves room":     {"", []int64{480}},
		"its neighbour's peak has gone": {"", []int64{650, 100}},
		"it must not run twice":         {", rerun: false", []int64{650}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				_, greedy := w.shareNode(c.keys)
				for _, memory := range c.modest {
					w.use("held-modest", memory)
				}
				w.use("held-greedy", 510)
				time.Sleep(time.Minute)
				w.Release("held-greedy")
				w.Release("held-modest")
				w.expect(greedy, drone.StatusPassing, "")
				w.expectSteps(greedy, "held-greedy: success")
				w.expectInLog(greedy, "held-greedy", "as its node is full")
			})
		})
	}
}
