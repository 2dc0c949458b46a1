package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// timing is one run of exec. Times count from the start of its process.
type timing struct {
	lines []timedLine
	exit  time.Duration
}

type timedLine struct {
	text string
	at   time.Duration
}

// exec runs a pipeline, which must pass and print each of the marks, with the flags that both runners know.
func (b *bench) exec(r runner, body string, marks int, env ...string) (run timing) {
	ctx, cancel := context.WithTimeout(context.Background(), dronetest.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, r.binary, "exec", "--kubeconfig", b.h.Kubeconfig(r.role), "--namespace", b.h.Namespace,
		b.h.WriteFile("pipeline.yml", harness.Pipeline(body)))
	cmd.Env = slices.Concat([]string{"DRONE_ENGINE_START=" + os.Getenv("DRONE_ENGINE_START")}, b.h.Variables(), env)
	output, err := cmd.StdoutPipe()
	b.must(err)
	cmd.Stderr = cmd.Stdout
	dronetest.DieWithParent(cmd)

	began := time.Now()
	b.must(cmd.Start())
	var all strings.Builder
	for lines := bufio.NewScanner(output); lines.Scan(); {
		run.lines = append(run.lines, timedLine{lines.Text(), time.Since(began)})
		all.WriteString(lines.Text() + "\n")
	}
	err = cmd.Wait()
	run.exit = time.Since(began)
	for step := 1; step <= marks && err == nil; step++ {
		if len(run.of(step)) == 0 {
			err = fmt.Errorf("step %d printed nothing", step)
		}
	}
	if err != nil {
		b.t.Fatalf("%s: %v\n%s", cmd, err, dronetest.Excerpt(all.String(), 60))
	}
	b.settle()
	return run
}

// mark is in each line of a trivial step, the echo of its command included.
func mark(step int) string { return fmt.Sprintf("mark-%02d", step) }

// of returns the moments at which a step's lines came.
func (t timing) of(step int) (moments []time.Duration) {
	for _, line := range t.lines {
		if strings.Contains(line.text, mark(step)) {
			moments = append(moments, line.at)
		}
	}
	return moments
}

// gap is the median time from a step's last line to the next step's first.
func (t timing) gap(steps int) (seconds float64) {
	var gaps samples
	for step := 1; step < steps; step++ {
		before := t.of(step)
		gaps = append(gaps, (t.of(step + 1)[0] - before[len(before)-1]).Seconds())
	}
	return gaps.median()
}
