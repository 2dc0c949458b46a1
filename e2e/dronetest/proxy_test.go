package dronetest_test

import (
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

func TestAHookActsBetweenTwoCalls(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r runner) {
		build := r.Push(pipeline)
		r.Before(dronetest.Accept, func(*dronetest.Call) { build.Cancel() })
		r.take()
		want(t, "the statuses", statuses(build), "killed / pending")
	})
}

func TestAHookCanRefuseACallOrLoseItOrItsAnswer(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r runner) {
		build := r.Push(pipeline)
		stage := r.begin()
		stage.Steps = nil
		drop := (*dronetest.Call).Drop

		r.Before(dronetest.EndStage, dronetest.Once(func(call *dronetest.Call) { call.Status = 503 }))
		want(t, "a refused report", r.report(stage, "success"), 503)
		r.Before(dronetest.EndStage, dronetest.Once(drop))
		want(t, "a lost report", r.report(stage, "success"), cut)
		want(t, "the build", build.Show().Status, "running")
		r.After(dronetest.EndStage, dronetest.Once(drop))
		want(t, "a report whose answer is lost", r.report(stage, "success"), cut)
		want(t, "the build", build.Show().Status, "success")

		var answers []int
		for _, call := range r.Calls(dronetest.EndStage) {
			answers = append(answers, call.Status)
		}
		want(t, "the record", answers, []int{503, 0, 200})
	})
}

func TestAGatewayEndsLongPollsWithItsStatusAndAnswersForAStoppedServer(t *testing.T) {
	for status, answers := range map[int][]int{524: {524, 502}, dronetest.Cut: {cut, cut}} {
		server := dronetest.Start(t, dronetest.Options{Simulated: true, PollLength: 10 * time.Millisecond, PollStatus: status})
		r := runner{Server: server, t: t, secret: server.Secret}
		poll := r.pollStatus()
		r.Stop()
		want(t, "a poll, and a ping of the stopped server", []int{poll, r.call("POST", "/ping", nil, nil)}, answers)
	}
}

func TestAProgramCleansUpAfterAFatalError(t *testing.T) {
	var done []string
	code := dronetest.Main("program", func(t dronetest.T) {
		t.Cleanup(func() { done = append(done, "outer") })
		t.Cleanup(func() { done = append(done, "inner") })
		t.Fatalf("failing on purpose")
		done = append(done, "unreached")
	})
	want(t, "the exit code", code, 1)
	want(t, "the clean-ups", done, []string{"inner", "outer"})
}
