package ledger

import (
	"math"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

const mib = quantity.MiB

var placed = time.Unix(1000, 0)

// inARow gives a stage of steps that each run for 10 s after the one before, and use half a core and 100MiB.
func inARow(t *testing.T, in sizing.Input) Stage {
	t.Helper()
	s := Stage{Placed: placed}
	for i := range in.Steps {
		name := string(rune('a' + i))
		in.Steps[i].Name = name
		if i > 0 {
			in.Steps[i].After = []int{i - 1}
		}
		began := placed.Add(time.Duration(i) * 10 * time.Second)
		s.Steps = append(s.Steps, record.Step{
			Name: name, Container: "step-" + name, Image: "alpine",
			Times:  timeline.StepLog{Turn: timeline.At(began), Began: timeline.At(began), Ended: timeline.At(began.Add(10 * time.Second))},
			Result: record.Result{Status: drone.StatusPassing, Started: began.Unix(), Stopped: began.Unix() + 10},
			Used:   &record.Use{Elapsed: 10_000, CPUTime: 5000, CPU: 700, Memory: 100 * mib, Workspace: int64(i) * mib},
		})
	}
	var err error
	s.Sizes, err = sizing.Size(in)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func asking(count int, memory int64) (steps []sizing.Step) {
	for range count {
		steps = append(steps, sizing.Step{Request: quantity.Amounts{CPU: 1000, Memory: memory}})
	}
	return steps
}

func expectMiBSeconds(t *testing.T, what string, got quantity.OverTime, want float64) {
	t.Helper()
	if got := got.ByteSeconds / float64(mib); math.Abs(got-want) > want/50 {
		t.Errorf("%s is %.0f MiB-seconds, want %.0f", what, got, want)
	}
}

func TestFourStepsInARowUseAQuarterOfWhatTheirSumHolds(t *testing.T) {
	got := inARow(t, sizing.Input{Steps: asking(4, 100*mib)}).History()
	expectMiBSeconds(t, "the use", got.Used, 4000)
	expectMiBSeconds(t, "the reservation", got.Reserved, 16000)
	expectMiBSeconds(t, "the peak", got.IfPeak, 4000)
	if got.Used.CoreSeconds != 20 || got.Reserved.CoreSeconds != 160 || got.Disk != 3*mib || got.IfApplied != got.Reserved {
		t.Errorf("the stage is %+v", got)
	}
}

func TestAPodThatShrinksHoldsLessWithEachStep(t *testing.T) {
	s := inARow(t, sizing.Input{Steps: asking(4, 100*mib)})
	s.Shrinks = true
	expectMiBSeconds(t, "the model", s.History().Reserved, 4000+3000+2000+1000)

	s.Held = quantity.Amounts{CPU: 1000, Memory: 1100 * mib}.For(10 * time.Second)
	got := s.History()
	expectMiBSeconds(t, "what the pod was seen to hold", got.Reserved, 11000)
	expectMiBSeconds(t, "the peak", got.IfPeak, 4400)
	expectMiBSeconds(t, "the same sizes", got.IfApplied, 11000)
}

func TestAStageThatWasTakenOverCountsItsPodsGrowth(t *testing.T) {
	for learn, want := range map[sizing.Learn]float64{sizing.Apply: 2 * 1250, sizing.Show: 2 * 400} {
		s := inARow(t, sizing.Input{Steps: asking(2, 40*mib), Learn: learn, Reserve: sizing.Peak})
		s.Shrinks = true
		expectMiBSeconds(t, "the model", s.History().Reserved, want)
	}
}

func TestASuccessorGetsTheSameFiguresFromTheRecord(t *testing.T) {
	s := inARow(t, sizing.Input{Steps: asking(3, 200*mib)})
	s.Shrinks = true
	want := s.History()
	for i := range s.Steps {
		s.Steps[i].Times = timeline.StepLog{} // as before format 6
	}
	s.Steps[0].Result.Started -= 600 // it showed as running while the pod waited
	if diff := cmp.Diff(want, s.History()); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyARequestThatTheHistoryCanReplaceCountsAsUnwritten(t *testing.T) {
	steps := asking(2, 1000*mib)
	steps[0].Learned = sizing.Learned{Request: quantity.Amounts{CPU: 700, Memory: 200 * mib}, Builds: 9}
	got := inARow(t, sizing.Input{Steps: steps, Learn: sizing.Show, Reserve: sizing.Sum}).History()
	expectMiBSeconds(t, "apply", got.IfApplied, 2000*20)
	expectMiBSeconds(t, "apply with nothing written", got.IfUnwritten, 1200*20)
}

func TestOnlyALackOfMemorySaysThatAStepWasTooSmall(t *testing.T) {
	memory := func(using map[string]int64) failure.Shortage {
		return failure.Shortage{Resource: quantity.Memory, Using: using}
	}
	for name, c := range map[string]struct {
		reason                failure.Reason
		request, limit, kills int64
		short                 failure.Shortage
		want                  int64
	}{
		"a failed command":            {reason: failure.StepFailed, limit: 200 * mib},
		"a cancellation":              {reason: failure.Cancelled},
		"a kill at its limit":         {reason: failure.OutOfMemory, limit: 200 * mib, want: 200 * mib},
		"a kill by the node":          {reason: failure.OutOfMemory, want: 160 * mib},
		"a kill far below its limit":  {reason: failure.OutOfMemory, limit: 8192 * mib, want: 160 * mib},
		"a lost child":                {limit: 200 * mib, kills: 1, want: 200 * mib},
		"an eviction that names it":   {reason: failure.Evicted, short: memory(map[string]int64{"step-a": 700 * mib}), want: 700 * mib},
		"an eviction that names none": {reason: failure.Evicted, short: memory(nil), want: 100 * mib},
		"an eviction for another":     {reason: failure.Evicted, request: 100 * mib, short: memory(map[string]int64{"step-db": 700 * mib})},
		"an eviction for disk":        {reason: failure.Evicted, short: failure.Shortage{Resource: quantity.Storage}},
	} {
		s := inARow(t, sizing.Input{Steps: []sizing.Step{{Request: quantity.Amounts{Memory: max(c.request, 50*mib)}, Limit: quantity.Amounts{Memory: c.limit}}}})
		s.Steps[0].Result.Reason, s.Steps[0].Used.Kills, s.Shortage = string(c.reason), c.kills, c.short
		got := s.History()
		if got.Steps[0].TooSmall != c.want || (got.DiskTooSmall > 0) != (c.short.Resource == quantity.Storage) {
			t.Errorf("%s: too small are %d of memory and %d of disk, want %d", name, got.Steps[0].TooSmall, got.DiskTooSmall, c.want)
		}
	}
}

func TestAWorkspaceOnAClaimTeachesNoDisk(t *testing.T) {
	if got := inARow(t, sizing.Input{Steps: asking(4, 100*mib), WorkspaceOnClaim: true}).History(); got.Disk != -1 {
		t.Errorf("the disk is %d", got.Disk)
	}
}

func TestAStepThatNeverRanTellsTheHistoryNothing(t *testing.T) {
	s := inARow(t, sizing.Input{Steps: asking(2, 100*mib)})
	s.Steps[1].Result.Status, s.Steps[1].Used = drone.StatusSkipped, nil
	if got := s.History(); len(got.Steps) != 1 || s.StepFields(2) != nil {
		t.Errorf("with a skipped step: %+v", got.Steps)
	}
	s.Placed = time.Time{}
	if got := s.History(); len(got.Steps) != 0 || got.Reserved != (quantity.OverTime{}) {
		t.Errorf("with no node: %+v", got)
	}
	s.Sizes = sizing.Result{}
	if got := s.History(); len(got.Steps) != 0 || got.Disk >= 0 {
		t.Errorf("with no sizes: %+v", got)
	}
}

func TestAServiceIsCompleteOnlyIfItsStageRanInFull(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*Stage)
		want   need.Quality
	}{
		"a stage that passed":    {func(*Stage) {}, need.Exact},
		"a failed step":          {func(s *Stage) { s.Steps[1].Result.Status = drone.StatusFailing }, need.CutShort},
		"an ignored failure":     {func(s *Stage) { s.Steps[1].Result.Status, s.Steps[1].OnFail = drone.StatusFailing, "ignore" }, need.Exact},
		"a cancelled step":       {func(s *Stage) { s.Steps[1].Result.Status = drone.StatusKilled }, need.CutShort},
		"a step that still runs": {func(s *Stage) { s.Steps[1].Result.Status = drone.StatusRunning }, need.CutShort},
		"a cancelled stage":      {func(s *Stage) { s.Failed = true }, need.CutShort},
	} {
		s := inARow(t, sizing.Input{Steps: asking(2, 100*mib)})
		s.Steps[0].Detached = true
		c.change(&s)
		if got := s.History().Steps[0].Quality; got != c.want {
			t.Errorf("%s: the quality is %d, want %d", name, got, c.want)
		}
	}
}

func TestTheLinesHaveWhatWasSetOrMeasuredAndNothingElse(t *testing.T) {
	steps := asking(2, 200*mib)
	steps[0].Limit.Memory = 300 * mib
	s := inARow(t, sizing.Input{Steps: steps})
	s.Steps[1].Used = nil
	s.Steps[0].Used.Waited, s.Steps[1].After, s.Steps[1].Times.Began = 3000, []int{1}, 1012_000
	times := timeline.Log{}.Enter(timeline.Queue, 900_000, "").Enter(timeline.Runner, 940_000, "").Enter(timeline.Quota, 941_000, "").
		Enter(timeline.Node, 990_000, "").Enter(timeline.Work, 1000_000, "")
	s.Timeline, s.Started = record.State{Steps: s.Steps, Times: times}.Timeline(time.Unix(1020, 0)), times.Started
	got := []logrus.Fields{s.StepFields(1), s.StepFields(2), s.Fields(s.History())}
	want := []logrus.Fields{{
		"step": "a", "image": "alpine", "result": "success", "reason": "none", "seconds": 10.0, "wait.cpu": 3.0,
		"cpu.requested": int64(1000), "cpu.used": int64(500), "cpu.needed": int64(700), "cpu.lower_bound": false,
		"memory.requested": 200 * mib, "memory.limited": 300 * mib, "memory.used": 100 * mib, "workspace": int64(0), "oom_kills": int64(0),
	}, {
		"step": "b", "image": "alpine", "result": "success", "reason": "none", "seconds": 10.0, "wait.containers": 2.0, "cpu.requested": int64(1000), "memory.requested": 200 * mib,
	}, {
		"seconds": 80.0, "wait.queue": 40.0, "wait.start": 60.0, "wait.quota": 49.0, "wait.node": 10.0,
		"wait.runner": 1.0, "wait.cpu": 3.0, "wait.containers": 2.0, "work": 15.0,
		"cpu.requested": int64(2000), "memory.requested": 400 * mib, "disk.requested": int64(0),
		"cpu.reserved_seconds": 40.0, "cpu.used_seconds": 5.0, "memory.reserved_seconds": 8000 * mib, "memory.used_seconds": 1000 * mib,
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
