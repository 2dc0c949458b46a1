package engine

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// OnOverrun calls hear, in the background, if this runner's pods use more memory than their node has, and this pod is the cause.
func (p *Pod) OnOverrun(hear func(*failure.Failure)) {
	p.spawn(func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-p.resizer.occupant.overran:
			}
			if loss := p.watcher.view().Overran(); loss != nil {
				hear(loss)
				return
			}
		}
	})
}

// nodeUse has what this runner's pods use on each node.
type nodeUse struct {
	mu    sync.Mutex
	nodes map[string]*node
}

// node is forgotten with its last pod, as another machine may get its name.
type node struct {
	// allocatable is 0 until the kubelet has named it.
	allocatable int64
	occupants   []*occupant
	use         []sizing.Occupant
}

// occupant is a pod's part in nodeUse. It belongs to the pod's resizer, but for overran.
type occupant struct {
	nodes   *nodeUse
	meter   *meter
	files   *memoryFiles
	node    string
	overran chan struct{}
}

func (o *occupant) update(now view) {
	if now.Pod.Pod == nil || now.Spec.NodeName == "" {
		return
	}
	left, _ := o.files.left()
	o.node = now.Spec.NodeName
	o.nodes.note(o, sizing.Occupant{Using: left + o.meter.using(), Granted: sizing.Granted(now.Pod.Pod, quantity.Memory)}, now.NodeMemory())
}

func (n *nodeUse) note(pod *occupant, use sizing.Occupant, allocatable int64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	on := n.nodes[pod.node]
	if on == nil {
		on = &node{}
		n.nodes[pod.node] = on
	}
	on.allocatable = cmp.Or(allocatable, on.allocatable)
	if i := slices.Index(on.occupants, pod); i >= 0 {
		on.use[i] = use
	} else {
		on.occupants, on.use = append(on.occupants, pod), append(on.use, use)
	}
	if i, found := sizing.Overrun(on.allocatable, on.use); found {
		select {
		case on.occupants[i].overran <- struct{}{}:
		default:
		}
	}
}

func (n *nodeUse) remove(pod *occupant) {
	n.mu.Lock()
	defer n.mu.Unlock()
	on := n.nodes[pod.node]
	if on == nil {
		return
	}
	i := slices.Index(on.occupants, pod)
	on.occupants, on.use = slices.Delete(on.occupants, i, i+1), slices.Delete(on.use, i, i+1)
	if len(on.occupants) == 0 {
		delete(n.nodes, pod.node)
	}
}
