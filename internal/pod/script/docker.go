package script

import (
	"fmt"
	"sync"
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
