package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/historytest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
)

const aStep = "/report/step?repo=payments/api&pipeline=default&platform=linux/amd64&step=test"

func withHistory(source *historytest.Store) *Dashboard {
	d, _ := start(account)
	d.SetHistory(source)
	return d
}

func TestTheReportNeedsThePassword(t *testing.T) {
	d := withHistory(historytest.Teams(1, 1, time.Now()))
	for _, path := range []string{"/report", "/report/", "/report?output=csv", "/report?output=json", aStep} {
		with, body := get(d, account.Password, path, "")
		without, refusal := get(d, "wrong", path, "")
		if with != http.StatusOK || !strings.Contains(body, "payments") || without != http.StatusUnauthorized || refusal != "" {
			t.Errorf("%s answers %d with the password, and %d %q without", path, with, without, refusal)
		}
	}
}

func TestAPageThatCannotBeShownSaysWhy(t *testing.T) {
	d, away := withHistory(historytest.Teams(1, 1, time.Now())), withHistory(&historytest.Store{Err: errors.New("it is away")})
	starting, _ := start(account)
	for _, c := range []struct {
		d      *Dashboard
		path   string
		status int
		want   string
	}{
		{d, "/report?by=team", http.StatusBadRequest, "write owner, repo, pipeline or step"},
		{d, "/report?rank=speed", http.StatusBadRequest, "write waste or time"},
		{d, "/report?since=7", http.StatusBadRequest, "such as 36h"},
		{d, "/report?top=-1", http.StatusBadRequest, "0 for all"},
		{d, "/report?output=xml", http.StatusBadRequest, "write csv or json"},
		{d, "/report?owner=nobody", http.StatusOK, "Nothing of this name"},
		{d, aStep + "s", http.StatusNotFound, "This step has no history"},
		{d, "/report/step", http.StatusNotFound, "This step has no history"},
		{away, "/report?output=csv", http.StatusServiceUnavailable, "it is away"},
		{away, aStep, http.StatusServiceUnavailable, "it is away"},
		{starting, "/report", http.StatusServiceUnavailable, "not reached the cluster"},
	} {
		if status, body := get(c.d, account.Password, c.path, ""); status != c.status || !strings.Contains(body, c.want) {
			t.Errorf("%s answers %d: %s", c.path, status, body)
		}
	}
}

// slowHistory pauses before each pipeline.
type slowHistory struct {
	*historytest.Store
	pause time.Duration
}

func (s slowHistory) Each(ctx context.Context, visit func(*history.Pipeline)) ([]store.Unreadable, error) {
	for _, p := range s.Pipelines {
		retry.Sleep(ctx, s.pause)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		visit(p)
	}
	return nil, nil
}

func (s slowHistory) Read(ctx context.Context, _ history.Key) (*history.Pipeline, error) {
	retry.Sleep(ctx, s.pause)
	return nil, ctx.Err()
}

func TestASlowAPIServerGivesAMessageAndALargeHistoryItsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d, _ := start(account)
		d.SetHistory(slowHistory{historytest.Teams(3, 1, time.Now()), time.Hour})
		var readers sync.WaitGroup
		for _, path := range []string{"/report", "/report?by=step", "/report?output=csv", aStep} {
			readers.Go(func() {
				began := time.Now()
				status, body := get(d, account.Password, path, "")
				if status != http.StatusServiceUnavailable || !strings.Contains(body, "API server is slow") || time.Since(began) > maxSilence {
					t.Errorf("%s answers %d after %s: %s", path, status, time.Since(began), body)
				}
			})
		}
		readers.Wait()
		d.SetHistory(slowHistory{historytest.Teams(3, 1, time.Now()), maxSilence - time.Second})
		if status, body := get(d, account.Password, "/report", ""); status != http.StatusOK {
			t.Errorf("a history that keeps coming answers %d: %s", status, body)
		}
	})
}

func TestAPageHasTheFirstRowsAndADownloadAll(t *testing.T) {
	d := withHistory(historytest.Teams(20, 1, time.Now()))
	if body := bodyOf(d, "/report"); !strings.Contains(body, "And 5 more") || !strings.Contains(body, `"/report?top=75#ranking"`) || strings.Contains(bodyOf(d, "/report?top=75"), "And 5 more") {
		t.Errorf("the page does not lead to the other rows:\n%s", body)
	}
	var download struct{ Rows []struct{ Owner string } }
	if err := json.Unmarshal([]byte(bodyOf(d, "/report?output=json")), &download); err != nil || len(download.Rows) != 20 {
		t.Errorf("the JSON has %d rows, %v", len(download.Rows), err)
	}
	if csv := bodyOf(d, "/report?output=csv"); !strings.HasPrefix(csv, "\ufeffowner,") || strings.Count(csv, "\n") != 21 {
		t.Errorf("the CSV is %q", csv)
	}
}

func TestThePageOfTimesLeadsToStepsAndBackInItsOwnOrder(t *testing.T) {
	d := withHistory(historytest.Teams(2, 4, time.Now()))
	for path, wants := range map[string][]string{
		"/report":                             {`href="/report?rank=time">Time<`},
		"/report?rank=time":                   {`href="/report?rank=time&amp;repo=payments%2Fapi"`, "% for a node", `href="/report">Waste<`, "output=csv&amp;rank=time"},
		"/report?rank=time&repo=payments/api": {"on the critical", `href="/report?owner=payments&amp;rank=time"`, "step=test"},
		aStep:                                 {"Time of each build", "trend"},
	} {
		body := bodyOf(d, path)
		for _, want := range wants {
			if !strings.Contains(body, want) {
				t.Errorf("%s lacks %s:\n%s", path, want, body)
			}
		}
	}
}

func TestAChartsScaleIsRoundAndLeavesAFarLimitOut(t *testing.T) {
	size := historytest.Size
	for _, c := range []struct {
		resource quantity.Resource
		run      history.Run
		want     string
	}{
		{quantity.Memory, history.Run{Run: need.Run{Memory: -1}}, "0 1MiB"},
		{quantity.Memory, history.Run{Run: need.Run{Memory: 700 << 20, Reserved: size(0, 100)}}, "0 256MiB 512MiB 768MiB"},
		{quantity.Memory, history.Run{Run: need.Run{Memory: 700 << 20, Limit: size(0, 1024)}}, "0 256MiB 512MiB 768MiB 1GiB"},
		{quantity.Memory, history.Run{Run: need.Run{Memory: 700 << 20, Limit: size(0, 65536)}}, "0 256MiB 512MiB 768MiB"},
		{quantity.Memory, history.Run{Run: need.Run{Memory: -1, TooSmall: quantity.TiB}}, "0 256GiB 512GiB 768GiB 1TiB"},
		{quantity.CPU, history.Run{Run: need.Run{CPU: 100, Reserved: size(1800, 0)}}, "0 500m 1000m 1500m 2000m"},
	} {
		var ticks []string
		for _, tick := range newChart("", c.resource, &report.Detail{Runs: []history.Run{c.run}, BuildURL: new(history.Pipeline).BuildURL}).Ticks {
			ticks = append(ticks, tick.Text)
		}
		if got := strings.Join(ticks, " "); got != c.want {
			t.Errorf("%+v has the scale %s, want %s", c.run, got, c.want)
		}
	}
}
