package dronetest_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

const (
	head     = "kind: pipeline\ntype: kubernetes\n"
	oneStep  = "steps:\n- name: one\n  image: alpine\n"
	pipeline = head + "name: default\n" + oneStep
	// cut stands for a connection that ended with no answer.
	cut = 0
)

// runner makes a runner's calls by hand, to see the bare answers.
type runner struct {
	*dronetest.Server
	t      *testing.T
	secret string
}

func onBothServers(t *testing.T, options dronetest.Options, test func(*testing.T, runner)) {
	for name, simulated := range map[string]bool{"simulated": true, "real": false} {
		t.Run(name, func(t *testing.T) {
			options := options
			options.Simulated, options.PollLength = simulated, time.Second
			if !simulated {
				dronetest.SkipUnlessReal(t, options)
			}
			t.Parallel()
			server := dronetest.Start(t, options)
			test(t, runner{Server: server, t: t, secret: server.Secret})
		})
	}
}

func (r runner) call(method, path string, in, out any) (status int) {
	return r.request(method, "/rpc/v2"+path, in, out)
}

func (r runner) request(method, path string, in, out any) (status int) {
	body, _ := json.Marshal(in)
	request, _ := http.NewRequest(method, "http://"+r.Address+path, bytes.NewReader(body))
	request.Header.Set("X-Drone-Token", r.secret)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return cut
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body)
	if response.StatusCode == http.StatusOK && out != nil {
		if err := json.Unmarshal(answer, out); err != nil {
			r.t.Errorf("%s %s: %v in %q", method, path, err, answer)
		}
	}
	return response.StatusCode
}

var ownType = drone.Stage{Kind: "pipeline", Type: "kubernetes"}

func (r runner) pollFor(filter drone.Stage) (*drone.Stage, int) {
	var stage drone.Stage
	return &stage, r.call("POST", "/stage", filter, &stage)
}

func (r runner) pollStatus() int {
	_, status := r.pollFor(ownType)
	return status
}

func (r runner) accept(stage *drone.Stage) int {
	return r.call("POST", fmt.Sprintf("/stage/%d?machine=one", stage.ID), nil, stage)
}

func (r runner) details(stage *drone.Stage, out any) int {
	return r.call("GET", fmt.Sprint("/stage/", stage.ID), nil, out)
}

func (r runner) report(stage *drone.Stage, status string) int {
	stage.Status = status
	return r.call("PUT", fmt.Sprint("/stage/", stage.ID), stage, stage)
}

func (r runner) reportStep(step *drone.Step, status string) int {
	step.Status, step.Started = status, 1
	return r.call("PUT", fmt.Sprint("/step/", step.ID), step, step)
}

func (r runner) watch(stage *drone.Stage) int {
	return r.call("POST", fmt.Sprintf("/build/%d/watch", stage.BuildID), nil, nil)
}

// write sends a line as a "batch" or as an "upload".
func (r runner) write(how string, step *drone.Step, text string) int {
	return r.call("POST", fmt.Sprintf("/step/%d/logs/%s", step.ID, how), []drone.Line{{Message: text}}, nil)
}

// next waits for a stage, and take accepts it too.
func (r runner) next() *drone.Stage {
	r.t.Helper()
	return r.nextFor(ownType)
}

func (r runner) nextFor(filter drone.Stage) (stage *drone.Stage) {
	r.t.Helper()
	dronetest.Until(r.t, "a stage", func() bool {
		var status int
		stage, status = r.pollFor(filter)
		return status == http.StatusOK
	})
	return stage
}

func (r runner) take() *drone.Stage {
	r.t.Helper()
	stage := r.next()
	want(r.t, "accept", r.accept(stage), 200)
	return stage
}

// begin takes a stage and reports it as running, with the steps "one" and "two".
func (r runner) begin() *drone.Stage {
	r.t.Helper()
	stage := r.take()
	stage.Started = 1
	for i, name := range []string{"one", "two"} {
		stage.Steps = append(stage.Steps, &drone.Step{StageID: stage.ID, Number: i + 1, Name: name, Status: "pending"})
	}
	want(r.t, "the first report", r.report(stage, "running"), 200)
	return stage
}

func want[V any](t *testing.T, what string, got, want V) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

// statuses returns those of the build, and of each stage followed by its steps.
func statuses(b *dronetest.Build) string {
	build := b.Show()
	text := build.Status
	for _, stage := range build.Stages {
		text += " / " + stage.Status
		for _, step := range stage.Steps {
			text += " " + step.Status
		}
	}
	return text
}
