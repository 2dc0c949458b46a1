package engine

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// growthOutcome is what came of a pod's need to grow, as the metrics name it.
type growthOutcome string

const (
	growthGranted  growthOutcome = "grown"
	growthDeferred growthOutcome = "node_full"
	growthTooLarge growthOutcome = "node_too_small"
	growthNoQuota  growthOutcome = "quota"
	growthCapped   growthOutcome = "maximum"
	growthRefused  growthOutcome = "refused"
)

// growthObstacles have the words for a size that the pod did not get.
var growthObstacles = map[growthOutcome]string{
	growthDeferred: "to %s of memory yet, as its node is full",
	growthTooLarge: "to %s of memory, as its node cannot give that much",
	growthNoQuota:  "to %s of memory, as the namespace's quota is full",
	growthCapped:   "beyond %s of memory, which is the most that the runner allows",
	growthRefused:  "to %s of memory, as the cluster refuses that",
}

// outcomeOf names the API server's refusal of a growth. Newer ones check the node's size themselves.
func outcomeOf(refusal error) growthOutcome {
	switch {
	case strings.Contains(refusal.Error(), "exceeded quota"):
		return growthNoQuota
	case strings.Contains(refusal.Error(), "enough allocatable"):
		return growthTooLarge
	}
	return growthRefused
}

// growthLog tells a step's log and the metrics that the pod has grown for it, and that it could not, each at most once.
type growthLog struct {
	metrics *metrics.Metrics

	mu sync.Mutex
	// logs has those of the steps that have begun, by their index.
	logs map[int]Log

	// The rest belongs to the resizer. awaited is the first growth that the node has yet to grant, or nil.
	awaited               *sizing.Resize
	toldGrown, toldFailed sets.Set[int]
}

func newGrowthLog(counters *metrics.Metrics) *growthLog {
	return &growthLog{metrics: counters, logs: map[int]Log{}, toldGrown: sets.New[int](), toldFailed: sets.New[int]()}
}

// follow gives a step's log the news until the result is called.
func (g *growthLog) follow(step plan.Step, log Log) (stop func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.logs[step.Number-1] = log
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.logs, step.Number-1)
	}
}

// asked takes a resize that the API server has accepted.
func (g *growthLog) asked(change sizing.Resize) {
	switch {
	case change.To <= change.Granted:
		g.awaited = nil
	case change.Purpose == sizing.Grow && g.awaited == nil:
		g.awaited = &change
	case change.Purpose == sizing.Grow:
		g.awaited.Outgrown = change.Outgrown
	}
}

// observe takes each look at the pod.
func (g *growthLog) observe(now sizing.Resize) {
	if asked := g.awaited; asked != nil && now.Granted > asked.Granted {
		g.awaited = nil
		g.tell(g.toldGrown, asked.Outgrown, growthGranted,
			fmt.Sprintf("The pod has grown with this step, from %s to %s of memory so far.", quantity.Memory.About(asked.Granted), quantity.Memory.About(now.Granted)))
	}
	if now.IsCapped {
		g.failed(now.Outgrown, growthCapped, now.To)
	}
}

// pending takes the kubelet's reason not to grant a growth. Its step may have ended by then, or a runner before this one asked for it.
func (g *growthLog) pending(now sizing.Resize, why growthOutcome) {
	g.failed(cmp.Or(g.awaited, &now).Outgrown, why, now.From)
}

func (g *growthLog) failed(step int, why growthOutcome, size int64) {
	g.tell(g.toldFailed, step, why, "The pod cannot grow "+fmt.Sprintf(growthObstacles[why], quantity.Memory.About(size))+". This step runs on, but may be killed if the node runs out.")
}

func (g *growthLog) tell(told sets.Set[int], step int, outcome growthOutcome, text string) {
	if told.Has(step) {
		return
	}
	told.Insert(step)
	g.metrics.PodOutgrown(string(outcome))
	g.mu.Lock()
	defer g.mu.Unlock()
	if log := g.logs[step]; log != nil {
		log.Note(text)
	}
}
