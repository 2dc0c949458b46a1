package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// enter waits for the test's turn on the cluster. A test that waits to be alone
// blocks the tests that come after it, so that they cannot keep it waiting for ever.
func (h *Harness) enter() {
	h.t.Helper()
	leaveDoor := h.lock("door", syscall.LOCK_EX)
	defer leaveDoor()
	how := syscall.LOCK_SH
	if h.alone {
		how = syscall.LOCK_EX
	}
	h.t.Cleanup(h.lock("cluster", how))
}

// reserve keeps other tests from a thing until this one ends.
func (h *Harness) reserve(thing string) {
	h.t.Helper()
	h.t.Cleanup(h.lock(thing, syscall.LOCK_EX))
}

// lock uses files, so that it holds among several runs of the tests at once.
func (h *Harness) lock(name string, how int) (unlock func()) {
	h.t.Helper()
	path := filepath.Join(os.TempDir(), fmt.Sprintf("drone-e2e-%d-%s.lock", os.Getuid(), name))
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	h.must("open a lock", err)
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		err = syscall.Flock(int(file.Fd()), how)
	}
	h.must("take a lock", err)
	return func() { _ = file.Close() }
}
