package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
)

const day = 24 * time.Hour

func keys(repo string, count int) (keys []history.Key) {
	for i := range count {
		keys = append(keys, history.KeyOf(repo, fmt.Sprint("pipeline-", i), "", ""))
	}
	return keys
}

func TestAnEntryExpiresNinetyDaysAfterItsLastUse(t *testing.T) {
	inWorld(t, func(w *world) {
		r, k := w.replica().run(), keys("a", 2)
		r.add(w.stage(k[0]))
		r.add(w.stage(k[1]))
		time.Sleep(89 * day)
		same(w, "after 89 days", w.exist(k...), []bool{true, true})
		r.add(w.pull(k[1]))
		time.Sleep(2 * day)
		same(w, "after 91", w.exist(k...), []bool{false, true})
	})
}

func TestASweepSparesAnEntryThatHasJustBeenUsed(t *testing.T) {
	inWorld(t, func(w *world) {
		sweeper := w.replica()
		sweeper.add(w.stage(hello))
		time.Sleep(91 * day)
		w.replica().add(w.stage(hello))
		sweeper.sweep(w.Context())
		same(w, "it exists", w.exist(hello), []bool{true})
		same(w, "the log", sweeper.logged(), nil)
	})
}

func TestTheEntryThatWasTaughtLongestAgoMakesRoomButNeverForAPullRequest(t *testing.T) {
	inWorld(t, func(w *world) {
		r, a, b := w.replica(), keys("a", 4), keys("b", 3)
		r.bounds.repo.entries, r.bounds.all.entries = 2, 3
		r.run()
		daily := func(stage history.Stage) { r.add(stage); time.Sleep(day) }
		daily(w.stage(b[0]))
		daily(w.stage(a[0]))
		daily(w.pull(a[1]))
		w.failsWith(r.Add(w.Context(), w.pull(a[2])), errFull)
		w.failsWith(r.Add(w.Context(), w.pull(b[1])), errFull)
		daily(w.stage(a[2]))
		same(w, "a pull request's goes first", w.exist(a[0], a[1], a[2], b[0]), []bool{true, false, true, true})
		daily(w.pull(a[0]))
		r.add(w.stage(a[3]))
		same(w, "a repository makes its own room", w.exist(a[0], a[2], a[3], b[0]), []bool{false, true, true, true})
		r.add(w.stage(b[2]))
		same(w, "and all make room in all", w.exist(a[2], a[3], b[0], b[2]), []bool{true, true, false, true})
	})
}

func TestNeedsAreBoundedInBytesToo(t *testing.T) {
	inWorld(t, func(w *world) {
		r, k := w.replica(), keys("a", 2)
		r.add(w.stage(k[0]))
		r.bounds.repo.bytes[history.MergedNeeds] = len(w.object(k[0]).BinaryData["needs"]) * 3 / 2
		time.Sleep(day)
		r.run().add(w.stage(k[1]))
		time.Sleep(sweepEvery)
		same(w, "they exist", w.exist(k...), []bool{false, true})
	})
}

func TestTotalsStopGrowingWhereThereIsNoRoomAndSizesAreStillLearned(t *testing.T) {
	inWorld(t, func(w *world) {
		r, k := w.replica(), keys("a", 2)
		r.bounds.repo.bytes[history.Usage] = 400
		r.run()
		for range 25 {
			r.add(w.stage(k[0]))
			r.add(w.stage(k[1]))
		}
		size := len(w.object(k[0]).BinaryData["usage"]) + len(w.object(k[1]).BinaryData["usage"])
		same(w, fmt.Sprint(size, " bytes are within the bound"), size <= 400, true)
		same(w, "builds", []int{r.builds(k[0]), r.builds(k[1])}, []int{25, 25})
	})
}

func TestAForksEntryMakesRoomForAPullRequests(t *testing.T) {
	inWorld(t, func(w *world) {
		r, k := w.replica(), keys("a", 3)
		r.bounds.repo.entries = 2
		r.run()
		r.add(w.stageOf(k[0], history.Fork))
		r.add(w.pull(k[1]))
		w.failsWith(r.Add(w.Context(), w.stageOf(k[2], history.Fork)), errFull)
		r.add(w.pull(k[2]))
		same(w, "they exist", w.exist(k...), []bool{false, true, true})
	})
}

func TestForksTakeNoRoomFromPullRequestsNorThoseFromBranches(t *testing.T) {
	inWorld(t, func(w *world) {
		r, k := w.replica(), keys("a", 3)
		r.bounds.repo.bytes = history.Room{history.MergedNeeds: 500, history.PullNeeds: 2000, history.ForkNeeds: 1000, history.Usage: 1 << 20}
		r.run()
		flood := func(key history.Key, kind history.Kind) {
			stage := w.stageOf(key, kind)
			for i := range 400 {
				stage.Steps = append(stage.Steps, stage.Steps[0])
				stage.Steps[i+1].Name = fmt.Sprint("step-", i)
			}
			r.add(stage)
		}
		r.add(w.stage(k[0]))
		for _, key := range k {
			flood(key, history.Fork)
		}
		r.add(w.pull(k[1]))
		flood(k[0], history.PullRequest)
		flood(k[2], history.PullRequest)
		time.Sleep(2 * sweepEvery)
		var pulls, forks int
		for _, key := range k {
			pulls, forks = pulls+len(w.object(key).BinaryData["pull_needs"]), forks+len(w.object(key).BinaryData["fork_needs"])
		}
		same(w, fmt.Sprint(pulls, " and ", forks, " bytes are within the bounds"), pulls <= 2000 && forks <= 1000 && forks > 0, true)
		same(w, "the branch's builds, and the first pull request's steps", []int{r.builds(k[0]), len(r.Get(w.Context(), k[1]).Summary().Others[0].Steps)}, []int{1, 1})
	})
}
