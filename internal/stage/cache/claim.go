package cache

import (
	"cmp"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// This file has what a claim stores, and the rules on one claim. They touch nothing.

const (
	// labelCache has the digest of the claim's key.
	labelCache      = "io.drone.cache"
	annotationKey   = "io.drone.cache.key"
	annotationState = "io.drone.cache.state"
)

// Claim is one of a cache's PersistentVolumeClaims.
type Claim struct {
	Key
	State
	object *corev1.PersistentVolumeClaim
}

// State is what a claim stores of its use.
type State struct {
	// Holder names the pod that has the claim, if one has.
	Holder string `json:"holder,omitempty"`
	// Used is when the claim was last taken or given back.
	Used time.Time `json:"used"`
	// Warm means that a step has had the claim.
	Warm bool `json:"warm,omitempty"`
	// First is the part of the claim that its first whole build filled, or the one that overflowed it.
	First float64 `json:"first,omitempty"`
	// TooSmall means that its first build ran out of room, as the next would. It is lent no more, and stays to say so.
	TooSmall bool `json:"too_small,omitempty"`
	// Failures counts the last stages in a row in which a step with the claim failed, and Misses those that could not start with it.
	Failures int `json:"failures,omitempty"`
	Misses   int `json:"misses,omitempty"`
	// Stopped has the steps that were stopped while they had the claim, and have not passed since. Each may have left a lock or half a file.
	Stopped Steps `json:"stopped,omitempty"`
}

// Steps is a set of steps by their names, of a fixed size. Two names in 64 count as one.
type Steps uint64

// StepNamed gives the set of one step.
func StepNamed(name string) Steps { return 1 << (crc32.ChecksumIEEE([]byte(name)) % 64) }

func claimOf(object *corev1.PersistentVolumeClaim) Claim {
	c := Claim{object: object}
	// A claim whose annotations are damaged has no key, so no stage takes it, and it expires.
	if json.Unmarshal([]byte(object.Annotations[annotationKey]), &c.Key) != nil || json.Unmarshal([]byte(object.Annotations[annotationState]), &c.State) != nil {
		c.Key, c.State = Key{}, State{Used: object.CreationTimestamp.Time}
	}
	return c
}

func newClaim(r Request, number int, class string) Claim {
	object := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name: plan.CacheClaimName(r.Key.digest(), number), Namespace: r.Namespace,
			Labels:      map[string]string{plan.LabelManagedBy: plan.ManagedBy, labelCache: r.Key.digest()},
			Annotations: map[string]string{annotationKey: encode(r.Key)},
		},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, StorageClassName: &class,
			Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(r.Size, resource.BinarySI)}},
		},
	}
	return Claim{Key: r.Key, object: object}
}

// stored gives the object with the claim's state.
func (c Claim) stored() *corev1.PersistentVolumeClaim {
	object := c.object.DeepCopy()
	metav1.SetMetaDataAnnotation(&object.ObjectMeta, annotationState, encode(c.State))
	return object
}

// Name is the PersistentVolumeClaim's.
func (c Claim) Name() string { return c.object.Name }

// Namespace is the PersistentVolumeClaim's.
func (c Claim) Namespace() string { return c.object.Namespace }

// Size is the bytes that the claim asks for.
func (c Claim) Size() int64 { return c.object.Spec.Resources.Requests.Storage().Value() }

// Capacity is the bytes of the claim's volume, which may be more than it asks for. It is 0 until the claim has one.
func (c Claim) Capacity() int64 { return c.object.Status.Capacity.Storage().Value() }

// IsGoing reports whether the claim has been deleted. Kubernetes keeps it while a pod has it.
func (c Claim) IsGoing() bool { return c.object.DeletionTimestamp != nil }

// IsBound reports whether the claim has a volume.
func (c Claim) IsBound() bool { return c.object.Spec.VolumeName != "" }

// isSurelyTooSmall is false where the step had removed its files again, as it may have filled another disk.
func (c Claim) isSurelyTooSmall() bool { return c.TooSmall && c.First >= fullAt }

// canBeCopied is false of a claim that may fail a build, as one that has only a copy cannot have it start afresh.
func (c Claim) canBeCopied() bool { return c.Warm && c.IsBound() && !c.TooSmall && c.Stopped == 0 }

// warmestFirst orders claims by what they are likely to hold.
func warmestFirst(a, b Claim) int {
	switch {
	case a.Warm == b.Warm:
		return cmp.Or(b.Used.Compare(a.Used), cmp.Compare(a.Name(), b.Name()))
	case a.Warm:
		return -1
	}
	return 1
}

// Standing is whether a claim can be lent.
type Standing int

// The standings.
const (
	Free Standing = iota
	InUse
	// Abandoned is a claim whose pod vanished without giving it back. That pod may still write from a node
	// that is cut off, or may have been cut short in a write. So the claim is deleted, and never lent again.
	Abandoned
)

// A claim is taken before its pod is made. Others wait podComesWithin for that pod,
// and the holder uses no pod that took longer than MakePodWithin. The rest is for clocks that differ.
const (
	podComesWithin = time.Minute
	MakePodWithin  = podComesWithin / 2
)

// HolderPod is what is known of the pod that a claim names as its holder.
type HolderPod int

// A pod is Using the claim unless it has another, or all its containers have ended.
const (
	Missing HolderPod = iota
	Using
	Done
)

// Standing says whether the claim can be lent.
func (s State) Standing(pod HolderPod, now time.Time) Standing {
	switch {
	case s.Holder == "", pod == Done:
		return Free
	case pod == Missing && now.Sub(s.Used) > podComesWithin:
		return Abandoned
	}
	return InUse
}

// standing takes the holder's pod, or nil if there is none. Whoever deletes a pod is about to give its claim back, and
// to say what its stopped steps may have left there.
func (c Claim) standing(holder *corev1.Pod, now time.Time) Standing {
	switch {
	case holder == nil:
		return c.Standing(Missing, now)
	case plan.CacheClaim(holder) != c.Name() || HasStopped(holder) && holder.DeletionTimestamp == nil:
		return c.Standing(Done, now)
	}
	return c.Standing(Using, now)
}

// HasStopped reports whether a pod's kubelet has seen all of its containers end. Others fail a lost node's pod, and leave them running.
func HasStopped(pod *corev1.Pod) bool {
	return failure.HasEnded(pod) && !slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil })
}

// Outcome is what became of a pod with a claim.
type Outcome struct {
	// Ran means that a step with the claim has begun, Failed that one has failed, and CutShort that one was stopped.
	Ran, Failed, CutShort bool
	// Stopped has the steps that were stopped with the claim, and Passed those that have passed.
	Stopped, Passed Steps
	// Spoiled means that the claim may be why a step failed, or that a person has had a shell in it.
	Spoiled bool
	// Copied means that the pod has only read the claim, so that nothing else here is about it.
	Copied bool
	// Part is the most of the claim that a step has left in use.
	Part float64
	// Full means that the next stage might find no room, and Overflowed that this one found none.
	Full, Overflowed bool
	// Missed means that the pod could not start with the claim.
	Missed bool
	// MayWrite means that a step is not known to have ended. Kept means that the pod stays, and will show when it has.
	MayWrite, Kept bool
}

// The cache may be why builds fail, and a claim that stages keep missing is on the wrong node.
const maxFailures, maxMisses = 5, 3

// After gives the state in which a pod leaves a claim, or why the claim has to go.
func (s State) After(o Outcome, now time.Time) (next State, discard string) {
	if o.Copied {
		s.Holder, s.Used = "", now
		return s, ""
	}
	s.Stopped = s.Stopped&^o.Passed | o.Stopped
	switch {
	case o.Missed:
		s.Misses++
	case o.Failed:
		s.Failures, s.Misses = s.Failures+1, 0
	case o.Ran:
		s.Failures, s.Misses = 0, 0
	}
	if !s.Warm && o.Overflowed {
		s.First, s.TooSmall = o.Part, true
	} else if s.First == 0 && !o.Failed && !o.CutShort {
		s.First = o.Part
	}
	s.Warm, s.Used = s.Warm || o.Ran, now
	if !o.MayWrite {
		s.Holder = ""
	}
	switch {
	case s.TooSmall:
		s.Holder = ""
	case o.Full:
		return s, "it is full"
	case o.Spoiled:
		return s, "what a step has left in it cannot be trusted"
	case o.MayWrite && !o.Kept:
		return s, "its pod is not known to have stopped"
	case s.Failures >= maxFailures:
		return s, fmt.Sprintf("%d stages in a row have failed with it", s.Failures)
	case s.Misses >= maxMisses:
		return s, fmt.Sprintf("%d stages in a row could not start with it", s.Misses)
	}
	return s, ""
}
