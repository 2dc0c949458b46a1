package schedule

import (
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

func exited(code int) record.Result { return resultOf(nil, code) }

func failed(reason failure.Reason) record.Result {
	return resultOf(&failure.Failure{Reason: reason, Cause: string(reason)}, 0)
}

func ignored(result record.Result) record.Result {
	result.Ignored = true
	return result
}

func progressOf(results ...record.Result) *transition {
	t := &transition{}
	for i, result := range results {
		t.Record.Steps = append(t.Record.Steps, record.Step{Name: string(rune('a' + i)), Result: result})
	}
	return t
}

func TestTheWorstResultSpeaksForTheStage(t *testing.T) {
	for _, c := range []struct {
		results       []record.Result
		status, words string
	}{
		{nil, "success", ""},
		{[]record.Result{exited(0), exited(78)}, "success", ""},
		{[]record.Result{ignored(exited(1)), ignored(failed(failure.ImagePull))}, "success", ""},
		{[]record.Result{failed(failure.StepFailed), exited(2)}, "failure", ""},
		{[]record.Result{exited(1), failed(failure.StepTimeout)}, "failure", "step_timeout"},
		{[]record.Result{exited(1), failed(failure.OutOfMemory)}, "failure", "out_of_memory"},
		{[]record.Result{failed(failure.OutOfMemory), failed(failure.ImagePull), failed(failure.StartFailed)}, "error", "image_pull"},
		{[]record.Result{failed(failure.ImagePull), failed(failure.Timeout)}, "killed", "timeout"},
	} {
		if got := progressOf(c.results...).outcome(); got.Status != c.status || got.Error != c.words {
			t.Errorf("%+v gives %s %q, want %s %q", c.results, got.Status, got.Error, c.status, c.words)
		}
	}
}

func TestAStopThatCostsNoStepLeavesTheResultUnlessItIsACancellation(t *testing.T) {
	for why, want := range map[*failure.Failure]string{
		failure.TimedOut(time.Hour): "success",
		failure.Orphan("no reason"): "success",
		failure.Cancellation():      "killed",
		failure.EndedUnheard():      "killed",
	} {
		p := progressOf(exited(0))
		p.halt(why)
		if p.outcome().Status != want {
			t.Errorf("after %s the stage is %s, want %s", why.Reason, p.outcome().Status, want)
		}
		p.abort(why)
		if p.outcome().Error != why.Error() {
			t.Errorf("once %s has cost a step, the error is %q", why.Reason, p.outcome().Error)
		}
	}
}

func TestWhichStepsRunFollowsFromTheResultsAlone(t *testing.T) {
	for _, c := range []struct {
		result                     record.Result
		success, failure, whatever bool
	}{
		{exited(0), true, false, true},
		{ignored(exited(1)), true, false, true},
		{exited(1), false, true, true},
		{failed(failure.ImagePull), false, true, true},
		{exited(78), false, false, true},
	} {
		p := progressOf(c.result)
		for when, want := range map[plan.When]bool{plan.OnSuccess: c.success, plan.OnFailure: c.failure, plan.Always: c.whatever} {
			if got := p.wants(record.Step{When: string(when)}); got != want {
				t.Errorf("after %+v, a step for %s runs: %v", c.result, when, got)
			}
		}
	}
}

func TestAStepSeesTheFailuresBeforeIt(t *testing.T) {
	got := progressOf(exited(1), exited(0), failed(failure.ImagePull)).status(5)
	if want := (plan.Status{Build: "failure", Stage: "failure", Finished: 5, FailedSteps: "a,c"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	later := progressOf(exited(0))
	later.Record.BuildStatus = "failure"
	if later.status(5).Build != "failure" || later.status(5).Stage != "success" {
		t.Errorf("after an earlier stage's failure, got %+v", later.status(5))
	}
}

func TestTheWaitsGoToTheFirstStepThatIsSureToRun(t *testing.T) {
	onFailure := record.Step{When: "failure"}
	for want, steps := range map[int][]record.Step{
		0: {onFailure},
		2: {onFailure, {When: "always", After: []int{1}}},
		3: {onFailure, {When: "success", After: []int{3}}, {When: "success"}},
	} {
		if lead := (State{Record: record.State{Steps: steps}}).Lead(); lead != want {
			t.Errorf("the lead is step %d, want %d", lead, want)
		}
	}
}
