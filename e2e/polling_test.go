//go:build e2e

package e2e

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// runner-go's client rests for 10 s after each long poll. This limit tells
// whether the runner does too, and leaves room for a busy machine.
const soonerThanARest = 7 * time.Second

// afterALongPoll acts once, when a long poll has run out and before the runner
// can have begun the next. It returns when that has happened.
func afterALongPoll(h *harness.Harness, kind dronetest.Kind, act func()) {
	var done atomic.Bool
	once := dronetest.Once(func(*dronetest.Call) { act(); done.Store(true) })
	h.After(kind, func(call *dronetest.Call) {
		if call.Status == http.StatusNoContent {
			once(call)
		}
	})
	h.Until("a long poll to run out", done.Load)
}

func TestAStageQueuedJustAfterALongPollIsPickedUpAtOnce(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.PollLength(2*time.Second))
	h.Daemon("DRONE_RUNNER_CAPACITY=1")

	var build *dronetest.Build
	afterALongPoll(h, dronetest.Poll, func() { build = h.Build(passingStep) })

	dronetest.Within(t, soonerThanARest, "the stage to be accepted", func() bool { return build.Stage().Machine != "" })
	h.Expect(build, "success")
}

func TestACancellationJustAfterALongPollIsHeardAtOnce(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.PollLength(2*time.Second))
	h.Daemon()
	build := h.Build(endlessStep)
	build.WaitLive("wait", "lingering")

	afterALongPoll(h, dronetest.Watch, build.Cancel)

	dronetest.Within(t, soonerThanARest, "the step's log to be closed", func() bool {
		_, stored := build.StoredLog("wait")
		return stored
	})
	h.WaitClean()
	h.Expect(build, "killed")
}

func TestAProxyThatEndsLongPollsIsNoOutage(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.ProxyEndsPolls(4*time.Second, http.StatusBadGateway))
	daemon := h.Daemon()
	build := h.Build(endlessStep)
	build.WaitLive("wait", "lingering")
	h.Until("the step's last line", func() bool {
		return slices.ContainsFunc(build.Live("wait"), func(line dronetest.Line) bool { return line.Text == "+ sleep 600" })
	})
	reports, lines, watches := len(h.Calls(dronetest.BeginStage)), len(build.Live("wait")), len(h.Calls(dronetest.Watch))

	h.Until("four more watches", func() bool {
		if status, body := daemon.Get("/readyz"); status != http.StatusOK {
			t.Fatalf("/readyz answers %d: %s", status, body)
		}
		return len(h.Calls(dronetest.Watch)) >= watches+4
	})

	reports, lines = len(h.Calls(dronetest.BeginStage))-reports, len(build.Live("wait"))-lines
	if failed := daemon.Metric("drone_runner_api_errors_total", `api="drone"`); reports > 0 || lines > 0 || failed > 0 {
		t.Errorf("the stage was reported %d more times, %d lines were sent again, and %v errors were counted", reports, lines, failed)
	}
	build.Cancel()
	h.HasLines(build.Log("wait"), "lingering")
}

func TestAWrongSecretIsNamedAndTheDaemonWaitsWithoutSpinning(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	const wrong = "not-the-servers-secret"
	daemon := h.Daemon("DRONE_RPC_SECRET=" + wrong)
	daemon.WaitOutput("DRONE_RPC_SECRET")

	// However short its first pauses, a daemon that backs off soon calls later than this.
	var calls []dronetest.Call
	began := time.Now()
	h.Until("a call after three seconds", func() bool {
		calls = append(h.Calls(dronetest.Ping), h.Calls(dronetest.Poll)...)
		return slices.ContainsFunc(calls, func(call dronetest.Call) bool { return call.At.Sub(began) > 3*time.Second })
	})

	if len(calls) > 20 {
		t.Errorf("the daemon made %d calls in %v", len(calls), time.Since(began))
	}
	if times := strings.Count(daemon.Output(), "DRONE_RPC_SECRET"); times != 1 {
		t.Errorf("the log names the secret's variable %d times, want once", times)
	}
	if status, body := daemon.Get("/healthz"); status != http.StatusOK {
		t.Errorf("/healthz answers %d: %s", status, body)
	}
	h.Lacks(daemon.Output(), wrong)
}
