package script

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// pipe gives both ends of one, which last for the test.
func (b *box) pipe() (read, write *os.File) {
	read, write, err := os.Pipe()
	b.must(err)
	b.t.Cleanup(func() { _, _ = read.Close(), write.Close() })
	return read, write
}

// startProbe runs the probe of step 7 beside a program that stands for process 1, and has these descriptors from 1 on.
func (b *box) startProbe(files ...*os.File) {
	program := exec.CommandContext(b.t.Context(), "sleep", "600")
	program.Stdout, program.Stderr, program.ExtraFiles = files[0], files[1], files[2:]
	b.must(program.Start())
	b.t.Cleanup(func() { _ = program.Wait() })
	pid := strconv.Itoa(program.Process.Pid)
	moves := []string{"/proc/1/", "/proc/" + pid + "/", "/proc/[0-9]*/", "/proc/" + pid + "/", "read_cgroup_of 1", "read_cgroup_of " + pid}
	for _, path := range []string{"/run/drone", "/sys/fs/cgroup", "/proc/self/cgroup", "/proc/self/mountinfo", "/var/lib/docker"} {
		moves = append(moves, path, b.root+path)
	}
	b.put(Dir+"/"+Launcher().Name, strings.NewReplacer(moves...).Replace(Launcher().Text))

	b.step.Token = Token(b.root, "plugin")
	command := Probe(7, b.step.Token)
	b.process = exec.CommandContext(b.t.Context(), b.shell, b.root+command[1], command[2], command[3])
	b.process.Env = []string{"PATH=/nowhere", "SHELLOPTS=errexit:nounset", "__has_log=1", "__files=forged"}
	b.process.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	b.process.Cancel = func() error { return syscall.Kill(-b.process.Process.Pid, syscall.SIGKILL) }
	b.must(b.process.Start())
	b.t.Cleanup(func() { _ = b.process.Wait() })
}

func TestAProbeReportsInItsContainersLogAllThatWasUsedSinceItsStart(t *testing.T) {
	inEachCgroup(t, func(t *testing.T, b *box, show func(reading)) {
		show(reading{private: 300 << 20, cpu: 2, throttled: 1, peak: 300 << 20})
		_, output := b.pipe()
		log, errors := b.pipe()
		b.stdout = bufio.NewReader(log)
		b.startProbe(output, errors)

		b.awaitReport(func(s usage.Sample) bool {
			if s.Memory != 300<<20 || s.CPU != 2*time.Second || s.Throttled != time.Second || s.Elapsed < 0 || s.Elapsed > time.Minute {
				t.Errorf("the first report is %+v", s)
			}
			return true
		})
		show(reading{kills: 1})
		b.awaitReport(func(s usage.Sample) bool { return s.Kills == 1 })
	})
}

func TestAProbeThatComesLateFindsThePeakThatItHasMissed(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		for file, text := range cgroups["v1"](reading{private: 1 << 20, cache: 100 << 20, peak: 400 << 20}) {
			b.put(file, text)
		}
		log, errors := b.pipe()
		b.stdout = bufio.NewReader(log)
		b.startProbe(errors, errors)

		b.awaitReport(func(s usage.Sample) bool {
			if s.Memory != 300<<20 {
				t.Errorf("the memory is %s", quantity.FormatBytes(s.Memory))
			}
			return true
		})
	})
}

func TestTheNodesRootCgroupIsNotTakenForTheContainers(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.put("proc/self/cgroup", "0::/\n")
		b.put("sys/fs/cgroup/cgroup.controllers", "")
		b.put("sys/fs/cgroup/memory.stat", "anon 68719476736\nfile 0\n")
		b.put("sys/fs/cgroup/cpu.stat", "usage_usec 1000\n")
		log, errors := b.pipe()
		b.stdout = bufio.NewReader(log)
		b.startProbe(errors, errors)

		b.awaitReport(func(s usage.Sample) bool {
			if s.Memory >= 0 || s.CPU >= 0 {
				t.Errorf("the container has the node's figures: %+v", s)
			}
			return true
		})
	})
}

// Such a probe cannot reach the log, like that of a service which has changed its user.
func TestAProbeWritesIntoNoDataOfItsProgramsAndAStepRelaysItsReport(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		show := func(r reading) {
			for file, text := range cgroups["v2"](r) {
				b.put(file, text)
			}
		}
		show(reading{private: 50 << 20, kills: 1})
		b.must(os.MkdirAll(b.root+RelayDir, 0o750))
		b.must(syscall.Mkfifo(b.root+"/named", 0o600))
		named, err := os.OpenFile(b.root+"/named", os.O_RDWR, 0)
		b.must(err)
		defer named.Close()
		filter, toFilter := b.pipe()
		b.startProbe(named, toFilter, filter)
		// It succeeds for the kill only if it has found no log.
		b.must(b.process.Wait())

		show(reading{})
		b.put(RelayDir+"/8", "a secret\n")
		b.put(RelayDir+"/9", "used "+strings.Repeat("held=1 ", maxLine)+"\n")
		b.must(syscall.Mkfifo(b.root+RelayDir+"/10", 0o600))
		b.start(Step{Measure: true, Commands: []string{"true"}})
		relayed := map[string]int64{}
		b.awaitReported(func(kind kind, f fields) bool {
			if kind == kindRelayed {
				relayed[f["step"]] = f.sample().Memory
			}
			return kind == kindEnded
		})
		if len(relayed) != 1 || relayed["7"] != 50<<20 {
			t.Errorf("the step has relayed %v", relayed)
		}
		b.end()
	})
}

func TestDockersLayersAreCountedOnlyOnThePodsOwnDisk(t *testing.T) {
	const pod = "/var/lib/kubelet/pods/1/volumes/kubernetes.io~"
	inEachShell(t, func(t *testing.T, b *box) {
		b.put("var/lib/docker/network/db", "")
		b.put("layers.sh", strings.ReplaceAll(assemble("launcher/layers.sh"), "/proc/self/mountinfo", b.root+"/mountinfo")+"is_pods_own_disk")
		dir, err := filepath.EvalSymlinks(b.root + "/var/lib/docker")
		b.must(err)
		const volume = "/var/lib/containerd/io.containerd.grpc.v1.cri/containers/a/volumes/b"
		for sources, want := range map[string]bool{
			"":                                       true,
			volume:                                   true,
			volume + " " + pod + "empty-dir/cache/a": true,
			volume + " /layers":                      false,
			pod + "empty-dir/workspace":              false,
			"/var/lib/docker":                        false,
		} {
			mounts := "1 0 0:1 / / rw - overlay overlay rw\n"
			for source := range strings.FieldsSeq(sources) {
				mounts += "2 1 8:1 " + source + " " + dir + " rw - ext4 /dev/sda1 rw\n"
			}
			b.put("mountinfo", mounts+"3 2 0:2 / "+dir+"/overlay2/a/merged rw - overlay overlay rw\n")
			check := exec.CommandContext(t.Context(), b.shell, b.root+"/layers.sh")
			check.Dir = dir
			if got := check.Run() == nil; got != want {
				t.Errorf("with mounts of %q, it is the pod's own disk: %t", sources, got)
			}
		}
	})
}

func TestAScriptThatRunsDockerReportsItsLayers(t *testing.T) {
	inEachShell(t, func(_ *testing.T, b *box) {
		b.put("mountinfo", "")
		b.put("docker/network/db", strings.Repeat("x", 1<<20))
		b.edits = []string{"/proc/self/mountinfo", b.root + "/mountinfo"}
		b.start(Step{Measure: true, Commands: []string{untilTold}}, "PLUGIN_STORAGE_PATH="+b.root+"/docker")
		b.awaitReported(func(kind kind, f fields) bool {
			return kind == kindStored && f.size("layers_kib", quantity.KiB, maxWorkspace) >= 1<<20
		})
		b.put("go", "")
		b.expect("", 0)
	})
}

func TestAnImagesOwnProgramIsNotEchoedAndKeepsTheCloneCredentials(t *testing.T) {
	inEachShell(t, func(_ *testing.T, b *box) {
		b.put("clone", "#!/bin/sh\necho \"$DRONE_NETRC_MACHINE\"; exit 3\n")
		b.must(os.Chmod(b.root+"/clone", 0o700))
		b.start(Step{Measure: true, Program: b.root + "/clone"}, "DRONE_NETRC_MACHINE=git.example.com", "DRONE_NETRC_FILE=machine git.example.com")
		b.expect("git.example.com\n", 3)
	})
}
