package engine

import (
	"maps"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// permission is something that the old runner's Role does not grant.
type permission struct{ name, loss string }

var (
	attachPods     = permission{"get and create pods/attach", "steps start about a second later"}
	watchEvents    = permission{"list and watch events", "builds cannot show the kubelet's words for a failed pull or mount"}
	listRanges     = permission{"list limitranges", "pods are not fitted to LimitRanges"}
	listNamespaces = permission{"list namespaces", "a per-stage namespace that never got its pod is not removed"}
)

// recheckAfter lets a Role that was extended take effect without a restart.
const recheckAfter = 5 * time.Minute

// permissions remembers what the runner was refused, so that it neither asks
// nor says so again for each step.
type permissions struct {
	log     *logrus.Entry
	outages *outages
	mu      sync.Mutex
	refused map[grant]time.Time
	said    map[permission]bool
}

type grant struct {
	permission
	namespace string
}

func (p *permissions) lacks(what permission, namespace string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.refused[grant{what, namespace}]) < recheckAfter
}

// note takes the error of a request that needed the permission.
func (p *permissions) note(what permission, namespace string, err error) {
	if !apierrors.IsForbidden(err) || p.outages.recent() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refused == nil {
		p.refused, p.said = map[grant]time.Time{}, map[permission]bool{}
	}
	maps.DeleteFunc(p.refused, func(_ grant, at time.Time) bool { return time.Since(at) >= recheckAfter })
	p.refused[grant{what, namespace}] = time.Now()
	if !p.said[what] {
		p.said[what] = true
		p.log.WithField("namespace", namespace).Infof("no permission to %s, so %s", what.name, what.loss)
	}
}
