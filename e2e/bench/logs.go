package main

import (
	"flag"
	"fmt"
	"strings"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/prometheus/procfs"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

var loudSteps = flag.Int("log-steps", 200, "how many steps print at once in the scenario logs, in stages of 10")

const (
	stepsInLoudStage = 10
	// 6 MiB in lines of 128 bytes stay below the size at which the kubelet rotates a log.
	loudLines   = 6 << 13
	loudPadding = 120
	// loudTimeout is for all steps to start and print, or to be uploaded.
	loudTimeout = 15 * time.Minute
)

// logs has every step print 6 MiB and then wait, so that the daemon holds all logs at
// once. Then it kills the daemon. A successor reads them all again, and uploads them.
func (b *bench) logs(r runner) {
	stages := max(*loudSteps/stepsInLoudStage, 1)
	witness := b.h.Witness()
	start, end := witness.Hold("start"), witness.Hold("end")
	printLines := fmt.Sprintf(`seq 1000001 %d | sed 's/$/%s/'`, 1000000+loudLines, strings.Repeat("x", loudPadding))
	body := "steps:\n- {name: first, image: alpine, commands: [echo]}\n"
	for step := range stepsInLoudStage {
		body += fmt.Sprintf("- {name: loud-%d, image: alpine, depends_on: [first], commands: [%q, %q, %q]}\n", step, witness.Command("start"), printLines, witness.Command("end"))
	}
	label := fmt.Sprintf("%d steps that each print 6 MiB: ", stages*stepsInLoudStage)

	daemon, builds := b.daemon(r, stages), b.push(stages, body)
	b.awaitLoud(builds, "to run", func(build *dronetest.Build, step *drone.Step) bool { return step.Status == drone.StatusRunning })
	start()
	b.awaitPrinted(builds, time.Time{})
	b.results.add(figure{label: label + "the daemon's peak memory", unit: "MiB"}, r.column, b.peakMemory(daemon))

	daemon.Kill()
	killed, successor := time.Now(), b.daemon(r, stages)
	b.awaitPrinted(builds, killed)
	end()
	b.awaitLoud(builds, "to pass", func(_ *dronetest.Build, step *drone.Step) bool { return step.Status == drone.StatusPassing })
	for _, build := range builds {
		b.h.Expect(build, "success")
	}
	b.results.add(figure{label: label + "the peak memory of a successor that reads and uploads them all", unit: "MiB"}, r.column, b.peakMemory(successor))
	for _, build := range builds {
		for step := range stepsInLoudStage {
			b.expectLast5MiB(build, fmt.Sprint("loud-", step))
		}
	}
	b.settle()
	successor.Stop()
}

func (b *bench) awaitLoud(builds []*dronetest.Build, what string, done func(*dronetest.Build, *drone.Step) bool) {
	for _, build := range builds {
		for step := range stepsInLoudStage {
			dronetest.Within(b.t, loudTimeout, fmt.Sprintf("step %d of build %d %s", step, build.Number, what), func() bool {
				steps := build.Stage().Steps
				return len(steps) > step+1 && done(build, steps[step+1])
			})
		}
	}
	b.t.Logf("all steps have come %s", what)
}

// awaitPrinted waits until each step's last line has reached the server since a time.
func (b *bench) awaitPrinted(builds []*dronetest.Build, since time.Time) {
	b.awaitLoud(builds, "to print all", func(build *dronetest.Build, step *drone.Step) bool {
		live := build.Live(step.Name)
		for _, line := range live[max(len(live)-5, 0):] {
			if line.At.After(since) && line.Text+"\n" == loudLine(loudLines) {
				return true
			}
		}
		return false
	})
}

func loudLine(number int) string {
	return fmt.Sprint(1000000+number, strings.Repeat("x", loudPadding), "\n")
}

func (b *bench) expectLast5MiB(build *dronetest.Build, step string) {
	log := build.Log(step)
	printed := harness.Printed(log)
	var want strings.Builder
	for number := loudLines - strings.Count(printed, "\n") + 1; number <= loudLines; number++ {
		want.WriteString(loudLine(number))
	}
	if printed != want.String() || len(log) < 5<<20-1024 {
		b.t.Errorf("step %s of build %d has %d bytes, and not its last 5 MiB:\n%s", step, build.Number, len(log), dronetest.Excerpt(log, 6))
	}
}

// peakMemory returns the most that has been resident, in MiB.
func (b *bench) peakMemory(daemon *harness.Daemon) float64 {
	process, err := procfs.NewProc(daemon.PID())
	b.must(err)
	status, err := process.NewStatus()
	b.must(err)
	return float64(status.VmHWM) / (1 << 20)
}
