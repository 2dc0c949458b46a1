package store

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"testing"
	"time"

	"k8s.io/utils/lru"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
)

func (w *world) shown(key history.Key) history.Stage {
	time.Sleep(time.Second)
	stage := w.stage(key)
	stage.Link, stage.Summary = "https://drone.example.com/"+key.Repo, &summary.Stage{ID: stage.ID, Repo: key.Repo, Status: "success", Ended: stage.Ended}
	return stage
}

func anyStage(history.Key, summary.Mark) bool { return true }

func (r *replica) recent(count int) (ids []int64) {
	stages, err := r.Recent(r.w.Context(), count, anyStage)
	r.w.must(err)
	for _, stage := range stages {
		ids = append(ids, stage.ID)
	}
	return ids
}

func TestEveryReplicaHasTheLatestStagesOfAllPipelinesWithNoRequest(t *testing.T) {
	inWorld(t, func(w *world) {
		first, second, k := w.replica().run(), w.replica().run(), keys("a", 2)
		for i := range 5 {
			[]*replica{first, second}[i/3].add(w.shown(k[i%2]))
		}
		for _, r := range []*replica{first, second, w.replica().run()} {
			r.asked()
			same(w, "the stages, and the requests", []any{r.recent(4), r.asked()}, []any{[]int64{5, 4, 3, 2}, []string(nil)})
		}
	})
}

func TestOnlyThePipelinesThatAreShownAreReadAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		writer, k := w.replica(), keys("a", 6)
		for _, key := range k {
			writer.add(w.shown(key))
		}
		r := w.replica().run()
		r.cache.lists.Clear()
		same(w, "at first", []any{r.recent(2), r.asked()}, []any{[]int64{6, 5}, []string{"get", "get"}})
		same(w, "and then", []any{r.recent(2), r.asked()}, []any{[]int64{6, 5}, []string(nil)})

		r.hook = func(*http.Request, http.RoundTripper) (*http.Response, error) { return nil, kubetest.ErrDown }
		stages, err := r.Recent(w.Context(), 3, anyStage)
		same(w, "with no API server", []any{len(stages), err != nil}, []any{2, true})
	})
}

func TestAWriteKeepsTheStagesThatTheCacheHasDropped(t *testing.T) {
	inWorld(t, func(w *world) {
		r, k := w.replica(), keys("a", 2)
		r.cache.lists = lru.New(1)
		for _, key := range []history.Key{k[0], k[1], k[0], k[1]} {
			r.add(w.shown(key))
		}
		r.add(w.stage(k[0]))
		same(w, "the stages", w.replica().run().recent(9), []int64{4, 3, 2, 1})
		p, err := r.Read(w.Context(), k[0])
		w.must(err)
		same(w, "a build's page", []string{p.BuildURL(3), p.BuildURL(0), history.BuildURL("javascript://a/%0aalert(1)", 3)}, []string{"https://drone.example.com/a/3", "", ""})
	})
}

func TestAStageThatIsOnlyShownTeachesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		r, stage := w.replica(), w.shown(hello)
		stage.OnlyShown = true
		r.add(stage)
		p, err := r.Read(w.Context(), hello)
		w.must(err)
		same(w, "the stages, days, steps and sizes", []any{r.recent(9), len(p.Days), len(p.Steps), len(p.Summary().Steps)}, []any{[]int64{1}, 0, 0, 0})
	})
}

func TestForksGetLittleRoomInAPipelineOfTheirOwn(t *testing.T) {
	inWorld(t, func(w *world) {
		r, k := w.replica(), keys("a", 2)
		r.add(w.shown(k[1]))
		for i := range 12 {
			for _, key := range k {
				stage := w.shown(key)
				stage.Class.Kind = history.Fork
				for j := range 25 {
					stage.Summary.Steps = append(stage.Summary.Steps, summary.Step{Name: fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, i, j)))})
				}
				r.add(stage)
			}
		}
		own, shared := w.object(k[0]).BinaryData["stages"], summary.List(w.object(k[1]).BinaryData["stages"]).Marks()
		same(w, "their own fits, and the branch's stage with 10 of theirs", []any{len(own) > 0 && len(own) <= forksRecentRoom, len(shared), shared[0].ID}, []any{true, 11, int64(1)})
	})
}
