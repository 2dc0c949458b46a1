package failure

import "time"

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
	for _, fault := range []**Failure{&s.Fault, &s.Hopeless, &s.Slow, &s.NoRoom, &s.Cache.Why} {
		if *fault != nil {
			*fault = reword(*fault)
		}
	}
	return s
}
