package script

import "testing"

func TestAClosingLineMayEndWithTheRoomInTheCache(t *testing.T) {
	for line, want := range map[string]Filesystem{
		"exit=3 cache_fs=4096,10,5,100,40": {40960, 20480, 100, 40},
		"exit=3 cache_fs=":                 {}, // the image has no stat
		"exit=3 cache_fs=4096,-1,NaN,,":    {},
	} {
		if got, figures, closes := parseClosing(line); !closes || figures != "" || got != (Closing{ExitCode: 3, Cache: want}) {
			t.Errorf("%q is read as %+v", line, got)
		}
	}
}
