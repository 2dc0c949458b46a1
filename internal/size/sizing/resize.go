package sizing

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Progress is how far a step has come.
type Progress int

// The zero value is a step that waits for its turn. The container of a Skipped step lives on, idle, until the pod ends.
const (
	Running Progress = iota + 1
	Skipped
	Ended
)

// IsOver reports whether the step needs nothing any more.
func (p Progress) IsOver() bool { return p == Skipped || p == Ended }

// Creation says when a step's own container is created, which is the only time that its request sets its OOM score.
type Creation int

// CreatedNext is at the next turn of any step, and CreatedLater after that or never.
const (
	Created Creation = iota
	CreatedNext
	CreatedLater
)

// Container is a step's container, and how the step stands.
type Container struct {
	Name     string
	Progress Progress
	Creation Creation
	// Used is the most memory that a running step has used so far, or 0.
	Used int64
}

// Live is how a pod stands.
type Live struct {
	Pod *corev1.Pod
	// Steps has an entry for each step.
	Steps []Container
	// Left is the memory that ended steps are known to have left in files. LeftIsAll means that they can have left no more.
	Left      int64
	LeftIsAll bool
	// MaxMemory, if not 0, is all that the pod may ask for, since the cluster has refused it more.
	MaxMemory int64
	// NoMoves means that the cluster has refused to move a request between containers.
	NoMoves bool
}

// Purpose is the most urgent thing that a resize does.
type Purpose int

// The purposes, from the least urgent. Withdraw takes back a growth that the node has not granted.
const (
	Keep Purpose = iota
	Move
	Shrink
	Withdraw
	Grow
)

// Resize is a change of a live pod's requests.
type Resize struct {
	Purpose Purpose
	// Containers has those that change, with their new CPU and memory.
	Containers []corev1.Container
	// Moves means that a container gets memory from another.
	Moves bool
	// Granted is the memory that the node has given the steps' containers. They ask for From, and will ask for To.
	Granted, From, To int64
	// Outgrown is the index of the running step that is furthest above its size, or -1 if none has been measured.
	Outgrown int
	// IsCapped means that the steps use more than the runner lets the pod grow to.
	IsCapped bool

	inUse int64
}

// A resize is worth a request if it changes this much of one resource, and a twentieth of the pod.
var worthResizing = quantity.Amounts{CPU: 50, Memory: 32 * quantity.MiB}

func isWorthResizing(r quantity.Resource, change, total int64) bool {
	return change >= max(worthResizing.Get(r), total/20)
}

// Resize gives the change that brings a pod to what its steps need now. The pod shrinks to what its remaining steps need.
// Under Apply it also grows with their use of memory, and its containers hand memory on to the step whose turn it is.
func (r Result) Resize(live Live) Resize {
	s, matches := r.newResizing(live)
	if !matches {
		return Resize{Outgrown: -1}
	}
	cpu, freedCPU := s.lower(quantity.CPU, s.requests(quantity.CPU))
	memory := s.requests(quantity.Memory)
	change := Resize{Granted: sum(s.granted(quantity.Memory)), From: sum(memory), Outgrown: s.outgrown(), inUse: s.inUse()}
	most := s.maxMemory(cpu)
	withdrew := s.withdraw(memory, most)
	memory, freedMemory := s.lower(quantity.Memory, memory)
	grew, isCapped := s.grow(memory, most)
	moved, lacked := s.move(memory)
	switch {
	case grew:
		change.Purpose = Grow
	case withdrew:
		change.Purpose = Withdraw
	case freedCPU || freedMemory:
		change.Purpose = Shrink
	case lacked:
		change.Purpose = Move
	}
	change.To, change.IsCapped = change.From, isCapped
	if change.Purpose == Keep {
		return change
	}
	if freedCPU {
		s.touchLiveContainer(cpu)
	}
	s.stayBurstable(cpu, memory)
	change.Containers, change.Moves, change.To = s.changes(cpu, memory), moved, sum(memory)
	if len(change.Containers) == 0 {
		change.Purpose = Keep
	}
	return change
}

// resizing is one call of Resize.
type resizing struct {
	Live
	sizes Result
	// held has the resources of each step's container, and over marks the steps that need nothing any more.
	held []corev1.ResourceRequirements
	over []bool
	// remaining is what the others were sized to need.
	remaining quantity.Amounts
	// guaranteed means that limits have to fall with the requests, as a pod's QoS class cannot change.
	guaranteed bool
	// raises means that requests may rise. In any other class of pod, a limit would have to rise too, or the class would change.
	raises bool
}

func (r Result) newResizing(live Live) (s resizing, matches bool) {
	class := live.Pod.Status.QOSClass
	s = resizing{Live: live, sizes: r, guaranteed: class == corev1.PodQOSGuaranteed, raises: r.Learn == Apply && class == corev1.PodQOSBurstable}
	if len(live.Steps) != len(r.Steps) {
		return s, false
	}
	for _, step := range live.Steps {
		found := slices.IndexFunc(live.Pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == step.Name })
		if found < 0 {
			return s, false
		}
		s.held, s.over = append(s.held, live.Pod.Spec.Containers[found].Resources), append(s.over, step.Progress.IsOver())
	}
	s.remaining = r.Needed(s.over)
	return s, true
}

func amountIn(list corev1.ResourceList, r quantity.Resource) int64 {
	q := list[corev1.ResourceName(r)]
	if r == quantity.CPU {
		return q.MilliValue()
	}
	return q.Value()
}

func sum(amounts []int64) (total int64) {
	for _, amount := range amounts {
		total += amount
	}
	return total
}

func (s resizing) requests(r quantity.Resource) []int64 {
	requests := make([]int64, len(s.held))
	for i, held := range s.held {
		requests[i] = amountIn(held.Requests, r)
	}
	return requests
}

func (s resizing) granted(r quantity.Resource) []int64 {
	requests, granted := grantedRequests(s.Pod), make([]int64, len(s.Steps))
	for i, step := range s.Steps {
		granted[i] = amountIn(requests[step.Name], r)
	}
	return granted
}

// size is the most that the runner gives a step's container unless the step outgrows it.
func (s resizing) size(i int, r quantity.Resource) int64 {
	sized := s.sizes.Steps[i]
	if s.raises && r == quantity.Memory {
		return max(sized.Request.Memory, sized.Base.Memory)
	}
	return sized.Request.Get(r)
}

// stayBurstable keeps one request below its limit, or the pod would change its class, which the API server refuses.
func (s resizing) stayBurstable(cpu, memory []int64) {
	raised := -1
	for i, held := range s.held {
		if cpu[i] != amountIn(held.Limits, quantity.CPU) || memory[i] != amountIn(held.Limits, quantity.Memory) {
			return
		}
		if memory[i] > amountIn(held.Requests, quantity.Memory) {
			raised = i
		}
	}
	if raised >= 0 {
		memory[raised] = max(memory[raised]-quantity.MiB, amountIn(s.held[raised].Requests, quantity.Memory))
	}
}

func (s resizing) changes(cpu, memory []int64) (changed []corev1.Container) {
	for i, step := range s.Steps {
		requests := corev1.ResourceList{}
		for r, request := range map[quantity.Resource]int64{quantity.CPU: cpu[i], quantity.Memory: memory[i]} {
			name := corev1.ResourceName(r)
			if request != amountIn(s.held[i].Requests, r) {
				requests[name] = toKubernetes(name, request)
			}
		}
		container := corev1.Container{Name: step.Name, Resources: corev1.ResourceRequirements{Requests: requests}}
		if s.guaranteed {
			container.Resources.Limits = requests
		}
		if len(requests) > 0 {
			changed = append(changed, container)
		}
	}
	return changed
}
