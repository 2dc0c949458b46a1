//go:build e2e

package e2e

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// The step compiles much of the standard library, which would starve other tests or be starved by them.
func TestAGoProjectIsClonedAndTestedAgainstPostgreSQL(t *testing.T) {
	h := harness.New(t, harness.Alone())
	h.Daemon("DRONE_RUNNER_ENVIRON=GOPROXY:" + serveModuleCache(t, h.Host))
	read := func(name string) string {
		text, err := os.ReadFile(filepath.Join("testdata/ledger", name))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	options := []dronetest.PushOption{dronetest.Secret("database_password", "opens-the-ledger")}
	for _, name := range []string{"go.mod", "go.sum", "ledger.go", "ledger_test.go"} {
		options = append(options, dronetest.File(name, read(name)))
	}

	build := h.Push(read(".drone.yml"), options...)

	dronetest.Within(t, 5*dronetest.Patience, "the build to end", func() bool { return build.Show().Finished != 0 })
	h.Expect(build, "success")
	h.ExpectSteps(build, "clone: success", "database: success", "test: success", "balances: success")
	h.Contains(build.Log("database"), "database system is ready to accept connections")
	h.Contains(build.Log("test"), "go: downloading github.com/lib/pq", "--- PASS: TestAnAccountCannotBeOverdrawn")
	h.Contains(harness.Notes(build.Log("test")), "MiB of memory (reserved")
	h.HasLines(build.Log("balances"), "shop|30", "supplier|70")
	t.Log(harness.Notes(build.Log("test")))
}

// serveModuleCache gives the URL of a Go module proxy that has what this machine has downloaded.
func serveModuleCache(t *testing.T, host string) string {
	t.Helper()
	cache, err := exec.Command("go", "env", "GOMODCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	downloads := filepath.Join(strings.TrimSpace(string(cache)), "cache", "download")
	return "http://" + dronetest.Serve(t, net.JoinHostPort(host, "0"), http.FileServer(http.Dir(downloads)))
}
