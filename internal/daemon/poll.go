package daemon

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/backoff"
	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/server"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage"
)

// poll takes new stages until taking ends, and returns once they have all left.
// They are let go when holding ends.
func (d *Daemon) poll(taking, holding context.Context) {
	var stages sync.WaitGroup
	defer stages.Wait()
	trouble := trouble{log: d.log, pause: backoff.New(250*time.Millisecond, 2*time.Second)}
	idle := backoff.New(10*time.Millisecond, 500*time.Millisecond)
	for taking.Err() == nil {
		began := time.Now()
		row, report, err := d.next(taking, holding)
		switch {
		case err != nil:
			d.ready.Store(false)
			trouble.endure(taking, err)
			continue
		case report != nil:
			stages.Go(func() { d.runNew(taking, holding, *row, report) })
			idle.Reset()
		case time.Since(began) < 100*time.Millisecond:
			idle.Wait(taking) // a server that has nothing to say, and says so at once
		default:
			idle.Reset()
		}
		trouble.over()
	}
}

// next waits for room and for a stage, and accepts it. It may come back with none.
func (d *Daemon) next(taking, holding context.Context) (*drone.Stage, *server.Report, error) {
	if !d.ready.Load() {
		if err := d.server.Ping(taking); err != nil {
			return nil, nil, err
		}
		d.ready.Store(true)
		d.log.WithField("capacity", d.Config.Runner.Capacity).Infof("taking stages from %s", d.Config.RPC.Host)
	}
	row, err := d.await(taking)
	if row == nil || !d.slots.take(row.ID) {
		return nil, nil, err
	}
	// The watch begins before the stage is accepted, so that no cancellation falls between it and the details.
	report := d.server.Report(*row, d.log)
	if accepted, err := d.server.Accept(holding, row); !accepted {
		report.Close()
		d.slots.free(row.ID)
		return nil, nil, err
	}
	report.Accepted(*row)
	return row, report, nil
}

// await gives up when a stage leaves, because a concurrency limit that this
// frees does not wake a poll that waits.
func (d *Daemon) await(taking context.Context) (*drone.Stage, error) {
	fits, freed := d.slots.room()
	ctx, cancel := context.WithCancel(taking)
	defer cancel()
	go func() {
		select {
		case <-freed:
			cancel()
		case <-ctx.Done():
		}
	}()
	if !fits {
		<-ctx.Done()
		return nil, nil
	}
	row, err := d.server.Poll(ctx)
	if ctx.Err() != nil {
		return nil, nil
	}
	return row, err
}

func (d *Daemon) runNew(taking, holding context.Context, row drone.Stage, report *server.Report) {
	defer d.slots.free(row.ID)
	defer report.Close()
	job, err := report.Refresh(taking)
	if err != nil {
		job = intake.Job{Stage: &row, Repo: &drone.Repo{}, Build: &drone.Build{}}
	}
	log, shown := d.logOf(job), d.show(job, report)
	report.LogTo(log)

	var s *stage.Stage
	switch {
	case err != nil:
		why := failure.New(failure.Server, fmt.Sprintf("cannot get the stage's details: %v.", err), "Restart the build. The Drone server's log has more.")
		s = d.Failed(row, why, shown, log)
	case report.IsCancelled():
		s = d.Failed(*job.Stage, failure.Cancellation(), shown, log)
	default:
		if s, err = d.Prepare(taking, job, shown, log); err != nil && taking.Err() == nil {
			log.WithError(err).Warn("cannot run the stage")
		}
	}
	if taking.Err() != nil && !report.IsCancelled() {
		if err := report.HandBack(*job.Stage); err != nil {
			log.WithError(err).Error("cannot hand the stage back, so it stays pending: restart its build")
		} else {
			log.Info("handed the stage back")
		}
		return
	}
	d.run(holding, s, shown)
}

// run takes a stage to its end, or until holding ends.
func (d *Daemon) run(holding context.Context, s *stage.Stage, report *shown) {
	done := make(chan struct{})
	defer close(done)
	if report.IsCancelled() {
		s.Stop(failure.Cancellation())
	}
	go func() {
		select {
		case <-report.Cancelled():
			s.Stop(failure.Cancellation())
		case <-done:
		}
	}()
	d.Metrics.StageStarted()
	result := s.Run(holding)
	d.Metrics.StageEnded(result.Status, string(result.Reason))
	if result.Status == stage.HandedOver {
		report.handedOver()
	}
}
