package engine

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

const podMetrics = "pods.metrics.k8s.io"

// countLists gives the number of requests for metrics, and answers each with refuse, which may be nil.
func (r *rig) countLists(refuse kubetest.Rule) *atomic.Int64 {
	lists := new(atomic.Int64)
	r.link.SetRule(func(request kubetest.Request) error {
		if request.Resource != podMetrics {
			return nil
		}
		lists.Add(1)
		if refuse != nil {
			return refuse(request)
		}
		return nil
	})
	return lists
}

func (r *rig) showSteadyUse() {
	r.cluster.SetMetrics(func(string, time.Time) corev1.ResourceList {
		return corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("300Mi")}
	})
}

// usedIn runs a held step for a time.
func (r *rig) usedIn(ctx context.Context, index int, length time.Duration) *usage.Sample {
	time.AfterFunc(length, func() { r.cluster.Release(r.steps[index].Name) })
	exit, _ := r.pod.Run(ctx, Turn{Step: r.steps[index], Log: &textLog{}})
	return exit.Used
}

func TestContainersWithNoLauncherShareOneListOfMetrics(t *testing.T) {
	const steps = `[{name: held-db, image: postgres, detach: true}, {name: held-push, image: plugins/docker, settings: {repo: a/b}}]`
	withPod(t, steps, func(r *rig) {
		r.showSteadyUse()
		lists := r.countLists(nil)
		stage, dismiss := context.WithCancel(r.t.Context())
		var service *usage.Sample
		var running sync.WaitGroup
		running.Go(func() { service = r.usedIn(stage, 0, 3*time.Minute) })
		time.Sleep(32 * time.Second)
		plugin := r.usedIn(stage, 1, 88*time.Second)
		dismiss()
		running.Wait()

		for name, used := range map[string]*usage.Sample{"service": service, "plugin": plugin} {
			if used == nil {
				r.t.Fatalf("the %s was not measured", name)
			}
			if used.Use().MeanCPU() != 500 || used.Memory != 300<<20 || !used.Coarse || used.TooLow != (name == "plugin") {
				r.t.Errorf("the %s used %+v", name, used)
			}
		}
		if plugin.Elapsed != 88*time.Second || lists.Load() > 12 {
			r.t.Errorf("the plugin ran for %v, and two minutes took %d lists", plugin.Elapsed, lists.Load())
		}
	})
}

func TestAnEvictionsCureGoesByWhatTheRunningStepWasSeenToUse(t *testing.T) {
	withPod(t, "[{name: held-first, image: plugins/slack}, {name: held, image: plugins/slack, resources: {requests: {memory: 50MiB}}}]", func(r *rig) {
		r.showSteadyUse()
		r.usedIn(r.t.Context(), 0, 2*time.Minute)
		time.AfterFunc(2*time.Minute, func() {
			r.cluster.EditPods(func(pod *corev1.Pod) bool {
				pod.Status.Reason, pod.Status.Message = "Evicted", "The node was low on resource: memory."
				return true
			})
		})
		_, err := r.pod.Run(r.t.Context(), Turn{Step: r.steps[1], Log: &textLog{}})
		if said := fmt.Sprint(err); !strings.Contains(said, `step "held" used 300MiB`) || !strings.Contains(said, "To reserve 450MiB") {
			r.t.Error(said)
		}
	})
}

func TestScriptsAndShortPluginsCauseNoRequestForMetrics(t *testing.T) {
	withPod(t, "[{name: held, image: alpine, commands: [work]}, {name: held-plugin, image: plugins/slack}]", func(r *rig) {
		r.showSteadyUse()
		lists := r.countLists(nil)
		r.usedIn(r.t.Context(), 0, time.Minute)
		used := r.usedIn(r.t.Context(), 1, 9*time.Second)
		time.Sleep(time.Minute)
		if used != nil || lists.Load() != 0 {
			r.t.Errorf("%d lists, and the plugin used %+v", lists.Load(), used)
		}
	})
}

func TestMetricsThatCannotBeHadAreOneLineInTheLog(t *testing.T) {
	for words, c := range map[string]struct {
		refuse   kubetest.Rule
		maxLists int64
	}{
		"no permission to list pods.metrics.k8s.io": {kubetest.Forbidden, 3},
		"the cluster has no metrics.k8s.io":         {nil, 3},
		"metrics.k8s.io does not answer":            {func(kubetest.Request) error { return apierrors.NewServiceUnavailable("down") }, 72},
	} {
		withPod(t, "[{name: held, image: plugins/slack}]", func(r *rig) {
			lists := r.countLists(c.refuse)
			used := r.usedIn(r.t.Context(), 0, 12*time.Minute)
			var lines []string
			for _, entry := range r.logged.AllEntries() {
				if strings.Contains(entry.Message, "metrics") {
					lines = append(lines, entry.Message)
				}
			}
			if used != nil || len(lines) != 1 || !strings.Contains(lines[0], words) || lists.Load() < 2 || lists.Load() > c.maxLists {
				r.t.Errorf("%s: the step used %+v, after %d lists and the lines %q", words, used, lists.Load(), lines)
			}
		})
	}
}

func TestAServiceIsCountedForItsWholeTimeThoughShortPluginsHideItsPod(t *testing.T) {
	steps := "[{name: held-db, image: postgres, detach: true}"
	for i := range 20 {
		steps += fmt.Sprintf(", {name: held-%d, image: plugins/slack}", i)
	}
	withPod(t, steps+"]", func(r *rig) {
		r.showSteadyUse()
		stage, dismiss := context.WithCancel(r.t.Context())
		var service *usage.Sample
		var running sync.WaitGroup
		running.Go(func() { service = r.usedIn(stage, 0, 4*time.Minute) })
		time.Sleep(40 * time.Second)
		for i := range 19 {
			r.usedIn(stage, i+1, 7*time.Second)
		}
		// The last plugin ends just at a scrape, which may then list the pod.
		if listed := r.pod.api.client.Usage.Of(stage, r.pod.api.namespace, r.pod.api.name); listed != nil {
			r.t.Errorf("the pod is listed: %v", listed)
		}
		r.usedIn(stage, 20, 7*time.Second)
		dismiss()
		running.Wait()
		if service.Use().MeanCPU() != 500 || service.Elapsed < 3*time.Minute {
			r.t.Errorf("the service used %+v", service)
		}
	})
}
