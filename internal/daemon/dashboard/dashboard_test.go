package dashboard

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/stagetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/overview"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

var account = config.UI{Username: "admin", Password: "open-sesame", Realm: "runner"}

func start(ui config.UI) (*Dashboard, *logrus.Logger) {
	logger := logrus.New()
	logger.SetOutput(io.Discard)
	settings := config.Default()
	settings.UI = ui
	return New(settings, logger), logger
}

func get(d *Dashboard, password, path, accept string) (status int, body string) {
	request, answer := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.SetBasicAuth(account.Username, password)
	request.Header.Set("Accept", accept)
	d.Handler().ServeHTTP(answer, request)
	return answer.Code, answer.Body.String()
}

func bodyOf(d *Dashboard, path string) string {
	_, body := get(d, account.Password, path, "text/html")
	return body
}

func withStages(source *stagetest.Source) (*Dashboard, *logrus.Logger) {
	d, logger := start(account)
	d.SetStages(source)
	return d, logger
}

func has(t *testing.T, body string, words map[string]bool) {
	t.Helper()
	for text, want := range words {
		if strings.Contains(body, text) != want {
			t.Errorf("%q on the page is %v", text, !want)
		}
	}
}

func TestPagesNeedThePassword(t *testing.T) {
	d, _ := withStages(stagetest.Of(stagetest.Running(1, "acme/shop", time.Now())))
	for _, path := range []string{"/", "/?output=json", "/logs", "/view?id=1"} {
		with, _ := get(d, account.Password, path, "")
		without, refusal := get(d, "wrong", path, "")
		if with != http.StatusOK || without != http.StatusUnauthorized || refusal != "" {
			t.Errorf("%s answers %d with the password and %d %q without", path, with, without, refusal)
		}
	}
}

func TestPagesThatAreOffSayWhyAndKeepNothing(t *testing.T) {
	for cure, ui := range map[string]config.UI{
		"DRONE_UI_DISABLE":  {Disable: true, Username: "admin", Password: "open-sesame"},
		"DRONE_UI_PASSWORD": {Disable: true, Username: "admin"},
	} {
		d, logger := start(ui)
		if status, body := get(d, ui.Password, "/", ""); status != http.StatusNotFound || !strings.Contains(body, cure) || len(logger.Hooks) > 0 {
			t.Errorf("%+v: status %d, %d hooks: %s", ui, status, len(logger.Hooks), body)
		}
	}
}

func TestAnAddressWithNoPageSaysWhy(t *testing.T) {
	source := stagetest.Of()
	source.Gaps = []report.Problem{{Cause: "The API server is away."}}
	d, _ := withStages(source)
	starting, _ := start(account)
	for _, c := range []struct {
		d      *Dashboard
		path   string
		status int
		want   string
	}{
		{d, "/nothing", http.StatusNotFound, "no page at this address"},
		{d, "/report/nothing", http.StatusNotFound, "no page at this address"},
		{d, "/static/layout.html", http.StatusNotFound, "no page at this address"},
		{d, "/view?id=7", http.StatusNotFound, "knows no stage of this ID"},
		{d, "/view?id=7", http.StatusNotFound, "The API server is away."},
		{d, "/view?id=7&output=json", http.StatusNotFound, "knows no stage of this ID"},
		{d, "/view", http.StatusBadRequest, "/view?id=42"},
		{d, "/view?id=-1", http.StatusBadRequest, "/view?id=42"},
		{d, "/?top=all", http.StatusBadRequest, "from 1 to 200"},
		{starting, "/", http.StatusServiceUnavailable, "not reached the cluster"},
	} {
		if status, body := get(c.d, account.Password, c.path, ""); status != c.status || !strings.Contains(body, c.want) {
			t.Errorf("%s answers %d: %s", c.path, status, body)
		}
	}
}

var stageLink = regexp.MustCompile(`/view\?id=(\d+)`)

func linkedStages(body string) (ids []string) {
	for _, match := range stageLink.FindAllStringSubmatch(body, -1) {
		ids = append(ids, match[1])
	}
	return ids
}

func TestTheListHasTheLongestWaitFirstAndTheLatestEnd(t *testing.T) {
	now := time.Now()
	d, _ := withStages(stagetest.Of(
		stagetest.Passed(1, "acme/shop", now.Add(-time.Minute)), stagetest.Killed(2, "acme/shop", now.Add(-time.Hour)), stagetest.Failed(3, "acme/app", now),
		stagetest.Running(4, "acme/shop", now), stagetest.Running(5, "acme/app", now.Add(-time.Minute)), stagetest.Running(1, "acme/shop", now),
		stagetest.Waiting(6, "acme/shop", timeline.Quota, "", now.Add(-time.Minute), now), stagetest.Waiting(7, "acme/app", timeline.Node, "", now.Add(-time.Hour), now),
		stagetest.Waiting(8, "acme/app", timeline.Start, "", now.Add(-time.Second), now), stagetest.Waiting(9, "acme/app", timeline.Start, "", now.Add(-30*time.Second), now),
	))
	for path, want := range map[string]string{
		"/": "7 6 9 5 4 8 3 1 2", "/?failed=true": "7 6 9 5 4 8 3 2", "/?repo=acme/shop": "6 4 1 2", "/?top=1": "7 6 9 5 4 8 3", "/?repo=nobody": "",
	} {
		body := bodyOf(d, path)
		if got := strings.Join(linkedStages(body), " "); got != want || strings.Contains(body, "Show more") != (path == "/?top=1") {
			t.Errorf("%s lists %s, want %s", path, got, want)
		}
	}
}

func TestAStagesPageHasItsCauseItsBuildAndItsOwnLog(t *testing.T) {
	d, logger := withStages(stagetest.Of(stagetest.Killed(7, "acme/shop", time.Now()), stagetest.Failed(8, "acme/shop", time.Now())))
	logger.WithField("stage.id", int64(7)).Info("of this stage")
	logger.WithField("stage.id", int64(8)).Info("of another")
	has(t, bodyOf(d, "/view?id=7"), map[string]bool{
		"ran out of memory at its limit of 1GiB": true, `href="https://drone.example.com/acme/shop/107/1"`: true, "1GiB or more": true,
		"of this stage": true, "of another": false,
	})
	has(t, bodyOf(d, "/view?id=8"), map[string]bool{"Step &#34;test&#34; failed with exit code 2.": true})
}

func TestOnlyAPageThatCanChangeLoadsItselfAgain(t *testing.T) {
	d, _ := withStages(stagetest.Of(stagetest.Running(1, "acme/shop", time.Now()), stagetest.Passed(2, "acme/shop", time.Now())))
	for path, want := range map[string]string{"/": "10", "/view?id=1": "10", "/view?id=2": "", "/?refresh=off": "", "/view?id=1&refresh=off": ""} {
		request, answer := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.SetBasicAuth(account.Username, account.Password)
		d.Handler().ServeHTTP(answer, request)
		if got := answer.Header().Get("Refresh"); got != want {
			t.Errorf("%s refreshes after %q, want %q", path, got, want)
		}
	}
}

func TestAPipelinesTextStaysText(t *testing.T) {
	const markup = `"><i>slanted`
	now := time.Now()
	source := stagetest.Of(stagetest.Killed(1, markup, now), stagetest.Running(2, markup, now), stagetest.Waiting(3, markup, timeline.Node, markup, now, now))
	for i := range source.Stages {
		s := &source.Stages[i]
		s.Pipeline, s.Ref, s.Author, s.Cause, s.Reason, s.Node, s.URL = markup, markup, markup, markup, markup, markup, "javascript:alert(1)"
		s.Steps[3].Name, s.Steps[3].Image, s.Steps[3].Cause, s.Steps[0].Status = markup, markup, markup, markup
		s.Timeline.Spans[0].Detail, s.Timeline.Spans[len(s.Timeline.Spans)-1].Name = markup, markup
	}
	d, logger := withStages(source)
	logger.WithFields(logrus.Fields{"stage.id": int64(1), markup: markup}).Info(markup)
	for _, path := range []string{"/", "/logs", "/view?id=1", "/view?id=2", "/view?id=3"} {
		has(t, bodyOf(d, path), map[string]bool{"<i>": false, "javascript:": false, "&lt;i&gt;slanted": true})
	}
}

func TestTheListIsJSONForAProgramThatAsks(t *testing.T) {
	d, _ := withStages(stagetest.Of(stagetest.Killed(1, "acme/shop", time.Now())))
	_, body := get(d, account.Password, "/", "application/json")
	var got overview.Overview
	if err := json.Unmarshal([]byte(body), &got); err != nil || len(got.Recent) != 1 || got.Recent[0].Cause != stagetest.Kill || got.Waiting == nil {
		t.Errorf("the list is %s", body)
	}
}

func TestAWarningOutlastsABusyLog(t *testing.T) {
	d, logger := start(account)
	logger.Warn("the warning")
	for i := range 2 * keptLines {
		logger.Infof("line %d.", i)
	}
	body := bodyOf(d, "/logs")
	order := []int{strings.Index(body, fmt.Sprintf("line %d.", 2*keptLines-1)), strings.Index(body, fmt.Sprintf("line %d.", keptLines)), strings.Index(body, "the warning")}
	if order[0] < 0 || !slices.IsSorted(order) {
		t.Errorf("the last line, the oldest that is kept and the warning are at %v", order)
	}
	has(t, body, map[string]bool{fmt.Sprintf("line %d.", keptLines-1): false})
	has(t, bodyOf(d, "/logs?level=warning"), map[string]bool{"the warning": true, fmt.Sprintf("line %d.", keptLines): false})
}
