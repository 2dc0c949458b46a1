// Package doctor checks a set-up, and says what is wrong with it and the cure.
// It pings the Drone server and questions the cluster, and changes neither.
package doctor

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/cache"
)

// checkTimeout bounds each check, so that one that hangs does not hide the rest.
const checkTimeout = 15 * time.Second

// Run prints each finding as it is made, and reports whether none was an error.
// Load returns the settings, and environ the variables that it reads.
func Run(ctx context.Context, out io.Writer, environ []string, load func() (*config.Config, error)) (passed bool) {
	r := &report{out: out}
	if settings := checkSettings(r, environ, load); settings != nil {
		checkTrust(r, settings)
		checkServer(ctx, r, settings)
		checkCluster(ctx, r, settings)
	}
	return r.conclude()
}

func checkSettings(r *report, environ []string, load func() (*config.Config, error)) *config.Config {
	const subject = "settings"
	for _, message := range config.Mistyped(environ) {
		r.add(warning, subject, message)
	}
	settings, err := load()
	if err := errors.Join(err, config.CheckRestrictions(environ)); err != nil {
		r.add(fault, subject, err.Error())
		r.add(unchecked, "the Drone server and the cluster", "correct the settings first")
		return nil
	}
	for _, message := range settings.Warnings() {
		r.add(warning, subject, message)
	}
	faults := compiler.CheckPolicies(settings)
	for _, err := range faults {
		r.add(fault, "policy file", err.Error())
	}
	if len(faults) == 0 {
		r.add(ok, subject, "all values are valid")
	}
	return settings
}

// checkup is the examination of a cluster that answers.
type checkup struct {
	*report
	settings *config.Config
	cluster  engine.Inspector
}

func checkCluster(ctx context.Context, r *report, settings *config.Config) {
	quiet := logrus.New()
	quiet.SetOutput(io.Discard)
	client, err := kube.Connect(settings.Kubernetes, logrus.NewEntry(quiet), nil)
	cluster := engine.New(client, settings, nil)
	if err == nil {
		err = cluster.Ping(ctx)
	}
	if err != nil {
		r.add(fault, "cluster", err.Error())
		r.add(unchecked, "permissions and pods", "they need the cluster")
		return
	}
	r.add(ok, "cluster", "the API server answers")
	c := checkup{r, settings, cluster.Inspector()}
	c.checkPermissions(ctx)
	c.checkMetrics(ctx)
	c.checkCache(ctx, cache.NewPool(client, settings.Cache, clock.RealClock{}, logrus.NewEntry(quiet)))
	c.checkPods(ctx)
}
