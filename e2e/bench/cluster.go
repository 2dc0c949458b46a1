package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// barePod times the floor: a pod with no volumes and no Secrets, from its creation until a watch shows it running.
func (b *bench) barePod(images ...string) time.Duration {
	ctx, cancel := context.WithTimeout(context.Background(), dronetest.Patience)
	defer cancel()
	pods := b.h.Core.Pods(b.h.Namespace)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "floor-"}, Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever}}
	for i, image := range images {
		pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{
			Name: fmt.Sprint("c", i), Image: image, ImagePullPolicy: corev1.PullIfNotPresent, Command: []string{"sleep", "600"},
		})
	}

	began := time.Now()
	pod, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	b.must(err)
	changes := cache.NewListWatchFromClient(b.h.Core.RESTClient(), "pods", pod.Namespace, fields.OneTermEqualSelector("metadata.name", pod.Name))
	_, err = watchtools.Until(ctx, pod.ResourceVersion, changes, func(change watch.Event) (bool, error) {
		seen, ok := change.Object.(*corev1.Pod)
		return ok && seen.Status.Phase == corev1.PodRunning, nil
	})
	took := time.Since(began)
	if err != nil {
		b.t.Fatalf("a bare pod of %d containers did not start: %v", len(images), err)
	}
	b.must(pods.Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	b.settle()
	return took
}

// settle waits until the last run's pods are gone, from their nodes too, so that no run pays for the one before.
func (b *bench) settle() {
	b.h.Until("the pods to be deleted", func() bool {
		pods, err := b.h.Core.Pods(b.h.Namespace).List(context.Background(), metav1.ListOptions{})
		return err == nil && len(pods.Items) == 0
	})
	nodes := map[string]bool{}
	for _, pod := range b.h.Pods() {
		if node := pod.Spec.NodeName; node != "" && !nodes[node] {
			nodes[node] = true
			b.h.Until(node+" to stop its containers", func() bool { return !bytes.Contains(b.askKubelet(node, "runningpods/"), []byte(b.h.Namespace)) })
		}
	}
	// The kubelet looks at its containers once a second. No run may keep in step with that.
	time.Sleep(rand.N(time.Second))
}

func (b *bench) askKubelet(node, path string) []byte {
	answer, err := b.h.Core.RESTClient().Get().AbsPath("/api/v1/nodes/" + node + "/proxy/" + path).DoRaw(context.Background())
	b.must(err)
	return answer
}
