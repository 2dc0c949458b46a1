package script

import (
	"fmt"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

func sampleOf(figures string) usage.Sample {
	_, f := parseLine("used " + figures)
	return f.sample()
}

func TestThePeakCountsOnlyWhereCacheCannotAccountForIt(t *testing.T) {
	const none = -1
	for name, c := range map[string]struct{ peak, held, spare, written, want int64 }{
		"a short peak, and no I/O":               {200, 1, 0, 0, 200},
		"a short peak beside some cache":         {900, 400, 100, 32, 800},
		"a file that came and went unsampled":    {414, 1, 0, 400, 1},
		"a file that a daemon wrote":             {414, 1, 413, 0, 1},
		"memory that was freed before the write": {1060, 300, 1058, 1024, 300},
		"a kernel with no peak":                  {none, 300, 0, 0, 300},
		"no account of I/O":                      {414, 2, 0, none, 2},
		"a sample above the peak":                {100, 300, 0, 0, 100},
		"no sample":                              {100, none, 0, 0, none},
	} {
		line := fmt.Sprintf("peak=%d held=%d spare=%d read=0 written=%d", c.peak<<20, c.held<<20, c.spare<<20, c.written<<20)
		if got := sampleOf(line).Memory; got != max(c.want<<20, none) {
			t.Errorf("%s: the need is %d MiB, want %d", name, got>>20, c.want)
		}
	}
}

func TestAReportAfterAKillShowsAJumpThatNoSampleSaw(t *testing.T) {
	for kills, want := range []int64{200, 850} {
		if got := sampleOf(fmt.Sprint("peak=900 held=200 spare=50 kills=", kills)).Memory; got != want {
			t.Errorf("with %d kills the memory is %d, want %d", kills, got, want)
		}
	}
}

func TestTheClosingLinesOfEarlierVersionsAreRead(t *testing.T) {
	want := usage.Unmeasured()
	want.Elapsed, want.CPU, want.Throttled = 2500*time.Millisecond, time.Second, 0
	want.PeakMemory, want.Cache, want.Shared, want.Workspace = 9000, 400, 100, 8*quantity.KiB
	for _, line := range []string{
		"exit=1 uptime=7.25 cpu_ns=5 throttled_ns=0 uptime=9.75 cpu_ns=1000000005 throttled_ns=0 peak=9000 cache=500 shared=100 workspace_kib=8",
		"exit=1 uptime=7.25 cpu_us=5 throttled_us=0 uptime=9.75 cpu_us=1000005 throttled_us=0 peak=9000 cache=500 shared=100 workspace_kib=8",
	} {
		got := closingOf(line)
		if got == nil || got.ExitCode != 1 || *got.Used != want {
			t.Errorf("%s gives %+v, want %+v", line, got, want)
		}
	}
}

func TestFiguresThatNoNodeCouldShowAreNotMeasured(t *testing.T) {
	for _, line := range []string{
		"start_uptime=0 uptime=1e18 start_cpu_us=0 cpu_us=1e18 held=1e18 peak=Inf cache=NaN kills=1e9 workspace_kib=4e18",
		"start_uptime=9 uptime=1 start_cpu_ns=9 cpu_ns=1 start_waited_us=0 waited_us=5 held=-7 kills=1 kills=2 workspace_kib=",
		"start_uptime=Inf uptime=Inf throttled_us=1",
	} {
		if got := sampleOf(line); got != usage.Unmeasured() {
			t.Errorf("%s gives %+v", line, got)
		}
	}
	got := sampleOf("start_uptime=0 uptime=1 start_cpu_us=0 cpu_us=9e9 start_waited_us=0 waited_us=5e6")
	if got.CPU != -1 || got.Waited != time.Second {
		t.Errorf("a step of one second has used %v of CPU, and waited for %v", got.CPU, got.Waited)
	}
}
