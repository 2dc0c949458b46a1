package trust

import (
	"errors"
	"fmt"
)

// SocketPrivileges returns those of the Docker daemon that a stage gets in place of the host's. Whoever has its socket has
// its privileges, so it is confined even in a trusted repository. Only a privileged step beside it rules that out.
// privilegedStep names such a step, or is "".
func (r Rules) SocketPrivileges(privilegedStep string) (Privileges, error) {
	forbidden, mayBeRoot := r.whyNotConfined(), r.Rights().Privileges && !r.FromFork()
	switch {
	case privilegedStep != "" && mayBeRoot:
		return Privileged, nil
	case privilegedStep != "":
		return Unprivileged, fmt.Errorf("it runs in a user namespace, which cannot share a pod with the privileged step %q; move one of them to a pipeline of its own", privilegedStep)
	case forbidden != "":
		return Unprivileged, errors.New("it cannot run here, because " + forbidden + "; in a trusted repository, give this step privileged: true")
	}
	return Confined, nil
}
