package script

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

func (b *box) finalFigures() usage.Sample {
	b.t.Helper()
	_, closing, _ := b.end()
	if closing == nil || closing.Used == nil {
		b.t.Fatalf("closing line %+v has no measurements. The launcher's errors are %q", closing, b.errors)
	}
	return *closing.Used
}

func TestTheKernelsMemoryCountsButForItsCaches(t *testing.T) {
	const mib = quantity.MiB
	v1 := func(threads, kernel int64) map[string]string {
		files := cgroups["v1"](reading{})
		files["sys/fs/cgroup/pids/pids.current"] = fmt.Sprintln(threads)
		files["sys/fs/cgroup/memory/memory.kmem.usage_in_bytes"] = fmt.Sprintln(kernel * mib)
		files["sys/fs/cgroup/memory/memory.max_usage_in_bytes"] = fmt.Sprintln(kernel * mib)
		return files
	}
	v2 := func(total string) map[string]string {
		files := cgroups["v2"](reading{})
		files["sys/fs/cgroup/pod/a/memory.stat"] = fmt.Sprintf(
			"anon 0\nfile 0\n%skernel_stack %d\npagetables %d\npercpu %d\nsock %d\nshmem 0\nfile_dirty 0\nslab_reclaimable %d\nslab_unreclaimable %d\nslab 7\n",
			total, 32*mib, 64*mib, 1*mib, 8*mib, 500*mib, 16*mib)
		return files
	}
	inEachShell(t, func(t *testing.T, b *box) {
		for _, c := range []struct {
			name  string
			files map[string]string
			want  int64
		}{
			{"v1, with many processes", v1(2000, 141), 141},
			{"v1, after a walk through many files", v1(8, 500), 1},
			{"v2, with 4MiB in pipes", v2(fmt.Sprintln("kernel", 617*mib)), 125},
			{"v2 before Linux 5.18", v2(""), 121},
		} {
			for file, text := range c.files {
				b.put(file, text)
			}
			b.start(Step{Measure: true, Commands: []string{"true"}})
			if got := b.finalFigures().Memory; got != c.want*mib {
				t.Errorf("%s: the memory is %s, want %dMiB", c.name, quantity.FormatBytes(got), c.want)
			}
		}
	})
}

func TestAStepReportsTheFilesInMemoryThatItFindsAndThatItLeaves(t *testing.T) {
	inEachCgroup(t, func(t *testing.T, b *box, _ func(reading)) {
		b.contain(1)
		shm, volume := filepath.Join(b.root, "dev/shm"), filepath.Join(b.root, "it's $(a) volume")
		b.must(os.Mkdir(volume, 0o700))
		mounting := `mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && head -c 3145728 /dev/zero >"$2/found" && shift 2 && exec "$@"`
		b.under = slices.Concat(b.under, []string{"/bin/sh", "-c", mounting, "sh", shm, volume})
		expect := func(got usage.Filesystems, count int, mib int64) {
			t.Helper()
			if got.Count != count || got.Used/quantity.MiB != mib {
				t.Errorf("got %+v, want %d filesystems with %dMiB", got, count, mib)
			}
		}
		hide := "head -c 2097152 /dev/zero >" + shellQuote(shm+"/.left")

		b.start(Step{Measure: true, MemoryDirs: []string{shm, volume, "a\nb"}, Commands: []string{untilTold, "rm " + shellQuote(volume+"/found"), hide}})
		b.awaitReport(func(first usage.Sample) bool { expect(first.Filesystems, 2, 3); return true })
		b.put("go", "")
		expect(b.finalFigures().Filesystems, 2, 2)

		b.start(Step{Measure: true, MemoryDirs: []string{shm}, Commands: []string{hide}})
		expect(b.finalFigures().Filesystems, 1, 2)

		b.edits = append(b.edits, "stat -f -c '%S", "missing-program '%S")
		b.start(Step{Measure: true, MemoryDirs: []string{shm}, Commands: []string{"true"}})
		expect(b.finalFigures().Filesystems, 1, 0)
		b.start(Step{Measure: true, MemoryDirs: []string{shm}, Commands: []string{hide}})
		expect(b.finalFigures().Filesystems, 0, 0)
	})
}

// slowCount makes each count of the workspace last until the file "counted" exists.
func (b *box) slowCount() {
	b.put("du", `until [ -e ~/counted ]; do sleep 0.05; done; printf '7000\t.\n'`)
	b.edits = append(b.edits, "du -skx .", "/bin/dash "+b.root+"/du")
}

func TestMemoryIsReportedWhileALongCountOfTheWorkspaceGoesOn(t *testing.T) {
	inEachCgroup(t, func(_ *testing.T, b *box, show func(reading)) {
		b.slowCount()
		show(reading{private: 300 << 20, dirty: 9 << 20})
		b.start(Step{Measure: true, Commands: []string{untilTold}})
		b.awaitReport(func(s usage.Sample) bool { return s.Memory == 300<<20 })
		show(reading{private: 600 << 20})
		b.awaitReport(func(s usage.Sample) bool { return s.Memory == 600<<20 && s.Workspace < 0 })
		b.put("counted", "")
		b.awaitReport(func(s usage.Sample) bool { return s.Workspace == 7000*quantity.KiB })
		b.put("go", "")
		b.end()
	})
}

func TestACountThatIsTooLongForTheClosingLineEndsAfterIt(t *testing.T) {
	inEachContainer(t, 1, func(t *testing.T, b *box) {
		b.slowCount()
		b.start(Step{Measure: true, Commands: []string{"exit 3"}})
		if b.finalFigures().Counting {
			t.Error("a step that has failed goes on counting, though the runner waits for its container's end")
		}

		b.start(Step{Measure: true, Commands: []string{"true"}})
		var closing usage.Sample
		b.awaitReported(func(kind kind, f fields) bool { closing = f.sample(); return kind == kindEnded })
		b.put("counted", "")
		_, _, code := b.end()
		message, err := os.ReadFile(filepath.Join(b.root, "dev/termination-log"))
		b.must(err)
		if !closing.Counting || closing.Workspace >= 0 || code != 0 || LateCount(string(message)) != 7000*quantity.KiB {
			t.Errorf("the closing line has %+v, the exit code is %d, and the message %q", closing, code, message)
		}
	})
}
