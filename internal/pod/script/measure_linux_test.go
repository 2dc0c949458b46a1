package script

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// reading is what a cgroup shows at one moment. Its times are in seconds, and its peak is 1 GiB unless it has one.
type reading struct{ private, cache, shared, dirty, kills, cpu, throttled, waited, peak int64 }

// cgroups give a reading's files, in the kernel's layout. That of v2 is seen from a privileged container, and has no peak.
var cgroups = map[string]func(reading) map[string]string{
	"v1": func(r reading) map[string]string {
		return map[string]string{
			"proc/self/cgroup": "4:memory:/kubepods/a\n3:cpu,cpuacct:/kubepods/a\n",
			"sys/fs/cgroup/memory/memory.max_usage_in_bytes": fmt.Sprintln(cmp.Or(r.peak, quantity.GiB)),
			"sys/fs/cgroup/memory/memory.stat": fmt.Sprintf("cache %d\nrss %d\nrss_huge 0\nshmem %d\nmapped_file 7\ndirty %d\nwriteback 0\n",
				r.cache+r.shared, r.private, r.shared, r.dirty),
			"sys/fs/cgroup/memory/memory.oom_control": fmt.Sprintf("oom_kill_disable 0\nunder_oom 0\noom_kill %d\n", r.kills),
			"sys/fs/cgroup/cpuacct/cpuacct.usage":     fmt.Sprintln(r.cpu * 1e9),
			"sys/fs/cgroup/cpu/cpu.stat":              fmt.Sprintf("nr_periods 3\nthrottled_time %d\n", r.throttled*1e9),
		}
	},
	"v2": func(r reading) map[string]string {
		return map[string]string{
			"proc/self/cgroup":                 "0::/pod/a\n",
			"sys/fs/cgroup/cgroup.controllers": "",
			"sys/fs/cgroup/memory.peak":        "1\n",
			"sys/fs/cgroup/pod/a/memory.stat": fmt.Sprintf("anon %d\nfile %d\nkernel 0\nsock 0\nshmem %d\nfile_mapped 7\nfile_dirty %d\nanon_thp 0\n",
				r.private, r.cache+r.shared, r.shared, r.dirty),
			"sys/fs/cgroup/pod/a/memory.events":       fmt.Sprintf("low 0\nhigh 0\nmax 9\noom 9\noom_kill %d\noom_group_kill 0\n", r.kills),
			"sys/fs/cgroup/pod/a/memory.events.local": fmt.Sprintf("oom 9\noom_kill %d\noom_group_kill 0\n", r.kills),
			"sys/fs/cgroup/pod/a/cpu.stat":            fmt.Sprintf("usage_usec %d\nthrottled_usec %d\n", r.cpu*1e6, r.throttled*1e6),
			"sys/fs/cgroup/pod/a/cpu.pressure":        fmt.Sprintf("some avg10=0.00 total=999999999\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=%d\n", r.waited*1e6),
		}
	},
}

func inEachCgroup(t *testing.T, test func(t *testing.T, b *box, show func(reading))) {
	t.Parallel()
	for name, files := range cgroups {
		t.Run(name, func(t *testing.T) {
			inEachShell(t, func(t *testing.T, b *box) {
				show := func(r reading) {
					for file, text := range files(r) {
						b.put(file, text)
					}
				}
				show(reading{cpu: 1})
				test(t, b, show)
			})
		})
	}
}

const untilTold = "until [ -e ~/go ]; do sleep 0.05; done"

func (b *box) awaitReport(done func(usage.Sample) bool) {
	b.awaitReported(func(kind kind, f fields) bool { return kind == kindUsed && done(f.sample()) })
}

func TestTheClosingLineHasTheHighestMemoryAndWorkspaceThatWereSampled(t *testing.T) {
	inEachCgroup(t, func(t *testing.T, b *box, show func(reading)) {
		b.start(Step{Measure: true, Commands: []string{untilTold, "rm big"}})
		b.awaitLine("+ " + untilTold)
		b.put("work/big", strings.Repeat("x", 1<<20))
		show(reading{private: 200 << 20, shared: 100 << 20, cache: 724 << 20, dirty: 9 << 20})
		b.awaitReport(func(s usage.Sample) bool { return s.Memory > 0 && s.Workspace > 0 })
		show(reading{private: 1 << 20, cache: 900 << 20, shared: 5, kills: 2, cpu: 3, throttled: 1, waited: 600})
		b.put("go", "")

		_, closing, _ := b.end()
		if closing == nil || closing.Used == nil {
			t.Fatalf("closing line %+v has no measurements", closing)
		}
		got := *closing.Used
		want := usage.Sample{
			Elapsed: got.Elapsed, CPU: 2 * time.Second, Throttled: time.Second, Waited: -1,
			Memory: 300 << 20, Using: 1<<20 + 5, PeakMemory: quantity.GiB, Cache: 900 << 20, Shared: 5, Workspace: max(got.Workspace, 1<<20), Kills: 2,
		}
		if strings.Contains(t.Name(), "v2") {
			want.Waited, want.PeakMemory = got.Elapsed, -1
		}
		if got != want || got.Elapsed < time.Second/4 {
			t.Errorf("got %+v, want %+v", got, want)
		}
	})
}

func TestAFallInMemoryIsReportedWhenNoOtherReportIsDue(t *testing.T) {
	inEachCgroup(t, func(_ *testing.T, b *box, show func(reading)) {
		b.edits = []string{"__report_due=$((", "__report_due=$((360000 + "}
		show(reading{private: 400 << 20})
		b.start(Step{Measure: true, Commands: []string{untilTold}})
		b.awaitReport(func(s usage.Sample) bool { return s.Using == 400<<20 })
		show(reading{private: 300 << 20})
		b.awaitReport(func(s usage.Sample) bool { return s.Using == 300<<20 && s.Memory == 400<<20 })
		b.put("go", "")
		b.end()
	})
}

// The kernel can write a file out and drop its pages between two samples.
func TestAWorkspaceThatGrowsWithNoSignInThePageCacheIsCounted(t *testing.T) {
	inEachCgroup(t, func(_ *testing.T, b *box, _ func(reading)) {
		b.put("work/big", strings.Repeat("x", 1<<20))
		b.start(Step{Measure: true, Commands: []string{untilTold}})
		b.awaitReport(func(s usage.Sample) bool { return s.Workspace >= 1<<20 })
		b.put("go", "")
		b.end()
	})
}

// Otherwise one starved thread can seem to need more than a core. Figures are in the order of their reading.
func TestTheWaitIsReadBesideTheClockAndWithinItsSpan(t *testing.T) {
	spanned := regexp.MustCompile(`used start_uptime=\S+( start_waited_us=\S+)?( (start_)?(cpu|throttled)_.s=\S+){4}( waited_us=\S+)? uptime=`)
	inEachCgroup(t, func(t *testing.T, b *box, _ func(reading)) {
		b.start(Step{Measure: true, Commands: []string{untilTold}})
		b.awaitLine("+ " + untilTold)
		line, err := b.stdout.ReadString('\n')
		b.must(err)
		if !spanned.MatchString(line) {
			t.Errorf("the first report is %q", line)
		}
		b.put("go", "")
		b.end()
	})
}

func TestAKillIsReportedWhileTheStepRunsAndAStoppedStepGivesItsLastFigures(t *testing.T) {
	inEachCgroup(t, func(t *testing.T, b *box, show func(reading)) {
		show(reading{cpu: 1, peak: 10})
		b.start(Step{Measure: true, Commands: []string{untilTold}})
		b.awaitReport(func(s usage.Sample) bool { return s.Kills == 0 })
		show(reading{cpu: 1, kills: 1, peak: 10})
		b.awaitReport(func(s usage.Sample) bool { return s.Kills == 1 })
		show(reading{cpu: 5, kills: 1, private: 77, peak: 77})
		b.must(b.process.Process.Signal(syscall.SIGTERM))

		if _, closing, code := b.end(); closing != nil || code != 143 || b.reported.Memory != 77 || b.reported.CPU != 4*time.Second {
			t.Errorf("closing line %+v, exit code %d and last report %+v", closing, code, b.reported)
		}
	})
}

// processes gives the names of the living processes in the launcher's session.
func (b *box) processes() (names []string) {
	files, err := filepath.Glob("/proc/[0-9]*/stat")
	b.must(err)
	for _, file := range files {
		stat, _ := os.ReadFile(file) // it may have ended
		if fields := strings.Fields(string(stat)); len(fields) > 5 && fields[2] != "Z" && fields[5] == fmt.Sprint(b.process.Process.Pid) {
			names = append(names, strings.Trim(fields[1], "()"))
		}
	}
	return names
}

func TestSamplingShowsNoSleepToTheStepAndLeavesNothing(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.must(syscall.Mkfifo(filepath.Join(b.root, "go"), 0o600))
		b.start(Step{Measure: true, Commands: []string{"read -r word <~/go; wait"}})
		b.awaitReport(func(usage.Sample) bool { return true })
		for range 5 {
			time.Sleep(20 * time.Millisecond)
			if names := strings.Join(b.processes(), " "); strings.Contains(names, "sleep") {
				t.Fatalf("the step can see %s", names)
			}
		}
		b.must(os.WriteFile(filepath.Join(b.root, "go"), []byte("go\n"), 0o600))

		b.must(b.process.Wait())
		for deadline := time.Now().Add(time.Minute); len(b.processes()) > 0; time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%v outlive the launcher", b.processes())
			}
		}
		if left, _ := filepath.Glob(filepath.Join(b.root, "dev/shm/.drone*")); len(left) > 0 {
			t.Errorf("%v are left", left)
		}
	})
}

func TestAStepPassesWhereNothingCanBeMeasuredOrTheFiguresAreNoNumbers(t *testing.T) {
	for name, stat := range map[string]string{"none": "", "words": "cache 08\nrss (\nshmem 1/0\ndirty x\n"} {
		t.Run(name, func(t *testing.T) {
			inEachShell(t, func(_ *testing.T, b *box) {
				if stat != "" {
					b.put("sys/fs/cgroup/memory/memory.stat", stat)
				}
				b.start(Step{Measure: true, Commands: []string{"/bin/sleep 0.7; echo hi"}}, "PATH=/nowhere")
				b.expect("+ /bin/sleep 0.7; echo hi\nhi\n", 0)
			})
		})
	}
}
