package main

import (
	"fmt"
	"strings"
)

const unmeasured = "DRONE_ENGINE_MEASURE=false"

// idleFor prints the nanoseconds of CPU that its container uses while it sleeps.
const idleFor = `used() { cat /sys/fs/cgroup/cpuacct/cpuacct.usage 2>/dev/null || awk '/usage_usec/ {print $2 "000"}' /sys/fs/cgroup/cpu.stat; }; ` +
	`before=$(used); sleep %d; echo "%s used $(($(used) - before))"`

// sampling takes what steps that only sleep use with measuring, less what they use without.
func (b *bench) sampling(r runner) {
	const seconds = 60
	steps := []struct{ label, image, first string }{
		{"under busybox", "alpine", "true"},
		{"under bash", "lab/bash", "true"},
		{"under dash", "debian", "true"},
		{"that has written to a workspace of 20,000 files", "alpine", "dd if=/dev/zero of=written bs=1M count=20"},
	}
	body := "steps:\n- {name: fill, image: alpine, commands: ['seq 20000 | xargs touch']}\n"
	for i, step := range steps {
		body += fmt.Sprintf("- {name: step-%d, image: %s, depends_on: [fill], commands: [%q, %q]}\n", i+1, step.image, step.first, fmt.Sprintf(idleFor, seconds, mark(i+1)))
	}
	with, without := b.exec(r, body, len(steps)), b.exec(r, body, len(steps), unmeasured)
	for i, step := range steps {
		cores := (b.usedBy(with, i+1) - b.usedBy(without, i+1)) / 1e9 / seconds
		b.results.add(figure{label: "measuring a step " + step.label, unit: "% of a core"}, r.column, 100*cores)
	}
}

func (b *bench) usedBy(run timing, step int) (nanoseconds float64) {
	for _, line := range run.lines {
		_, figure, _ := strings.Cut(line.text, mark(step)+" used ")
		if _, err := fmt.Sscan(figure, &nanoseconds); err == nil {
			return nanoseconds
		}
	}
	b.t.Fatalf("step %d has not said what it used", step)
	return 0
}

func (b *bench) measuredChain(r runner) {
	const steps = 20
	body := "steps:\n" + trivialSteps(1, steps, "")
	with, without := b.exec(r, body, steps).gap(steps), b.exec(r, body, steps, unmeasured).gap(steps)
	b.results.add(figure{label: "from step to step, with measuring", unit: "ms"}, r.column, 1000*with)
	b.results.add(figure{label: "from step to step, without measuring", unit: "ms"}, r.column, 1000*without)
}
