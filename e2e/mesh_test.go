//go:build e2e

package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/util/cert"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// As meshes do, this puts a proxy that never ends before the pod's own containers, and adds an init container.
const meshPatch = `[
  {"op": "add", "path": "/spec/containers/0", "value": {"name": "mesh-proxy", "image": "lab/service"}},
  {"op": "add", "path": "/spec/initContainers", "value": [{"name": "mesh-init", "image": "alpine", "command": ["true"]}]}
]`

// serveMesh registers an admission webhook that adds a sidecar to the test's pods, unless it is down.
func serveMesh(t *testing.T, h *harness.Harness, down *atomic.Bool) {
	t.Helper()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, Patch: []byte(meshPatch), PatchType: new(admissionv1.PatchTypeJSONPatch),
		}
		_ = json.NewEncoder(w).Encode(review) // the API server reports a broken answer
	}))
	certificate := startOnHost(t, h, server)
	h.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: sidecar.mesh.test
  clientConfig: {url: "%[2]s", caBundle: %[3]s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
  admissionReviewVersions: [v1]
  sideEffects: None
`, h.Namespace, server.URL, base64.StdEncoding.EncodeToString(certificate)))
	h.Until("the webhook to take effect", func() bool {
		return strings.Contains(h.Kubectl("run", "probe", "--image=alpine", "--dry-run=server", "--output=yaml"), "mesh-proxy")
	})
}

// startOnHost serves TLS where the cluster can reach it, and gives the certificate.
func startOnHost(t *testing.T, h *harness.Harness, server *httptest.Server) (certificate []byte) {
	t.Helper()
	certificate, key, err := cert.GenerateSelfSignedCertKey(h.Host, nil, nil)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		t.Fatal(err)
	}
	_ = server.Listener.Close() // it is on the loopback address
	if server.Listener, err = net.Listen("tcp", net.JoinHostPort(h.Host, "0")); err != nil {
		t.Fatal(err)
	}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return certificate
}

func TestABuildWaitsForAMeshsWebhookAndEndsThoughItsSidecarNeverDoes(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	var down atomic.Bool
	serveMesh(t, h, &down)
	h.Daemon()

	down.Store(true)
	build := h.Build(`
steps:
- {name: first, image: alpine, commands: ["until wget -qO- http://localhost:8080; do sleep 0.1; done"]}
- {name: second, image: alpine, commands: [echo second]}
- {name: plugin, image: lab/plugin, settings: {key: value}}
`)
	h.Contains(build.WaitLive("first", "waiting for the Kubernetes API server").Text, `failed calling webhook "sidecar.mesh.test"`)
	down.Store(false)

	h.Expect(build, "success")
	h.ExpectSteps(build, "first: success", "second: success", "plugin: success")
	h.HasLines(build.Log("first"), "hello-from-service")
	h.HasLines(build.Log("plugin"), "PLUGIN_KEY=value")
}
