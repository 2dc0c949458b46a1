package browser

import (
	"slices"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/historytest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/stagetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

func busyDay() *stagetest.Source {
	now := time.Now()
	wordy := stagetest.Killed(7, long+"/"+long, now.Add(-72*time.Hour))
	wordy.Pipeline, wordy.Cause, wordy.Node, wordy.Steps[2].Name, wordy.Steps[2].Image = long, long, long, long, long
	for i := range wordy.Timeline.Spans {
		wordy.Timeline.Spans[i].Name, wordy.Timeline.Spans[i].Detail = long, long
	}
	return stagetest.Of(
		stagetest.Killed(1, "acme/shop", now.Add(-time.Hour)), stagetest.Passed(2, "acme/shop", now.Add(-time.Minute)), stagetest.Failed(3, "search/indexer", now.Add(-9*time.Minute)),
		stagetest.Running(4, "payments/api", now), wordy,
		stagetest.Waiting(5, "data/training", timeline.Node, "0/12 nodes are available: 12 node(s) didn't match Pod's node affinity/selector.", now.Add(-7*time.Minute), now),
		stagetest.Waiting(6, "acme/shop", timeline.Quota, `ResourceQuota "team" in namespace "builds" is full.`, now.Add(-45*time.Second), now),
	)
}

func leadToATimeline(t *testing.T, b *Browser) {
	b.Open(serve(t, &historytest.Store{}) + "/?refresh=off")
	shows(t, b, "#waiting .badge", "a node", "the quota")
	b.Follow(`[aria-label=Result] a:last-child`)
	shows(t, b, "#recent .badge", "failed", "failed", "failed")
	b.Follow("#recent tbody tr:nth-child(2) a")
	shows(t, b, "h1", "acme/shop #101")
	says(t, b, "Failed after 3m20s", "ran out of memory at its limit of 1GiB", "9s for CPU")
	shows(t, b, ".gantt .critical .name", "Wait for a node", "Wait for images", "clone", "database", "test")

	// These are measured on the screen, in seconds of the stage.
	path := Evaluate[[][2]int](b, `[...document.querySelectorAll('.gantt .path')].map(e => {
		const box = e.getBoundingClientRect(), lane = e.ownerSVGElement.getBoundingClientRect()
		return [box.left, box.right].map(x => Math.round(200 * (x - lane.left) / lane.width))
	})`)
	if want := [][2]int{{0, 40}, {40, 60}, {60, 70}, {70, 90}, {90, 200}}; !slices.Equal(path, want) {
		t.Errorf("the critical path is drawn at %v, want %v", path, want)
	}
	b.Follow("[aria-label=Breadcrumb] a:nth-of-type(2)")
	shows(t, b, "h1, tbody th > a > bdi", "acme/shop", "acme/shop #106", "acme/shop #102", "acme/shop #101")
}
