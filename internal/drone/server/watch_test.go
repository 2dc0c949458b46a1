package server

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// behindEachProxy runs a test with no proxy, and with those of GKE, Envoy, Cloudflare, and ones that cut or are hasty.
func behindEachProxy(t *testing.T, test func(*testing.T, *fixture)) {
	for _, options := range []dronetest.Options{
		{},
		{PollLength: 30*time.Second - time.Millisecond, PollStatus: 502},
		{PollLength: 15 * time.Second, PollStatus: 504},
		{PollLength: 25 * time.Second, PollStatus: 524},
		{PollLength: 10 * time.Second, PollStatus: dronetest.Cut},
		{PollLength: time.Second, PollStatus: 502},
	} {
		t.Run(fmt.Sprint(options.PollStatus, " after ", options.PollLength), func(t *testing.T) { inBubble(t, options, test) })
	}
}

func (r *fixture) expectNoOutage() {
	r.t.Helper()
	reports, lines, counted := len(r.Calls(dronetest.BeginStage)), len(r.build.Live("one")), r.countedErrors()
	if reports != 1 || lines != 1 || len(counted) > 0 {
		r.t.Errorf("the stage was reported %d times, the line was sent %d times, and these errors were counted: %q", reports, lines, counted)
	}
}

func (r *fixture) pollInVain(times int) {
	r.t.Helper()
	for range times {
		if stage, err := r.client.Poll(r.t.Context()); stage != nil || err != nil {
			r.t.Fatalf("Poll = %v, %v", stage, err)
		}
	}
}

func TestTheEndOfALongPollIsNoOutage(t *testing.T) {
	behindEachProxy(t, func(t *testing.T, r *fixture) {
		r.begin()
		r.print("once")

		r.pollInVain(20)

		r.expectNoOutage()
		if watches := len(r.Calls(dronetest.Watch)); watches > 2*20+2 {
			t.Errorf("%d watches were opened during 20 polls", watches)
		}
	})
}

func TestTheEndOfALongPollIsNoOutageInRealTime(t *testing.T) {
	onBothServers(t, dronetest.Options{PollLength: 3 * time.Second, PollStatus: 502}, func(t *testing.T, r *fixture) {
		r.begin()
		r.print("once")

		r.pollInVain(2)

		r.expectNoOutage()
		r.build.Cancel()
		dronetest.Until(t, "the cancellation", r.isStopped)
	})
}

func TestACancellationJustAsAWatchEndsIsHeard(t *testing.T) {
	behindEachProxy(t, func(t *testing.T, r *fixture) {
		r.begin()
		time.Sleep(time.Minute)
		// The watch that follows an end is held up, so only the other one can hear.
		r.Before(dronetest.Watch, dronetest.Once(func(*dronetest.Call) { r.build.Cancel() }))

		dronetest.Within(t, 31*time.Second, "the cancellation", r.isStopped)
	})
}

func TestARestartAtAnyMomentIsNoticedAndThenAllIsQuietAgain(t *testing.T) {
	behindEachProxy(t, func(t *testing.T, r *fixture) {
		r.begin()
		r.print("early")
		for i, milliseconds := range []int{0, 300, 7_000, 29_000, 30_000, 30_300, 45_000, 61_000} {
			time.Sleep(time.Duration(milliseconds) * time.Millisecond)
			r.Stop()
			time.Sleep(time.Duration(i%2) * 5 * time.Second)
			before := len(r.Calls(dronetest.Batch))
			r.Resume()
			dronetest.Within(t, 5*time.Second, "the replay", func() bool { return len(r.Calls(dronetest.Batch)) > before })
			time.Sleep(5 * time.Second)
		}

		time.Sleep(cancelDelay)
		reports := len(r.Calls(dronetest.BeginStage))
		time.Sleep(3 * time.Minute)
		if more := len(r.Calls(dronetest.BeginStage)) - reports; more > 0 {
			t.Errorf("the stage was reported %d more times", more)
		}
		r.pass()
		r.expect("success", "success", "skipped")
		r.expectReads(0)
	})
}

func TestACancellationDuringAnOutageIsFoundAfterIt(t *testing.T) {
	behindEachProxy(t, func(t *testing.T, r *fixture) {
		r.begin()
		time.Sleep(time.Minute)
		r.BeforeAny(failFor(2*time.Minute, http.StatusBadGateway))
		r.Before(dronetest.BeginStage, failFor(3*time.Minute, http.StatusInternalServerError))
		time.Sleep(time.Minute)
		r.build.Cancel()

		dronetest.Within(t, 4*time.Minute, "the cancellation", r.isStopped)
		r.expectFailure(r.report.StopCause(), failure.EndedByServer, "did not hear why")
		r.pass()
		r.expect("killed", "skipped", "skipped")
		r.expectReads(0)
	})
}

func TestAServerThatHangsBehindAProxyIsAnOutage(t *testing.T) {
	const limit = 15 * time.Second
	inBubble(t, dronetest.Options{PollLength: limit, PollStatus: 504}, func(t *testing.T, r *fixture) {
		r.begin()
		until := time.Now().Add(2 * time.Minute)
		r.BeforeAny(func(call *dronetest.Call) {
			if time.Now().Before(until) {
				time.Sleep(limit)
				call.Status = http.StatusGatewayTimeout
			}
		})

		if _, err := r.client.Poll(t.Context()); !isDown(err) || len(r.countedErrors()) == 0 {
			t.Errorf("Poll = %v, and these errors were counted: %q", err, r.countedErrors())
		}
		time.Sleep(time.Minute)
		r.build.Cancel()
		dronetest.Until(t, "the cancellation", r.isStopped)
		time.Sleep(limit)
	})
}

func TestAPollFailsWhenTheServerStopsDuringItOrRefusesItAtOnce(t *testing.T) {
	behindEachProxy(t, func(t *testing.T, r *fixture) {
		time.AfterFunc(950*time.Millisecond, r.Stop)
		if _, err := r.client.Poll(t.Context()); !isDown(err) {
			t.Errorf("with a server that stops, Poll = %v", err)
		}
		r.Resume()
		r.Before(dronetest.Poll, failFor(forever, http.StatusBadGateway))
		if _, err := r.client.Poll(t.Context()); !isDown(err) || len(r.countedErrors()) == 0 {
			t.Errorf("with a refusal, Poll = %v, and these errors were counted: %q", err, r.countedErrors())
		}
	})
}
