package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// work is a step that holds a known amount of memory for a known time.
type work struct {
	name         string
	mib, seconds int64
}

// workload is a pipeline whose use is known.
type workload struct {
	name string
	// serviceMiB, if not 0, is held by a service throughout.
	serviceMiB int64
	// Each phase waits for the one before, and its steps run together.
	phases                    [][]work
	forPullRequests, isCached bool
}

func workloads() []workload {
	return []workload{
		{name: "backend", serviceMiB: 40, phases: [][]work{{{"compile", 210, 12}}, {{"test", 160, 12}}, {{"package", 90, 10}}}},
		{name: "frontend", phases: [][]work{{{"install", 150, 10}}, {{"bundle", 250, 12}}, {{"browser-tests", 120, 12}}}},
		{name: "library", isCached: true, phases: [][]work{{{"build", 120, 16}}, {{"docs", 100, 16}}}},
		{name: "review", forPullRequests: true, phases: [][]work{{{"unit", 110, 16}, {"race", 130, 16}}, {{"coverage", 140, 16}}}},
		{name: "lint", forPullRequests: true, phases: [][]work{{{"lint", 240, 30}}}},
	}
}

const (
	// buildsEach is how many builds each pipeline has, and the queue stands still after the first half.
	buildsEach = 12
	// inFlightEach is how many builds the fleet has under way, for each of its pipelines.
	inFlightEach = 2
	// These say how many times its usual memory a build needs.
	lightest, heaviest                 = 0.8, 1.2
	heavyFactor, coldFactor, tagFactor = 3, 3, 2
)

// fleetBuild is one build of a workload.
type fleetBuild struct {
	workload
	// number counts the pipeline's builds from 1.
	number int
	factor float64
	isTag  bool
}

// fleetBuilds gives the same builds each time, with the pipelines taking turns.
func fleetBuilds() (builds []fleetBuild) {
	random := rand.New(rand.NewPCG(1, 1))
	var ordinary []int
	for number := 1; number <= buildsEach; number++ {
		for i, w := range workloads() {
			build := fleetBuild{workload: w, number: number, factor: lightest + (heaviest-lightest)*random.Float64()}
			switch {
			case i == 0 && number == buildsEach:
				build.isTag, build.factor = true, tagFactor
			case !build.beginsCold():
				ordinary = append(ordinary, len(builds))
			}
			builds = append(builds, build)
		}
	}
	for _, i := range random.Perm(len(ordinary))[:len(builds)/10] {
		builds[ordinary[i]].factor = heavyFactor
	}
	return builds
}

// beginsCold reports whether the build is one of the first after the fleet's start or its standstill, when there is no claim.
func (b fleetBuild) beginsCold() bool {
	return b.isCached && (b.number-1)%(buildsEach/2) < inFlightEach
}

// whenCold gives the build as it runs with an empty cache.
func (b fleetBuild) whenCold() fleetBuild {
	b.factor = coldFactor
	return b
}

func (b fleetBuild) mib(step work) int64 { return int64(float64(step.mib) * b.factor) }

// memory gives the most that the build holds at once, in bytes, and its memory-time, in byte-seconds.
func (b fleetBuild) memory() (peak int64, used float64) {
	held := func(mib, seconds int64) float64 {
		return quantity.Amounts{Memory: mib * quantity.MiB}.For(time.Duration(seconds) * time.Second).ByteSeconds
	}
	for _, phase := range b.phases {
		together, longest := b.serviceMiB, int64(0)
		for _, step := range phase {
			together, longest, used = together+b.mib(step), max(longest, step.seconds), used+held(b.mib(step), step.seconds)
		}
		peak, used = max(peak, together*quantity.MiB), used+held(b.serviceMiB, longest)
	}
	return peak, used
}

func (b fleetBuild) options() []dronetest.PushOption {
	switch {
	case b.isTag:
		return []dronetest.PushOption{dronetest.Tag("v1.0.0")}
	case b.forPullRequests:
		return []dronetest.PushOption{dronetest.PullRequest(dronetest.Slug)}
	}
	return nil
}

// hold takes all its memory at once, which gives a pod no time to grow. dd keeps its buffer while the pipe is full.
// More than a pipe's worth shows that it was not killed. To read it all would take time, and so use more than the known amount.
func hold(mib string, seconds int64) string {
	return fmt.Sprintf("dd if=/dev/zero bs=%sM count=1 2>/dev/null | (head -c1 >/dev/null; sleep %d; head -c200000 | wc -c) | grep -x 200000", mib, seconds)
}

// foundCold is the line of a step that finds its cache empty.
const foundCold = "the-cache-is-empty"

// command makes a cached pipeline's need depend on the cache that the build really gets. A runner that
// keeps none would always be cold, so it is given a warm one wherever another runner is likely to have it.
func (b fleetBuild) command(step work, isLast, keepsCaches bool) string {
	usual := fmt.Sprint(b.mib(step))
	if !b.isCached {
		return hold(usual, step.seconds)
	}
	command := fmt.Sprintf("mib=%s; [ -e /cache/warm ] || { mib=%d; echo %s; }; %s", usual, b.whenCold().mib(step), foundCold, hold(`"$mib"`, step.seconds))
	if !keepsCaches && !b.beginsCold() {
		command = "touch /cache/warm; " + command
	}
	if isLast {
		command += " && touch /cache/warm"
	}
	return command
}

// yaml returns the pipeline, which writes no request.
func (b fleetBuild) yaml(keepsCaches bool) string {
	text, mounts := "kind: pipeline\ntype: kubernetes\nname: "+b.name+"\nclone: {disable: true}\n", ""
	if b.isCached {
		volume := map[bool]string{true: "cache", false: "temp"}[keepsCaches]
		text, mounts = text+"volumes: [{name: cache, "+volume+": {}}]\n", "{name: cache, path: /cache}"
	}
	entry := func(name, command string, after []string) string {
		return fmt.Sprintf("- {name: %s, image: alpine, pull: if-not-exists, commands: [%q], depends_on: [%s], volumes: [%s]}\n", name, command, strings.Join(after, ", "), mounts)
	}
	if b.serviceMiB > 0 {
		text += "services:\n" + entry("database", hold(fmt.Sprint(b.serviceMiB), 3600), nil)
	}
	text += "steps:\n"
	var before []string
	for i, phase := range b.phases {
		after := before
		before = nil
		for _, step := range phase {
			text, before = text+entry(step.name, b.command(step, i == len(b.phases)-1, keepsCaches), after), append(before, step.name)
		}
	}
	return text
}

func (w workload) countSteps() (count int) {
	for _, phase := range w.phases {
		count += len(phase)
	}
	if w.serviceMiB > 0 {
		count++
	}
	return count
}
