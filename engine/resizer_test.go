package engine

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

const (
	waiting, running, skipped, ended = sizing.Progress(0), sizing.Running, sizing.Skipped, sizing.Ended

	heavyThenLight = `[{name: heavy, image: alpine, commands: [work], resources: {requests: {cpu: 2000, memory: 900MiB}}},
  {name: held, image: alpine, commands: [work], resources: {requests: {cpu: 100, memory: 300MiB}}},
  {name: plugin, image: plugins/slack, resources: {requests: {cpu: 100, memory: 200MiB}}},
  {name: last, image: alpine, commands: [work], resources: {requests: {cpu: 100, memory: 100MiB}}}]`
	guaranteed = `[{name: heavy, image: alpine, commands: [work], resources: &size {requests: {cpu: 500, memory: 500MiB}, limits: {cpu: 500, memory: 500MiB}}},
  {name: two, image: alpine, commands: [work], resources: *size}, {name: three, image: alpine, commands: [work], resources: *size}]`
)

// countResizes answers each resize with what answer gives, and lets it through if that is nil.
func (r *rig) countResizes(answer func(kubetest.Request) error) *atomic.Int64 {
	var count atomic.Int64
	r.link.SetRule(func(request kubetest.Request) error {
		if request.Resource != "pods/resize" {
			return nil
		}
		count.Add(1)
		return answer(request)
	})
	return &count
}

func allow(kubetest.Request) error { return nil }

// shrink says how far the first steps have come, and lets some time pass.
func (r *rig) shrink(pause time.Duration, first ...sizing.Progress) {
	r.pod.Resize(r.pod.plan.Sizes, append(first, make([]sizing.Progress, len(r.steps)-len(first))...))
	time.Sleep(pause)
}

func (r *rig) expectSize(resizes *atomic.Int64, wantResizes, wantMebibytes int64) {
	r.t.Helper()
	var memory int64
	for _, container := range r.cluster.Pods()[0].Spec.Containers {
		memory += container.Resources.Requests.Memory().Value()
	}
	if resizes.Load() != wantResizes || memory != wantMebibytes*quantity.MiB {
		r.t.Errorf("after %d resizes the pod has %s, want %d and %dMiB", resizes.Load(), quantity.FormatBytes(memory), wantResizes, wantMebibytes)
	}
}

func (r *rig) expectOneLine(words string) {
	r.t.Helper()
	lines := slices.DeleteFunc(r.logged.AllEntries(), func(entry *logrus.Entry) bool { return !strings.Contains(entry.Message, "until its end") })
	if len(lines) != 1 {
		r.t.Fatalf("%d lines of the log say that pods keep their size, want 1", len(lines))
	}
	if text, _ := lines[0].String(); !strings.Contains(text, words) {
		r.t.Errorf("%q is missing from %s", words, text)
	}
}

func TestStepsThatEndCloseTogetherShareAResize(t *testing.T) {
	withPod(t, heavyThenLight, func(r *rig) {
		resizes := r.countResizes(allow)
		r.shrink(shrinkAfter/2, ended)
		r.shrink(shrinkAfter/2, ended, skipped)
		r.shrink(time.Minute, ended, skipped, skipped)
		r.expectSize(resizes, 1, 103)
	})
}

func TestARunOfShortStepsDoesNotPutAResizeOffForEver(t *testing.T) {
	withPod(t, heavyThenLight, func(r *rig) {
		resizes := r.countResizes(allow)
		for range 2 * (shrinkWithin/shrinkAfter + 2) {
			r.shrink(shrinkAfter/2, ended)
		}
		r.expectSize(resizes, 1, 601)
	})
}

func TestAResizeThatIsWithdrawnCostsNoRequest(t *testing.T) {
	withPod(t, heavyThenLight, func(r *rig) {
		resizes := r.countResizes(allow)
		r.shrink(shrinkAfter/2, ended)
		r.pod.Resize(r.pod.plan.Sizes, nil)
		time.Sleep(time.Minute)
		r.expectSize(resizes, 0, 1500)
	})
}

func TestAResizeWaitsUntilTheNextStepHasItsImage(t *testing.T) {
	withPod(t, heavyThenLight, func(r *rig) {
		resizes := r.countResizes(allow)
		r.shrink(time.Minute, ended, skipped, running)
		r.expectSize(resizes, 0, 1500)
		if _, err := r.run(r.t.Context(), 2); err != nil {
			r.t.Error(err)
		}
		time.Sleep(shrinkAfter)
		r.expectSize(resizes, 1, 302)
	})
}

func TestAResizeThatHangsHoldsUpNoStepAndIsWorkedOutAgain(t *testing.T) {
	withPod(t, heavyThenLight, func(r *rig) {
		hang := make(chan struct{})
		resizes := r.countResizes(func(kubetest.Request) error { <-hang; return nil })
		r.shrink(2*shrinkAfter, ended, skipped)
		began := time.Now()
		if _, err := r.run(r.t.Context(), 2); err != nil || time.Since(began) > 2*swapsGather {
			r.t.Errorf("the next step took %s: %v", time.Since(began), err)
		}
		r.shrink(0, ended, skipped, ended)
		close(hang)
		time.Sleep(time.Minute)
		r.expectSize(resizes, 2, 103)
	})
}

func TestAStepWithAResultKeepsItsRequestWhileItsContainerRuns(t *testing.T) {
	withPod(t, heavyThenLight, func(r *rig) {
		resizes := r.countResizes(allow)
		var step sync.WaitGroup
		step.Go(func() { _, _ = r.run(r.t.Context(), 1) })
		r.shrink(time.Minute, ended, ended)
		r.expectSize(resizes, 1, 601)
		r.cluster.Release("held")
		step.Wait()
		time.Sleep(resizeEvery)
		r.expectSize(resizes, 2, 302)
	})
}

func TestAResizeOutlastsAnOutage(t *testing.T) {
	withPod(t, heavyThenLight, func(r *rig) {
		resizes := r.countResizes(func(kubetest.Request) error { return apierrors.NewInternalError(errors.New("the webhook is down")) })
		r.shrink(10*time.Minute, ended)
		if resizes.Load() > 20 {
			r.t.Errorf("%d requests in ten minutes", resizes.Load())
		}
		resizes = r.countResizes(allow)
		time.Sleep(2 * time.Minute)
		r.expectSize(resizes, 1, 601)
	})
}

func TestARunnerThatHasLostThePodDoesNotResizeIt(t *testing.T) {
	withPod(t, heavyThenLight, func(r *rig) {
		resizes := r.countResizes(allow)
		r.holder.lost.Store(true)
		r.shrink(time.Minute, ended)
		r.expectSize(resizes, 0, 1500)
	})
}

func TestARefusedResizeIsLoggedOnceAndNotTriedForEachStep(t *testing.T) {
	policy := func(kubetest.Request) error {
		return apierrors.NewForbidden(corev1.Resource("pods"), "drone-pod", errors.New("minimum cpu usage per Container is 60m"))
	}
	for words, c := range map[string]struct {
		cluster   kubetest.Resizing
		answer    func(kubetest.Request) error
		mebibytes int64
	}{
		"pods/resize, so pods neither shrink nor grow": {kubetest.Resizes, kubetest.Forbidden, 1500},
		"Kubernetes 1.33":   {kubetest.NoResize, allow, 1500},
		"minimum cpu usage": {kubetest.Resizes, policy, 1500},
		"CPU Manager":       {kubetest.StaticCPUs, allow, 1001},
	} {
		withPod(t, guaranteed, func(r *rig) {
			r.cluster.SetResizing(c.cluster)
			resizes := r.countResizes(c.answer)
			r.shrink(time.Minute, ended)
			r.shrink(time.Minute, ended, skipped)
			r.expectSize(resizes, 1, c.mebibytes)
			r.expectOneLine(words)
			if log, err := r.run(r.t.Context(), 2); err != nil || log != "three runs\n" || r.pod.IsResizable() {
				r.t.Errorf("%s: Run gives %q, %v, and IsResizable %v", words, log, err, r.pod.IsResizable())
			}
		})
	}
}

func TestAResizeThatTheRuntimeFailsIsLoggedOnceAndLaterOnesGoOn(t *testing.T) {
	withPod(t, heavyThenLight, func(r *rig) {
		r.cluster.SetResizing(kubetest.OldGVisor)
		resizes := r.countResizes(allow)
		r.shrink(time.Minute, ended, skipped)
		r.shrink(time.Minute, ended, skipped, skipped)
		r.expectSize(resizes, 2, 103)
		r.expectOneLine("not implemented")
	})
}

func TestAWindowsPodIsNotResized(t *testing.T) {
	withPod(t, heavyThenLight+"\nplatform: {os: windows}", func(r *rig) {
		resizes := r.countResizes(allow)
		r.shrink(time.Minute, ended)
		r.expectSize(resizes, 0, 1500)
	})
}

func TestWhatAPodHeldCountsItsResizesAndEndsWithIt(t *testing.T) {
	for kind, afterwards := range map[kubetest.Resizing]float64{kubetest.Resizes: 1001, kubetest.StalePodStatus: 1001, kubetest.StaticCPUs: 1500} {
		withPod(t, guaranteed, func(r *rig) {
			r.cluster.SetResizing(kind)
			time.Sleep(105*time.Second - shrinkAfter - kubetest.ResizeTakes) // between two renewals, with which a resize would conflict
			r.shrink(50*time.Second+shrinkAfter+kubetest.ResizeTakes, ended)
			r.cluster.EditPods(func(*corev1.Pod) bool { return false })
			time.Sleep(time.Minute)
			want := 105*1500 + 50*afterwards
			if got := r.pod.Held(); got.ByteSeconds != want*float64(quantity.MiB) || int(got.CoreSeconds*1000+0.5) != int(want) {
				r.t.Errorf("the pod held %+v, want %v MiB-seconds and millicore-seconds", got, want)
			}
		})
	}
}
