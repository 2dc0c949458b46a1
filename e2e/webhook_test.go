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
	"sync/atomic"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/util/cert"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// mutatePods registers an admission webhook that applies a JSON patch to the test's build pods.
// It fails while down is set.
func mutatePods(t *testing.T, h *harness.Harness, patch string) (down *atomic.Bool) {
	t.Helper()
	down = new(atomic.Bool)
	var called atomic.Bool
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review admissionv1.AdmissionReview
		if err := json.NewDecoder(r.Body).Decode(&review); err != nil || down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		called.Store(true)
		review.Response = &admissionv1.AdmissionResponse{UID: review.Request.UID, Allowed: true}
		if review.Request.Name != "probe" {
			review.Response.Patch, review.Response.PatchType = []byte(patch), new(admissionv1.PatchTypeJSONPatch)
		}
		_ = json.NewEncoder(w).Encode(review) // the API server reports a broken answer
	}))
	certificate := startOnHost(t, h, server)
	h.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: platform.cluster.test
  clientConfig: {url: "%[2]s", caBundle: %[3]s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
  admissionReviewVersions: [v1]
  sideEffects: None
`, h.Namespace, server.URL, base64.StdEncoding.EncodeToString(certificate)))
	h.Until("the webhook to take effect", func() bool {
		h.Kubectl("run", "probe", "--image=alpine", "--dry-run=server")
		return called.Load()
	})
	return down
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
	server.Listener, err = net.Listen("tcp", net.JoinHostPort(h.Host, "0"))
	if err != nil {
		t.Fatal(err)
	}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	t.Cleanup(server.Close)
	return certificate
}
