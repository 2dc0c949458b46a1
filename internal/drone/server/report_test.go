package server

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

func TestASuccessorWithOldVersionsStillReports(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		old := r.recorded()
		r.print("before")
		r.report.Step(*r.step(2, drone.StatusSkipped))
		r.build.WaitStep("two", drone.StatusSkipped)

		r.inherit(old)
		r.print("after")
		r.pass()

		r.expect("success", "success", "skipped")
		r.expectReads(0)
	})
}

func TestALastReportNeverTurnsACancelledBuildIntoAPassedOne(t *testing.T) {
	for exact, reads := range map[bool]int{true: 0, false: 1} {
		t.Run(fmt.Sprint("exact version: ", exact), func(t *testing.T) {
			onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
				r.begin()
				r.report.Close()
				old := r.recorded()
				old.ExactVersion = exact
				r.build.Cancel()

				r.inherit(old) // it watches too late to hear
				r.report.Line(1, "kept\n")
				r.pass()

				r.expect("killed", "success", "skipped")
				r.expectLog("kept\n")
				r.expectReads(reads)
			})
		})
	}
}

func TestASilentStepsLiveLogIsReplayedAfterTheServerRestarts(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		r.print("early")

		r.Restart()

		dronetest.Until(t, "the replay", func() bool { return len(r.build.Live("one")) >= 2 })
		r.pass()
		r.expect("success", "success", "skipped")
		r.expectLog("early\n")
		r.expectReads(0)
	})
}

func TestALogThatAProxyFindsTooLargeKeepsItsEnd(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		r.Before(dronetest.Upload, dronetest.Once(func(call *dronetest.Call) { call.Status = http.StatusRequestEntityTooLarge }))
		for _, text := range []string{"a", "b", "c", "d", "e"} {
			r.report.Line(1, text+"\n")
		}

		r.pass()

		if log := r.build.Log("one"); !strings.Contains(strings.SplitN(log, "\n", 2)[0], "[runner] this log was cut") || !strings.HasSuffix(log, "\nd\ne\n") {
			t.Errorf("the log is %q", log)
		}
	})
}

func TestARequestThatFailsSlowlyIsStillMadeAgain(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		r.Before(dronetest.Detail, dronetest.Once(func(call *dronetest.Call) {
			time.Sleep(shortRetry)
			call.Status = http.StatusGatewayTimeout
		}))

		_, err := r.report.Refresh(t.Context())

		r.must(err)
	})
}

func TestAServerThatKnowsNoCardsDoesNotHoldTheStageUp(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		r.Before(dronetest.Card, func(call *dronetest.Call) { call.Status = http.StatusNotFound })
		r.report.Card(1, []byte(`{"schema":"s","data":{}}`))

		r.pass()

		r.expect("success", "success", "skipped")
	})
}

func TestADumpShowsNoSecret(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.client.rpc.settings.DumpBody = true
		r.begin()
		_, err := r.report.Refresh(t.Context())
		r.must(err)

		var dump strings.Builder
		for _, entry := range r.log.AllEntries() {
			line, _ := entry.String()
			dump.WriteString(line)
		}

		if !strings.Contains(dump.String(), "GET /rpc/v2/stage/") || !strings.Contains(dump.String(), "kubernetes") {
			t.Errorf("the dump lacks a request or a body:\n%s", &dump)
		}
		for _, secret := range r.Secrets() {
			if strings.Contains(dump.String(), secret) {
				t.Errorf("the dump shows %q", secret)
			}
		}
	})
}

func TestConfirmedIsSignalledWhenTheReceiptsChange(t *testing.T) {
	inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		for i, status := range []string{"", drone.StatusRunning, drone.StatusPassing} {
			if status != "" {
				r.report.Step(*r.step(1, status))
			}
			time.Sleep(time.Second)
			signals, receipt := len(r.report.ReceiptsChanged()), r.report.Receipts()[0]
			if signals != 1 || receipt.Version != int64(i+1) || receipt.Closed != (status == drone.StatusPassing) {
				t.Fatalf("at %q there are %d signals, and the receipt is %+v", status, signals, receipt)
			}
			<-r.report.ReceiptsChanged()
		}
	})
}
