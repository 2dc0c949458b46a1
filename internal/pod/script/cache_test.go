package script

import "testing"

func TestAClosingLineMayEndWithTheRoomInTheCache(t *testing.T) {
	for line, want := range map[string]Filesystem{
		"ended code=3 fs_block_size=4096 fs_blocks=10 fs_free_blocks=5 fs_files=100 fs_free_files=40":       {40960, 20480, 100, 40, 0},
		"ended code=3 fs_block_size=4096 fs_blocks=Inf fs_free_blocks=5 fs_files=100 fs_free_files=40":      {},
		"ended code=3 fs_block_size=1 fs_blocks=9 fs_free_blocks=5 fs_files=0 fs_free_files=0 fs_written=7": {9, 5, 0, 0, 7},
		"exit=3 cache_fs=4096,10,5,100,40": {40960, 20480, 100, 40, 0},
		"exit=3 cache_fs=":                 {}, // the image has no stat
		"exit=3 cache_fs=4096,-1,NaN,,":    {},
	} {
		got := closingOf(line)
		if got == nil || *got != (Closing{ExitCode: 3, Cache: want}) {
			t.Errorf("%q is read as %+v", line, got)
		}
	}
}
