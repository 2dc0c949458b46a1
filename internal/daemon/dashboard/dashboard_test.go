package dashboard

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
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

func TestPagesNeedThePassword(t *testing.T) {
	d, _ := start(account)
	d.Record(drone.Repo{}, drone.Build{}, drone.Stage{ID: 1})
	for _, path := range []string{"/", "/logs", "/view?id=1"} {
		with, _ := get(d, account.Password, path, "")
		without, _ := get(d, "wrong", path, "")
		if with != http.StatusOK || without != http.StatusUnauthorized {
			t.Errorf("%s answers %d with the password and %d without", path, with, without)
		}
	}
}

func TestADashboardThatIsOffServesAndKeepsNothing(t *testing.T) {
	for _, ui := range []config.UI{{Disable: true, Username: "admin", Password: "open-sesame"}, {Username: "admin"}} {
		d, logger := start(ui)
		d.Record(drone.Repo{}, drone.Build{}, drone.Stage{ID: 1})
		if status, _ := get(d, ui.Password, "/", ""); status != http.StatusNotFound || len(logger.Hooks) > 0 || len(d.stages) > 0 {
			t.Errorf("%+v: status %d, %d hooks, %d stages", ui, status, len(logger.Hooks), len(d.stages))
		}
	}
}

func TestAStagesPageHasItsLastRecordAndItsOwnLog(t *testing.T) {
	d, logger := start(account)
	step := &drone.Step{Name: "compile", Status: "pending"}
	stage := drone.Stage{ID: 7, Steps: []*drone.Step{step}}
	d.Record(drone.Repo{}, drone.Build{}, stage)
	step.Status = "running"
	d.Record(drone.Repo{}, drone.Build{}, stage)
	step.Status = "unrecorded"
	logger.WithField("stage.id", int64(7)).Info("of this stage")
	logger.WithField("stage.id", int64(8)).Info("of another")

	view := bodyOf(d, "/view?id=7")
	for text, want := range map[string]bool{"compile": true, "running": true, "of this stage": true, "pending": false, "unrecorded": false, "of another": false} {
		if strings.Contains(view, text) != want {
			t.Errorf("%q on the page is %v", text, !want)
		}
	}
}

func TestTheOldestFinishedStagesMakeRoom(t *testing.T) {
	d, _ := start(account)
	d.Record(drone.Repo{}, drone.Build{}, drone.Stage{ID: 1, Status: drone.StatusRunning})
	for id := int64(2); id <= 100; id++ {
		d.Record(drone.Repo{}, drone.Build{}, drone.Stage{ID: id, Status: drone.StatusPassing})
	}
	index := bodyOf(d, "/")
	for id := 1; id <= 100; id++ {
		if shown := strings.Contains(index, fmt.Sprintf(`/view?id=%d"`, id)); shown != (id == 1 || id > 76) {
			t.Errorf("stage %d on the page is %v", id, shown)
		}
	}
}

func TestAPipelinesTextStaysText(t *testing.T) {
	const markup = `"><b>bold`
	d, logger := start(account)
	d.Record(drone.Repo{Slug: markup, Name: markup}, drone.Build{Message: markup, Author: markup, AuthorAvatar: markup},
		drone.Stage{ID: 1, Name: markup, Steps: []*drone.Step{{Name: markup}}})
	logger.WithFields(logrus.Fields{"stage.id": int64(1), "stage": markup}).Info(markup)
	for _, path := range []string{"/", "/logs", "/view?id=1"} {
		if body := bodyOf(d, path); strings.Contains(body, "<b>") || !strings.Contains(body, "&lt;b&gt;bold") {
			t.Errorf("%s does not show the text as text:\n%s", path, body)
		}
	}
}

func TestTheIndexAsJSONHasNoSecrets(t *testing.T) {
	d, _ := start(account)
	d.Record(drone.Repo{Slug: "acme/app", Secret: "hidden", Signer: "hidden"}, drone.Build{Params: map[string]string{"KEY": "hidden"}}, drone.Stage{ID: 1})
	if _, body := get(d, account.Password, "/", "application/json"); strings.Contains(body, "hidden") || !strings.Contains(body, `"slug": "acme/app"`) {
		t.Errorf("the index is %s", body)
	}
}

func TestStagesAreRecordedWhilePagesAreServed(t *testing.T) {
	d, _ := start(account)
	var group sync.WaitGroup
	for id := range int64(10) {
		group.Go(func() {
			d.Record(drone.Repo{}, drone.Build{}, drone.Stage{ID: id})
			if !strings.Contains(bodyOf(d, "/"), fmt.Sprintf(`/view?id=%d"`, id)) {
				t.Errorf("stage %d is missing", id)
			}
		})
	}
	group.Wait()
}
