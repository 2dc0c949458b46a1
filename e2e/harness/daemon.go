package harness

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"syscall"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// Daemon is a running "daemon". A test may have several, as replicas.
type Daemon struct {
	*Process
	// Name is its DRONE_RUNNER_NAME, which a stage shows as its machine.
	Name string
	// Address is the host and port of its HTTP server.
	Address string
}

// Daemon starts a daemon with FullRole and further variables, each as
// "NAME=value", and waits until it is healthy.
func (h *Harness) Daemon(env ...string) *Daemon {
	h.t.Helper()
	return h.DaemonAs(FullRole(), env...)
}

// DaemonAs is Daemon with another role.
func (h *Harness) DaemonAs(role Role, env ...string) *Daemon {
	h.t.Helper()
	if role.everywhere() { // its pods may be anywhere, so a label has to tell that they are this test's
		env = append([]string{"DRONE_LABELS_DEFAULT=e2e-test:" + h.Namespace}, env...)
		h.recordPods(metav1.NamespaceAll, "e2e-test="+h.Namespace)
	}
	d := h.startDaemon(role, env)
	if !d.Running() {
		h.t.Fatalf("the daemon exited with %d at its start", d.Wait())
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.daemons = append(h.daemons, d)
	return d
}

// ReleasedDaemon is Daemon with the last release.
func (h *Harness) ReleasedDaemon(env ...string) *Daemon {
	h.t.Helper()
	defer func(binary string) { h.Binary = binary }(h.Binary)
	h.Binary = required(h.t, "E2E_RELEASED_BINARY")
	return h.Daemon(env...)
}

func (h *Harness) startDaemon(role Role, more []string) *Daemon {
	h.t.Helper()
	address, err := dronetest.FreeAddress()
	h.must("find a port", err)
	d := &Daemon{Name: "runner-" + randomName(), Address: address}
	own := []string{"DRONE_RUNNER_NAME=" + d.Name, "DRONE_SERVER_PORT=" + address, "DRONE_KUBERNETES_CONFIG=" + h.Kubeconfig(role)}
	d.Process = h.start("daemon "+d.Name, h.environ(role, append(own, more...)...), "daemon")
	h.Until("the daemon to be healthy", func() bool {
		status, _ := d.Get("/healthz")
		return status == http.StatusOK || !d.Running()
	})
	return d
}

// Stop sends SIGTERM, waits for the daemon to exit, and gives its exit code.
func (d *Daemon) Stop() int {
	d.h.t.Helper()
	d.Signal(syscall.SIGTERM)
	return d.Wait()
}

// Get asks the daemon's HTTP server. With no answer, the status is 0 and the body says why.
func (d *Daemon) Get(path string) (status int, body string) { return d.GetAs("", "", path) }

// GetAs is Get with a user's name and password.
func (d *Daemon) GetAs(user, password, path string) (status int, body string) {
	request, err := http.NewRequest(http.MethodGet, "http://"+d.Address+path, nil)
	if err != nil {
		return 0, err.Error()
	}
	if user != "" {
		request.SetBasicAuth(user, password)
	}
	client := http.Client{Timeout: dronetest.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	return response.StatusCode, string(text)
}

// Metric adds up the series of a metric that have all of the labels, each written
// as on the page: `result="success"`. The metric must exist.
func (d *Daemon) Metric(name string, labels ...string) (sum float64) {
	d.h.t.Helper()
	status, page := d.Get("/metrics")
	if status != http.StatusOK {
		d.h.t.Fatalf("/metrics answers %d: %s", status, page)
	}
	if !strings.Contains(page, "\n"+name) {
		d.h.t.Fatalf("there is no metric %s", name)
	}
	for line := range strings.Lines(page) {
		named := strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{")
		if named && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(line, label) }) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndexByte(line, ' '):]), 64)
			d.h.must("read a metric", err)
			sum += value
		}
	}
	return sum
}
