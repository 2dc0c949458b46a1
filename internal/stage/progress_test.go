package stage

import (
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
)

func asItIs(text string) string { return text }

func exited(code int) record.Result { return resultOf(nil, code, asItIs) }

func failed(reason failure.Reason) record.Result {
	return resultOf(&failure.Failure{Reason: reason, Cause: string(reason)}, 0, asItIs)
}

func ignored(result record.Result) record.Result {
	result.Ignored = true
	return result
}

func progressOf(results ...record.Result) *progress {
	steps := make([]plan.Step, len(results))
	for i := range steps {
		steps[i] = plan.Step{Number: i + 1, Name: string(rune('a' + i))}
	}
	p := newProgress(steps)
	for i, result := range results {
		p.set(steps[i], result)
	}
	return p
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
		{[]record.Result{exited(1), failed(failure.OutOfMemory)}, "failure", "out_of_memory"},
		{[]record.Result{failed(failure.OutOfMemory), failed(failure.ImagePull), failed(failure.StartFailed)}, "error", "image_pull"},
		{[]record.Result{failed(failure.ImagePull), failed(failure.Timeout)}, "killed", "timeout"},
	} {
		if got := progressOf(c.results...).outcome(asItIs); got.Status != c.status || got.Error != c.words {
			t.Errorf("%+v gives %s %q, want %s %q", c.results, got.Status, got.Error, c.status, c.words)
		}
	}
}

func TestAStopThatCostsNoStepLeavesTheResultUnlessItIsACancellation(t *testing.T) {
	for why, want := range map[*failure.Failure]string{
		failure.TimedOut(time.Hour): "success",
		failure.Orphan("no reason"): "success",
		failure.Cancellation():      "killed",
	} {
		p := progressOf(exited(0))
		if p.halt(why); p.outcome(asItIs).Status != want {
			t.Errorf("after %s the stage is %s, want %s", why.Reason, p.outcome(asItIs).Status, want)
		}
		if p.abort(why); p.outcome(asItIs).Error != why.Error() {
			t.Errorf("once %s has cost a step, the error is %q", why.Reason, p.outcome(asItIs).Error)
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
			if got := p.wants(plan.Step{When: when}); got != want {
				t.Errorf("after %+v, a step for %s runs: %v", c.result, when, got)
			}
		}
	}
}

func TestAStepSeesTheFailuresBeforeIt(t *testing.T) {
	got := progressOf(exited(1), exited(0), failed(failure.ImagePull)).status("success", 5)
	if want := (plan.Status{Build: "failure", Stage: "failure", Finished: 5, FailedSteps: "a,c"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := progressOf(exited(0)).status("failure", 5); got.Build != "failure" || got.Stage != "success" {
		t.Errorf("after an earlier stage's failure, got %+v", got)
	}
}

func TestTheWaitsGoToTheFirstStepThatIsSureToRun(t *testing.T) {
	onFailure := plan.Step{Number: 1, When: plan.OnFailure}
	for want, steps := range map[int][]plan.Step{
		0: {onFailure},
		2: {onFailure, {Number: 2, When: plan.Always, After: []int{1}}},
		3: {onFailure, {Number: 2, When: plan.OnSuccess, After: []int{3}}, {Number: 3, When: plan.OnSuccess}},
	} {
		if lead, _ := newProgress(steps).lead(); lead.Number != want {
			t.Errorf("the lead is step %d, want %d", lead.Number, want)
		}
	}
}
