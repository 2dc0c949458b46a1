package kubetest

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SetStopTime says how long after a pod's graceful deletion the kubelet reports that it has stopped.
func (c *Cluster) SetStopTime(takes time.Duration) { c.change(func() { c.stopTakes = takes }) }

// terminate leaves a deleted pod to its kubelet, which stops it, reports that, and then removes it.
func (c *Cluster) terminate(pod *corev1.Pod) {
	if pod.DeletionTimestamp != nil {
		return
	}
	at := addressOf(pod)
	pod.DeletionTimestamp = new(metav1.Now())
	c.store(at, pod)
	time.AfterFunc(c.stopTakes, func() {
		c.change(func() {
			if left, exists := c.objects[at].(*corev1.Pod); exists {
				c.store(at, stopped(left.DeepCopy()))
				c.remove(at)
			}
		})
	})
}

func stopped(pod *corev1.Pod) *corev1.Pod {
	pod.Status.Phase = corev1.PodFailed
	for i, status := range pod.Status.ContainerStatuses {
		if running := status.State.Running; running != nil {
			end := &corev1.ContainerStateTerminated{Reason: "Error", ExitCode: 143, StartedAt: running.StartedAt, FinishedAt: wholeSecond(time.Now())}
			pod.Status.ContainerStatuses[i].State = corev1.ContainerState{Terminated: end}
		}
	}
	return pod
}
