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
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/dashboard"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/server"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/orphans"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/overview"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// Daemon is one runner process.
type Daemon struct {
	settings  *config.Config
	log       *logrus.Entry
	metrics   *metrics.Metrics
	server    *server.Client
	dashboard *dashboard.Dashboard
	own       overview.Own
	// runner is nil until the cluster has answered.
	runner *stage.Runner
	stages sync.WaitGroup
	// ready means that the daemon takes stages, or would if it had room.
	ready atomic.Bool
}

// New sends no request.
func New(settings *config.Config, logger *logrus.Logger) *Daemon {
	log, counters := logrus.NewEntry(logger), metrics.New()
	counters.SetCapacity(settings.Runner.Capacity)
	counters.SetOwners(settings.Metrics.Owners)
	return &Daemon{settings: settings, log: log, metrics: counters, server: server.New(settings, log, counters), dashboard: dashboard.New(settings, logger)}
}

// Run takes stages until ctx ends. Those that it holds then get the drain time
// to finish, or less if hurry is closed, and are handed over after that.
func (d *Daemon) Run(ctx context.Context, hurry <-chan struct{}) error {
	listener, err := net.Listen("tcp", d.settings.Server.Port)
	if err != nil {
		return fmt.Errorf("cannot serve on DRONE_SERVER_PORT: %w", err)
	}
	web := &http.Server{Handler: d.routes(ctx), ReadHeaderTimeout: 10 * time.Second}
	defer web.Close()
	go web.Serve(listener) //nolint:errcheck // it ends with Close

	// The daemon takes no stage that it could only fail.
	if untilSuccess(ctx, d.log, d.connect) {
		d.runStages(ctx, hurry)
	}
	return nil
}

func (d *Daemon) runStages(ctx context.Context, hurry <-chan struct{}) {
	holding, letGo := context.WithCancel(context.WithoutCancel(ctx))
	defer letGo()
	controller := orphans.New(d.runner, func(ctx context.Context, found stage.Found) error {
		run, err := d.resume(ctx, found)
		if err == nil {
			d.stages.Go(func() { run(ctx, holding) })
		}
		return err
	}, d.log)
	d.runner.Watches = controller.Watches
	// With learning off the history is left alone, until a policy or a pipeline turns it on.
	d.runner.UsesHistory = sync.OnceFunc(func() { go d.runner.History.Run(holding) })
	if d.settings.Resources.Learn != sizing.Off {
		d.runner.UsesHistory()
	}
	if d.settings.Cache.IsOn() {
		go d.runner.Caches.Run(holding, append(d.settings.NamedNamespaces(), d.settings.BuildNamespaces()...))
	}
	d.stages.Go(controller.Start(ctx))
	d.dashboard.SetStages(overview.Watch{Settings: d.settings, Leases: d.runner.Leases, History: d.runner.History, Own: &d.own, Traces: controller.Traces})
	d.stages.Go(func() { d.poll(ctx, holding) })
	<-ctx.Done()

	drain := d.settings.Runner.DrainTimeout.Value()
	d.log.WithField("stages", d.runner.Admission.Count()).Infof("stopping: running stages have %s to finish before they are handed over", drain)
	go func() {
		defer letGo()
		select {
		case <-hurry:
		case <-time.After(drain):
		case <-holding.Done():
		}
	}()
	d.stages.Wait()
	d.log.Info("stopped")
}

func (d *Daemon) connect(ctx context.Context) error {
	client, err := kube.Connect(d.settings.Kubernetes, d.log, d.metrics)
	if err != nil {
		return err
	}
	d.runner = stage.NewRunner(d.settings, client, record.NewKeeper(d.settings.RPC.Host, d.settings.RPC.Secret), clock.RealClock{}, d.metrics, d.log)
	d.dashboard.SetHistory(d.runner.History)
	return d.runner.Engine.Ping(ctx)
}

// resume takes a stage over, and gives the function that runs it.
func (d *Daemon) resume(ctx context.Context, found stage.Found) (run func(taking, holding context.Context) stage.Result, err error) {
	report := d.newReport(found.Latest.State.Stage)
	s, err := d.runner.Resume(ctx, found, report, d.log.WithField("stage.id", found.Latest.Lease.Stage))
	if err != nil {
		report.Close()
		return nil, err
	}
	return func(taking, holding context.Context) stage.Result { return d.run(taking, holding, s, report) }, nil
}

// Leftovers finds what the prune command can remove, and changes nothing.
func (d *Daemon) Leftovers(ctx context.Context, search orphans.Search) ([]orphans.Leftover, error) {
	if err := d.connect(ctx); err != nil {
		return nil, err
	}
	return d.pruner().Leftovers(ctx, search)
}

// pruner gives a controller that waits for the end of each stage that it takes.
func (d *Daemon) pruner() *orphans.Controller {
	return orphans.New(d.runner, func(ctx context.Context, found stage.Found) error {
		if err := d.server.Ping(ctx); err != nil {
			return err
		}
		run, err := d.resume(ctx, found)
		if err == nil && run(ctx, ctx).Status == stage.HandedOver {
			return lease.ErrLost
		}
		return err
	}, d.log)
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
	routes.Handle("/metrics", d.metrics.Handler())
	routes.Handle("/", d.dashboard.Handler())
	return routes
}
