package daemon

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/google/go-cmp/cmp"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/overview"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

func withPages(c *config.Config) { c.UI = config.UI{Username: "admin", Password: "open-sesame"} }

// onlyWatches takes no stage, and none over.
func (w *world) onlyWatches(rule kubetest.Rule) *runner {
	r := w.start(func(request kubetest.Request) error {
		if request.Verb == "update" {
			return kubetest.ErrDown
		} else if rule != nil {
			return rule(request)
		}
		return nil
	}, withPages, func(c *config.Config) { c.Runner.Labels = map[string]string{"takes": "nothing"} })
	time.Sleep(time.Second)
	return r
}

func (r *runner) page(path string) string {
	request, answer := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.SetBasicAuth("admin", "open-sesame")
	r.dashboard.Handler().ServeHTTP(answer, request)
	return answer.Body.String()
}

func (w *world) shownBy(r *runner) (shown overview.Overview) {
	w.t.Helper()
	if page := r.page("/?output=json"); json.Unmarshal([]byte(page), &shown) != nil {
		w.t.Fatalf("the list is %s", page)
	}
	return shown
}

// listed is what the stages command gives someone who has no RPC secret.
func (w *world) listed(rule kubetest.Rule) overview.Overview {
	w.t.Helper()
	r := w.newRunner(rule)
	client := r.runner.Leases.Client
	listing, err := overview.Read(w.t.Context(), config.Default(), client, store.New(client, "default", clock.RealClock{}, r.log))
	if err != nil {
		w.t.Fatal(err)
	}
	return overview.List(w.t.Context(), listing, overview.Query{Recent: 30}, time.Now())
}

func (w *world) expectShown(o overview.Overview, want string) {
	w.t.Helper()
	builds := func(stages []summary.Stage) (numbers []int64) {
		for _, stage := range stages {
			numbers = append(numbers, stage.Build)
		}
		return numbers
	}
	if got := fmt.Sprint("waiting ", builds(o.Waiting), ", running ", builds(o.Running), ", recent ", builds(o.Recent)); got != want {
		w.t.Fatalf("the list has %s, want %s", got, want)
	}
}

func (w *world) expectPage(page string, words ...string) {
	w.t.Helper()
	for _, word := range words {
		if !strings.Contains(page, word) {
			w.t.Errorf("%q is missing from:\n%s", word, page)
		}
	}
}

func (w *world) cancelAll() {
	for _, build := range w.Builds() {
		if build.Show().Finished == 0 {
			build.Cancel()
		}
	}
}

func TestEveryReplicaShowsAllStagesWithTheLongestWaitFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		defer w.cancelAll()
		w.SetQuota("default", 1)
		first := w.start(nil, withPages, room(10, 0))
		w.push("", "held")
		second := w.start(nil, withPages)
		var pushed []time.Time
		var waiting []int
		for i := range 28 {
			pushed, waiting = append(pushed, time.Now()), append(waiting, i+2)
			w.Push(pipeline("", "a"))
			time.Sleep(time.Second)
		}
		time.Sleep(5 * time.Second)

		for _, shown := range []overview.Overview{w.shownBy(first), w.shownBy(second), w.listed(nil)} {
			w.expectShown(shown, fmt.Sprint("waiting ", waiting, ", running [1], recent []"))
			for i, stage := range shown.Waiting {
				if wait := stage.Wait; wait.Kind != timeline.Quota || !strings.Contains(strings.ToLower(wait.Detail), "quota") || wait.Since.Sub(pushed[i]).Abs() > time.Second {
					t.Errorf("the stage pushed at %s has %+v", pushed[i], wait)
				}
			}
			if running := shown.Running[0]; running.Progress() != "held (0 of 1 done)" || running.Runner != "runner-0" || running.Node == "" {
				t.Errorf("the stage that runs is %+v", running)
			}
		}
	})
}

func TestAKillIsStillExplainedManyBuildsAndARestartLater(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.start(nil, withPages)
		killed := w.push("rerun: 0", "held, resources: {limits: {memory: 64MiB}}")
		w.OOMKill("held")
		w.expect(killed, drone.StatusFailing, "out of memory")
		for i := range 21 {
			w.Push(pipeline("", fmt.Sprint("step-", i))).Wait()
		}
		time.Sleep(5 * time.Second)
		before := w.shownBy(first).Recent
		first.stop()

		restarted := w.onlyWatches(nil)
		if diff := cmp.Diff(before, w.shownBy(restarted).Recent) + cmp.Diff(before, w.listed(nil).Recent); diff != "" || len(before) != 21 {
			t.Fatalf("of %d stages: %s", len(before), diff)
		}
		if stage := before[20]; stage.Cause != killed.Stage().Error || stage.Steps[0].Limit.Memory != 64*quantity.MiB || stage.Timeline.Length() < 5*time.Second {
			t.Errorf("the stage that was killed is %+v", stage)
		}
		w.expectPage(restarted.page(fmt.Sprint("/view?id=", killed.Stage().ID)), "ran out of memory", "/"+dronetest.Slug+`/1/1"`)
	})
}

func TestWithoutAPermissionOrAHistoryAReplicaShowsItsOwnAndSaysSo(t *testing.T) {
	lacksBoth := forbid(func(r kubetest.Request) bool { return r.Resource == "leases" || r.Resource == "configmaps" })
	inWorld(t, func(w *world) {
		defer w.cancelAll()
		w.SetQuota("default", 1)
		holder, other := w.start(lacksBoth, withPages), w.onlyWatches(lacksBoth)
		w.push("", "a")
		w.push("", "held")
		w.push("", "b")
		w.expectShown(w.shownBy(holder), "waiting [3], running [2], recent [1]")
		w.expectShown(w.shownBy(other), "waiting [], running [2], recent []")
		w.expectPage(other.page("/"), "only on the replica that holds it", "delete leases in", "only those that this replica has run", "delete configmaps in")
		listed := w.listed(lacksBoth)
		w.expectShown(listed, "waiting [], running [2], recent []")
		w.expectPage(fmt.Sprint(listed.Gaps), "list leases", "list configmaps")
	})
	inWorld(t, func(w *world) {
		r := w.start(nil, withPages, func(c *config.Config) { c.Resources.Learn = sizing.Off })
		w.push("", "a")
		w.expectShown(w.shownBy(r), "waiting [], running [], recent [1]")
		w.expectPage(r.page("/"), "Learning is off")
	})
}

func TestAStageThatHasNoRunnerShowsAsWaitingForOne(t *testing.T) {
	for name, end := range handovers {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				first := w.start(nil)
				build, watcher := w.push("", "held"), w.onlyWatches(nil)
				end(first)
				left := time.Now()
				time.Sleep(takeover)
				shown := w.shownBy(watcher)
				w.expectShown(shown, "waiting [1], running [], recent []")
				if wait := shown.Waiting[0].Wait; wait.Kind != timeline.Takeover || wait.Since.Before(left.Add(-time.Second)) || wait.Since.After(time.Now().Add(-5*time.Second)) {
					t.Errorf("the stage that was left at %s has %+v", left, wait)
				}

				// A replica that is cut off cannot tell a dead runner from its own lack of news.
				watcher.link.SetRule(down)
				w.expectPage(watcher.page("/"), "API server is slow or away", "#1")
				if isBlamed := slices.ContainsFunc(w.shownBy(watcher).Waiting, func(s summary.Stage) bool { return strings.Contains(s.Wait.Detail, "stopped renewing") }); isBlamed {
					t.Error("a replica with no API server says that another has died")
				}
				watcher.kill()

				successor := w.start(nil, withPages)
				time.Sleep(10 * time.Second)
				w.Release("held")
				w.expect(build, drone.StatusPassing, "")
				time.Sleep(time.Second)
				w.expectShown(w.shownBy(successor), "waiting [], running [], recent [1]")
			})
		})
	}
}
