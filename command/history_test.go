package command

import (
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// withHistory gives the commands a cluster that has three histories, and one of a later release.
func withHistory(t *testing.T) *kubetest.Link {
	t.Helper()
	inProject(t, "")
	link := kubetest.New().Link()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/version" {
			_, _ = io.WriteString(w, "{}")
			return
		}
		response, err := link.RoundTrip(r)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer response.Body.Close()
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(response.StatusCode)
		_, _ = io.Copy(w, response.Body) // the command says if it is cut
	}))
	t.Cleanup(server.Close)
	saveFile(t, "kube.yml", "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: '"+server.URL+"'}}]}")
	t.Setenv("DRONE_KUBERNETES_CONFIG", "kube.yml")
	t.Setenv("DRONE_STATE_NAMESPACE", "state")

	object := func(repo, pipeline string) *corev1.ConfigMap {
		p := history.New(history.KeyOf(repo, pipeline, "", ""))
		p.Add(history.Stage{Ended: time.Date(2020, 3, 1, 9, 30, 0, 0, time.UTC), Reason: history.Passed, Disk: 99 * quantity.MiB, Steps: []history.Step{
			{Name: "test", Image: "golang", Reason: history.Passed, Run: need.Run{Elapsed: time.Minute, CPU: 1500, CPUAtLeast: true, Memory: 399 * quantity.MiB}},
			{Name: "\x1b[2Jlint", Image: "alpine", Reason: history.Passed, Run: need.Run{CPU: -1, Memory: 9 * quantity.MiB}},
		}})
		return store.Object(p)
	}
	later := object("octocat/later", "")
	later.Data["format"] = "99"
	for _, o := range []*corev1.ConfigMap{object("octocat/hello", ""), object("octocat/hello", "docs"), object("octocat/hello-world", ""), later} {
		if _, err := coreclient.NewForConfigOrDie(link.Config()).ConfigMaps("state").Create(t.Context(), o, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	return link
}

// stored has a word for each history, with how many steps it has learned.
func stored(t *testing.T) (words []string) {
	t.Helper()
	shown := invoke(t, 0, "history", "show", "-o", "json")
	for _, p := range decodeJSON[struct{ Pipelines []history.Summary }](t, shown.out).Pipelines {
		words = append(words, strings.TrimPrefix(p.Repo, "octocat/")+":"+p.Pipeline+strings.Repeat("+", len(p.Steps)))
	}
	if strings.Contains(shown.err, "octocat/later") {
		words = append(words, "later")
	}
	return words
}

func TestHistoryShowListsPipelinesAndExplainsARepository(t *testing.T) {
	link := withHistory(t)
	list := invoke(t, 0, "history", "show")
	same(t, "the list", list.out, `repository           pipeline  platform     steps learned  recent builds  last build
octocat/hello        default   linux/amd64  2              1              2020-03-01 09:30 UTC
octocat/hello        docs      linux/amd64  2              1              2020-03-01 09:30 UTC
octocat/hello-world  default   linux/amd64  2              1              2020-03-01 09:30 UTC
`)
	hasWords(t, list.err, "warning: the ConfigMap drone-history-", "octocat/later", "a later release")
	same(t, "one pipeline", invoke(t, 0, "history", "show", "octocat/hello", "--pipeline=docs").out, `octocat/hello, pipeline "docs" on linux/amd64, last built 2020-03-01 09:30 UTC
  step         image   cpu            memory  from builds
  test         golang  1500m or more  631MiB  1
  \x1b[2Jlint  alpine  -              15MiB   1
  The stage's disk is 157MiB, learned from 1 build.
`)
	hasWords(t, invoke(t, 1, "history", "show", "octocat").err, `no history in the namespace "state" matches`)
	hasWords(t, invoke(t, 0, "history", "show", "--namespace=other").out, `no history in the namespace "other"`)
	link.SetRule(kubetest.Forbidden)
	hasWords(t, invoke(t, 1, "history", "show").err, "needs get, list, watch, create, update and delete on configmaps")
}

func TestExplainAndTeachSayWhyAHistoryIsOutOfReach(t *testing.T) {
	link := withHistory(t)
	saveFile(t, ".drone.yml", pipelineHeader+"steps: [{name: test, image: golang, commands: [go test]}]")
	explain, teach := []string{"explain", "--cluster", "--repo-slug=octocat/new"}, []string{"exec", "--teach", "--repo-slug=octocat/new"}
	hasWords(t, invoke(t, 0, explain...).err, "has no history in the namespace state")

	for flags, want := range map[string]string{
		"--repo-slug=octocat/new":                     "433MiB +guess from its image elsewhere",
		"--repo-slug=octocat/hello":                   "631MiB +learned from 1 build",
		"--repo-slug=octocat/hello --build-event=tag": "631MiB +guess from its other builds",
	} {
		out := invoke(t, 0, append([]string{"explain", "--cluster"}, strings.Fields(flags)...)...).out
		if !regexp.MustCompile(want).MatchString(out) || strings.Contains(out, "octocat") {
			t.Errorf("with %s it should say %q, and name no repository:\n%s", flags, want, out)
		}
	}

	link.SetRule(func(r kubetest.Request) error {
		if r.Resource == "configmaps" {
			return kubetest.Forbidden(r)
		}
		return nil
	})
	hasWords(t, invoke(t, 0, explain...).err, "note: cannot read the history", "on configmaps")
	hasWords(t, invoke(t, 1, teach...).err, "--teach: cannot read the history")

	t.Setenv("DRONE_STATE_NAMESPACE", "")
	t.Setenv("DRONE_NAMESPACE_DEFAULT", "drone-")
	hasWords(t, invoke(t, 0, explain...).err, "set DRONE_STATE_NAMESPACE")
	hasWords(t, invoke(t, 1, teach...).err, "--teach: no history is kept")
}

func TestHistoryForgetDeletesJustWhatIsNamed(t *testing.T) {
	for args, left := range map[string]string{
		"octocat/hello":                 "hello-world:default++ later",
		"octocat/hello --pipeline=docs": "hello:default++ hello-world:default++ later",
		"octocat/hello --step=test":     "hello:default+ hello:docs+ hello-world:default++ later",
		"octocat/later":                 "hello:default++ hello:docs++ hello-world:default++",
		"--unreadable":                  "hello:default++ hello:docs++ hello-world:default++",
		"--all --yes":                   "",
	} {
		withHistory(t)
		before, command := stored(t), strings.Fields("history forget "+args)
		would := invoke(t, 0, append(command, "--dry-run")...).out
		same(t, "after a dry run of "+args, stored(t), before)
		same(t, "what "+args+" says", invoke(t, 0, command...).out, strings.ReplaceAll(would, "would forget", "forgot"))
		same(t, "after "+args, stored(t), strings.Fields(left))
	}
}

func TestHistoryForgetDeletesNothingByAccident(t *testing.T) {
	withHistory(t)
	before := stored(t)
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{nil, 1, "name the repository"},
		{[]string{"--yes"}, 1, "name the repository"},
		{[]string{"--pipeline=default"}, 1, "name the repository"},
		{[]string{"--all"}, 1, "add --yes"},
		{[]string{"--all", "--yes", "octocat/hello"}, 1, "leave it out"},
		{[]string{"--all", "--yes", ""}, 2, "a name is empty"},
		{[]string{"octocat/hello", "--pipeline", ""}, 2, "a name is empty"},
		{[]string{"octocat/hello", "--step="}, 2, "a name is empty"},
		{[]string{"octocat/*"}, 1, "matches"},
		{[]string{"octocat/hello", "--step=vet"}, 1, "matches"},
		{[]string{"octocat/hello", "--platform=linux/arm64"}, 1, "matches"},
	} {
		hasWords(t, invoke(t, c.code, append([]string{"history", "forget"}, c.args...)...).err, c.want)
	}
	same(t, "what is stored", stored(t), before)
}
