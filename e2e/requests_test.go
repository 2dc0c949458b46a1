//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

func TestThePodHasTheRequestsOfItsStepsAndTheLogShowsThem(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon("DRONE_RESOURCE_MIN_REQUEST_MEMORY=200MiB", "DRONE_RESOURCE_MIN_REQUEST_EPHEMERAL_STORAGE=10MiB")
	build := h.Build(`
steps:
- name: asks
  image: alpine
  commands: ["true"]
  resources:
    requests: {cpu: 60, memory: 250MiB, ephemeral-storage: 64MiB}
    limits: {memory: 300MiB}
- name: silent
  image: alpine
  commands: ["true"]
`)
	h.Expect(build, "success")

	got := map[string]string{}
	for _, container := range h.Pod(build).Spec.Containers {
		requests, limits := container.Resources.Requests, container.Resources.Limits
		got[container.Name] = fmt.Sprint(requests.Cpu(), " ", requests.Memory(), " ", requests.StorageEphemeral(), ", limit ", limits.Memory())
	}
	want := map[string]string{"asks": "60m 250Mi 64Mi, limit 300Mi", "silent": "40m 200Mi 10Mi, limit 0"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the containers' requests (-want +got):\n%s", diff)
	}
	opening, _, _ := strings.Cut(build.Log("asks"), "+ true")
	h.Contains(opening, "asks", "250MiB", "silent", "200MiB", "450MiB")
	h.Lacks(build.Log("silent"), "250MiB")
}

func TestTheAPIServerTakesThePodAndSecretsOf500Steps(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	body := "steps:\n"
	for i := range 500 {
		body += fmt.Sprintf("- {name: step %d, image: alpine, environment: {SHARD: '%[1]d'}, commands: [make deps, make test-%[1]d]}\n", i)
	}
	compile := h.Start("compile", "--output", "json", h.WriteFile("large.yml", harness.Pipeline(body)))
	if code := compile.Wait(); code != 0 {
		t.Fatalf("compile exited with %d", code)
	}
	h.Kubectl("create", "--dry-run=server", "--filename", h.WriteFile("large.json", compile.Stdout()))

	var list struct{ Items []corev1.Pod }
	if err := json.Unmarshal([]byte(compile.Stdout()), &list); err != nil {
		t.Fatal(err)
	}
	i := slices.IndexFunc(list.Items, func(item corev1.Pod) bool { return item.Kind == "Pod" })
	if i < 0 {
		t.Fatal("compile printed no pod")
	}
	pod, err := h.Core.Pods(h.Namespace).Create(t.Context(), &list.Items[i], metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		t.Fatal(err)
	}
	// A dry run stops short of etcd, which takes 1.5 MiB, and the pod has yet to get its statuses.
	if steps, size := len(pod.Spec.Containers), pod.Size(); steps != 500 || size > 1<<20 {
		t.Errorf("the pod has %d containers and %d bytes, want 500 and at most 1 MiB", steps, size)
	}
}
