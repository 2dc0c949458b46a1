package harness

import (
	"cmp"
	"io"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/term"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

// Terminal is a run of the runner's binary in a pseudo-terminal. Its Output is all that was shown there.
type Terminal struct {
	*Process
	keyboard *os.File
	modes    *term.State
}

// InTerminal runs the binary with a role, in a terminal of 80 columns and 24 rows, and does not wait.
func (h *Harness) InTerminal(role Role, args ...string) *Terminal {
	h.t.Helper()
	keyboard, device, err := pty.Open()
	h.must("open a pseudo-terminal", err)
	p := &Process{h: h, name: strings.Join(args, " "), cmd: exec.Command(h.Binary, args...), exited: make(chan struct{})}
	t := &Terminal{Process: p, keyboard: keyboard}
	t.Resize(80, 24)
	t.modes = t.currentModes()
	p.cmd.Env, p.cmd.Dir = h.environ(role), h.dir
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = device, device, device
	dronetest.DieWithParent(p.cmd)
	ownTerminal(p.cmd)
	h.must("start the runner", p.cmd.Start())
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		_, _ = io.Copy(&p.output, keyboard) // it ends with an error once the device is closed
	}()
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait() // Wait gives the exit code
		if !reflect.DeepEqual(t.currentModes(), t.modes) {
			h.t.Errorf("%s has not restored its terminal", p.name)
		}
		_ = device.Close()
		<-shown
		_ = keyboard.Close()
	}()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.processes = append(h.processes, p)
	return t
}

// Type sends keys: "\r" is Enter, "\x03" Ctrl-C and "\x04" Ctrl-D.
func (t *Terminal) Type(keys string) {
	t.h.t.Helper()
	_, err := t.keyboard.WriteString(keys)
	t.h.must("type", err)
}

// Resize does what dragging the window's corner does.
func (t *Terminal) Resize(columns, rows uint16) {
	t.h.t.Helper()
	t.h.must("resize the terminal", pty.Setsize(t.keyboard, &pty.Winsize{Cols: columns, Rows: rows}))
}

func (t *Terminal) currentModes() *term.State {
	modes, err := term.GetState(int(t.keyboard.Fd()))
	if err != nil {
		t.h.t.Errorf("cannot read the terminal's modes: %v", err)
	}
	return modes
}

// ownTerminal makes standard input the process's controlling terminal, as a login does.
func ownTerminal(cmd *exec.Cmd) {
	cmd.SysProcAttr = cmp.Or(cmd.SysProcAttr, &syscall.SysProcAttr{})
	cmd.SysProcAttr.Setsid, cmd.SysProcAttr.Setctty = true, true
}
