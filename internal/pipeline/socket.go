package pipeline

import (
	"path"
	"strings"
)

// SocketName is the file name of a Docker daemon's socket.
const SocketName = "docker.sock"

// SocketVolume stands for a host volume of a Docker pipeline that leads to the host's Docker daemon.
// The node is never asked for it: the stage gets a daemon of its own.
type SocketVolume struct {
	// InDirectory means that the volume is the directory that holds the socket.
	InDirectory bool
}

// SocketAt gives nil unless a path of the host is Docker's socket or its usual directory.
func SocketAt(hostPath string) *SocketVolume {
	switch clean := path.Clean(strings.TrimSpace(hostPath)); {
	case path.Base(clean) == SocketName:
		return &SocketVolume{}
	case clean == "/var/run", clean == "/run":
		return &SocketVolume{InDirectory: true}
	}
	return nil
}

// In gives the socket's path in a container that mounts the volume at mountPath.
func (v SocketVolume) In(mountPath string) string {
	if v.InDirectory {
		return path.Join("/", mountPath, SocketName)
	}
	return path.Join("/", mountPath)
}

// readSocket refuses the other ways to the host's Docker, which a node lacks.
func (d dialect) readSocket(v *Volume, volume node) {
	if v.Host == nil {
		return
	}
	at, socket := volume.Get("host").Get("path"), SocketAt(v.Host.Path)
	switch {
	case d.windows && (socket != nil || strings.HasSuffix(v.Host.Path, "docker_engine")):
		at.Errorf("a Windows pod cannot have a Docker daemon; leave this pipeline to a Docker runner, with a node label that only that runner has")
	case socket != nil:
		v.Host, v.Socket = nil, socket
	case strings.HasSuffix(path.Clean(v.Host.Path), "/bin/docker"):
		at.Errorf("a node has no docker command to lend; remove this volume, and use an image that has one, such as docker:cli")
	}
}
