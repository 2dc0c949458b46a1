package engine

import (
	"sync"

	"github.com/go-logr/logr/funcr"
	"github.com/sirupsen/logrus"
	"k8s.io/klog/v2"
)

var clientLogOnce sync.Once

// routeClientLog moves client-go's messages to the trace level. It calls every
// stream that the runner ends an error, and what matters the runner says itself.
func routeClientLog(log *logrus.Logger) {
	clientLogOnce.Do(func() {
		klog.SetLogger(funcr.New(func(_, message string) { log.WithField("source", "client-go").Trace(message) }, funcr.Options{}))
	})
}
