package engine

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// figures are those of a container that has kept half a core busy.
func figures(seconds int, mib int64) string {
	return fmt.Sprintf("start_uptime=0 start_cpu_us=0 uptime=%d cpu_us=%d held=%d kills=0", seconds, seconds*500_000, mib<<20)
}

func TestAPluginIsMeasuredByItsProbeAndNeedsNoMetrics(t *testing.T) {
	withPod(t, "[{name: held, image: plugins/slack}]", func(r *rig) {
		r.showSteadyUse()
		lists, log := r.countLists(nil), &textLog{}
		time.AfterFunc(time.Second, func() { r.cluster.Report("held", "used "+figures(1, 90)) })
		time.AfterFunc(29*time.Second, func() { r.cluster.Report("held", "used "+figures(29, 90)) })
		time.AfterFunc(30*time.Second, func() { r.cluster.Report("held", "stored layers_kib=2048") })
		// The kubelet has started this probe anew.
		time.AfterFunc(58*time.Second, func() { r.cluster.Report("held", "used "+figures(58, 20)) })
		time.AfterFunc(time.Minute, func() { r.cluster.Release("held") })

		exit, err := r.pod.Run(r.t.Context(), Turn{Step: r.steps[0], Log: log})

		if err != nil || exit.Used == nil {
			r.t.Fatalf("the plugin ended with %+v and %v", exit, err)
		}
		if use := exit.Used.Use(); use.Memory != 90<<20 || use.MemoryAtLeast || use.MeanCPU() != 500 || use.Layers != 2<<20 || lists.Load() != 0 {
			r.t.Errorf("the plugin used %+v, after %d lists of metrics", use, lists.Load())
		}
		if strings.Contains(log.text, "drone:") {
			r.t.Errorf("its log is %q", log.text)
		}
	})
}

func TestAStepRelaysTheFiguresOfAServiceAndOfNoOtherStep(t *testing.T) {
	const steps = `[{name: held-db, image: postgres, detach: true}, {name: held, image: alpine, commands: [work]},
		{name: held-plugin, image: plugins/slack, depends_on: [held]}]`
	withPod(t, steps, func(r *rig) {
		stage, dismiss := context.WithCancel(r.t.Context())
		var service *usage.Sample
		var running sync.WaitGroup
		running.Go(func() { service = r.usedIn(stage, 0, time.Minute) })
		time.AfterFunc(6*time.Second, func() {
			for _, line := range []string{"step=1 " + figures(6, 70), "step=1 " + figures(4, 10), "step=3 " + figures(6, 1), "step=0", "step=4"} {
				r.cluster.Report("held", "relayed "+line)
			}
		})
		r.usedIn(stage, 1, 7*time.Second)
		dismiss()
		running.Wait()

		if service == nil || service.Memory != 70<<20 || service.Elapsed != 6*time.Second || service.Coarse {
			r.t.Errorf("the service used %+v", service)
		}
		if plugin := r.usedIn(r.t.Context(), 2, 5*time.Second); plugin != nil {
			r.t.Errorf("the plugin used %+v", plugin)
		}
	})
}

func TestOnlyAProbeThatIsLateCostsAWriteOfThePod(t *testing.T) {
	for reports, want := range map[bool]int64{true: 0, false: 1} {
		withPod(t, "[{name: held, image: plugins/slack}]", func(r *rig) {
			if reports {
				time.AfterFunc(time.Second, func() { r.cluster.Report("held", "used "+figures(1, 9)) })
			}
			before := r.holder.stamps.Load()
			r.usedIn(r.t.Context(), 0, 3*time.Second)
			if writes := r.holder.stamps.Load() - before; writes != want {
				r.t.Errorf("%d writes, want %d", writes, want)
			}
		})
	}
}

func TestAProbeThatFallsSilentGivesALowerBoundOrNothing(t *testing.T) {
	for name, c := range map[string]struct {
		report  string
		metrics bool
		wantMiB int64
	}{
		"after a while":               {figures(20, 90), false, 90},
		"with metrics to take over":   {figures(20, 90), true, 300},
		"after the program's start":   {figures(1, 2), false, 0},
		"for a cgroup it cannot read": {"start_uptime=0 uptime=119 held=-1", false, 0},
	} {
		withPod(t, "[{name: held, image: plugins/slack}]", func(r *rig) {
			if c.metrics {
				r.showSteadyUse()
			}
			time.AfterFunc(20*time.Second, func() { r.cluster.Report("held", "used "+c.report) })
			used := r.usedIn(r.t.Context(), 0, 2*time.Minute)
			if (used == nil) != (c.wantMiB == 0) || used != nil && (used.Memory != c.wantMiB<<20 || !used.Use().MemoryAtLeast || used.Elapsed < 119*time.Second) {
				r.t.Errorf("%s: the plugin used %+v", name, used)
			}
		})
	}
}
