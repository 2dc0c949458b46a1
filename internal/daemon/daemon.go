// Package daemon takes stages from the Drone server and from runners that are
// gone, runs them up to its capacity, and serves the runner's HTTP routes.
package daemon

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/backoff"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/dashboard"
	"github.com/dronerunnerkube/drone-runner-kube/internal/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/metrics"
	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/server"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage"
)

// Daemon is one runner process.
type Daemon struct {
	stage.Runner
	log       *logrus.Entry
	server    *server.Client
	dashboard *dashboard.Dashboard
	slots     *slots
	// ready means that the daemon takes stages, or would if it had room.
	ready atomic.Bool
}

// New sends no request.
func New(settings *config.Config, logger *logrus.Logger) *Daemon {
	log, counters := logrus.NewEntry(logger), metrics.New()
	counters.SetCapacity(settings.Runner.Capacity)
	return &Daemon{
		Runner: stage.Runner{
			Config: settings, Intake: intake.New(settings), Metrics: counters,
			Keeper: record.NewKeeper(settings.RPC.Host, settings.RPC.Secret),
		},
		log: log, server: server.New(settings, log, counters),
		dashboard: dashboard.New(settings.UI, logger), slots: newSlots(settings.Runner.Capacity),
	}
}

// Run takes stages until ctx ends. Those that it holds then get the drain time
// to finish, or less if hurry is closed, and are handed over after that.
func (d *Daemon) Run(ctx context.Context, hurry <-chan struct{}) error {
	listener, err := net.Listen("tcp", d.Config.Server.Port)
	if err != nil {
		return fmt.Errorf("cannot serve on DRONE_SERVER_PORT: %w", err)
	}
	web := &http.Server{Handler: d.routes(ctx), ReadHeaderTimeout: 10 * time.Second}
	defer web.Close()
	go web.Serve(listener) //nolint:errcheck // it ends with Close

	if !d.awaitCluster(ctx) {
		return nil
	}
	holding, letGo := context.WithCancel(context.WithoutCancel(ctx))
	defer letGo()
	var takers sync.WaitGroup
	takers.Go(func() { d.poll(ctx, holding) })
	takers.Go(func() { newCustodian(d).run(ctx, holding) })
	<-ctx.Done()

	drain := d.Config.Runner.DrainTimeout.Value()
	d.log.WithField("stages", d.slots.count()).Infof("stopping: running stages have %s to finish before they are handed over", drain)
	defer time.AfterFunc(drain, letGo).Stop()
	go func() {
		select {
		case <-hurry:
			letGo()
		case <-holding.Done():
		}
	}()
	takers.Wait()
	d.log.Info("stopped")
	return nil
}

// awaitCluster takes no stage that it could only fail.
func (d *Daemon) awaitCluster(ctx context.Context) bool {
	trouble := trouble{log: d.log, pause: backoff.New(250*time.Millisecond, 5*time.Second)}
	for {
		var err error
		if d.Engine, err = engine.Connect(d.Config, d.log, d.Metrics); err == nil {
			err = d.Engine.Ping(ctx)
		}
		if err == nil || !trouble.endure(ctx, err) {
			return err == nil
		}
	}
}

func (d *Daemon) routes(taking context.Context) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("/healthz", func(w http.ResponseWriter, _ *http.Request) { w.Write([]byte("OK")) })
	routes.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		switch {
		case taking.Err() != nil:
			http.Error(w, "stopping", http.StatusServiceUnavailable)
		case !d.ready.Load():
			http.Error(w, "waiting for the cluster or the Drone server: the log says which", http.StatusServiceUnavailable)
		default:
			w.Write([]byte("OK"))
		}
	})
	routes.Handle("/metrics", d.Metrics.Handler())
	routes.Handle("/", d.dashboard.Handler())
	return routes
}
