package main

import (
	"fmt"
	"net/http"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

func trivialStep(number int, image, more string) string {
	return fmt.Sprintf("- {name: step-%d, image: %q, pull: if-not-exists, commands: [echo %s]%s}\n", number, image, mark(number), more)
}

// trivialSteps returns the steps from first to last, each with more keys.
func trivialSteps(first, last int, more string) (yaml string) {
	for number := first; number <= last; number++ {
		yaml += trivialStep(number, "alpine", more)
	}
	return yaml
}

func (b *bench) chain(r runner) {
	body := "steps:\n" + trivialSteps(1, 10, "")
	run := b.exec(r, body, 10)
	b.results.add(figure{label: "10 steps in a row, start to exit", unit: "s", target: 12, containers: 10}, r.column, run.exit.Seconds())
	b.results.add(figure{label: "from one step's end to the next one's first line", unit: "ms", target: 50}, r.column, 1000*run.gap(10))
	if !r.isOld { // the old runner has the old Role in every run
		r.role = harness.OldRole()
		run = b.exec(r, body, 10)
	}
	b.results.add(figure{label: "10 steps in a row under the old Role", unit: "s", target: 2.5, containers: 10}, r.column, run.exit.Seconds())
}

func (b *bench) single(r runner) {
	run := b.exec(r, "steps:\n"+trivialSteps(1, 1, ""), 1)
	b.results.add(figure{label: "1 step", unit: "s", target: 6, containers: 1}, r.column, run.exit.Seconds())
}

func (b *bench) fan(r runner) {
	run := b.exec(r, "steps:\n"+trivialSteps(1, 1, "")+trivialSteps(2, 10, ", depends_on: [step-1]"), 10)
	b.results.add(figure{label: "1 step, then 9 at once", unit: "s", target: 4, containers: 10}, r.column, run.exit.Seconds())
}

func (b *bench) plugins(r runner) {
	body := "steps:\n"
	for number := 1; number <= 10; number++ {
		body += fmt.Sprintf("- {name: step-%d, image: lab/plugin, pull: if-not-exists, settings: {say: %s}}\n", number, mark(number))
	}
	run := b.exec(r, body, 10)
	b.results.add(figure{label: "10 plugin steps in a row", unit: "s", target: 1, containers: 10}, r.column, run.exit.Seconds())
}

const slowPull = 5 * time.Second

func (b *bench) reserveSmallNode() (placement string) {
	placement = b.h.FaultNode(harness.PressureNode)
	b.h.FaultyRegistry(func(w http.ResponseWriter, r *http.Request, registry http.Handler) {
		if r.Method == http.MethodHead { // a pull asks so once, for the image's digest
			time.Sleep(slowPull)
		}
		registry.ServeHTTP(w, r)
	})
	return placement
}

func (b *bench) cold(r runner) {
	quick, slow := b.h.NewImage("library/alpine"), harness.FaultyHost+"/"+b.h.NewImage("library/alpine")
	run := b.exec(r, b.smallNode()+"steps:\n"+trivialStep(1, quick, "")+trivialStep(2, quick, "")+trivialStep(3, slow, ""), 3)
	b.results.add(figure{label: "a cold node and a slow last image: the first line", unit: "s", target: 1}, r.column, run.of(1)[0].Seconds())
	b.results.add(figure{label: "a cold node and a slow last image: the end", unit: "s", target: 1}, r.column, run.exit.Seconds())
}
