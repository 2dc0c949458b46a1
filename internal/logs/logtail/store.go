// Package logtail keeps the end of each step's masked log until it is uploaded.
// All logs share one budget of disk, and one of memory for when the disk fails.
package logtail

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Budget is what all logs may take together, in bytes. Each also has its newest block in memory.
type Budget struct{ Memory, Disk int64 }

// Store accounts for the memory and disk that its logs use. It is safe for concurrent use.
type Store struct {
	dir    string
	budget Budget
	warn   func(string)

	mu   sync.Mutex
	used Budget
	// inMemory has the logs that count against the memory budget, with their shares.
	inMemory map[*Tail]int64
	warned   bool
}

// NewStore keeps logs in unlinked files of dir. It calls warn once when it begins to cut logs for lack of space.
func NewStore(dir string, budget Budget, warn func(message string)) *Store {
	return &Store{dir: dir, budget: budget, warn: warn, inMemory: map[*Tail]int64{}}
}

// createFile makes a file with no name, which a crash cannot leave behind.
func (s *Store) createFile() (*os.File, error) {
	file, err := os.CreateTemp(s.dir, "drone-log-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// errOverBudget is the store's own limit. The kubelet does not count unlinked files against a volume's.
var errOverBudget = errors.New("over the disk budget")

func (s *Store) reserveDisk(size int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used.Disk+size > s.budget.Disk {
		return errOverBudget
	}
	s.used.Disk += size
	return nil
}

func (s *Store) freeDisk(size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used.Disk -= size
}

// chargeMemory changes a log's share of the memory, up or down.
func (s *Store) chargeMemory(t *Tail, change int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.used.Memory += change
	s.inMemory[t] += change
	if s.inMemory[t] == 0 {
		delete(s.inMemory, t)
	}
	s.warned = s.warned && s.used.Memory > 0
}

// enforceBudget cuts the logs with the most memory, so that a long log never causes a short one to be cut.
// The caller must hold no Tail's lock.
func (s *Store) enforceBudget() {
	for t := s.largestOverBudget(); t != nil; t = s.largestOverBudget() {
		if diskErr := t.freeMemory(); diskErr != nil {
			s.warnOfCut(diskErr)
		}
	}
}

func (s *Store) largestOverBudget() *Tail {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.used.Memory <= s.budget.Memory {
		return nil
	}
	return slices.MaxFunc(slices.Collect(maps.Keys(s.inMemory)), func(a, b *Tail) int { return int(s.inMemory[a] - s.inMemory[b]) })
}

// warnOfCut warns once, and again only after all memory has been freed.
func (s *Store) warnOfCut(diskErr error) {
	s.mu.Lock()
	warned := s.warned
	s.warned = true
	s.mu.Unlock()
	if !warned {
		s.warn("cutting the start off the longest logs: " + s.explain(diskErr))
	}
}

// explain gives the cause and the cure of a cut.
func (s *Store) explain(diskErr error) string {
	memory, disk := quantity.FormatBytes(s.budget.Memory), quantity.FormatBytes(s.budget.Disk)
	if errors.Is(diskErr, errOverBudget) {
		return fmt.Sprintf("the runner's %s of disk and %s of memory for logs are full. Its operator can lower DRONE_RUNNER_CAPACITY and add replicas.", disk, memory)
	}
	if pathErr, ok := errors.AsType[*fs.PathError](diskErr); ok {
		diskErr = pathErr.Err
	}
	return fmt.Sprintf("the runner's %s of memory for logs are full, and it cannot write to %s (%v). Its operator can mount a writable volume of %s there, or name one in TMPDIR.",
		memory, s.dir, diskErr, disk)
}
