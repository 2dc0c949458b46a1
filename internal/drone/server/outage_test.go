package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/logtail"
)

const cannotReport = "cannot report the stage's result"

func TestFailuresThatPassLoseNoLogCardOrResult(t *testing.T) {
	const every = dronetest.Kind("every")
	const database = dronetest.Kind("all but pings")
	for _, c := range []struct {
		kind   dronetest.Kind
		length time.Duration
		status int
	}{
		{every, 45 * time.Second, 500},
		{every, 20 * time.Minute, 502},
		{database, 20 * time.Minute, 500},
		{dronetest.Upload, 45 * time.Second, 500},
		{dronetest.Upload, 100 * time.Second, 500},
		{dronetest.Card, 45 * time.Second, 500},
		{dronetest.EndStep, 45 * time.Second, 500},
		{dronetest.EndStage, time.Hour, 500},
	} {
		t.Run(fmt.Sprint(c.kind, " ", c.length), func(t *testing.T) {
			inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
				r.begin()
				printed := r.printKiB(1, 130)
				r.report.Card(1, []byte(`{"schema":"s","data":{"n":1}}`))
				fail := failFor(c.length, c.status)
				r.BeforeAny(func(call *dronetest.Call) {
					if c.kind == every || c.kind == call.Kind || c.kind == database && call.Kind != dronetest.Ping {
						fail(call)
					}
				})

				r.pass()

				r.expect("success", "success", "skipped")
				r.expectLog(printed)
				if card, schema := r.build.Card("one"), r.build.Step("one").Schema; card != `{"n":1}` || schema != "s" {
					t.Errorf("the card is %q, with the schema %q", card, schema)
				}
				r.logged(cannotReport, 1)
			})
		})
	}
}

func TestAStageBeginsThroughAnOutageOfTheDatabase(t *testing.T) {
	inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.accept()
		for _, act := range []func() error{
			func() error { _, err := r.report.Refresh(t.Context()); return err },
			func() error { return r.report.Begin(t.Context(), r.stage) },
		} {
			r.Before(dronetest.Detail, failFor(5*time.Minute, 500))
			r.Before(dronetest.BeginStage, failFor(5*time.Minute, 500))
			r.must(act())
		}
	})
}

func TestALogIsTriedForAsLongAsItsStageLivesAndItsStepShowsItsResultMeanwhile(t *testing.T) {
	inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		r.Before(dronetest.Upload, failFor(30*time.Minute, 500))
		r.report.Line(1, "kept\n")
		r.report.Step(*r.step(1, drone.StatusPassing))

		time.Sleep(29 * time.Minute)
		r.expect("running", "success", "pending")
		if r.report.Receipts()[0].Closed {
			t.Error("the step is closed with no log")
		}
		time.Sleep(2 * time.Minute)

		r.expectLog("kept\n")
		r.logged("cannot", 0)
	})
}

func TestOneRequestThatTheServerNeverTakesDelaysTheResultByMinutesAtMost(t *testing.T) {
	for kind, warning := range map[dronetest.Kind]string{
		dronetest.Upload: "cannot store the step's log", dronetest.Card: "cannot store the step's card", dronetest.EndStep: "cannot report the step",
	} {
		t.Run(string(kind), func(t *testing.T) {
			inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
				r.begin()
				r.Before(kind, failFor(forever, 500))
				r.printKiB(1, 130)
				r.report.Card(1, []byte(`{"schema":"s","data":{}}`))
				began := time.Now()

				r.pass()

				if took := time.Since(began); took > 3*time.Minute {
					t.Errorf("the result took %v", took)
				}
				r.expect("success", "success", "skipped")
				r.logged(warning, 1)
			})
		})
	}
}

func TestALogThatIsRefusedForItsSizeKeepsWhatFits(t *testing.T) {
	for status, within := range map[int]time.Duration{413: 0, 502: 90 * time.Second} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
				r.begin()
				r.Before(dronetest.Upload, func(call *dronetest.Call) {
					if call.Size > 100<<10 {
						call.Status = status
					}
				})
				printed, began := r.printKiB(1, 300), time.Now()

				r.pass()

				note, kept, _ := strings.Cut(r.build.Log("one"), "\n")
				if took := time.Since(began); !strings.Contains(note, "took no larger one") || kept != printed[225<<10:] || took > within {
					t.Errorf("after %v the log has %q and %d bytes", took, note, len(kept))
				}
			})
		})
	}
}

func TestEndStopsForTheGuardAFirmRefusalOrItsContext(t *testing.T) {
	errTaken := errors.New("taken")
	for name, c := range map[string]struct {
		status int
		guard  error
		is     func(error) bool
	}{
		"the guard":   {500, errTaken, func(err error) bool { return errors.Is(err, errTaken) }},
		"a refusal":   {401, nil, func(err error) bool { return answerOf(err).Status == 401 }},
		"the context": {500, nil, func(err error) bool { return errors.Is(err, context.DeadlineExceeded) }},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
				r.begin()
				r.Before(dronetest.EndStage, failFor(forever, c.status))
				time.AfterFunc(time.Minute, func() { r.report.SetGuard(func(context.Context) error { return c.guard }) })
				ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
				defer cancel()
				r.stage.Status = drone.StatusFailing

				if err := r.report.End(ctx, r.stage); !c.is(err) {
					t.Errorf("End = %v", err)
				}
			})
		})
	}
}

func TestADeletedStageNeedsNoResult(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		gone := drone.Stage{ID: 7, BuildID: 7, Status: drone.StatusFailing}
		r.must(r.newReport(gone).End(t.Context(), gone))
	})
}

func TestALostAnswerToTheLastReportChangesNoResult(t *testing.T) {
	onBothServers(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		for _, kind := range []dronetest.Kind{dronetest.Upload, dronetest.EndStep, dronetest.EndStage} {
			r.After(kind, dronetest.Once((*dronetest.Call).Drop))
		}
		r.report.Line(1, "kept\n")

		r.pass()

		r.expect("success", "success", "skipped")
		r.expectLog("kept\n")
		r.logged("cannot store", 0)
	})
}

func TestAStageThatWaitsForItsGuardWritesNothingAndKeepsNoOtherFromUploading(t *testing.T) {
	inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		lapsed, lapsedBuild, renewed := r.report, r.build, make(chan struct{})
		for range maxUploads {
			r.client.logs.uploads <- struct{}{}
		}
		for step := 1; step <= 2; step++ {
			r.printKiB(step, 100)
			lapsed.Step(*r.step(step, drone.StatusPassing))
		}
		synctest.Wait()
		lapsed.SetGuard(func(ctx context.Context) error {
			select {
			case <-renewed:
			case <-ctx.Done():
			}
			return ctx.Err()
		})
		for range maxUploads {
			<-r.client.logs.uploads
		}

		r.begin()
		printed := r.printKiB(1, 100)
		r.pass()

		r.expectLog(printed)
		if _, stored := lapsedBuild.StoredLog("one"); stored {
			t.Error("a log was stored while the guard withheld its consent")
		}
		close(renewed)
		lapsedBuild.WaitStep("two", drone.StatusPassing)
	})
}

func TestFewLongLogsAreSentAtOnceAndAllDiskIsFreed(t *testing.T) {
	inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		var underWay atomic.Int32
		r.Before(dronetest.Upload, func(call *dronetest.Call) {
			if count := underWay.Add(1); count > maxUploads {
				t.Errorf("%d uploads are under way", count)
			}
			time.Sleep(time.Second)
			underWay.Add(-1)
		})
		// The disk has space for just one log of 4 MiB.
		store := logtail.NewStore(t.TempDir(), logtail.Budget{Disk: 64 * 65 << 10}, func(string) {})
		r.client.logs.store = store
		diskIsFree := func() bool {
			tail := store.NewTail()
			defer tail.Close()
			tail.Add(strings.Repeat("x", 65*64<<10), 0)
			_, err := tail.Text()
			return err == nil
		}
		var reports []*Report
		for range 3 * maxUploads {
			r.begin()
			r.printKiB(1, 200)
			r.printKiB(2, 200)
			r.report.Card(2, []byte(strings.Repeat(" ", 200<<10)+"{}"))
			r.report.Step(*r.step(1, drone.StatusPassing))
			reports = append(reports, r.report)
		}
		if diskIsFree() {
			t.Error("the logs use no disk")
		}

		for _, report := range reports {
			report.Flush(t.Context())
			report.Close()
		}

		free, uploads := diskIsFree(), len(r.Calls(dronetest.Upload))
		if !free || uploads != len(reports) {
			t.Errorf("after %d uploads, the disk is free: %t", uploads, free)
		}
	})
}

func TestACardWithNoRoomIsLeftOutAndTheLogSaysSo(t *testing.T) {
	inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.client.logs.store = logtail.NewStore(t.TempDir(), logtail.Budget{}, func(string) {})
		r.begin()
		r.report.Card(1, []byte(strings.Repeat(" ", 200<<10)+"{}"))

		r.pass()

		if log := r.build.Log("one"); !strings.Contains(log, "[runner] a card was left out: the runner's") || len(r.Calls(dronetest.Card)) > 0 {
			t.Errorf("the log is %q", log)
		}
	})
}

func TestADatabasesWordsForTooLargeAreNoOutage(t *testing.T) {
	for words, want := range map[string]bool{
		"packet for query is too large. Try adjusting the 'max_allowed_packet' variable on the server": true,
		"Error 1406: Data too long for column 'log_data' at row 1":                                     true,
		"string or blob too big":  true,
		"database is locked":      false,
		"the query took too long": false,
	} {
		if err := (&Error{Status: http.StatusInternalServerError, Message: words}); isTooLarge(err) != want || isTransient(err) == want {
			t.Errorf("%q: too large is %v, and transient %v", words, isTooLarge(err), isTransient(err))
		}
	}
}
