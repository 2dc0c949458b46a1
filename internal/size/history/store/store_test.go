package store

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
)

func TestAStageCostsADaemonOneRequestAndAtMostTwo(t *testing.T) {
	inWorld(t, func(w *world) {
		stage := func(r *replica, builds int, verbs ...string) {
			w.Helper()
			same(w, "builds", r.builds(hello), builds)
			r.add(w.stage(hello))
			same(w, "requests", r.asked(), verbs)
		}
		daemon := w.replica().run()
		stage(daemon, 0, "create")
		stage(daemon, 1, "update")
		stage(w.replica(), 2, "get", "update")
		stage(daemon, 3, "update")

		crowded := w.replica()
		crowded.cache.room = 0
		stage(crowded.run(), 4, "get", "update")
		w.must(daemon.Forget(w.Context(), Name(hello)))
		stage(w.replica(), 0, "get", "create")
	})
}

func TestReplicasThatWriteAtOnceLoseNoStage(t *testing.T) {
	inWorld(t, func(w *world) {
		replicas := []*replica{w.replica().run(), w.replica().run(), w.replica()}
		var writers sync.WaitGroup
		for i := range 30 {
			stage := w.stage(hello)
			for _, r := range []*replica{replicas[i%3], replicas[i/3%3]} { // as a successor tells a stage again
				writers.Go(func() { w.failsWith(r.Add(w.Context(), stage), nil) })
			}
		}
		writers.Wait()
		for _, r := range append(replicas, w.replica().run()) {
			r.asked()
			same(w, "builds", r.builds(hello), 30)
		}
	})
}

func TestAWriteFromAStaleCacheStartsOverFromWhatIsThere(t *testing.T) {
	inWorld(t, func(w *world) {
		stale, other := w.replica(), w.replica()
		other.add(w.stage(hello))
		stale.add(w.stage(hello))
		other.add(w.stage(hello))
		stale.add(w.stage(hello))
		same(w, "requests", stale.asked(), []string{"create", "get", "update", "update", "get", "update"})
		same(w, "builds", other.builds(hello), 4)
		w.must(other.Forget(w.Context(), Name(hello)))
		stale.add(w.stage(hello))
		same(w, "builds after it was forgotten", other.builds(hello), 1)
	})
}

func TestAWriteWhoseAnswerIsLostCountsOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.replica()
		r.hook = func(request *http.Request, next http.RoundTripper) (*http.Response, error) {
			response, err := next.RoundTrip(request)
			if request.Method == http.MethodGet || err != nil {
				return response, err
			}
			return nil, errors.Join(io.ErrUnexpectedEOF, response.Body.Close())
		}
		for range 2 {
			ofExec := w.stage(hello)
			ofExec.ID = 0
			r.add(ofExec)
		}
		same(w, "builds", r.builds(hello), 2)
	})
}

func TestAnAPIServerThatHangsHoldsUpNoBuild(t *testing.T) {
	inWorld(t, func(w *world) {
		w.replica().add(w.stage(hello))
		r := w.replica()
		r.hook = func(request *http.Request, _ http.RoundTripper) (*http.Response, error) {
			<-request.Context().Done()
			return nil, request.Context().Err()
		}
		began := time.Now()
		same(w, "builds", r.run().builds(hello), 0)
		same(w, "the wait", time.Since(began), 2*time.Second)
		same(w, "the write failed", r.Add(w.Context(), w.stage(hello)) != nil, true)
		same(w, "the wait", time.Since(began), 22*time.Second)
	})
}

func TestTheCacheServesThroughAnOutageAndCatchesUp(t *testing.T) {
	other := history.KeyOf("octocat/other", "", "", "")
	for name, answer := range map[string]error{"by watching on": nil, "by listing again": apierrors.NewResourceExpired("too old")} {
		inWorld(t, func(w *world) {
			r, writer := w.replica().run(), w.replica()
			writer.add(w.stage(hello))
			r.refuse(func(kubetest.Request) error { return kubetest.ErrDown })
			w.must(writer.Forget(w.Context(), Name(hello)))
			writer.add(w.stage(other))
			time.Sleep(time.Minute)
			same(w, "in the outage", []int{r.builds(hello), r.builds(other)}, []int{1, 0})
			r.refuse(func(request kubetest.Request) error { return map[string]error{"watch": answer}[request.Verb] })
			time.Sleep(time.Minute)
			same(w, name, []int{r.builds(hello), r.builds(other)}, []int{0, 1})
		})
	}
}

func TestWithoutThePermissionOneLineSaysSoUntilItIsGranted(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.replica()
		r.refuse(kubetest.Forbidden)
		r.run()
		for range 3 {
			r.add(w.stage(hello))
			same(w, "builds", r.builds(hello), 0)
		}
		same(w, "requests", r.asked(), nil)
		_, err := r.Each(w.Context(), nil)
		same(w, "a listing is forbidden", apierrors.IsForbidden(err), true)

		r.refuse(func(kubetest.Request) error { return nil })
		time.Sleep(kube.RecheckAfter + time.Minute)
		r.add(w.stage(hello))
		same(w, "builds", r.builds(hello), 1)
		same(w, "the log", r.logged(), []string{"no permission to get, list, watch, create, update and delete configmaps, so no history is kept and no size is learned"})
	})
}

func TestAFullQuotaStopsOnlyNewEntries(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.replica().run()
		r.add(w.stage(hello))
		full := apierrors.NewForbidden(corev1.Resource("configmaps"), "x", errors.New("exceeded quota: team"))
		r.refuse(func(request kubetest.Request) error { return map[string]error{"create": full}[request.Verb] })
		err := r.Add(w.Context(), w.stage(history.Key{Repo: "new"}))
		same(w, "the error names the quota", strings.Contains(fmt.Sprint(err), "exceeded quota: team"), true)
		r.add(w.stage(hello))
		same(w, "builds", r.builds(hello), 2)
	})
}

func TestWithNoNamespaceNothingIsAsked(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.replica()
		r.namespace = ""
		r.run().add(w.stage(hello))
		same(w, "builds", r.builds(hello), 0)
		_, err := r.Each(w.Context(), nil)
		w.failsWith(err, ErrNoNamespace)
		same(w, "requests", r.asked(), nil)
	})
}

func TestADamagedOrForgedEntryGivesNoSizesAndIsReplaced(t *testing.T) {
	for name, damage := range map[string]func(*corev1.ConfigMap){
		"emptied":                         func(c *corev1.ConfigMap) { c.Data, c.BinaryData = nil, nil },
		"cut short":                       func(c *corev1.ConfigMap) { c.BinaryData["needs"] = c.BinaryData["needs"][:9] },
		"no format":                       func(c *corev1.ConfigMap) { c.Data[keyFormat] = "one" },
		"another's":                       func(c *corev1.ConfigMap) { c.Data[keyRepo] = "octocat/other" },
		"from a year that is yet to come": func(c *corev1.ConfigMap) { c.Data[keyUpdated] = "2100-01-01T00:00:00Z" },
	} {
		inWorld(t, func(w *world) {
			r := w.replica().run()
			r.add(w.stage(hello))
			r.add(w.stage(hello))
			w.edit(hello, damage)
			same(w, name, []int{r.builds(hello), w.replica().builds(hello), r.builds(history.KeyOf("octocat/other", "", "", ""))}, []int{0, 0, 0})
			unreadable, err := r.Each(w.Context(), nil)
			w.must(err)
			same(w, name+": unreadable", len(unreadable), 1)
			r.add(w.stage(hello))
			same(w, name+": builds afterwards", r.builds(hello), 1)
		})
	}
}

func TestDamagedTotalsOrPullRequestsCostABranchNoSizes(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.replica().run()
		r.add(w.stage(hello))
		w.edit(hello, func(c *corev1.ConfigMap) { c.BinaryData["usage"][0]++ })
		w.edit(hello, func(c *corev1.ConfigMap) { c.BinaryData["fork_needs"] = []byte("damaged") })
		same(w, "builds", r.builds(hello), 1)
		r.add(w.pull(hello))
		p, err := r.Read(w.Context(), hello)
		w.must(err)
		same(w, "builds learned from, and counted", []int{r.builds(hello), p.Days[0].Runs}, []int{1, 1})
	})
}

func TestAnEntryThatIsTooNewOrNotOursIsNeverChanged(t *testing.T) {
	for want, change := range map[error]func(*corev1.ConfigMap){
		ErrTooNew:  func(c *corev1.ConfigMap) { c.Data[keyFormat] = fmt.Sprint(history.Format + 1) },
		errNotOurs: func(c *corev1.ConfigMap) { c.Labels = nil },
	} {
		inWorld(t, func(w *world) {
			daemon, stale := w.replica().run(), w.replica()
			stale.add(w.stage(hello))
			w.edit(hello, change)
			before := w.object(hello)
			for _, r := range []*replica{daemon, stale, w.replica()} {
				w.failsWith(r.Add(w.Context(), w.stage(hello)), want)
				same(w, "builds", r.builds(hello), 0)
			}
			time.Sleep(2 * history.Unused)
			same(w, "the ConfigMap", w.object(hello), before)
		})
	}
}

func TestAStageFromTheFutureEndsNow(t *testing.T) {
	inWorld(t, func(w *world) {
		r, stage := w.replica(), w.stage(hello)
		stage.Ended = stage.Ended.AddDate(1, 0, 0)
		r.add(stage)
		p, err := r.Read(w.Context(), hello)
		w.must(err)
		same(w, "updated", p.Updated, time.Now())
	})
}

func TestEachReadsEveryPageAndNoOtherConfigMap(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.replica()
		for i := range pageSize + 1 {
			r.add(w.stage(history.Key{Repo: fmt.Sprint("octocat/", i), Pipeline: "\xff=\n" + strings.Repeat("x", 300)}))
		}
		_, err := w.objects.Create(w.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "settings"}}, metav1.CreateOptions{})
		w.must(err)
		r.asked()
		repos := map[string]bool{}
		unreadable, err := r.Each(w.Context(), func(p *history.Pipeline) { repos[p.Repo] = true })
		w.must(err)
		same(w, "read and unreadable", []int{len(repos), len(unreadable)}, []int{pageSize + 1, 0})
		same(w, "requests", r.asked(), []string{"list", "list"})
	})
}
