package server

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

const pipelineFile = "kind: pipeline\ntype: kubernetes\nname: default\nsteps: [{name: one, image: alpine}]\n"

// fixture is a server, a client of it, and a stage of two steps once that is accepted.
type fixture struct {
	*dronetest.Server
	t       *testing.T
	client  *Client
	metrics *metrics.Metrics
	log     *logtest.Hook
	build   *dronetest.Build
	stage   drone.Stage
	report  *Report
	keeper  keeper
}

// inBubble runs a test against the simulation, with a clock that costs nothing.
func inBubble(t *testing.T, options dronetest.Options, test func(*testing.T, *fixture)) {
	t.Parallel()
	options.InMemory = true
	synctest.Test(t, func(t *testing.T) { test(t, newFixture(t, options)) })
}

// onBothServers also runs it against the real server, in real time, where that is at hand.
func onBothServers(t *testing.T, options dronetest.Options, test func(*testing.T, *fixture)) {
	t.Parallel()
	t.Run("simulated", func(t *testing.T) { inBubble(t, options, test) })
	t.Run("real", func(t *testing.T) {
		dronetest.SkipUnlessReal(t, options)
		t.Parallel()
		test(t, newFixture(t, options))
	})
}

func newFixture(t *testing.T, options dronetest.Options) *fixture {
	r := &fixture{Server: dronetest.Start(t, options), t: t, metrics: metrics.New()}
	settings := config.Default()
	settings.RPC.Host, settings.RPC.Secret, settings.Runner.Name = r.Address, r.Secret, "runner"
	logger, hook := logtest.NewNullLogger()
	r.client, r.log = New(settings, logrus.NewEntry(logger), r.metrics), hook
	transport := r.client.rpc.http.Transport.(*http.Transport)
	transport.DialContext, transport.Proxy = r.Dial, nil
	t.Cleanup(func() { r.logged("panic", 0) })
	return r
}

func (r *fixture) accept(options ...dronetest.PushOption) {
	r.build = r.Push(pipelineFile, append(options, dronetest.Secret("token", "a-repository-secret"))...)
	row, err := r.client.Poll(r.t.Context())
	r.must(err)
	_, err = r.client.Accept(r.t.Context(), row)
	r.must(err)
	r.stage, r.report = *row, r.newReport(*row)
	r.report.Accepted(*row)
	r.stage.Status, r.stage.Started = drone.StatusRunning, 1
	r.stage.Steps = []*drone.Step{r.step(1, drone.StatusPending), r.step(2, drone.StatusPending)}
}

func (r *fixture) begin(options ...dronetest.PushOption) {
	r.accept(options...)
	r.must(r.report.Begin(r.t.Context(), r.stage))
}

func (r *fixture) newReport(stage drone.Stage) *Report {
	report := r.client.Report(stage, r.client.rpc.log)
	report.SetVersionKeeper(&r.keeper)
	r.t.Cleanup(report.Close)
	return report
}

// succeed replaces the report with that of a runner that knows only the stage.
func (r *fixture) succeed() {
	r.report.Close()
	r.stage.Machine = "successor"
	r.report = r.newReport(r.stage)
	_, err := r.report.Refresh(r.t.Context())
	r.must(err)
}

// recorded gives the stage as a successor finds it.
func (r *fixture) recorded() record.State {
	state := record.State{Stage: r.stage, Steps: make([]record.Step, 2)}.WithReceipts(r.report.Receipts())
	state.Stage.Steps, state.Stage.Version, state.ExactVersion = nil, r.keeper.version.Load(), r.keeper.exact.Load()
	return state
}

// inherit replaces the report with that of a runner that has found a record.
func (r *fixture) inherit(state record.State) {
	r.report.Close()
	r.report = r.newReport(state.Stage)
	r.report.Inherit(state)
}

// keeper stands for a stage's Lease.
type keeper struct {
	version atomic.Int64
	exact   atomic.Bool
}

func (k *keeper) KeepVersion(version int64) {
	k.version.Store(version)
	k.exact.Store(true)
}

func (k *keeper) DoubtVersion(context.Context) error {
	k.exact.Store(false)
	return nil
}

func (r *fixture) isStopped() bool { return r.report.StopCause() != nil }

func (r *fixture) expectReads(want int) {
	r.t.Helper()
	if got := len(r.Calls(dronetest.Detail)); got != want {
		r.t.Errorf("the details were read %d times, want %d", got, want)
	}
}

func (r *fixture) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *fixture) step(number int, status string) *drone.Step {
	step := &drone.Step{StageID: r.stage.ID, Number: number, Name: []string{"one", "two"}[number-1], Status: status}
	if status != drone.StatusPending {
		step.Started = 1
	}
	return step
}

func (r *fixture) print(text string) {
	r.report.Step(*r.step(1, drone.StatusRunning))
	r.report.Line(1, text+"\n")
	r.build.WaitLive("one", text)
}

// printKiB gives a step so many numbered lines of 1 KiB, and returns them.
func (r *fixture) printKiB(step, count int) string {
	var text strings.Builder
	for i := range count {
		line := fmt.Sprintf("%-1023d\n", i)
		r.report.Line(step, line)
		text.WriteString(line)
	}
	return text.String()
}

// end ends the first step well, skips the second, and reports the stage as passed.
func (r *fixture) end() error {
	r.stage.Status, r.stage.Steps = drone.StatusPassing, []*drone.Step{r.step(1, drone.StatusPassing), r.step(2, drone.StatusSkipped)}
	for _, step := range r.stage.Steps {
		r.report.Step(*step)
	}
	return r.report.End(r.t.Context(), r.stage)
}

func (r *fixture) pass() {
	r.t.Helper()
	r.must(r.end())
}

// endWithoutSteps is the last report of a runner whose Begin failed.
func (r *fixture) endWithoutSteps(status string) {
	r.t.Helper()
	stage := r.stage
	stage.Status, stage.Steps = status, nil
	r.must(r.report.End(r.t.Context(), stage))
}

// failFor gives a hook that answers with a status, from now and for a while.
func failFor(length time.Duration, status int) dronetest.Hook {
	until := time.Now().Add(length)
	return func(call *dronetest.Call) {
		if time.Now().Before(until) {
			call.Status = status
		}
	}
}

const forever = 1000 * time.Hour

func (r *fixture) expect(build, one, two string) {
	r.t.Helper()
	got := []string{r.build.Show().Status, r.build.Step("one").Status, r.build.Step("two").Status}
	if want := []string{build, one, two}; strings.Join(got, " ") != strings.Join(want, " ") {
		r.t.Errorf("the build and its steps are %v, want %v", got, want)
	}
}

func (r *fixture) expectLog(want string) {
	r.t.Helper()
	if got := r.build.Log("one"); got != want {
		r.t.Errorf("the log is %.200q (%d bytes), want %.200q (%d bytes)", got, len(got), want, len(want))
	}
}

func (r *fixture) logged(text string, want int) {
	r.t.Helper()
	var found []string
	for _, entry := range r.log.AllEntries() {
		if strings.Contains(entry.Message, text) {
			found = append(found, entry.Message)
		}
	}
	if len(found) != want {
		r.t.Errorf("the runner's log has %q, want %d lines with %q", found, want, text)
	}
}

// countedErrors gives the series of failed requests that are not zero.
func (r *fixture) countedErrors() (series []string) {
	page := httptest.NewRecorder()
	r.metrics.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for line := range strings.Lines(page.Body.String()) {
		if strings.HasPrefix(line, "drone_runner_api_errors_total") && !strings.HasSuffix(line, " 0\n") {
			series = append(series, line)
		}
	}
	return series
}
