// Package compiler turns a pipeline, its build and the runner's settings into
// a plan: one pod, its Secrets, and the order of its steps. It is pure: it
// touches no cluster, network, file or clock, and never changes its input.
package compiler

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// Compile makes the plan for one attempt at a stage. The pipeline must have
// passed its lint. The plan has no pod if no step would run.
// An error that the build's policy has caused is a failure with the reason invalid_policy.
func Compile(in Input) (*plan.Plan, error) {
	p, err := compileForCache(in)
	if err != nil {
		return nil, blamePolicy(in, err)
	}
	return p, nil
}

func compile(in Input) (*plan.Plan, error) {
	if err := in.CheckTrust(); err != nil {
		return nil, err
	}
	d := newDraft(in)
	if len(d.steps) == 0 {
		return &d.plan, nil
	}
	for _, pass := range []func(*draft) error{
		checkTrigger,
		orderSteps,
		checkPorts,
		checkServicePorts,
		nameContainers,
		describePod,
		placePod,
		checkPlacement,
		applyControls,
		setTimeoutsAndRetries,
		isolateClone,
		allowReruns,
		collectVariables,
		chooseStarts,
		checkSocketUses,
		choosePrivileges,
		mountVolumes,
		mountAsDocker,
		mountSockets,
		markRepeatable,
		sizeContainers,
		shareVariables,
		setVariables,
		addPullSecret,
		confineBuilders,
		prepareDaemons,
		allowShells,
		setCommands,
		orderSecrets,
		addTmate,
		addResolverFiles,
		reserveSocket,
		prepareClone,
		receiveTree,
		secureContainers,
		mountCaches,
		markWorkspaceSafe,
		assemble,
		applyPatch,
		dropReadOnlyMounts,
		divertPlaceholders,
		addProbes,
		planClaim,
		checkRestricted,
		checkObjectSizes,
		checkRoomForTree,
	} {
		if err := pass(d); err != nil {
			return nil, err
		}
	}
	return &d.plan, nil
}

// assemble puts the finished steps into the pod and the plan.
func assemble(d *draft) error {
	d.pod.Spec.Containers = make([]corev1.Container, len(d.steps))
	d.plan.Steps = make([]plan.Step, len(d.steps))
	for i, s := range d.steps {
		d.pod.Spec.Containers[i], d.plan.Steps[i] = s.container, s.Step
	}
	d.plan.Pod = d.pod
	return nil
}
