package harness

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// Process is a run of the runner's binary.
type Process struct {
	h              *Harness
	name           string
	cmd            *exec.Cmd
	stdout, output transcript
	exited         chan struct{}
}

// Setenv sets a variable for every runner that is started afterwards. Of the
// test's own environment they get only DRONE_ENGINE_START, which this overrides.
func (h *Harness) Setenv(name, value string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.env = append(h.env, name+"="+value)
}

// Variables gives those of Setenv, for a runner that the caller starts itself.
func (h *Harness) Variables() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.env)
}

// Start runs the binary with FullRole and the server's variables, and does not wait.
func (h *Harness) Start(args ...string) *Process {
	h.t.Helper()
	return h.start(strings.Join(args, " "), h.environ(FullRole()), args...)
}

// Exec starts "exec" on Pipeline(body), and does not wait.
func (h *Harness) Exec(body string, flags ...string) *Process {
	h.t.Helper()
	file := h.WriteFile(randomName()+".drone.yml", Pipeline(placement()+body))
	return h.Start(slices.Concat([]string{"exec"}, flags, []string{file})...)
}

// environ returns a runner's variables. Of two with one name the later wins.
func (h *Harness) environ(role Role, more ...string) []string {
	h.t.Helper()
	env := append(h.Environ(), "HOME="+h.dir, "KUBECONFIG="+h.Kubeconfig(role), "DRONE_NAMESPACE_DEFAULT="+h.Namespace)
	env = append(env, "GORACE=atexit_sleep_ms=0") // or a runner with the race detector takes a second to exit
	if currentRepetition() == OnCgroupV2 {
		env = append(env, allowedNodes+"="+nodesWith(emulatedTaint))
	}
	for _, name := range []string{"PATH", "GOCOVERDIR", "DRONE_ENGINE_START"} {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return slices.Concat(env, h.Variables(), more)
}

func (h *Harness) start(name string, env []string, args ...string) *Process {
	h.t.Helper()
	p := &Process{h: h, name: name, cmd: exec.Command(h.Binary, args...), exited: make(chan struct{})}
	p.cmd.Env, p.cmd.Dir = env, h.dir
	p.cmd.Stdout, p.cmd.Stderr = io.MultiWriter(&p.stdout, &p.output), &p.output
	dronetest.DieWithParent(p.cmd)
	h.must("start the runner", p.cmd.Start())
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // Wait gives the exit code
	}()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.processes = append(h.processes, p)
	return p
}

// Output returns what the process has written so far to both of its streams: for a daemon, its log.
func (p *Process) Output() string { return p.output.String() }

// Stdout returns its standard output alone.
func (p *Process) Stdout() string { return p.stdout.String() }

// WaitOutput waits for a text in the output, and fails if the process exits without it.
func (p *Process) WaitOutput(text string) {
	p.h.t.Helper()
	p.h.Until(fmt.Sprintf("%q from %s", text, p.name), func() bool { return !p.Running() || strings.Contains(p.Output(), text) })
	if !strings.Contains(p.Output(), text) {
		p.h.t.Fatalf("%s has exited without printing %q", p.name, text)
	}
}

// Wait waits for the process to exit, and gives its exit code: -1 if a signal ended it.
func (p *Process) Wait() int {
	p.h.t.Helper()
	if !p.exitsWithin(dronetest.Patience) {
		p.h.t.Fatalf("%s has not exited after %v", p.name, dronetest.Patience)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Running reports whether the process has yet to exit.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *Process) underTest() bool {
	return p.cmd.Path == os.Getenv(binaryVariable) || p.cmd.Path == os.Getenv(raceBinaryVariable)
}

// PID returns the process's ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal, and does not wait.
func (p *Process) Signal(signal os.Signal) {
	p.h.t.Helper()
	p.h.must("signal "+p.name, p.cmd.Process.Signal(signal))
}

// Kill is kill -9. When it returns, the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // it may be gone already
	<-p.exited
}

func (p *Process) exitsWithin(limit time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(limit):
		return false
	}
}

type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(data)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}
