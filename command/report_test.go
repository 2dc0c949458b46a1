package command

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/historytest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// reportOn gives the arguments of a report on an API server that has these histories in the namespace "state".
func reportOn(t testing.TB, pipelines []*history.Pipeline) (args []string) {
	var objects []corev1.ConfigMap
	for _, p := range pipelines {
		objects = append(objects, *store.Object(p))
	}
	encoder := scheme.Codecs.EncoderForVersion(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), corev1.SchemeGroupVersion)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		from, _ := strconv.Atoi(r.FormValue("continue"))
		limit, _ := strconv.Atoi(r.FormValue("limit"))
		var page corev1.ConfigMapList
		if r.URL.Path == "/api/v1/namespaces/state/configmaps" {
			page.Items = objects[from:]
			if len(page.Items) > limit {
				page.Items, page.Continue = page.Items[:limit], strconv.Itoa(from+limit)
			}
		}
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		_ = encoder.Encode(&page, w)
	}))
	t.Cleanup(server.Close)
	file := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Sprintf("{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}", server.URL)
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return []string{"report", "--kubeconfig", file}
}

// reportKeys is outputKeys for a report that has every key.
func reportKeys(t *testing.T) []string {
	step := historytest.Step("test", time.Hour, historytest.Size(4000, 512), historytest.Size(500, 512))
	step.Limit.CPU = 4000
	step.Spent[timeline.Image] = time.Minute
	source := new(historytest.Store).Add(historytest.Stage("acme/app", time.Now(), step), historytest.Stage("acme/app", time.Now(), historytest.Killed(step, step.Memory)))
	var out bytes.Buffer
	run(append(reportOn(t, source.Pipelines), "--namespace=state", "--by=step", "--price-cpu=1", "--output=json"), streams{out: &out, err: &out})
	var value any
	if err := json.Unmarshal(out.Bytes(), &value); err != nil {
		t.Fatalf("%v in %s", err, &out)
	}
	return keysBelow("", value)
}

func TestReport(t *testing.T) {
	source := new(historytest.Store)
	for i := range int64(12) {
		source.Add(historytest.Stage(fmt.Sprintf("team%d/app", i), time.Now(), historytest.Step("test", time.Hour, historytest.Size(1000*(i+1), 1024), historytest.Size(1000, 1024))))
	}
	args := reportOn(t, source.Pipelines)
	t.Setenv("DRONE_STATE_NAMESPACE", "state")
	t.Setenv("DRONE_REPORT_PRICE_CPU", "2")
	for _, c := range []struct {
		flags    string
		code     int
		out, err string
	}{
		{"", 0, "and 2 more", ""},
		{"--top=0", 0, "team0 ", ""},
		{"--repo=team11/app", 0, "resources: {requests: {cpu: 1000}}", ""},
		{"-o json", 0, `"owner":"team0"`, ""},
		{"-o json --price-memory=3", 0, "\"core_hour\": 2,\n    \"gib_hour\": 3", ""},
		{"-o csv --by=repo --since=90d", 0, "\nteam11,team11/app,1,", "kept for only 31 days"},
		{"--namespace=other", 0, "", `no history yet`},
		{"--namespace=other -o json", 0, `"rows": [`, `"other"`},
		{"--namespace=drone-", exitFailure, "", "set DRONE_STATE_NAMESPACE"},
		{"--since=7", exitFailure, "", `--since: "7" is not a period`},
		{"--price-cpu=0,04", exitFailure, "", `--price-cpu: "0,04" is not a price`},
		{"--price-memory=NaN", exitFailure, "", "is not a price"},
		{"--rank=time --top=1", 0, "team11/app > default", ""},
		{"--by=team", exitUsage, "", "owner,repo,pipeline,step"},
	} {
		var out, complaint bytes.Buffer
		code := run(slices.Concat(args, strings.Fields(c.flags)), streams{out: &out, err: &complaint})
		has := func(b *bytes.Buffer, want string) bool {
			return strings.Contains(b.String(), want) && (want != "" || b.Len() == 0)
		}
		if code != c.code || !has(&out, c.out) || !has(&complaint, c.err) {
			t.Errorf("report %s exits with %d:\n%s\n%s", c.flags, code, &out, &complaint)
		}
	}
}

// BenchmarkReport runs the whole command on 10,000 pipelines, each with six steps and a build on every day that is kept.
func BenchmarkReport(b *testing.B) {
	models := historytest.Teams(60, history.KeptDays, time.Now()).Pipelines
	pipelines := make([]*history.Pipeline, 10_000)
	for i := range pipelines {
		pipelines[i] = new(*models[i%len(models)])
		pipelines[i].Repo += strconv.Itoa(i)
	}
	args := append(reportOn(b, pipelines), "--namespace=state", "--since=30d")
	for _, flags := range []string{"--by=owner", "--by=step", "--by=step --output=csv", "--by=step --output=json"} {
		b.Run(flags, func(b *testing.B) {
			for b.Loop() {
				var complaint bytes.Buffer
				if code := run(slices.Concat(args, strings.Fields(flags)), streams{out: io.Discard, err: &complaint}); code != 0 || strings.Contains(complaint.String(), "history") {
					b.Fatalf("exit code %d: %s", code, &complaint)
				}
			}
		})
	}
}
