package engine

import (
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const (
	heldThenLight = `[{name: held, image: alpine, commands: [work], resources: {requests: {cpu: 1000, memory: 300MiB}}},
  {name: held-light, image: alpine, commands: [work], resources: {requests: {cpu: 100, memory: 100MiB}}}]
resources: {learn: apply}`
	// promptly is well under the time in which a step can take much more memory.
	promptly = 200 * time.Millisecond
)

// begin runs a held step. The result ends it, and gives its log.
func (r *rig) begin(index int) (end func() (log string)) {
	var log string
	var step sync.WaitGroup
	step.Go(func() { log, _ = r.run(r.t.Context(), index) })
	time.Sleep(time.Second)
	return func() string {
		r.cluster.Release(r.steps[index].Name)
		step.Wait()
		return log
	}
}

func (r *rig) use(step string, mebibytes int64, pause time.Duration) {
	r.cluster.Use(step, mebibytes*quantity.MiB, 0)
	time.Sleep(pause)
}

// expectGranted checks what the kubelet has given the pod.
func (r *rig) expectGranted(wantMillicores, wantMebibytes int64) {
	r.t.Helper()
	var cpu, memory int64
	for _, status := range r.cluster.Pods()[0].Status.ContainerStatuses {
		cpu, memory = cpu+status.AllocatedResources.Cpu().MilliValue(), memory+status.AllocatedResources.Memory().Value()
	}
	if cpu != wantMillicores || memory != wantMebibytes*quantity.MiB {
		r.t.Errorf("the node has granted %dm and %s, want %dm and %dMiB", cpu, quantity.FormatBytes(memory), wantMillicores, wantMebibytes)
	}
}

func (r *rig) expectNotes(log string, notes ...string) {
	r.t.Helper()
	for _, note := range notes {
		if !strings.Contains(log, note) {
			r.t.Errorf("%q is missing from %q", note, log)
		}
	}
	if got := strings.Count(log, "The pod "); got != len(notes) {
		r.t.Errorf("the log has %d notes on growth, want %d: %q", got, len(notes), log)
	}
}

// addNeighbour puts another pod on the node. The result removes it.
func (r *rig) addNeighbour(memory string) (remove func()) {
	pods := r.pod.api.pods()
	_, err := pods.Create(r.t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "neighbour"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "idle", Image: "placeholder", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memory)}},
	}}}}, metav1.CreateOptions{})
	if err != nil {
		r.t.Fatal(err)
	}
	return func() { r.cluster.EditPods(func(pod *corev1.Pod) bool { return pod.Name != "neighbour" }) }
}

func TestAPodGrowsPromptlyWithItsStepAndGivesThatBack(t *testing.T) {
	withPod(t, heldThenLight, func(r *rig) {
		resizes, end := r.countResizes(allow), r.begin(0)
		r.shrink(0, running)
		r.use("held", 370, 5*time.Second)
		r.expectSize(resizes, 0, 400)
		r.use("held", 400, promptly)
		r.expectSize(resizes, 1, 500)
		time.Sleep(time.Second)
		r.use("held", 800, promptly)
		r.expectSize(resizes, 2, 1000)
		time.Sleep(time.Second)
		before := r.pod.Held().ByteSeconds
		time.Sleep(100 * time.Second)
		if held := (r.pod.Held().ByteSeconds - before) / float64(quantity.MiB); int(held+0.5) != 100*1000 {
			r.t.Errorf("the grown pod held %.0f MiB-seconds in 100 s", held)
		}

		r.expectNotes(end(), "has grown with this step, from 400MiB to 500MiB")
		r.shrink(time.Minute, ended)
		r.expectSize(resizes, 3, 101)
	})
}

func TestAPodGrowsWithAPluginThatMetricsServerMeasures(t *testing.T) {
	withPod(t, "[{name: held, image: plugins/slack, resources: {requests: {memory: 100MiB}}}]\nresources: {learn: apply}", func(r *rig) {
		r.showSteadyUse()
		resizes, end := r.countResizes(allow), r.begin(0)
		r.shrink(time.Minute, running)
		r.expectSize(resizes, 1, 375)
		r.expectNotes(end(), "from 100MiB to 375MiB")
	})
}

func TestAGrowthWaitsForTheSwapOfAStepWhoseTurnHasCome(t *testing.T) {
	const steps = `[{name: held, image: alpine, commands: [work], detach: true, resources: {requests: {memory: 300MiB}}},
  {name: plugin, image: plugins/slack, resources: {requests: {memory: 100MiB}}}]
resources: {learn: apply}`
	withPod(t, steps, func(r *rig) {
		resizes, end := r.countResizes(allow), r.begin(0)
		r.shrink(0, running, running)
		r.use("held", 800, time.Second)
		r.expectSize(resizes, 0, 400)
		if _, err := r.run(r.t.Context(), 1); err != nil {
			r.t.Error(err)
		}
		time.Sleep(promptly)
		r.expectSize(resizes, 1, 1000)
		end()
	})
}

func TestAGrowthThatIsRefusedIsTriedSmallerAndEndsNoShrinking(t *testing.T) {
	policy := func(kubetest.Request) error {
		return apierrors.NewForbidden(corev1.Resource("pods"), "drone-pod", errors.New("no pod may grow"))
	}
	for _, c := range []struct {
		kind        kubetest.Resizing
		node, quota int64
		answer      func(kubetest.Request) error
		mebibytes   int64
		notes       []string
	}{
		{kubetest.Resizes, 0, 650, allow, 600, []string{"to 1000MiB of memory, as the namespace's quota is full", "to 600MiB"}},
		{kubetest.Resizes, 0, 400, allow, 400, []string{"quota is full"}},
		{kubetest.Resizes, 650, 0, allow, 600, []string{"its node cannot give", "to 600MiB"}},
		{kubetest.Resizes, 900, 0, allow, 800, []string{"its node cannot give", "to 800MiB"}},
		{kubetest.Resizes, 400, 0, allow, 400, []string{"its node cannot give"}},
		{kubetest.ChecksNodeSize, 650, 0, allow, 600, []string{"its node cannot give", "to 600MiB"}},
		{kubetest.Resizes, 0, 0, policy, 400, []string{"the cluster refuses"}},
	} {
		withPod(t, heldThenLight, func(r *rig) {
			r.cluster.SetResizing(c.kind)
			r.cluster.SetNodeMemory(c.node * quantity.MiB)
			r.cluster.SetMemoryQuota(c.quota * quantity.MiB)
			resizes, end := r.countResizes(c.answer), r.begin(0)
			r.shrink(0, running)
			r.use("held", 800, resizeEvery/2)
			r.expectGranted(1100, c.mebibytes)
			if resizes.Load() > 8 {
				r.t.Errorf("%v: %d requests", c.notes, resizes.Load())
			}
			r.expectNotes(end(), c.notes...)

			r.countResizes(allow)
			r.shrink(5*time.Second, ended)
			r.expectGranted(101, 101)
		})
	}
}

func TestAPodGrowsOnceTheQuotaHasRoomAgain(t *testing.T) {
	withPod(t, heldThenLight, func(r *rig) {
		r.cluster.SetMemoryQuota(400 * quantity.MiB)
		end := r.begin(0)
		r.shrink(0, running)
		r.use("held", 800, time.Second)
		r.cluster.SetMemoryQuota(quantity.GiB)
		time.Sleep(resizeEvery + 5*time.Second)
		r.expectGranted(1100, 1000)
		end()
	})
}

func TestADeferredGrowthBlocksNoShrinkAndIsGrantedWhenTheNodeHasRoom(t *testing.T) {
	const steps = `[{name: held, image: alpine, commands: [work], resources: {requests: {cpu: 100, memory: 300MiB}}},
  {name: held-busy, image: alpine, commands: [work], depends_on: [], resources: {requests: {cpu: 2000, memory: 100MiB}}},
  {name: last, image: alpine, commands: [work], depends_on: [held], resources: {requests: {cpu: 100, memory: 10MiB}}}]
resources: {learn: apply}`
	withPod(t, steps, func(r *rig) {
		r.cluster.SetNodeMemory(quantity.GiB)
		leave := r.addNeighbour("500Mi")
		resizes, end, endBusy := r.countResizes(allow), r.begin(0), r.begin(1)
		r.shrink(0, running, running)
		r.use("held", 800, 2*time.Minute)
		r.expectSize(resizes, 1, 1000)
		r.expectGranted(2200, 410)

		endBusy()
		r.shrink(5*time.Second, running, ended)
		r.expectSize(resizes, 3, 1000)
		r.expectGranted(201, 410)

		leave()
		time.Sleep(time.Second)
		r.expectGranted(201, 1000)
		r.expectNotes(end(), "to 1000MiB of memory yet, as its node is full", "from 410MiB to 1000MiB")
	})
}

func TestADeferredGrowthEndsWithItsStep(t *testing.T) {
	withPod(t, heldThenLight, func(r *rig) {
		r.cluster.SetNodeMemory(quantity.GiB)
		defer r.addNeighbour("500Mi")()
		end := r.begin(0)
		r.shrink(0, running)
		r.use("held", 800, 5*time.Second)
		end()
		r.shrink(0, ended, running)
		endLight := r.begin(1)
		r.use("held-light", 50, 5*time.Second)
		r.expectGranted(101, 101)
		r.expectNotes(endLight())
	})
}

const likeStepsAtPeak = `[{name: held, image: alpine, commands: [work], resources: {requests: {cpu: 10, memory: 310MiB}}},
  {name: held-two, image: alpine, commands: [work], resources: &size {requests: {cpu: 10, memory: 300MiB}}}, {name: plugin, image: plugins/slack, resources: *size}]
resources: {learn: apply, reserve: peak}`

func (r *rig) expectHolder(index int) {
	r.t.Helper()
	if got := r.cluster.Pods()[0].Spec.Containers[index].Resources.Requests.Memory().Value(); got < 290*quantity.MiB {
		r.t.Errorf("the container of %s has %s of the pod's 300MiB", r.steps[index].Name, quantity.FormatBytes(got))
	}
}

func TestTheRequestMovesToALateStepBeforeItsContainerIsCreated(t *testing.T) {
	withPod(t, likeStepsAtPeak, func(r *rig) {
		resizes, end := r.countResizes(allow), r.begin(0)
		r.shrink(moveAfter-time.Second, running)
		end()
		r.shrink(0, ended, running)
		r.expectSize(resizes, 0, 310)

		end = r.begin(1)
		time.Sleep(moveAfter + time.Second)
		end()
		if _, err := r.run(r.t.Context(), 2); err != nil || r.cluster.CreatedWith("plugin") < 290*quantity.MiB {
			r.t.Errorf("the plugin's container was created with %s: %v", quantity.FormatBytes(r.cluster.CreatedWith("plugin")), err)
		}
		r.expectSize(resizes, 1, 300)
	})
}

func TestAQuotaThatRefusesAMoveEndsNoShrinking(t *testing.T) {
	const steps = `[{name: held, image: alpine, commands: [work], resources: {requests: {cpu: 10, memory: 900MiB}}},
  {name: held-two, image: alpine, commands: [work], resources: {requests: {cpu: 10, memory: 300MiB}}}]
resources: {learn: apply, reserve: peak}`
	withPod(t, steps, func(r *rig) {
		r.cluster.SetMemoryQuota(900 * quantity.MiB)
		r.begin(0)()
		resizes, end := r.countResizes(allow), r.begin(1)
		r.shrink(2*shrinkAfter, ended, running)
		r.expectSize(resizes, 2, 300)
		time.Sleep(moveAfter)
		r.expectSize(resizes, 3, 300)
		r.expectHolder(1)
		r.expectNotes(end())
	})
}
