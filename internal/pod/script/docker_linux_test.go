package script

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// dockerImage lays out an image with the shims, in a pod whose MTU is 1400. Its programs print what they get.
func (b *box) dockerImage() {
	moves := []string{"/bin/sh", b.shell}
	for _, path := range []string{"/etc/docker", "/sys/class/net", "/proc/net/route", "/var/lib"} {
		moves = append(moves, path, b.root+path)
	}
	shim := strings.NewReplacer(append(moves, "/var/run", b.root, "stat -f", "stat-filesystem", "mount --", "true --", "umount -l", "true")...).Replace(daemonShim())
	for name, text := range map[string]string{
		"sbin/dockerd":             shim,
		"bin/dockerd":              "#!/bin/sh\necho daemon \"$@\"\n",
		"bin/docker-entrypoint.sh": "#!/bin/sh\necho \"plugin mtu=$PLUGIN_MTU purge=$PLUGIN_PURGE\"\n",
		"bin/stat-filesystem":      "#!/bin/sh\n[ \"$2\" != %T ] && cat ~/room || echo xfs\n",
		"bin/docker":               "#!/bin/sh\necho \"$DOCKER_CONFIG\"\n",
	} {
		b.putProgram(name, text)
	}
	b.must(os.Link(b.root+"/sbin/dockerd", b.root+"/sbin/docker-entrypoint.sh"))
	b.put("room", "900 4096 90 100 1000\n")
	b.put("var/lib/drone-layers/.keep", "")
	b.put("proc/net/route", "eth0 00000000 0100000A\n")
	b.put("sys/class/net/eth0/mtu", "1400\n")
}

// putProgram has another process write the file. One that a parallel test's fork holds open could not be run.
func (b *box) putProgram(name, text string) {
	b.put(name+".text", text)
	path := filepath.Join(b.root, name)
	b.must(exec.CommandContext(b.t.Context(), "install", path+".text", path).Run())
}

func (b *box) inDockerImage(command string) string {
	b.t.Helper()
	process := exec.CommandContext(b.t.Context(), b.shell, "-c", command)
	process.Dir, process.Env = b.root, []string{"PATH=" + b.root + "/sbin:" + b.root + "/bin:/usr/bin:/bin", "HOME=" + b.root}
	output, err := process.CombinedOutput()
	if err != nil {
		b.t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return strings.TrimSpace(string(output))
}

const dockerPlugin = "docker-entrypoint.sh /bin/drone-docker"

func TestTheShimPassesThePodsMTUUnlessOneIsSet(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.dockerImage()
		expect := func(command, want string) {
			t.Helper()
			if got := b.inDockerImage(command); got != want {
				t.Errorf("%s gives %q, want %q", command, got, want)
			}
		}
		expect(dockerPlugin, "plugin mtu=1400 purge=")
		expect("PLUGIN_MTU=1300 "+dockerPlugin, "plugin mtu=1300 purge=")
		expect("dockerd --tlsverify", "daemon --tlsverify --mtu=1400")
		expect("dockerd --mtu 1300", "daemon --mtu 1300")

		b.put("settings.env", "PLUGIN_MTU=1300\n")
		expect("PLUGIN_ENV_FILE=settings.env "+dockerPlugin, "plugin mtu= purge=")
		for _, file := range []string{"etc/docker/daemon.json", ".config/docker/daemon.json"} {
			b.put(file, `{"mtu": 1300}`)
			expect(dockerPlugin, "plugin mtu= purge=")
			expect("dockerd", "daemon")
			b.put(file, "{}")
		}
	})
}

func TestTheShimLeavesAnotherDaemonAlone(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.dockerImage()
		// With this mark, a shim that goes for its layers says so and mounts nothing.
		b.put("var/lib/drone-layers/app/too-large", "")
		expect := func(opens bool) {
			t.Helper()
			for _, command := range []string{dockerPlugin, "dockerd --host tcp://127.0.0.1:2375"} {
				output := b.inDockerImage(LayersVariable + "='" + LayersRequest("app", 1000, "pod") + "' " + command)
				if strings.Contains(output, "layer cache") != opens {
					t.Errorf("%s goes for its layers: want %t\n%s", command, opens, output)
				}
			}
		}
		expect(true)

		listener, err := new(net.ListenConfig).Listen(t.Context(), "unix", b.root+"/docker.sock")
		b.must(err)
		defer func() { _ = listener.Close() }()
		expect(false)
	})
}

var withLayers = "export " + LayersVariable + "='" + LayersRequest("app", 2_000_000, "pod") + "'\n"

func TestOnlyAPluginWaitsForTheRecoveryOfAKilledDaemonsLayers(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.dockerImage()
		b.putProgram("bin/dockerd", "#!/bin/sh\necho \"$*\" >>~/starts\n")
		for command, recovers := range map[string]bool{"dockerd": false, dockerPlugin: true} {
			b.inDockerImage(withLayers + command)
			b.put("var/lib/drone-layers/app/data/tmp/left", "")
			b.put("var/lib/drone-layers/app/data/buildkit/cache.db", "")
			b.put("starts", "")
			// A recovery's client answers once its daemon has started.
			b.putProgram("bin/docker", "#!/bin/sh\ngrep -q drone-layers.sock '"+b.root+"/starts'\n")
			output := b.inDockerImage(withLayers + command + "; cat starts")
			if strings.Contains(output, "drone-layers.sock") != recovers || !recovers && !strings.Contains(output, "layer cache: cold") {
				t.Errorf("%s recovers: want %t\n%s", command, recovers, output)
			}
		}
	})
}

func TestADaemonsShimTellsOfLittleRoomWhileTheDaemonRuns(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.dockerImage()
		b.putProgram("bin/dockerd", `#!/bin/sh
[ "$1" = --mtu=1400 ] || exit 0
echo 50 4096 90 100 1000 >less && mv less room
for try in $(seq 300); do ! grep -q 'little room' log || exit 0; sleep 0.1; done
exit 1`)
		output := b.inDockerImage(withLayers + "dockerd >log && cat log")
		want := Filesystem{Bytes: 1000 * 4096, FreeBytes: 50 * 4096, Files: 100, FreeFiles: 90}
		for size := 1; size <= len(output); size++ {
			var scanner RoomScanner
			var got []Filesystem
			for piece := range slices.Chunk([]byte(strings.Repeat("long ", 50)+"\n"+output+"\n"), size) {
				if room := scanner.Scan(piece); room != nil {
					got = append(got, *room)
				}
			}
			if !slices.Equal(got, []Filesystem{want}) {
				t.Fatalf("in pieces of %d it gives %+v:\n%s", size, got, output)
			}
		}
	})
}

// A repository chooses where its workspace is, and the client's folder can name programs.
func TestTheShimsClientHasItsFolderWhereNothingCanBeMounted(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.dockerImage()
		folder := b.inDockerImage("export DOCKER_CONFIG=/drone/src\n" + assemble("docker/tidy.sh") + "ask version")
		if _, err := os.Stat(folder); filepath.Dir(folder) != "/proc" || err == nil {
			t.Errorf("the client's folder is %s", folder)
		}
	})
}

func TestTheShimWaitsForADaemonsContainerdAndNoLonger(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		// Like a real one it closes its data and then stops containerd, but its last sleep outlasts the shim's patience.
		b.put("daemon", `sleep 60 & echo $! >docker/containerd/containerd.pid
trap 'sleep 0.2; echo closed >data; kill $!; wait; exec sleep 60' TERM
echo $$ >starting && mv starting docker.pid
wait`)
		b.put("docker/containerd/.keep", "")
		output := b.inDockerImage(strings.ReplaceAll(assemble("docker/tidy.sh"), "/var/run", b.root) + b.shell + ` daemon >/dev/null 2>&1 &
until [ -e docker.pid ]; do sleep 0.05; done
stop_daemon && cat data && [ ! -e docker.pid ]`)
		if output != "closed" {
			t.Errorf("output %q", output)
		}
	})
}
