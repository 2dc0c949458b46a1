package failure

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// StartStatus is how the start of a pod stands at one moment.
type StartStatus struct {
	// Waited counts from the first look at the pod.
	Waited time.Duration
	// Started means that the kubelet has started a container, or has said why it cannot.
	HasNode, Started bool
	// Fault is why no step can go on in the pod, and Hopeless why its node will never start it. Either may be nil.
	Fault, Hopeless *Failure
	// Slow is the pod's failure if the wait ends now. It is nil once the pod has started.
	Slow *Failure
	// Wait says what the pod waits for, and is nil during an ordinary start. HeldBy is that as a kind, if it is a volume or an image.
	Wait   *Failure
	HeldBy timeline.Kind
	// NoRoom explains the wait, if that is a queue. It is nil unless the Fit has a verdict.
	NoRoom     *Failure
	Fit        Fit
	Neighbours Neighbours
	// AnotherHasWaited means that a pod of about this size has lately waited in vain for a larger node.
	AnotherHasWaited bool
	Cache            CacheDelay
}

// Reworded gives the status with each of its failures passed through reword.
func (s StartStatus) Reworded(reword func(*Failure) *Failure) StartStatus {
	for _, fault := range []**Failure{&s.Fault, &s.Hopeless, &s.Slow, &s.Wait, &s.NoRoom, &s.Cache.Why} {
		if *fault != nil {
			*fault = reword(*fault)
		}
	}
	return s
}

// HeldBy tells whether a pod that has not started waits for a volume or for an image, and is 0 if it is neither or not known.
// Event is its latest warning or pull, and unmounted means that its events show no kubelet that is past the volumes.
func (p Pod) HeldBy(event string, unmounted bool) timeline.Kind {
	hasVolumes := len(p.outsideVolumes()) > 0
	switch {
	case p.lacksVolume(p.SchedulerWords()), containsAny(event, "mountvolume", "attachvolume", "mount volumes", "multi-attach"):
		return timeline.Volume
	case strings.HasPrefix(event, "Pulling"), containsAny(event, "pull image"):
		return timeline.Image
	case p.Spec.NodeName == "":
		// The scheduler says nothing while it waits for a new claim's volume.
		if p.SchedulerWords() == "" && p.hasClaim() {
			return timeline.Volume
		}
	case len(p.Status.ContainerStatuses) == 0, event != "":
	case p.NoEvents && !hasVolumes:
		return timeline.Image
	case unmounted && hasVolumes:
		return timeline.Volume
	}
	return 0
}

func (p Pod) hasClaim() bool {
	return slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil })
}
