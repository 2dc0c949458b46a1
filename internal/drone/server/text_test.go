package server

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// fail ends the first step and the stage with an error, and skips the second.
func (r *fixture) fail(text string) {
	r.t.Helper()
	one, two := r.stage.Steps[0], r.stage.Steps[1]
	one.Status, one.Error, two.Status = drone.StatusError, text, drone.StatusSkipped
	r.stage.Status, r.stage.Error = drone.StatusError, text
	r.report.Step(*one)
	r.report.Step(*two)
	r.must(r.report.End(r.t.Context(), r.stage))
}

func (r *fixture) expectError(want string) {
	r.t.Helper()
	stage := r.build.Stage()
	got := []string{r.build.Show().Status, stage.Steps[0].Status, stage.Steps[1].Status, stage.Error, stage.Steps[0].Error}
	if want := []string{"error", "error", "skipped", want, want}; !slices.Equal(got, want) {
		r.t.Errorf("the statuses and errors are %q, want %q", got, want)
	}
}

// onEachDatabase gives a test what becomes of an emoji there.
func onEachDatabase(t *testing.T, test func(t *testing.T, r *fixture, rocket string)) {
	for database, rocket := range map[dronetest.Database]string{dronetest.SQLite: "🚀", dronetest.PostgreSQL: "🚀", dronetest.MySQL: "\uFFFD"} {
		t.Run(string(database), func(t *testing.T) {
			onBothServers(t, dronetest.Options{Database: database}, func(t *testing.T, r *fixture) {
				test(t, r, rocket)
				r.expectReads(0)
			})
		})
	}
}

func TestAnErrorKeepsAllThatTheDatabaseTakes(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *fixture, rocket string) {
		long := strings.Repeat("x", 498)
		for text, want := range map[string]string{
			"a NUL: \x00":      "a NUL: \uFFFD",
			"not UTF-8: \xff":  "not UTF-8: \uFFFD",
			"テスト failed 🚀":     "テスト failed " + rocket,
			long + "é and on":  long + "é",
			long + "xé and on": long + "x",
			long + "\xff\x00":  long,
		} {
			r.begin()
			r.fail(text)
			r.expectError(want)
		}
	})
}

func TestStepsKeepAllOfTheirTextsThatTheDatabaseTakes(t *testing.T) {
	onEachDatabase(t, func(t *testing.T, r *fixture, rocket string) {
		r.accept()
		one, two := r.stage.Steps[0], r.stage.Steps[1]
		one.Name, one.Image = "テスト\x00", strings.Repeat("i", 1001)
		two.Name, two.DependsOn = "🚀 deploy", []string{one.Name}

		r.must(r.report.Begin(t.Context(), r.stage))
		if stage := r.build.Stage(); stage.Error != "" || stage.Status != drone.StatusRunning {
			t.Errorf("the stage is %s: %s", stage.Status, stage.Error)
		}
		r.report.Card(1, fmt.Appendf(nil, `{"schema":"🚀%s","data":{}}`, strings.Repeat("s", 2000)))
		r.stage.Machine = "successor 🚀"
		r.fail("it failed")

		r.expectError("it failed")
		stage := r.build.Stage()
		one, two = stage.Steps[0], stage.Steps[1]
		got := []string{one.Name, two.Name, two.DependsOn[0], stage.Machine, one.Image, one.Schema}
		want := []string{"テスト\uFFFD", rocket + " deploy", "テスト\uFFFD", "successor " + rocket, strings.Repeat("i", 1000), rocket + strings.Repeat("s", 1999)}
		if !slices.Equal(got, want) {
			t.Errorf("the texts are %.30q, want %.30q", got, want)
		}
	})
}

func TestNoRefusedTextHoldsAStage(t *testing.T) {
	for _, c := range []struct {
		status        int
		refused, want string
		within        time.Duration
	}{
		{http.StatusForbidden, "/etc/passwd", refusedError, time.Second},
		{http.StatusInternalServerError, "/etc/passwd", refusedError, 3 * time.Minute},
		{http.StatusInternalServerError, "é", "caf? has no /etc/passwd", 3 * time.Minute},
	} {
		t.Run(fmt.Sprint(c.status, " for ", c.refused), func(t *testing.T) {
			inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
				r.begin()
				r.BeforeAny(func(call *dronetest.Call) {
					if call.Stage != nil && strings.Contains(call.Stage.Error, c.refused) || call.Step != nil && strings.Contains(call.Step.Error, c.refused) {
						call.Status = c.status
					}
				})
				began := time.Now()

				r.fail("café has no /etc/passwd")

				if took := time.Since(began); took > c.within {
					t.Errorf("the result took %v", took)
				}
				r.expectError(c.want)
				r.logged("refused the text of an error", map[bool]int{true: 2}[c.want == refusedError])
			})
		})
	}
}

func TestAnOutageCostsNoText(t *testing.T) {
	inBubble(t, dronetest.Options{}, func(t *testing.T, r *fixture) {
		r.begin()
		r.BeforeAny(failFor(10*time.Minute, http.StatusInternalServerError))
		r.Before(dronetest.EndStage, failFor(30*time.Minute, http.StatusInternalServerError))

		r.fail("café 🚀")

		r.expectError("café 🚀")
	})
}

func TestARunnerIsToldThatItsNameIsRefused(t *testing.T) {
	onBothServers(t, dronetest.Options{Database: dronetest.MySQL}, func(t *testing.T, r *fixture) {
		r.client.machine = "🚀"
		r.Push(pipelineFile)
		row, err := r.client.Poll(t.Context())
		r.must(err)

		if took, err := r.client.Accept(t.Context(), row); took || !errors.Is(err, ErrNameRefused) {
			t.Errorf("Accept = %v, %v", took, err)
		}
		r.expectReads(0)
	})
}
