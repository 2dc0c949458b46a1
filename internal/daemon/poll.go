package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/server"
	"github.com/dronerunnerkube/drone-runner-kube/internal/retry"
)

// poll takes new stages until taking ends. They are let go when holding ends.
func (d *Daemon) poll(taking, holding context.Context) {
	quickest := retry.Backoff(10*time.Millisecond, 500*time.Millisecond)
	for idle := quickest; taking.Err() == nil; {
		began, took := time.Now(), false
		untilSuccess(taking, d.log, func(context.Context) (err error) {
			took, err = d.takeNext(taking, holding)
			if err != nil {
				d.ready.Store(false)
			}
			return err
		})
		if took || time.Since(began) > 100*time.Millisecond {
			idle = quickest
		} else {
			retry.Sleep(taking, idle.Step()) // a server that has nothing to say, and says so at once
		}
	}
}

// takeNext waits for room and for a stage, and accepts it. It may come back with none.
func (d *Daemon) takeNext(taking, holding context.Context) (took bool, err error) {
	if !d.ready.Load() {
		if err := d.server.Ping(taking); err != nil {
			return false, err
		}
		d.ready.Store(true)
		log := d.log.WithField("capacity", d.settings.Runner.Capacity).WithField("types", d.settings.Runner.Types)
		if platforms := d.settings.Runner.DockerPlatforms(); len(platforms) > 0 {
			log = log.WithField("platforms", fmt.Sprint(platforms))
		}
		log.Infof("taking stages from %s", d.settings.RPC.Host)
	}
	row, err := d.await(taking)
	if row == nil {
		return false, err
	}
	// The watch begins before the stage is accepted, so that no cancellation falls between it and the details.
	report := d.newReport(*row)
	s := d.runner.Reserve(holding, *row, report, d.log)
	if s == nil {
		report.Close()
		return false, nil
	}
	took, err = d.server.Accept(holding, row)
	if !took {
		report.Close()
		// After an error the server may have given the stage to this runner, which its Lease will show.
		d.stages.Go(func() { s.Drop(holding, err == nil || errors.Is(err, server.ErrNameRefused)) })
		return false, err
	}
	report.Accepted(*row)
	s.Accepted(*row)
	d.stages.Go(func() { d.run(taking, holding, s, report) })
	return true, nil
}

// await gives up when a stage leaves, because a concurrency limit that this
// frees does not wake a poll that waits.
func (d *Daemon) await(taking context.Context) (*drone.Stage, error) {
	fits, stale := d.runner.Admission.Room()
	ctx, cancel := context.WithCancel(taking)
	defer cancel()
	go func() {
		defer cancel()
		select {
		case <-stale:
		case <-ctx.Done():
		}
	}()
	if !fits {
		d.server.PassOffersOn(ctx)
		<-ctx.Done()
		return nil, nil
	}
	row, err := d.server.Poll(ctx)
	if ctx.Err() != nil {
		return nil, nil
	}
	return row, err
}
