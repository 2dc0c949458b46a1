package harness

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// PushProject starts a build of e2e/testdata/ledger, a Go project that is tested against PostgreSQL.
// Its runner needs the variable that ServeModules gives.
func (h *Harness) PushProject(options ...dronetest.PushOption) *dronetest.Build {
	h.t.Helper()
	options = append(options, dronetest.Secret("database_password", "opens-the-ledger"))
	return h.Push(h.readProject(".drone.yml"), append(options, h.ProjectFiles()...)...)
}

// ProjectFiles gives that project's source, for another pipeline.
func (h *Harness) ProjectFiles() (files []dronetest.PushOption) {
	h.t.Helper()
	for _, name := range []string{"go.mod", "go.sum", "ledger.go", "ledger_test.go"} {
		files = append(files, dronetest.File(name, h.readProject(name)))
	}
	return files
}

func (h *Harness) readProject(name string) string {
	h.t.Helper()
	text, err := os.ReadFile(filepath.Join(filepath.Dir(h.goEnv("GOMOD")), "e2e/testdata/ledger", name))
	h.must("read the project", err)
	return string(text)
}

// ServeModules starts a Go module proxy that has what this machine has downloaded. It gives
// the runner's variable that sets it for all steps, with further variables, each as "NAME=value".
func (h *Harness) ServeModules(more ...string) (env string) {
	h.t.Helper()
	downloads := http.Dir(filepath.Join(h.goEnv("GOMODCACHE"), "cache", "download"))
	proxy := "GOPROXY=http://" + dronetest.Serve(h.t, net.JoinHostPort(h.Host, "0"), http.FileServer(downloads))
	// The old runner takes no value with a colon in DRONE_RUNNER_ENVIRON.
	return "DRONE_RUNNER_ENV_FILE=" + h.WriteFile("go.env", strings.Join(append(more, proxy), "\n"))
}

func (h *Harness) goEnv(name string) string {
	h.t.Helper()
	value, err := run("go", "env", name)
	h.must("ask go", err)
	return strings.TrimSpace(value)
}
