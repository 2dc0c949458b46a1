package harness

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// podRecord has the last known state of every pod, in the order of their coming.
type podRecord struct {
	mu   sync.Mutex
	pods []*corev1.Pod
	// sizes has each pod as it was made, and as each resize left it.
	sizes map[types.UID][]*corev1.Pod
}

func (r *podRecord) note(object any) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	pod = r.noteSize(pod)
	if i := slices.IndexFunc(r.pods, func(known *corev1.Pod) bool { return known.UID == pod.UID }); i >= 0 {
		r.pods[i] = pod
	} else {
		r.pods = append(r.pods, pod)
	}
}

// noteSize returns the pod with the resources that it was made with, so that a test of those does not race with a release.
func (r *podRecord) noteSize(pod *corev1.Pod) *corev1.Pod {
	if r.sizes == nil {
		r.sizes = map[types.UID][]*corev1.Pod{}
	}
	sameSize := func(a, b corev1.Container) bool { return equality.Semantic.DeepEqual(a.Resources, b.Resources) }
	sizes := r.sizes[pod.UID]
	if len(sizes) == 0 || !slices.EqualFunc(sizes[len(sizes)-1].Spec.Containers, pod.Spec.Containers, sameSize) {
		r.sizes[pod.UID] = append(sizes, pod)
	}
	pod = pod.DeepCopy()
	for i, made := range r.sizes[pod.UID][0].Spec.Containers {
		pod.Spec.Containers[i].Resources = made.Resources
	}
	return pod
}

// Sizes returns a build's newest pod as it was made, and then as each resize has left it.
func (h *Harness) Sizes(build *dronetest.Build) []*corev1.Pod {
	h.t.Helper()
	uid := h.Pod(build).UID
	h.pods.mu.Lock()
	defer h.pods.mu.Unlock()
	return slices.Clone(h.pods.sizes[uid])
}

func (h *Harness) recordPods(namespace, selector string) {
	h.t.Helper()
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(h.Core.RESTClient(), "pods", namespace,
			func(options *metav1.ListOptions) { options.LabelSelector = selector }),
		ObjectType: &corev1.Pod{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    h.pods.note,
			UpdateFunc: func(_, pod any) { h.pods.note(pod) },
			DeleteFunc: h.pods.note,
		},
	})
	ctx, stop := context.WithCancel(context.Background())
	h.t.Cleanup(stop)
	go informer.RunWithContext(ctx)
	h.Until("the watch on pods", informer.HasSynced)
}

// Pods gives every pod that the test has had, oldest first, each as it was last
// seen, also after it is gone, but with the resources that it was made with. They are not to be changed.
func (h *Harness) Pods() []*corev1.Pod {
	h.pods.mu.Lock()
	defer h.pods.mu.Unlock()
	return slices.Clone(h.pods.pods)
}

// Pod waits until a build has had a pod, and gives its newest, as it was last seen.
func (h *Harness) Pod(build *dronetest.Build) *corev1.Pod {
	h.t.Helper()
	return h.WaitPod(build, "to be made", func(*corev1.Pod) bool { return true })
}

// WaitPod waits until a build's newest pod meets a condition.
func (h *Harness) WaitPod(build *dronetest.Build, what string, done func(*corev1.Pod) bool) (pod *corev1.Pod) {
	h.t.Helper()
	number := strconv.FormatInt(build.Number, 10)
	h.Until(fmt.Sprintf("the pod of build %s %s", number, what), func() bool {
		for _, pod = range slices.Backward(h.Pods()) {
			if pod.Labels["io.drone.build.number"] == number {
				return done(pod)
			}
		}
		return false
	})
	return pod.DeepCopy()
}

// Container returns a pod's container, which must exist.
func (h *Harness) Container(pod *corev1.Pod, name string) corev1.Container {
	h.t.Helper()
	i := slices.IndexFunc(pod.Spec.Containers, func(container corev1.Container) bool { return container.Name == name })
	if i < 0 {
		h.t.Fatalf("pod %s has no container %q", pod.Name, name)
	}
	return pod.Spec.Containers[i]
}

// Evict does to a pod what a drain does.
func (h *Harness) Evict(pod *corev1.Pod) {
	h.t.Helper()
	eviction := &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: pod.Name, Namespace: pod.Namespace}}
	h.must("evict a pod", h.Core.Pods(pod.Namespace).EvictV1(context.Background(), eviction))
}
