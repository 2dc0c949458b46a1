package daemon

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	logtest "github.com/sirupsen/logrus/hooks/test"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// These tests run whole daemons, with the real engine, stage, lease, admission and
// orphan controller, between a Drone server and a cluster that are in memory.

// takeover is long enough for a lease to run out, and for a successor to act.
var takeover = config.Default().Engine.Lease.Value() + 10*time.Second

type world struct {
	*dronetest.Server
	*kubetest.Cluster
	t       *testing.T
	runners []*runner
	// repeats has the steps that may begin twice.
	repeats []string
}

// inWorld also checks that nothing is left in the cluster, and that no step began twice.
func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(5 * time.Minute) }) // for the timers of what has been stopped
		w := &world{Server: dronetest.Start(t, dronetest.Options{InMemory: true, RenewedToken: true}), Cluster: kubetest.New(), t: t}
		test(w)
		for end := time.Now().Add(2 * takeover); len(w.Names("pods", "secrets", "leases")) > 0 && time.Now().Before(end); {
			time.Sleep(time.Second)
		}
		if left := w.Names("pods", "secrets", "leases"); len(left) > 0 {
			t.Errorf("the cluster still has %v", left)
		}
		once := slices.DeleteFunc(w.Begun(), func(step string) bool { return slices.Contains(w.repeats, step) })
		if begun := slices.Sorted(slices.Values(once)); len(slices.Compact(slices.Clone(begun))) < len(begun) {
			t.Errorf("a step began twice: %v", begun)
		}
	})
}

// pipeline has steps that run in turn.
func pipeline(header string, steps ...string) string {
	text := "kind: pipeline\ntype: kubernetes\nname: default\nclone: {disable: true}\n" + header + "\nsteps:\n"
	for _, step := range steps {
		text += fmt.Sprintf("- {image: alpine, commands: [work], name: %s}\n", step)
	}
	return text
}

// push starts a build, and gives the runners a moment.
func (w *world) push(header string, steps ...string) *dronetest.Build {
	build := w.Push(pipeline(header, steps...))
	time.Sleep(5 * time.Second)
	return build
}

func (w *world) expect(build *dronetest.Build, status, words string) {
	w.t.Helper()
	build.Wait()
	if got := build.Stage(); got.Status != status || !strings.Contains(got.Error, words) {
		w.t.Errorf("the stage ended as %s (%q), want %s (%q)", got.Status, got.Error, status, words)
	}
}

func (w *world) expectBegun(steps ...string) {
	w.t.Helper()
	if got := w.Begun(); !slices.Equal(got, steps) {
		w.t.Errorf("the steps that began are %v, want %v", got, steps)
	}
}

type runner struct {
	*Daemon
	link *kubetest.Link
	hook *logtest.Hook
	// cancel has the runner hand over at once, and stop also waits for its end.
	cancel, stop func()

	mu    sync.Mutex
	dead  bool
	conns []net.Conn
}

// newRunner makes a daemon that does not run yet.
func (w *world) newRunner(rule kubetest.Rule, edits ...func(*config.Config)) *runner {
	settings := config.Default()
	settings.RPC.Host, settings.RPC.Secret, settings.Runner.Name = w.Address, w.Secret, fmt.Sprint("runner-", len(w.runners))
	settings.Runner.DrainTimeout, settings.UI.Disable = 0, true
	for _, edit := range edits {
		edit(settings)
	}
	logger, hook := logtest.NewNullLogger()
	r := &runner{link: w.Link(), hook: hook, cancel: func() {}}
	r.link.SetRule(rule)
	// The server's client copies the default transport, which nothing else here uses.
	transport := http.DefaultTransport.(*http.Transport)
	transport.DialContext, transport.Proxy = r.dialer(w.Server), nil
	r.Daemon = New(settings, logger)
	client, err := kube.New(r.link.Config(), r.log, r.metrics)
	if err != nil {
		w.t.Fatal(err)
	}
	r.runner = stage.NewRunner(settings, client, record.NewKeeper(w.Address, w.Secret), clock.RealClock{}, r.metrics, r.log)
	w.runners = append(w.runners, r)
	w.t.Cleanup(func() {
		r.kill()
		for _, entry := range hook.AllEntries() {
			if w.t.Failed() {
				w.t.Log(settings.Runner.Name, entry.Time.Format(time.TimeOnly), entry.Message, entry.Data)
			}
		}
	})
	return r
}

func (w *world) start(rule kubetest.Rule, edits ...func(*config.Config)) *runner {
	r := w.newRunner(rule, edits...)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { r.runStages(ctx, nil) })
	r.cancel, r.stop = cancel, func() { cancel(); running.Wait() }
	w.t.Cleanup(r.stop)
	return r
}

func (r *runner) dialer(server *dronetest.Server) func(context.Context, string, string) (net.Conn, error) {
	return func(ctx context.Context, protocol, address string) (net.Conn, error) {
		conn, err := server.Dial(ctx, protocol, address)
		r.mu.Lock()
		defer r.mu.Unlock()
		if err == nil && r.dead {
			_ = conn.Close()
			return nil, kubetest.ErrDown
		} else if err == nil {
			r.conns = append(r.conns, conn)
		}
		return conn, err
	}
}

// kill cuts the runner off for good, which nobody else can tell from its death.
func (r *runner) kill() {
	defer r.cancel() // its retries would only cost time
	r.link.SetRule(down)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.dead = true
	for _, conn := range r.conns {
		_ = conn.Close()
	}
}

func (r *runner) logged(text string) (lines int) {
	for _, entry := range r.hook.AllEntries() {
		if strings.Contains(entry.Message, text) {
			lines++
		}
	}
	return lines
}

func (r *runner) hasMetric(line string) bool {
	page := httptest.NewRecorder()
	r.metrics.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return strings.Contains(page.Body.String(), line+"\n")
}

func down(kubetest.Request) error { return kubetest.ErrDown }

func forbid(matches func(kubetest.Request) bool) kubetest.Rule {
	return func(r kubetest.Request) error {
		if matches(r) {
			return kubetest.Forbidden(r)
		}
		return nil
	}
}

var oldRole = forbid(func(r kubetest.Request) bool { return r.Resource == "leases" })
