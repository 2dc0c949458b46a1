//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// refuseLogs answers as the API server does for a node that has no certificate yet.
func refuseLogs(api *harness.APIProxy, container string, refusing func() bool) {
	api.On("log pods", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Get("container") == container && refusing() {
			harness.Refuse(w, http.StatusInternalServerError, "", "remote error: tls: internal error")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// numberedLines is a command that prints lines of 100 bytes, each beginning with its number.
func numberedLines(first, last int) string {
	return fmt.Sprintf(`awk 'BEGIN { for (n = %d; n <= %d; n++) print sprintf("%%07d %s", n) }'`, first, last, strings.Repeat("x", 91))
}

// skipsIn checks that the numberedLines of a log rise, counts the places where some are missing, and gives the last.
// It passes over the halves of lines that a cut or a rotation leaves.
func skipsIn(t *testing.T, log string) (skips, last int) {
	t.Helper()
	for line := range strings.Lines(harness.Printed(log)) {
		number, err := strconv.Atoi(line[:min(7, len(line))])
		switch {
		case err != nil || len(line) != 100:
			continue
		case number <= last:
			t.Fatalf("line %d follows line %d", number, last)
		case last > 0 && number > last+1:
			skips++
		}
		last = number
	}
	return skips, last
}

func TestStreamsThatKeepDroppingLoseAndDoubleNoLine(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	api := h.APIProxy(harness.FullRole())
	h.Daemon(api.Env)
	witness := h.Witness()
	const rounds = 4
	var commands []string
	var releases []func()
	for round := range rounds {
		name := fmt.Sprint("round", round)
		releases = append(releases, witness.Hold(name))
		commands = append(commands, fmt.Sprintf("seq %d %d; %s", round*500+1, round*500+500, witness.Command(name)))
	}
	build := h.Build(fmt.Sprintf(`
steps:
- {name: script, image: alpine, commands: ["%[1]s"]}
- {name: plugin, image: alpine, command: [sh, -c, "%[1]s"], depends_on: []}
- {name: last, image: alpine, command: [echo, done], depends_on: [script, plugin]}
`, strings.Join(commands, "; ")))

	for round, release := range releases {
		awaitLine(h, build, "script", strconv.Itoa(round*500+500))
		awaitLine(h, build, "plugin", strconv.Itoa(round*500+500))
		h.Until("the logs to be followed", func() bool { return api.Cut("log pods") > 0 })
		if round%2 == 1 {
			h.Until("the pods to be watched", func() bool { return api.Cut("watch pods") > 0 })
		}
		release()
	}

	h.Expect(build, "success")
	expectCountTo(t, h, build.Log("script"), rounds*500)
	expectCountTo(t, h, build.Log("plugin"), rounds*500)
}

func TestABuildOutlastsANodeThatRefusesLogRequestsForAMinute(t *testing.T) {
	t.Parallel()
	h := harness.New(t, harness.Patient())
	api := h.APIProxy(harness.FullRole())
	refuseLogs(api, "count", func() bool { return time.Since(api.Requests("log pods")[0].At) < time.Minute })
	h.Daemon(api.Env)
	const pipeline = "steps: [{name: count, image: alpine, commands: [seq 100]}, {name: next, image: alpine, commands: [echo next]}]"
	build, cancelled := h.Build(pipeline), h.Build(pipeline)

	expectCancellable(t, h, cancelled, "count", "waiting for this step's log")
	h.Contains(harness.Notes(cancelled.Log("count")), "gap: the end of this log may be missing", "tls: internal error")
	h.Expect(build, "success")
	expectCountTo(t, h, build.Log("count"), 100)
}

func TestARotationLosesNothingOfAFollowedLogAndLeavesAMarkedGapInADroppedOne(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	api := h.APIProxy(harness.FullRole())
	var refusing atomic.Bool
	refuseLogs(api, "dropped", refusing.Load)
	catchUp := holdBackLog(api, "followed")
	h.Daemon(api.Env)
	witness := h.Witness()
	flood, finish := witness.Hold("flood"), witness.Hold("finish")
	// With the runtime's stamps, these lines make a file of more than the kubelet's 10 MiB.
	commands := fmt.Sprintf("[%q, %q, %q, %q, %q]",
		numberedLines(1, 10), witness.Command("flood"), numberedLines(11, 80_000), witness.Command("finish"), numberedLines(80_001, 80_010))
	build := h.Build(`
steps:
- {name: followed, image: alpine, commands: ` + commands + `}
- {name: dropped, image: alpine, commands: ` + commands + `}
- {name: last, image: alpine, commands: [echo done], depends_on: [followed, dropped]}
`)
	build.WaitLive("followed", "0000010")
	build.WaitLive("dropped", "0000010")

	refusing.Store(true)
	api.Cut("log pods")
	build.WaitLive("dropped", "waiting for this step's log")
	flood()
	awaitRotation(h, h.Pod(build), "followed")
	awaitRotation(h, h.Pod(build), "dropped")
	finish()
	refusing.Store(false)
	h.WaitPod(build, "to show the followed step's end", hasEnded("followed"))
	time.AfterFunc(500*time.Millisecond, catchUp) // a busy node's pause

	h.Expect(build, "success")
	for step, want := range map[string]int{"followed": 0, "dropped": 1} {
		if skips, last := skipsIn(t, build.Log(step)); skips != want || last != 80_010 {
			t.Errorf("the %s log lacks lines in %d places and ends at %d, want %d and 80010", step, skips, last, want)
		}
	}
	h.Contains(harness.Notes(build.Log("dropped")), "gap: the node rotated this log")
}

// The kubelet cannot be made to rotate in that moment, so the proxy answers as it then does.
func TestARotationAfterTheLastLineIsMarked(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	api := h.APIProxy(harness.FullRole())
	api.On("log pods", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if query := r.URL.Query(); query.Get("container") != "rotated" || query.Get("follow") == "true" {
			next.ServeHTTP(w, r)
		}
	})
	h.Daemon(api.Env)
	witness := h.Witness()
	finish := witness.Hold("finish")
	step := `image: alpine, command: [sh, -c, "echo counted; ` + witness.Command("finish") + `"]`
	build := h.Build("steps: [{name: rotated, " + step + "}, {name: whole, " + step + "}]")
	build.WaitLive("rotated", "counted")

	finish()

	h.Expect(build, "success")
	h.HasLines(build.Log("rotated"), "counted", "[runner] gap: the node rotated this log before it was read, so its end may be missing")
	h.Lacks(build.Log("whole"), "gap:")
}

// holdBackLog stalls each request for a container's log after its first MiB, until catchUp.
func holdBackLog(api *harness.APIProxy, container string) (catchUp func()) {
	released := make(chan struct{})
	api.On("log pods", func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Get("container") == container {
			w = &stallingWriter{ResponseWriter: w, left: 1 << 20, released: released, cut: r.Context().Done()}
		}
		next.ServeHTTP(w, r)
	})
	return func() { close(released) }
}

type stallingWriter struct {
	http.ResponseWriter
	left          int
	released, cut <-chan struct{}
}

func (w *stallingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *stallingWriter) Write(p []byte) (int, error) {
	w.left -= len(p)
	if w.left < 0 {
		select {
		case <-w.released:
		case <-w.cut:
		}
	}
	return w.ResponseWriter.Write(p)
}

// awaitRotation waits until the kubelet's log no longer begins with the launcher's opening line.
// A new file may begin with one of the launcher's reports, which have the same mark.
func awaitRotation(h *harness.Harness, pod *corev1.Pod, container string) {
	h.Until("the kubelet to rotate the log of "+container, func() bool {
		options := &corev1.PodLogOptions{Container: container, LimitBytes: new(int64(200))}
		head, err := h.Core.Pods(pod.Namespace).GetLogs(pod.Name, options).DoRaw(context.Background())
		return err == nil && !bytes.Contains(head, []byte(" begins\n"))
	})
}

func expectCutTo5MB(t *testing.T, h *harness.Harness, log string) {
	t.Helper()
	first, _, _ := strings.Cut(log, "\n")
	h.Contains(first, "[runner] ", "cut")
	if len(log) < 5_000_000 || len(log) > 5<<20+len(first)+1 {
		t.Errorf("the stored log has %d bytes, want the last 5 MB:\n%s", len(log), dronetest.Excerpt(log, 5))
	}
}

func TestAHugeOrBrokenLogEndsProperlyAndKeepsItsLast5MB(t *testing.T) {
	// Passing 100 MB on takes the CPU of the runtime, the kubelet and the runner, which no request reserves.
	h := harness.New(t, harness.Alone())
	h.Daemon()
	build := h.Build(fmt.Sprintf(`
steps:
- {name: lines, image: alpine, commands: [%q]}
- {name: line, image: alpine, commands: ['head -c 10000000 /dev/zero | tr "\0" x; echo end']}
- {name: bytes, image: alpine, commands: ['printf "before \377\376 after\n"']}
`, numberedLines(1, 1_000_000)))

	h.Expect(build, "success")
	lines := build.Log("lines")
	expectCutTo5MB(t, h, lines)
	skips, last := skipsIn(t, lines)
	if skips > 0 {
		h.Contains(harness.Notes(lines), "gap:")
	}
	// A rotation after the step's last line, before the launcher's or after it, leaves nothing to ask for.
	if last != 1_000_000 {
		_, rest, _ := strings.Cut(lines, fmt.Sprintf("\n%07d ", last))
		h.Contains(harness.Notes(rest), "gap: the node rotated this log before it was read")
	}
	expectCutTo5MB(t, h, build.Log("line"))
	h.Contains(harness.Printed(build.Log("line")), "xxxend\n")
	if log := harness.Printed(build.Log("bytes")); !utf8.ValidString(log) || !strings.HasPrefix(log, "before \uFFFD") || !strings.HasSuffix(log, " after\n") {
		t.Errorf("got %q, want the text around a replacement character", log)
	}
}

func TestAContainerThatNeverFallsSilentHoldsUpNoStage(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Daemon()
	const chatter = `image: alpine, commands: ["while sleep 0.02; do echo chatter; done"]`
	build := h.Build("services: [{name: service, " + chatter + "}]\nsteps: [{name: step, " + chatter + "}]")
	build.WaitLive("service", "chatter")
	build.WaitLive("step", "chatter")

	build.Cancel()

	for _, name := range []string{"service", "step"} {
		h.HasLines(build.Log(name), "chatter")
		h.Lacks(harness.Notes(build.Log(name)), "cannot wait for the rest")
	}
}
