package compiler

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/trust"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// This file gives a Docker pipeline that mounts the host's docker.sock a daemon of its own. That is one more
// service, so it is sized, measured and confined as any other. It comes last, so that no step's number changes.

const (
	socketVolume = "docker-socket"
	// socketDir has the status directory's prefix, which no workspace may have.
	socketDir    = script.StatusDir + "-docker"
	sharedSocket = socketDir + "/" + pipeline.SocketName
)

// socketsOf lists the paths at which a step expects the host's socket, from its own mounts and the operator's.
func (in Input) socketsOf(source *pipeline.Step) (paths []string) {
	if !in.isDocker() {
		return nil
	}
	for _, m := range source.Volumes {
		i := slices.IndexFunc(in.Pipeline.Volumes, func(v *pipeline.Volume) bool { return v.Name == m.Name })
		if i >= 0 && in.Pipeline.Volumes[i].Socket != nil {
			paths = append(paths, in.Pipeline.Volumes[i].Socket.In(m.Path))
		}
	}
	for _, m := range in.Config.Runner.HostMounts() {
		if socket := in.runnerSocket(m); socket != nil {
			paths = append(paths, socket.In(m.MountPath))
		}
	}
	return distinct(paths)
}

// runnerSocket gives nil for an entry of DRONE_RUNNER_VOLUMES that is mounted as it stands.
func (in Input) runnerSocket(m config.HostMount) *pipeline.SocketVolume {
	return onlyIf(in.isDocker() && !in.onWindows(), pipeline.SocketAt(m.HostPath))
}

func (s *step) hasSocket() bool { return len(s.sockets) > 0 }

// withSocketServer adds the daemon if a step has the socket. It runs if such a step does.
func (in Input) withSocketServer(steps []*step) []*step {
	first := slices.IndexFunc(steps, (*step).hasSocket)
	if first < 0 {
		return steps
	}
	server := newStep(&pipeline.Step{
		Place: steps[first].source.Place,
		Name:  plan.SocketStep,
		Image: in.Config.Images.Docker,
		// Without the word dockerd, the image's entrypoint would open a TCP port too.
		// The usual path serves the daemon's own containers, which often mount it.
		Command: []string{"dockerd", "--log-level=warn", "--host=unix://" + sharedSocket, "--host=unix:///var/run/" + pipeline.SocketName},
		// What the pipeline sets for all steps is meant for its clients.
		Environment: map[string]pipeline.Value{
			"PATH":        {Text: "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
			"DOCKER_HOST": {Text: "unix://" + sharedSocket},
			"DOCKER_TLS":  {}, "DOCKER_TLS_VERIFY": {}, "DOCKER_CONTEXT": {}, "DOCKER_API_VERSION": {},
		},
		// A step of any user may have the socket, as no image knows the daemon's group.
		Ready:      &pipeline.Ready{Command: "docker version && chmod 666 " + sharedSocket, Timeout: pipeline.DefaultReadyTimeout},
		Detach:     true,
		Privileged: true,
	})
	server.servesSocket, server.isService, server.Detached, server.When = true, true, true, plan.Always
	server.runs = slices.ContainsFunc(steps, func(s *step) bool { return s.runs && s.hasSocket() })
	return append(steps, server)
}

// socketServer is the stage's own daemon, or nil if none runs.
func (d *draft) socketServer() *step {
	last := d.steps[len(d.steps)-1]
	return onlyIf(last.servesSocket, last)
}

// chooseSocketPrivileges comes after those of all other steps. The daemon may have some already, which the pod controls give to all.
func chooseSocketPrivileges(d *draft) (err error) {
	server := d.socketServer()
	if server == nil || server.privileges == trust.Privileged {
		return nil
	}
	var privilegedStep string
	if s := d.firstWith(trust.Privileged); s != nil {
		privilegedStep = s.Name
	}
	server.privileges, err = d.rules.SocketPrivileges(privilegedStep)
	if err != nil {
		return server.errorf("volumes", "volumes: docker.sock needs a Docker daemon in the pod, but %v", err)
	}
	return nil
}

// mountSockets mounts the socket alone, so that it hides nothing else in an image's /var/run.
func mountSockets(d *draft) error {
	server := d.socketServer()
	if server == nil {
		return nil
	}
	d.addVolume(socketVolume, emptyDir())
	server.mount(corev1.VolumeMount{Name: socketVolume, MountPath: socketDir})
	for _, s := range d.steps {
		if s != server && s.Name == server.Name {
			return s.errorf("name", "the name belongs to the service that the runner adds for docker.sock; choose another")
		}
		for _, at := range s.sockets {
			if s.mountsAt(at) {
				return s.errorf("volumes", "docker.sock cannot be mounted at %s, where another volume is: choose another path", at)
			}
			s.mount(corev1.VolumeMount{Name: socketVolume, SubPath: pipeline.SocketName, MountPath: at})
		}
		if s.hasSocket() {
			s.warnf("%s leads to a Docker daemon of this stage's own, which ends with it; no host's containers, images or files are there", s.sockets[0])
		}
	}
	return nil
}

// reserveSocket puts a plain file where the socket will be. A step's placeholder starts before the daemon, and the
// kubelet would make a directory for its subPath. It mounts a file anew at the step's turn, and by then that is the socket.
func reserveSocket(d *draft) error {
	if d.socketServer() == nil {
		return nil
	}
	var taken []string
	for _, s := range d.steps {
		taken = append(taken, s.Container)
	}
	reserver := initContainer(d, socketVolume, taken, d.steps[0].container.Resources, corev1.VolumeMount{Name: socketVolume, MountPath: socketDir})
	reserver.Command = []string{"/bin/sh", "-c", fmt.Sprintf("[ -e %[1]s ] || : >%[1]s", sharedSocket)}
	d.pod.Spec.InitContainers = append(d.pod.Spec.InitContainers, reserver)
	return nil
}
