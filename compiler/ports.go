package compiler

import (
	"reflect"

	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// checkPorts refuses two services that are checked on one port. They share the pod's
// network, so only one can listen there, and it would pass the other's check too.
func checkPorts(d *draft) error {
	checked := map[int32][]*step{}
	for _, s := range d.steps {
		port := readyPort(s)
		if port == 0 {
			continue
		}
		for _, other := range checked[port] {
			if d.runTogether(s, other) {
				return s.errorf("ready", "ready: %q on line %d has port %d too, and all steps and services share one network; make one of them listen on another port",
					other.Name, other.source.Place.Line, port)
			}
		}
		checked[port] = append(checked[port], s)
	}
	return nil
}

// readyPort is 0 for a step with no readiness check on a port.
func readyPort(s *step) int32 {
	switch ready := s.source.Ready; {
	case ready == nil:
		return 0
	case ready.HTTP != nil:
		return ready.HTTP.Port
	default:
		return ready.Port
	}
}

// runTogether is false where the steps' conditions may keep them apart.
func (d *draft) runTogether(a, b *step) bool {
	if a.When != b.When && a.When != plan.Always && b.When != plan.Always {
		return false
	}
	first, second, none := a.source.When, b.source.When, manifest.Conditions{}
	first.Status, second.Status = none.Status, none.Status
	return !d.AnyBuild || reflect.DeepEqual(first, second) || reflect.DeepEqual(first, none) || reflect.DeepEqual(second, none)
}
