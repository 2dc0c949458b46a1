package harness

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// Each method in this file skips the test on a cluster that is not the lab.

// The lab's small nodes, with 1 GiB each of memory and disk.
const (
	// PressureNode is for filling up, and for pulls that hang: a kubelet pulls one image at a time.
	PressureNode = "node2"
	// MortalNode is for Lab("kill-node", "3").
	MortalNode = "node3"
)

// NeverEvicted is a priority class whose pods the kubelet spares, so that only the kernel acts on a node that runs out.
// The kubelet would now and then come first, and evict any of the node's pods, as its figures for them are older than a sudden rise.
const NeverEvicted = "system-cluster-critical"

// Registry is the lab's registry, to which every image name resolves but those under FaultyHost.
const (
	Registry   = "127.0.0.1:5000"
	FaultyHost = "faulty.test"

	faultyAddress = "127.0.0.1:5001"
	faultTaint    = "lab/faults"
	allowedNodes  = "DRONE_UNTRUSTED_NODES"
)

func (h *Harness) needLab() (script string) {
	h.t.Helper()
	script = os.Getenv("LAB_SCRIPT")
	if script == "" {
		h.t.Skipf("only scripts/lab can cause this fault")
	}
	return script
}

// FaultNode waits until the test has a small node to itself, in good health. It
// gives the lines of a pipeline, or of a policy, that put a pod there. Call it
// once, right after New, and before FaultyRegistry.
func (h *Harness) FaultNode(name string) (yaml string) {
	h.t.Helper()
	h.needLab()
	h.reserve(name)
	h.AwaitHealth(name)
	h.Setenv(allowedNodes, nodesWith(faultTaint))
	return onNode(name, faultTaint)
}

// AwaitHealth waits until a node has no pod, and is under no pressure.
func (h *Harness) AwaitHealth(node string) {
	h.t.Helper()
	h.Until(node+" to be ready and free", func() bool { return h.isHealthy(node) && h.isEmpty(node) })
}

// nodesWith returns the value of allowedNodes that lets an untrusted repository use the lines of onNode.
func nodesWith(taint string) string { return "kubernetes.io/hostname=*," + taint + "=*" }

func onNode(name, taint string) (yaml string) {
	return fmt.Sprintf("node_selector: {kubernetes.io/hostname: %s}\ntolerations: [{key: %s, operator: Exists}]\n", name, taint)
}

func (h *Harness) isHealthy(name string) bool {
	h.t.Helper()
	node, err := h.Core.Nodes().Get(context.Background(), name, metav1.GetOptions{})
	h.must("find the node, for which the lab needs LAB_NODES=3", err)
	troubled := slices.ContainsFunc(node.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return (condition.Type == corev1.NodeReady) != (condition.Status == corev1.ConditionTrue)
	})
	tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key != faultTaint })
	// A node counts as ready for most of a minute after its death.
	_, silent := h.Core.RESTClient().Get().Resource("nodes").Name(name).SubResource("proxy").Suffix("healthz").DoRaw(context.Background())
	return !troubled && !tainted && silent == nil
}

func (h *Harness) isEmpty(node string) bool {
	pods, err := h.Core.Pods(metav1.NamespaceAll).List(context.Background(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	return err == nil && len(pods.Items) == 0
}

// Lab runs scripts/lab. What "kill-node", "kill-api" and "pause" do is undone when
// the test ends, if not before. The first needs FaultNode, and the others Alone.
func (h *Harness) Lab(command string, args ...string) {
	h.t.Helper()
	script := h.needLab()
	if (command == "kill-api" || command == "pause") && !h.alone {
		h.t.Fatalf("lab %s would fail other tests: use harness.Alone", command)
	}
	if undo := map[string]string{"kill-node": "start-node", "kill-api": "start-api", "pause": "resume"}[command]; undo != "" {
		h.t.Cleanup(func() { h.Lab(undo, args...) })
	}
	_, err := run(script, append([]string{command}, args...)...)
	h.must("run the lab's script", err)
}

// NewImage returns the name of a new copy of one of the lab's images, such as
// "library/alpine". No node has it, so it has to be pulled.
func (h *Harness) NewImage(base string) string {
	h.t.Helper()
	name := "e2e/" + randomName() + ":1"
	h.PushImage(base, name)
	return name
}

// PushImage is NewImage under a name that the test has chosen, and no other uses.
func (h *Harness) PushImage(base, name string) {
	h.t.Helper()
	h.needLab()
	_, err := run("crane", "mutate", Registry+"/"+base, "--label", "e2e="+randomName(), "--tag", Registry+"/"+name)
	h.must("push an image", err)
}

// FaultyRegistry sends the pulls of FaultyHost+"/"+NewImage(...) to a function,
// which may delay or refuse them, or pass them on to the registry.
func (h *Harness) FaultyRegistry(handle func(w http.ResponseWriter, r *http.Request, registry http.Handler)) {
	h.t.Helper()
	h.needLab()
	h.reserve(FaultyHost)
	registry := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: Registry})
	dronetest.Serve(h.t, faultyAddress, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, registry) }))
}
