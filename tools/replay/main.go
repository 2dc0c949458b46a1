// Replay runs a trace of tasks' peak memory through the runner's learner and two
// other rules, and scores them. docs/performance.md describes the file and the method.
package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

const usage = `Usage: scripts/replay FILE.csv

Replays recorded runs through the runner's learner, beside the requests that were
configured and the rule of Kubernetes' VPA. The file is plain CSV with a row for each
run, and the columns task and peak_memory_bytes. It may have workflow, order,
seconds, request_memory_bytes and start_unix. docs/performance.md has the method.
`

func main() { os.Exit(replay(os.Args[1:], os.Stdout, os.Stderr)) }

func replay(args []string, stdout, stderr io.Writer) (code int) {
	switch {
	case len(args) != 1:
		return finish(stderr, usage, 2)
	case args[0] == "-h", args[0] == "--help":
		return finish(stdout, usage, 0)
	}
	scores, err := report(args[0])
	if err != nil {
		return finish(stderr, fmt.Sprintf("error: %s: %v\n", args[0], err), 1)
	}
	return finish(stdout, scores, 0)
}

// finish prints the output and returns the exit code, which is 1 if it cannot print.
func finish(to io.Writer, output string, code int) int {
	if _, err := io.WriteString(to, output); err != nil {
		return 1
	}
	return code
}

func report(path string) (string, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return "", errors.Unwrap(err) // the caller names the file
	}
	tasks, err := readTrace(data)
	if err != nil {
		return "", err
	}
	ours := scoreOf(tasks, newLearner)
	if ours.later.runs == 0 {
		return "", fmt.Errorf("no task has more than %d runs, so there is none to score", unscored)
	}
	var out strings.Builder
	fmt.Fprintf(&out, "tasks: %d, scored runs: %d\n\n", len(tasks), ours.later.runs)
	out.WriteString(text.Table("", [][]string{
		{"rule", "over", "ratio", "over in runs 2 to 5"},
		scoreOf(tasks, newConfigured).row("as configured", ours.later.runs),
		scoreOf(tasks, newVPA).row("VPA", ours.later.runs),
		ours.row("this runner", ours.later.runs),
	}))
	fmt.Fprintf(&out, "\nover=%s ratio=%s\n", ours.later.share(), ours.ratio())
	return out.String(), nil
}
