package harness

import (
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// Witness is a server that steps call. It shows what really ran, and when,
// whatever the runner reports, and it can keep a step running.
//
//	witness := h.Witness()
//	release := witness.Hold("deploy")
//	h.Build("steps: [{name: deploy, image: alpine, commands: [" + witness.Command("deploy") + "]}]")
//	witness.Wait("deploy")
//	release()
type Witness struct {
	h       *Harness
	address string

	mu    sync.Mutex
	calls map[string][]time.Time
	holds map[string]chan struct{}
}

// Witness starts a witness.
func (h *Harness) Witness() *Witness {
	h.t.Helper()
	w := &Witness{h: h, calls: map[string][]time.Time{}, holds: map[string]chan struct{}{}}
	w.address = dronetest.Serve(h.t, net.JoinHostPort(h.Host, "0"), http.HandlerFunc(w.serve))
	return w
}

func (w *Witness) serve(_ http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, "/")
	w.mu.Lock()
	w.calls[name] = append(w.calls[name], time.Now())
	hold := w.holds[name]
	w.mu.Unlock()
	if hold != nil {
		select {
		case <-hold:
		case <-r.Context().Done():
		}
	}
}

// Command gives a step's command that calls the witness under a name. It prints nothing.
func (w *Witness) Command(name string) string { return "wget -qO- http://" + w.address + "/" + name }

// Hold keeps the calls of a name from returning, until release.
func (w *Witness) Hold(name string) (release func()) {
	hold := make(chan struct{})
	w.mu.Lock()
	defer w.mu.Unlock()
	w.holds[name] = hold
	return sync.OnceFunc(func() { close(hold) })
}

// Calls returns the moments at which the calls of a name came.
func (w *Witness) Calls(name string) []time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.calls[name])
}

// Wait waits for the first call of a name.
func (w *Witness) Wait(name string) {
	w.h.t.Helper()
	w.h.Until("a step to call "+name, func() bool { return len(w.Calls(name)) > 0 })
}

// Expect checks that each of the names was called so many times.
func (w *Witness) Expect(times int, names ...string) {
	w.h.t.Helper()
	for _, name := range names {
		if got := len(w.Calls(name)); got != times {
			w.h.t.Errorf("%s ran %d times, want %d", name, got, times)
		}
	}
}
