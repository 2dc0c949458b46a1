package dashboard

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/overview"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
)

const (
	stagesPath = "/"
	stagePath  = "/view"
	// firstStages is how many recent stages the list has until the reader asks for more.
	firstStages = 30
	// refreshSeconds is how often a page that can change loads itself again.
	refreshSeconds = "10"
)

// stagesAddress names the list of stages or, with an ID, a stage's page.
type stagesAddress struct {
	id             int64
	repo           string
	top            int
	failed, paused bool
}

func stagesAddressOf(u *url.URL) (at stagesAddress, err error) {
	q := u.Query()
	at = stagesAddress{repo: q.Get("repo"), failed: q.Has("failed"), paused: q.Get("refresh") == "off"}
	if top := q.Get("top"); top != "" {
		at.top, err = strconv.Atoi(top)
		if err != nil || at.top < 1 {
			return at, fmt.Errorf("%.64q is not a number of stages: write one from 1 to %d", top, overview.MaxRecent)
		}
	}
	if u.Path == stagePath {
		at.id, err = strconv.ParseInt(q.Get("id"), 10, 64)
		if err != nil || at.id < 1 {
			return at, fmt.Errorf("%.64q is not the ID of a stage: write it as in /view?id=42", q.Get("id"))
		}
	}
	return at, nil
}

func (a stagesAddress) String() string {
	u, q := url.URL{Path: stagesPath}, url.Values{}
	set := func(isSet bool, key, value string) {
		if isSet {
			q.Set(key, value)
		}
	}
	if a.id != 0 {
		u.Path = stagePath
	}
	set(a.id != 0, "id", strconv.FormatInt(a.id, 10))
	set(a.repo != "", "repo", a.repo)
	set(a.top != 0, "top", strconv.Itoa(a.top))
	set(a.failed, "failed", "true")
	set(a.paused, "refresh", "off")
	u.RawQuery = q.Encode()
	return u.String()
}

// list is the address of a repository's stages, or with "" of all.
func (a stagesAddress) list(repo string) string {
	return stagesAddress{repo: repo, paused: a.paused}.String()
}

// recent leads down to the recent stages. The page is paused there, as browsers do not load an address with a fragment again.
func (a stagesAddress) recent(failed bool, top int) string {
	a.failed, a.top, a.paused = failed, top, true
	return a.String() + "#recent"
}

// refreshing has the page load itself again, and gives the links that turn that on and off.
func (a stagesAddress) refreshing(w http.ResponseWriter) []link {
	if !a.paused {
		w.Header().Set("Refresh", refreshSeconds)
	}
	live, paused := a, a
	live.paused, paused.paused = false, true
	return []link{{"Live", live.String(), !a.paused}, {"Paused", paused.String(), a.paused}}
}

// stagesRequest is a request that can be answered.
type stagesRequest struct {
	at     stagesAddress
	source overview.Source
	asJSON bool
}

// readRequest answers one that cannot.
func (d *Dashboard) readRequest(w http.ResponseWriter, r *http.Request) (request stagesRequest, ok bool) {
	at, err := stagesAddressOf(r.URL)
	request = stagesRequest{at: at, asJSON: r.URL.Query().Get("output") == "json" || strings.HasPrefix(r.Header.Get("Accept"), "application/json")}
	switch source := d.stages.Load(); {
	case err != nil:
		request.explain(w, http.StatusBadRequest, nil, report.Problem{Cause: "This address is not valid.", Cure: err.Error() + "."})
	case source == nil:
		at.refreshing(w)
		request.explain(w, http.StatusServiceUnavailable, nil, noCluster)
	default:
		request.source, ok = *source, true
	}
	return request, ok
}

func (r stagesRequest) explain(w http.ResponseWriter, status int, notices []report.Problem, problem report.Problem) {
	if r.asJSON {
		http.Error(w, problem.String(), status)
		return
	}
	render(w, status, "empty", emptyPage{frame{Title: "Stages", Notices: notices, section: inStages}, problem})
}

// stagesPage lists the stages that wait, that run and that have ended.
type stagesPage struct {
	frame
	overview.Overview
	// Outcomes chooses among the recent stages.
	Outcomes []link
	at       stagesAddress
}

func (d *Dashboard) serveStages(w http.ResponseWriter, r *http.Request) {
	request, ok := d.readRequest(w, r)
	if !ok {
		return
	}
	at := request.at
	stages := overview.List(r.Context(), request.source, overview.Query{Repo: at.repo, Failed: at.failed, Recent: cmp.Or(at.top, firstStages)}, time.Now())
	if request.asJSON {
		serveJSON(w, stages)
		return
	}
	page := stagesPage{
		frame:    frame{Title: cmp.Or(at.repo, "Stages"), Refresh: at.refreshing(w), Notices: stages.Gaps, section: inStages},
		Overview: stages, at: at,
		Outcomes: []link{{"All", at.recent(false, at.top), !at.failed}, {"Failed", at.recent(true, at.top), at.failed}},
	}
	page.Subtitle = fmt.Sprintf("%s waiting and %s running on %s", report.Count(len(stages.Waiting)), report.Count(len(stages.Running)), stages.Now.Format(momentLayout))
	if at.repo != "" {
		page.Trail = []link{{Text: "All stages", URL: at.list("")}}
	}
	render(w, http.StatusOK, "stages", page)
}

const momentLayout = "2 January 2006, 15:04:05 MST"

// Page is the address of a stage's page.
func (p stagesPage) Page(stage summary.Stage) string {
	return stagesAddress{id: stage.ID, paused: p.at.paused}.String()
}

// More is this page with a longer list of recent stages.
func (p stagesPage) More() string {
	return p.at.recent(p.at.failed, min(4*len(p.Recent), overview.MaxRecent))
}

// OnlyFailed reports whether the recent stages that passed are left out.
func (p stagesPage) OnlyFailed() bool { return p.at.failed }
