package compiler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/graph"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// chooseStarts decides how each container waits for its turn, and with that
// its first image and its pull policy.
//
// The kubelet pulls and starts a pod's containers one by one, and serves no log
// until it has done the last. So only the images that are needed early are in
// the pod from the start.
func chooseStarts(d *draft) error {
	gateWorks, err := podAllowsGate(d)
	if err != nil {
		return err
	}
	readImages(d)
	publishers, mounts := newPublishers(d.steps), mountUsers(d)
	early := earlyImages{}
	for _, s := range d.steps {
		switch {
		case len(s.After) == 0 && s.When != plan.OnFailure && d.Config.Runner.MaxProcs <= 0:
			early.add(s)
		case gateWorks && canGate(d, s) && !mayLoseMount(d, s, mounts) && !s.ancestors.Intersects(publishers.of(s.image)):
			s.Start.Gated = true
			if followsOnlySetup(d, s) {
				early.add(s)
			}
		default:
			s.Start.Late = true
			// The first steps wait for this image anyway, and a client of the service often runs on it.
			if s.isService && followsOnlySetup(d, s) && s.image.Official && s.When != plan.OnFailure && !pullsAtTurn(d, s) {
				early.add(s)
			}
		}
	}
	for _, s := range d.steps {
		if s.Start.Gated && !followsOnlySetup(d, s) && !early.canServe(s) {
			s.Start.Late = true
			s.Start.Prefetch = s.image.Official && d.writtenPull(s) != corev1.PullNever
		}
		if err := setImage(s, d.Config.Images.Placeholder); err != nil {
			return err
		}
	}
	setPullPolicies(d, publishers)
	return nil
}

// earlyImages holds the images that are in the pod from the start, and for each
// whether the stage fails if it cannot be pulled then.
type earlyImages map[string]bool

func (e earlyImages) add(s *step) { e[s.image.Full] = e[s.image.Full] || s.OnFail != plan.FailIgnore }

// canServe reports whether a later step can have its image from the start too. It cannot
// if it would still run after a failed early pull, since a step between may publish the image.
func (e earlyImages) canServe(s *step) bool {
	failsStage, isEarly := e[s.image.Full]
	return isEarly && (s.image.Official || failsStage && s.When == plan.OnSuccess)
}

// podAllowsGate is false where steps can see each other's processes: they could
// then read a waiting step's secrets, and its shell is no longer process 1.
func podAllowsGate(d *draft) (bool, error) {
	if d.Config.Engine.Start == config.StartLate || d.onWindows() {
		return false, nil
	}
	patched, err := d.policy().PatchPod(d.pod)
	if err != nil {
		return false, err
	}
	return !isTrue(patched.Spec.ShareProcessNamespace) && !patched.Spec.HostPID, nil
}

func readImages(d *draft) {
	parsed := map[string]imageref.Ref{}
	for _, s := range d.steps {
		if _, ok := parsed[s.Image]; !ok {
			parsed[s.Image] = imageref.Parse(s.Image)
		}
		s.image = parsed[s.Image]
		if !s.image.Valid {
			s.warnf("%s", s.errorf("image", "%q is not the name of an image, such as alpine:3, so the step cannot start; is a ${VARIABLE} in it empty?", s.Image))
		}
		if !s.isClone {
			s.Image = s.image.Full
		}
	}
}

// canGate reports whether a step behaves the same if its container starts before its turn, and waits at the gate.
func canGate(d *draft, s *step) bool {
	// A volume at /var/run, which often links to /run, can hide the gate's file.
	mountsAllow := !s.hasSocket() && !slices.ContainsFunc(s.source.Volumes, func(m pipeline.Mount) bool {
		return m.SubPath != "" && !d.caches.hasStableSubPath(m) || absolute(m.Path) == "/var/run"
	})
	return s.hasScript() && s.image.Valid && !pullsAtTurn(d, s) && s.When != plan.OnFailure && mountsAllow
}

// mountUsers returns the steps that have a mount at each path in the workspace.
func mountUsers(d *draft) map[string]graph.Set {
	users := map[string]graph.Set{}
	for _, s := range d.steps {
		for _, m := range s.source.Volumes {
			if isBelow(m.Path, d.workspace) {
				set := users[m.Path]
				set.Add(s.Number)
				users[m.Path] = set
			}
		}
	}
	return users
}

// mayLoseMount is true of a step with a mount in the workspace that an earlier step lacks.
// That step may remove the directory, which takes the mount from a container that waits.
func mayLoseMount(d *draft, s *step, users map[string]graph.Set) bool {
	for _, m := range s.source.Volumes {
		if set, inWorkspace := users[m.Path]; inWorkspace {
			for number := range s.ancestors.All() {
				if isRegular(d.step(number)) && !set.Has(number) {
					return true
				}
			}
		}
	}
	return false
}

// isRegular reports whether a step is neither the clone step nor detached. Those only set things up for the others.
func isRegular(s *step) bool { return !s.isClone && !s.Detached }

// followsOnlySetup reports whether a step waits for nothing but the clone step and detached steps, so that its image is needed early.
func followsOnlySetup(d *draft, s *step) bool {
	for number := range s.ancestors.All() {
		if isRegular(d.step(number)) {
			return false
		}
	}
	return true
}

func setImage(s *step, placeholder string) error {
	s.container.Image = s.Image
	s.container.Stdin = s.Start.Gated
	// A step with a timeout is stopped by a swap to the placeholder, so its image must differ from that too.
	if !s.Start.Late && s.Timeout == 0 {
		return nil
	}
	for _, spelling := range []string{s.Image, s.image.Full, s.image.Respell()} {
		if spelling != placeholder {
			s.Image, s.container.Image = spelling, cmp.Or(onlyIf(s.Start.Late, placeholder), spelling)
			return nil
		}
	}
	return s.errorf("image", "%q is the runner's placeholder (DRONE_IMAGE_PLACEHOLDER), which cannot be swapped for itself: use another image or tag", s.Image)
}
