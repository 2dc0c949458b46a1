package harness

import (
	"context"
	"fmt"
	"os/exec"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"
)

func (h *Harness) connect(kubeconfig string) {
	h.t.Helper()
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(clientcmd.NewDefaultClientConfigLoadingRules(), nil)
	config, err := loader.ClientConfig()
	h.must("read "+kubeconfig, err)
	config.QPS = -1 // no limit on this side
	h.Config = config
	h.Core, err = typedcore.NewForConfig(config)
	h.must("make a client", err)
}

func (h *Harness) makeNamespace() {
	h.t.Helper()
	ctx := context.Background()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name:        h.Namespace,
		Labels:      map[string]string{"e2e": "true"},
		Annotations: map[string]string{"e2e/test": h.t.Name()},
	}}
	_, err := h.Core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{})
	h.must("make a namespace on the cluster", err)
	h.t.Cleanup(func() { h.removed(h.Core.Namespaces().Delete(ctx, h.Namespace, metav1.DeleteOptions{})) })

	// Until the controllers have added these, a pod is refused or cannot mount its token.
	h.Until("the namespace to be ready", func() bool {
		_, noAccount := h.Core.ServiceAccounts(h.Namespace).Get(ctx, "default", metav1.GetOptions{})
		_, noRoot := h.Core.ConfigMaps(h.Namespace).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
		return noAccount == nil && noRoot == nil
	})
}

func (h *Harness) removed(err error) {
	if err != nil && !apierrors.IsNotFound(err) {
		h.t.Errorf("cannot clean up: %v", err)
	}
}

// Kubectl runs kubectl in the test's namespace, and gives what it printed.
func (h *Harness) Kubectl(args ...string) string {
	h.t.Helper()
	out, err := h.kubectl(args...)
	h.must("run kubectl", err)
	return out
}

func (h *Harness) kubectl(args ...string) (string, error) {
	return run("kubectl", append([]string{"--namespace", h.Namespace}, args...)...)
}

// Apply makes the objects of a manifest, and deletes them when the test ends.
// They do not count as left over. Those that are cluster-wide need a name that
// no other test has, such as the test's Namespace.
func (h *Harness) Apply(manifest string) {
	h.t.Helper()
	file := h.WriteFile(randomName()+".yaml", "---\n"+manifest) // older kubectl takes a leading brace for JSON
	h.t.Cleanup(func() {
		_, err := h.kubectl("delete", "--ignore-not-found", "--wait=false", "--filename", file)
		h.removed(err)
	})
	for _, object := range strings.Fields(h.Kubectl("apply", "--output=name", "--filename", file)) {
		h.MayRemain(object)
	}
}

// Quota makes a ResourceQuota, as in Quota("team", "pods: 1"), and waits until it
// has been counted. Before that the API server admits any pod.
func (h *Harness) Quota(name, hard string) {
	h.t.Helper()
	h.Apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: " + name + "}, spec: {hard: {" + hard + "}}}")
	h.Until("the quota to be counted", func() bool { return h.Kubectl("get", "quota/"+name, "--output=jsonpath={.status.used}") != "" })
}

// MayRemain exempts objects from the check that nothing is left. The pattern is
// one for path.Match, such as "pod/runner-*" or "secret/*".
func (h *Harness) MayRemain(pattern string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.kept = append(h.kept, pattern)
}

func run(program string, args ...string) (string, error) {
	var complaint strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr = &complaint
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &complaint)
	}
	return string(out), nil
}
