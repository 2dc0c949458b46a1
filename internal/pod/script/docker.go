package script

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Shim is a program that is mounted into a container, ahead of one of its image's or in its place.
type Shim struct {
	// Key is its name in a Secret.
	Key, Path, Text string
}

// runcShim keeps Docker's containers in the step's own cgroup. No other can be made in a user
// namespace, and there they count towards the step's memory and its limit. It also makes /sys
// read-only for a container that Docker runs as privileged, as the kernel allows no other there.
const runcShim = `#!/bin/sh
PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
previous=
for argument; do
	[ "$previous" != --bundle ] || sed -i -E -e 's/"cgroupsPath":"[^"]*"/"cgroupsPath":""/' \
		-e 's/("type":"(sysfs|cgroup)","source":"[a-z]*","options":\[[^]]+)]/\1,"ro"]/g' "$argument/config.json" || exit
	previous=$argument
done
exec runc "$@"
`

// dindShim stands for the wrapper of Docker's official images, which under cgroup v2 gives up unless it can make a cgroup.
const dindShim = `#!/bin/sh
export container=docker
mount --make-rshared /
exec "$@"
`

// ConfinementShims gives the programs with which an unchanged Docker daemon works in a user namespace.
func ConfinementShims() []Shim {
	return []Shim{
		{Key: "runc", Path: "/usr/local/sbin/runc", Text: runcShim},
		{Key: "dind", Path: "/usr/local/bin/dind", Text: dindShim},
	}
}

var daemonShim = sync.OnceValue(func() string { return "#!/bin/sh\n" + assemble("docker/main.sh") })

// DaemonShims gives the programs that hand a Docker daemon the pod's MTU and its layers. They
// replace none of an image's, so one that starts its daemon in another way runs as it is.
func DaemonShims() []Shim {
	return []Shim{
		{Key: "dockerd", Path: "/usr/local/sbin/dockerd", Text: daemonShim()},
		{Key: "dockerd", Path: "/usr/local/sbin/docker-entrypoint.sh", Text: daemonShim()},
	}
}

const (
	// DockerDataDir is where a daemon has its data.
	DockerDataDir = "/var/lib/docker"
	// LayersDir is where the daemon's shim finds a directory of layers for each daemon.
	LayersDir = "/var/lib/drone-layers"
	// LayersVariable has a LayersRequest, or is empty.
	LayersVariable = "DRONE_LAYERS"
)

// LayersRequest has a daemon keep its layers in one of the directories, which share some bytes.
func LayersRequest(dir string, bytes int64, pod string) string {
	return fmt.Sprintf("%s %d %s", dir, bytes, pod)
}

// The line with which a daemon's shim says that the cache is nearly full.
const (
	roomPrefix  = "layer cache: little room is left: "
	roomFigures = "%d of %d KiB, and %d of %d files."
	maxRoomLine = 160
)

// RoomScanner looks in a daemon's output for its shim's measurement of a cache that is nearly full.
type RoomScanner struct {
	line []byte
}

// Scan takes the next piece of the output. It gives the measurement whose line that completes, or nil.
func (s *RoomScanner) Scan(piece []byte) (room *Filesystem) {
	for part := range bytes.Lines(piece) {
		s.line = append(s.line, part[:min(len(part), maxRoomLine-len(s.line))]...)
		if part[len(part)-1] != '\n' {
			break
		}
		if figures, found := bytes.CutPrefix(s.line, []byte(roomPrefix)); found {
			room = parseRoom(string(figures))
		}
		s.line = s.line[:0]
	}
	return room
}

func parseRoom(figures string) *Filesystem {
	var free, size, freeFiles, files uint64
	if _, err := fmt.Sscanf(figures, roomFigures, &free, &size, &freeFiles, &files); err != nil {
		return nil
	}
	const kib = float64(quantity.KiB)
	return &Filesystem{Bytes: float64(size) * kib, FreeBytes: float64(free) * kib, Files: float64(files), FreeFiles: float64(freeFiles)}
}
