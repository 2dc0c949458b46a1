package summary

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

var noon = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func ended(id int64, reason failure.Reason) Stage {
	stage := Stage{ID: id, Repo: "acme/shop", Build: id, Status: "failure", Reason: string(reason), Cause: "because", Ended: noon.Add(time.Duration(id) * time.Second)}
	if reason == failure.None {
		stage.Status = "success"
	}
	return stage
}

func withSteps(stage Stage, count int) Stage {
	random := rand.New(rand.NewPCG(uint64(stage.ID), 1))
	for range count {
		stage.Steps = append(stage.Steps, Step{Name: fmt.Sprintf("%x%x", random.Uint64(), random.Uint64())})
	}
	return stage
}

func all(l List) []Stage { return l.Stages(func(Mark) bool { return true }) }

func idsOf(l List) (ids []int64) {
	for _, stage := range all(l) {
		ids = append(ids, stage.ID)
	}
	return ids
}

func TestAKillOutlastsManyFailedTestsAndThoseManyPasses(t *testing.T) {
	list := List(nil).With(ended(1, failure.OutOfMemory))
	for id := int64(2); id <= 20; id++ {
		list = list.With(ended(id, failure.StepFailed))
	}
	for id := int64(21); id <= 60; id++ {
		list = list.With(ended(id, []failure.Reason{failure.None, failure.Cancelled}[id%2]))
	}
	ids := idsOf(list)
	if len(ids) != 31 || ids[0] != 1 || ids[1] != 11 || ids[11] != 41 {
		t.Errorf("the list has %v", ids)
	}
	if diff := cmp.Diff(ended(1, failure.OutOfMemory), all(list)[0]); diff != "" {
		t.Error(diff)
	}
}

func TestAStageIsListedOnceAndForAMonth(t *testing.T) {
	late := ended(3, failure.None)
	late.Ended = ended(2, failure.None).Ended.Add(maxAge)
	list := List(nil).With(ended(1, failure.Evicted)).With(ended(2, failure.None)).With(late).With(late)
	if ids := idsOf(list); !slices.Equal(ids, []int64{2, 3}) {
		t.Errorf("the list has %v", ids)
	}
}

func TestAFullListKeepsTheLastCauseOfEachKind(t *testing.T) {
	list := List(nil).With(withSteps(ended(1, failure.OutOfMemory), 100))
	for id := int64(2); id <= 12; id++ {
		list = list.With(withSteps(ended(id, failure.None), 100))
	}
	for room, want := range map[int]string{len(list): "12 stages, 100 steps", len(list) / 3: "3 stages, 100 steps", 1000: "9 stages, 0 steps"} {
		fitted := list.Within(room)
		stages := all(fitted)
		first, last := stages[0], stages[len(stages)-1]
		if got := fmt.Sprintf("%d stages, %d steps", len(stages), len(first.Steps)); got != want || len(fitted) > room || first.ID != 1 || first.Cause == "" || last.ID != 12 {
			t.Errorf("in %d bytes: %s in %d, %v; want %s", room, got, len(fitted), idsOf(fitted), want)
		}
	}
	if left := list.Within(0); len(left) > 0 {
		t.Errorf("%d bytes are left of none", len(left))
	}
}

func TestAHugeStageLosesItsStepsAndKeepsTheListReadable(t *testing.T) {
	stages := all(List(nil).With(withSteps(ended(1, failure.Evicted), maxText/50)))
	if len(stages) != 1 || stages[0].HasDetails() {
		t.Errorf("the list has %d stages", len(stages))
	}
}

func TestADamagedListGivesNoWrongStageAndCanBeAddedTo(t *testing.T) {
	whole := List(nil).With(ended(1, failure.None)).With(ended(2, failure.Evicted))
	stages := all(whole)
	for i := range whole {
		flipped := slices.Clone(whole)
		flipped[i] ^= 0x12
		for _, damaged := range []List{flipped, whole[:i]} {
			for _, stage := range all(damaged) {
				if !cmp.Equal(stage, stages[0]) && !cmp.Equal(stage, stages[1]) {
					t.Errorf("damage at byte %d gives %+v", i, stage)
				}
			}
		}
		if i%16 == 0 && !slices.Contains(idsOf(flipped.With(ended(3, failure.None))), 3) {
			t.Errorf("after damage at byte %d, a new stage is lost", i)
		}
	}
}

func TestAForkPushesOutOnlyWhatForksHaveRun(t *testing.T) {
	list := List(nil).With(withSteps(ended(1, failure.OutOfMemory), 5)).With(withSteps(ended(2, failure.None), 5))
	for id := int64(3); id <= 32; id++ {
		stage := withSteps(ended(id, []failure.Reason{failure.None, failure.InvalidPipeline}[id%2]), 100)
		stage.FromFork = true
		list = list.With(stage)
	}
	for room, want := range map[int]int{len(list): 22, 3000: 4} {
		stages := all(list.Within(room))
		if len(stages) != want || stages[1].ID != 2 || !stages[0].HasDetails() || !stages[1].HasDetails() || stages[2].HasFailed() == stages[3].HasFailed() {
			t.Errorf("%d bytes have %v, want %d with the first two whole", room, idsOf(list.Within(room)), want)
		}
	}
}

func TestAStageThatCannotFitDisplacesNoOther(t *testing.T) {
	var list List
	for id := int64(1); id <= 5; id++ {
		list = list.With(withSteps(ended(id, failure.OutOfMemory), 5))
	}
	stages := all(list.With(withSteps(ended(6, failure.Evicted), 500)).Within(4000))
	if len(stages) != 6 || !stages[0].HasDetails() || stages[5].HasDetails() {
		t.Errorf("the list has %+v", stages)
	}
}
