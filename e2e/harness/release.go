package harness

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

const releaseName = "drone-runner-kube"

// Release is the chart, set up as the manual has it: the runner in a namespace
// of its own, which enforces the restricted level, and builds in the test's.
type Release struct {
	h         *Harness
	chart     string
	namespace string
	values    string
	logs      sync.Map // from a pod's name to its *transcript
}

// Release pushes the runner's image to the lab's registry, and makes what the
// chart needs. The first Upgrade installs it. The image has no C library, so its
// runner is without the race detector.
func (h *Harness) Release() *Release {
	h.t.Helper()
	return h.ReleaseOf("..", required(h.t, binaryVariable))
}

// ReleaseOf is Release with the chart of any checkout, and any static runner.
func (h *Harness) ReleaseOf(checkout, binary string) *Release {
	h.t.Helper()
	h.needLab()
	r := &Release{h: h, chart: checkout + "/charts/" + releaseName, namespace: h.Namespace + "-" + randomName()}
	image := "e2e/" + r.namespace
	_, err := run(checkout+"/scripts/release", "--binary", binary, "--version", "0.0.1", "--push", Registry+"/"+image)
	h.must("push the runner's image", err)
	h.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {e2e: "true", pod-security.kubernetes.io/enforce: restricted}}}`, r.namespace))
	r.Kubectl("create", "secret", "generic", "drone-rpc", "--from-literal=DRONE_RPC_SECRET="+h.Secret)
	r.values = h.WriteFile("values.yaml", fmt.Sprintf(`
image: {repository: %s, tag: 0.0.1}
rpc: {url: "http://%s", existingSecret: drone-rpc}
rbac: {buildNamespaces: [%s]}
resources: {requests: {cpu: 10m, memory: 64Mi}, limits: {memory: 1Gi}}
env: {DRONE_ENGINE_START: %q}
`, image, h.Address, h.Namespace, os.Getenv("DRONE_ENGINE_START")))
	h.afterRunners(r.finish)
	return r
}

// Upgrade runs helm with further values, and does not wait for the pods.
func (r *Release) Upgrade(values string) {
	r.h.t.Helper()
	_, err := run("helm", "upgrade", "--install", releaseName, r.chart, "--namespace", r.namespace,
		"--values", r.values, "--values", r.h.WriteFile(randomName()+".yaml", values))
	r.h.must("run helm", err)
}

// Uninstall waits until the runner is gone.
func (r *Release) Uninstall() {
	r.h.t.Helper()
	_, err := run("helm", "uninstall", releaseName, "--namespace", r.namespace)
	r.h.must("run helm", err)
	r.h.Until("the runner to be gone", func() bool {
		names, _ := r.Replicas()
		return len(names) == 0
	})
}

// Kubectl runs kubectl in the runner's namespace.
func (r *Release) Kubectl(args ...string) string {
	r.h.t.Helper()
	return r.h.Kubectl(append([]string{"--namespace", r.namespace}, args...)...)
}

// Replicas names the runner's pods, and tells whether all are ready and none is leaving.
func (r *Release) Replicas() (names []string, settled bool) {
	r.h.t.Helper()
	pods, err := r.h.Core.Pods(r.namespace).List(context.Background(), metav1.ListOptions{})
	r.h.must("list the runner's pods", err)
	settled = true
	for _, pod := range pods.Items {
		names = append(names, pod.Name)
		statuses := pod.Status.ContainerStatuses
		settled = settled && len(statuses) > 0 && statuses[0].Ready && pod.DeletionTimestamp == nil
		if len(statuses) > 0 && statuses[0].ContainerID != "" {
			r.follow(pod.Name)
		}
	}
	return names, settled
}

// follow keeps a replica's log, which goes with its pod.
func (r *Release) follow(pod string) {
	log := &transcript{}
	if _, known := r.logs.LoadOrStore(pod, log); known {
		return
	}
	go func() {
		stream, err := r.h.Core.Pods(r.namespace).GetLogs(pod, &corev1.PodLogOptions{Follow: true}).Stream(context.Background())
		if err != nil {
			r.logs.Delete(pod)
			return
		}
		defer stream.Close()
		_, _ = io.Copy(log, stream) // it ends with the pod
	}()
}

func (r *Release) finish() {
	for pod, log := range r.logs.Range {
		text := fmt.Sprint(log)
		r.h.checkNoSecret(fmt.Sprint("the log of ", pod), text)
		if line := noise.FindString(text); line != "" {
			r.h.t.Errorf("%s crashed, or let client-go write to its log: %s", pod, line)
		}
		if r.h.t.Failed() {
			r.h.t.Logf("the log of %s:\n%s", pod, dronetest.Excerpt(text, 60))
		}
	}
	// This takes the cluster-wide objects too. It fails only if nothing was installed.
	_ = exec.Command("helm", "uninstall", releaseName, "--namespace", r.namespace).Run()
}
