package store

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

var hello = history.KeyOf("octocat/hello", "", "", "")

// world is a cluster in memory, with time that passes only while all wait.
type world struct {
	*testing.T
	cluster *kubetest.Cluster
	objects coreclient.ConfigMapInterface
	stages  int64
}

func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, cluster: kubetest.New()}
		w.objects = w.replica().objects()
		test(w)
	})
}

// replica is one runner's store, with what it has asked and logged.
type replica struct {
	*Store
	w    *world
	link *kubetest.Link
	logs *logtest.Hook

	mu    sync.Mutex
	verbs []string
	// hook may answer a request in place of the cluster.
	hook func(r *http.Request, next http.RoundTripper) (*http.Response, error)
}

func (w *world) replica() *replica {
	logger, logs := logtest.NewNullLogger()
	r := &replica{w: w, link: w.cluster.Link(), logs: logs}
	r.refuse(func(kubetest.Request) error { return nil })
	access := r.link.Config()
	access.WrapTransport = func(http.RoundTripper) http.RoundTripper { return r }
	client, err := kube.New(access, logrus.NewEntry(logger), nil)
	w.must(err)
	r.Store = New(client, "state", clock.RealClock{}, logrus.NewEntry(logger))
	return r
}

func (r *replica) RoundTrip(request *http.Request) (*http.Response, error) {
	if r.hook != nil {
		return r.hook(request, r.link)
	}
	return r.link.RoundTrip(request)
}

// refuse also cuts the replica's watch.
func (r *replica) refuse(rule kubetest.Rule) {
	r.link.SetRule(func(request kubetest.Request) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.verbs = append(r.verbs, request.Verb)
		return rule(request)
	})
}

// asked gives the verbs of the requests since it was last called.
func (r *replica) asked() (verbs []string) {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	verbs, r.verbs = r.verbs, nil
	return verbs
}

func (r *replica) logged() (messages []string) {
	for _, entry := range r.logs.AllEntries() {
		messages = append(messages, entry.Message)
	}
	return messages
}

func (r *replica) run() *replica {
	var running sync.WaitGroup
	running.Go(func() { r.Run(r.w.Context()) })
	r.w.Cleanup(running.Wait)
	r.asked()
	return r
}

func (w *world) stage(key history.Key) history.Stage {
	w.stages++
	return history.Stage{
		Key: key, ID: w.stages, Build: w.stages, Ended: time.Now(), Reason: history.Passed, Disk: -1,
		Steps: []history.Step{{Name: "test", Image: "golang", Reason: history.Passed, Run: need.Run{Elapsed: time.Minute, CPU: 500, Memory: 99 * quantity.MiB}}},
	}
}

func (w *world) pull(key history.Key) history.Stage {
	return w.stageOf(key, history.PullRequest)
}

func (w *world) stageOf(key history.Key, kind history.Kind) history.Stage {
	stage := w.stage(key)
	stage.Class.Kind = kind
	return stage
}

func (r *replica) add(stage history.Stage) {
	r.w.Helper()
	r.w.must(r.Add(context.Background(), stage))
	synctest.Wait()
}

// builds is how many the step's size is learned from.
func (r *replica) builds(key history.Key) int {
	return r.Get(context.Background(), key).Step("test", "golang").Builds
}

func (w *world) object(key history.Key) *corev1.ConfigMap {
	w.Helper()
	object, err := w.objects.Get(w.Context(), Name(key), metav1.GetOptions{})
	w.must(err)
	return object
}

func (w *world) edit(key history.Key, change func(*corev1.ConfigMap)) {
	w.Helper()
	object := w.object(key)
	change(object)
	_, err := w.objects.Update(w.Context(), object, metav1.UpdateOptions{})
	w.must(err)
	synctest.Wait()
}

func (w *world) exist(keys ...history.Key) (exist []bool) {
	synctest.Wait()
	for _, key := range keys {
		exist = append(exist, slices.Contains(w.cluster.Names("configmaps"), "configmaps/"+Name(key)))
	}
	return exist
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) failsWith(err, want error) {
	w.Helper()
	if !errors.Is(err, want) {
		w.Errorf("the error is %v, want %v", err, want)
	}
}

func same[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
