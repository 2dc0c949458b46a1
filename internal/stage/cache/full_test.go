package cache

import (
	"slices"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

func TestACacheIsFullByBytesOrFilesOfItsOwnFilesystem(t *testing.T) {
	for fs, want := range map[script.Filesystem]bool{
		{}:                           false,
		{Bytes: 100, FreeBytes: 21}:  false,
		{Bytes: 100, FreeBytes: 19}:  true,
		{Bytes: 1000, FreeBytes: 10}: false,
		{Bytes: 150, FreeBytes: 10}:  false,
		{Bytes: 50, FreeBytes: 5}:    false,
		{Bytes: 85, FreeBytes: 5}:    true,
		{Bytes: 100, FreeBytes: 90, Files: 100, FreeFiles: 5}: true,
	} {
		if got := IsFull(Fullness(fs, 100), 0); got != want {
			t.Errorf("%+v: full is %v", fs, got)
		}
	}
}

func TestACacheKeepsRoomForWhatItsFirstBuildWrote(t *testing.T) {
	for _, c := range []struct {
		first, part float64
		full        bool
	}{{0.1, 0.79, false}, {0.3, 0.69, false}, {0.3, 0.71, true}, {0.6, 0.6, false}, {0.6, 0.74, false}, {0.6, 0.76, true}} {
		if got := IsFull(c.part, c.first); got != c.full {
			t.Errorf("%+v: full is %v", c, got)
		}
	}
}

func TestTheWordsOfAFullDiskAreHeardInPiecesOfAnySize(t *testing.T) {
	padding := strings.Repeat("compiling\n", 9)
	for text, want := range map[string]bool{
		"write /cache/a: no space left on device": true, "ENOSPC: no space left on device, write": true, "[Errno 122] Disk quota exceeded": true,
		"no space in a name": false, "ENOSPC: System limit for number of file watchers reached": false,
	} {
		for size := 1; size < 120; size++ {
			var c Complaints
			for piece := range slices.Chunk([]byte(padding+text+padding), size) {
				c.Scan(piece)
			}
			if c.Heard() != want {
				t.Fatalf("%q in pieces of %d: heard is %v", text, size, c.Heard())
			}
		}
	}
}
