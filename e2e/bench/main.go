// Bench runs the same pipelines through this runner and another, on one
// cluster, and prints the figures of docs/performance.md. scripts/bench runs it.
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// scenario is one kind of run, which fills some rows.
type scenario struct {
	name, about string
	// every is 1 for each round, 2 for each second one, and so on.
	every int
	// oldToo is true if the old runner can run it, which can leave the pods of cancelled builds behind. Any build of this runner can run every scenario.
	oldToo   bool
	needsLab bool
	// floor, if not zero, is the number of containers of a bare pod to time beside it.
	floor int
	run   func(*bench, runner)
}

func scenarios() []scenario {
	return []scenario{
		{name: "chain", about: "10 steps in a row: in all, from step to step, and under the old Role", every: 1, oldToo: true, floor: 10, run: (*bench).chain},
		{name: "single", about: "1 step", every: 1, oldToo: true, floor: 1, run: (*bench).single},
		{name: "fan", about: "1 step, then 9 at once", every: 1, oldToo: true, floor: 10, run: (*bench).fan},
		{name: "plugins", about: "10 plugin steps in a row", every: 3, oldToo: true, floor: 10, run: (*bench).plugins},
		{name: "cold", about: "a cold node, with a slow image in the last step", every: 2, oldToo: true, needsLab: true, run: (*bench).cold},
		{name: "load", about: "20 stages at once", every: 3, oldToo: true, run: (*bench).load},
		{name: "daemon", about: "the daemon's memory and CPU with 4 and 40 stages", every: 3, run: (*bench).footprint},
		{name: "logs", about: "the daemon's memory with 200 steps that each print 6 MiB, and its successor's", every: 100, run: (*bench).logs},
		{name: "waiting", about: "the CPU of 20 waiting steps", every: 3, run: (*bench).waiting},
		{name: "sampling", about: "the CPU of measuring a running step", every: 3, run: (*bench).sampling},
		{name: "measured", about: "from step to step, with and without measuring", every: 1, run: (*bench).measuredChain},
		{name: "fit", about: "the stages that fit on a node under sum and peak", every: 3, needsLab: true, run: (*bench).fit},
		{name: "fleet", about: "60 builds with no number written and no history, on two small nodes", every: 100, oldToo: true, needsLab: true, run: (*bench).fleet},
		{name: "cache", about: "the second build of a Go project, with the real Go image", every: 1, oldToo: true, needsLab: true, run: (*bench).cache},
		{name: "image", about: "the second build of a two-stage Go image, with plugins/docker", every: 3, oldToo: true, needsLab: true, run: (*bench).image},
		{name: "history", about: "start-up, memory and reports with 0, 1,000 and 10,000 stored pipelines", every: 100, run: (*bench).history},
		{name: "compile", about: "compiling 10, 100 and 500 steps", every: 1, run: (*bench).compile},
	}
}

type bench struct {
	t       dronetest.T
	h       *harness.Harness
	runners []runner
	results results
	// smallNode gives the lines that put a pod on the lab's small node, whose registry is slow.
	smallNode func() string
	storage   func() *harness.Storage
}

func main() {
	rounds := flag.Int("rounds", 3, "how often the quick scenarios run; slow ones run in every second or third round")
	shared := flag.Bool("shared", false, "do not keep the end-to-end tests off the cluster; for trying the benchmark, not for figures")
	flag.Usage = usage
	flag.Parse()
	chosen, err := choose(flag.Args(), *rounds)
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	os.Exit(dronetest.Main("bench", func(t dronetest.T) {
		b := newBench(t, *shared)
		defer func() { fmt.Print(b.results.table()) }() // also what a failed run has so far
		for round := range *rounds {
			b.round(round, chosen)
		}
	}))
}

func usage() {
	fmt.Fprintf(os.Stderr, "Usage: [%s=COMMIT|PROGRAM] scripts/bench [FLAGS] [SCENARIO...]\n\n", otherVariable)
	for _, s := range scenarios() {
		fmt.Fprintf(os.Stderr, "  %-8s %s\n", s.name, s.about)
	}
	fmt.Fprintln(os.Stderr)
	flag.PrintDefaults()
}

func choose(names []string, rounds int) ([]scenario, error) {
	if rounds < 1 {
		return nil, fmt.Errorf("-rounds is %d, and must be at least 1", rounds)
	}
	for _, name := range names {
		if !slices.ContainsFunc(scenarios(), func(s scenario) bool { return s.name == name }) {
			return nil, fmt.Errorf("there is no scenario %q; -h lists them, and flags go first", name)
		}
	}
	return slices.DeleteFunc(scenarios(), func(s scenario) bool { return len(names) > 0 && !slices.Contains(names, s.name) }), nil
}

func newBench(t dronetest.T, shared bool) *bench {
	var options []harness.Option
	if !shared {
		options = append(options, harness.Alone())
	}
	b := &bench{t: t, h: harness.New(t, options...)}
	var err error
	b.runners, err = findRunners()
	b.must(err)
	b.results.besideOldRunner = b.runners[len(b.runners)-1].isOld
	b.h.MayRemain("pod/*") // the other runner need not keep secrets out of its pods; settle sees that they go
	b.smallNode, b.storage = sync.OnceValue(b.reserveSmallNode), sync.OnceValue(b.h.Storage)
	return b
}

// round lets the runners take turns at going first.
func (b *bench) round(round int, chosen []scenario) {
	for _, s := range chosen {
		if round%s.every != 0 {
			continue
		}
		if s.needsLab && os.Getenv("LAB_SCRIPT") == "" {
			b.t.Logf("%s needs the cluster of scripts/lab, and is left out", s.name)
			continue
		}
		b.t.Logf("round %d: %s", round+1, s.name)
		runners := slices.DeleteFunc(slices.Clone(b.runners), func(r runner) bool { return r.isOld && !s.oldToo })
		if round/s.every%2 == 1 {
			slices.Reverse(runners)
		}
		for _, r := range runners {
			b.h.Binary = r.binary
			s.run(b, r)
		}
		if s.floor > 0 {
			b.results.addFloor(s.floor, b.barePod(slices.Repeat([]string{"alpine"}, s.floor)...).Seconds())
		}
	}
}

func (b *bench) must(err error) {
	if err != nil {
		b.t.Fatalf("%v", err)
	}
}
