package logtail

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// testStore keeps the store's warnings.
type testStore struct {
	store    *Store
	mu       sync.Mutex
	warnings []string
}

func newTestStore(dir string, budget Budget) *testStore {
	s := &testStore{}
	s.store = NewStore(dir, budget, func(message string) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.warnings = append(s.warnings, message)
	})
	return s
}

// fill adds so many numbered lines of 1 KiB, and gives them.
func fill(tail *Tail, kib int) string {
	var text strings.Builder
	for i := range kib {
		line := fmt.Sprintf("%-1023d\n", i)
		tail.Add(line, int64(i/100))
		text.WriteString(line)
	}
	return text.String()
}

func TestWithADiskLongLogsTakeNoMemoryAndLeaveNoFile(t *testing.T) {
	dir := t.TempDir()
	s := newTestStore(dir, Budget{Memory: 1 << 20, Disk: 1 << 30})
	tail := s.store.NewTail()

	printed := fill(tail, 12<<10)

	same(t, joined(stored(tail)[1:]), printed[len(printed)-MaxSize:])
	if used := s.store.usedNow(); used.Memory != 0 || used.Disk < MaxSize-blockSize || used.Disk > MaxSize+3*blockSize {
		t.Errorf("one long log uses %+v", used)
	}
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 || len(s.warnings) > 0 {
		t.Errorf("the directory has %v (%v), and the warnings are %q", files, err, s.warnings)
	}
	tail.Close()
	if s.store.usedNow() != (Budget{}) {
		t.Errorf("a closed log uses %+v", s.store.usedNow())
	}
}

func TestWithoutRoomTheLongestLogIsCutAndSaysWhy(t *testing.T) {
	for name, c := range map[string]struct {
		dir   string
		disk  int64
		words string
	}{
		"no directory": {filepath.Join(t.TempDir(), "absent"), 1 << 30, "absent (no such file or directory). Its operator can mount a writable volume of 1GiB there"},
		"a full disk":  {t.TempDir(), 512 << 10, "512KiB of disk and 1MiB of memory for logs are full. Its operator can lower DRONE_RUNNER_CAPACITY"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTestStore(c.dir, Budget{Memory: 1 << 20, Disk: c.disk})
			long, short := s.store.NewTail(), s.store.NewTail()
			defer long.Close()
			defer short.Close()

			printedLong, printedShort := fill(long, 3<<10), fill(short, 300)

			same(t, joined(stored(short)), printedShort)
			note, kept := stored(long)[0].Message, joined(stored(long)[1:])
			if !strings.Contains(note, "[runner] this log was cut") || !strings.Contains(note, c.words) {
				t.Errorf("the log begins with %.400q", note)
			}
			if !strings.HasSuffix(printedLong, kept) || len(kept) < 600<<10 {
				t.Errorf("%d bytes are kept, or they are not the end", len(kept))
			}
			if _, err := long.Text(); err == nil || !strings.Contains(err.Error(), c.words) {
				t.Errorf("Text of a cut log gives the error %v", err)
			}
			if len(s.warnings) != 1 || !strings.Contains(s.warnings[0], c.words) {
				t.Errorf("the warnings are %q", s.warnings)
			}
		})
	}
}

func TestLogsThatGrowAtOnceStayWithinTheBudgetAndGiveItAllBack(t *testing.T) {
	for seed := range uint64(10) {
		random := rand.New(rand.NewPCG(seed, 0))
		budget := Budget{Memory: random.Int64N(1 << 20), Disk: random.Int64N(2 << 20)}
		s := newTestStore(t.TempDir(), budget)
		tails, printed := make([]*Tail, 8), make([]string, 8)
		var writers sync.WaitGroup
		for i := range tails {
			tails[i] = s.store.NewTail()
			kib := 1 + random.IntN(800)
			writers.Go(func() { printed[i] = fill(tails[i], kib) })
		}
		writers.Wait()

		var counted Budget
		for i, tail := range tails {
			for _, b := range tail.full {
				counted.Memory += int64(len(b.data))
			}
			counted.Disk += tail.file.size
			got := joined(stored(tail))
			if note, kept, _ := strings.Cut(got, "\n"); got != printed[i] && (!strings.Contains(note, "was cut") || !strings.HasSuffix(printed[i], kept)) {
				t.Errorf("seed %d: log %d is neither whole nor a marked end", seed, i)
			}
		}
		if used := s.store.usedNow(); used != counted || used.Memory > budget.Memory || used.Disk > budget.Disk {
			t.Errorf("seed %d: the logs have %+v, and the store counts %+v of %+v", seed, counted, used, budget)
		}
		for _, tail := range tails {
			tail.Close()
			tail.Add(printed[0], 0)
		}
		if used := s.store.usedNow(); used != (Budget{}) {
			t.Errorf("seed %d: closed logs use %+v", seed, used)
		}
	}
}

func (s *Store) usedNow() Budget {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.used
}
