// Soak runs many stages through the daemon while it cancels builds, deletes
// pods and kills the daemon. It checks each stage's result, that no step ran
// twice unless its stage has rerun, and that nothing is left over. scripts/soak runs it.
package main

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

type settings struct {
	stages, spot, capacity, kills, quota int
	seed                                 uint64
}

const (
	lease = 10 * time.Second
	// queued is how many builds wait beyond the capacity, so that no slot stays free.
	queued = 3
	tick   = 100 * time.Millisecond
)

type soak struct {
	settings
	t       dronetest.T
	h       *harness.Harness
	witness *harness.Witness
	daemon  *harness.Daemon
	// outcomes counts the stages that have ended.
	outcomes map[string]int
	pushed   []*stage
}

func main() {
	var given settings
	flag.IntVar(&given.stages, "stages", 200, "how many stages run")
	flag.IntVar(&given.spot, "spot", 50, "how many more run with rerun, of which every fifth loses its pod")
	flag.IntVar(&given.capacity, "capacity", 20, "how many run at once")
	flag.IntVar(&given.kills, "kills", 20, "how often the daemon gets kill -9")
	flag.IntVar(&given.quota, "quota", 15, "how many pods the namespace may have")
	flag.Uint64Var(&given.seed, "seed", 1, "decides what happens to which stage, and when")
	flag.Parse()
	if flag.NArg() > 0 || given.stages < 1 || given.capacity < 1 || given.quota < 1 || given.spot < 0 || given.kills < 0 || given.kills > given.stages/2 {
		fmt.Fprintln(os.Stderr, "soak: it takes only flags; -stages, -capacity and -quota must be at least 1, -spot at least 0, and -kills from 0 to half of -stages")
		os.Exit(2)
	}
	code := dronetest.Main("soak", func(t dronetest.T) {
		h := harness.New(t, harness.RenewedToken())
		s := &soak{settings: given, t: t, h: h, witness: h.Witness(), outcomes: map[string]int{}}
		s.run()
	})
	fmt.Printf("%s, with -seed %d\n", map[int]string{0: "passed", 1: "FAILED"}[code], given.seed)
	os.Exit(code)
}

func (s *soak) run() {
	s.h.Quota("soak", fmt.Sprint("pods: ", s.quota))
	s.upgrade(func(released *harness.Daemon) { released.Stop() })
	s.daemon.Stop()
	s.upgrade(func(released *harness.Daemon) { released.Kill() })
	upgrades := maps.Clone(s.outcomes)
	s.drive(warmUp())
	before := s.idleUse()
	s.outcomes = upgrades

	began, random, spotKills := time.Now(), rand.New(rand.NewPCG(s.seed, 0)), s.kills*s.spot/s.stages
	s.drive(onSpotNodes(drawStages(random, s.spot, spotKills)))
	s.drive(drawStages(random, s.stages, s.kills))
	fmt.Printf("%d stages in %v, at capacity %d, with a quota of %d pods and %d kills of the daemon\n",
		s.stages+s.spot, time.Since(began).Round(time.Second), s.capacity, s.quota, s.kills+spotKills)
	for _, outcome := range slices.Sorted(maps.Keys(s.outcomes)) {
		fmt.Printf("%5d  %s\n", s.outcomes[outcome], outcome)
	}
	s.checkNoStepRanTwice()
	s.checkNoLeak(before)
}

// upgrade hands running stages from the last release to a new daemon.
func (s *soak) upgrade(end func(released *harness.Daemon)) {
	released := s.h.ReleasedDaemon("DRONE_RESOURCE_REQUEST_CPU=10", "DRONE_ENGINE_LEASE="+lease.String(), "DRONE_RUNNER_DRAIN_TIMEOUT=1s")
	var stages []*stage
	for range min(5, s.quota) {
		stages = append(stages, &stage{fate: upgraded})
		s.push(stages[len(stages)-1])
	}
	for _, st := range stages {
		s.witness.Wait(effect(st.build.Number, "first"))
	}
	end(released)
	s.startDaemon()
	for _, st := range stages {
		st.letEnd()
		st.build.Wait()
		s.judge(st, st.build.Stage())
	}
	s.h.WaitClean()
}

func (s *soak) startDaemon() {
	s.daemon = s.h.Daemon(fmt.Sprint("DRONE_RUNNER_CAPACITY=", s.capacity), "DRONE_RESOURCE_REQUEST_CPU=10",
		"DRONE_ENGINE_LEASE="+lease.String(), "DRONE_PRUNE_INTERVAL="+(lease/2).String())
}

// drive keeps the daemon full until all stages have ended.
func (s *soak) drive(waiting []*stage) {
	for running := []*stage(nil); len(waiting)+len(running) > 0; time.Sleep(tick) {
		for len(waiting) > 0 && len(running) < s.capacity+queued {
			s.push(waiting[0])
			waiting, running = waiting[1:], append(running, waiting[0])
		}
		var unfinished []*stage
		for _, st := range running {
			done := s.advance(st)
			if !done {
				unfinished = append(unfinished, st)
			}
		}
		running = unfinished
		if !s.daemon.Running() {
			s.t.Fatalf("the daemon has exited by itself")
		}
	}
	s.h.WaitClean()
}
