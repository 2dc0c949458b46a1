package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// work is a step that holds a known amount of memory for a known time.
type work struct {
	name         string
	mib, seconds int64
}

// workload is a pipeline whose use is known: heavy early steps, and a long light tail.
type workload struct {
	name string
	// serviceMiB, if not 0, is held by a service throughout.
	serviceMiB int64
	// Each phase waits for the one before, and its steps run together.
	phases [][]work
}

func workloads() []workload {
	return []workload{
		{"backend", 40, [][]work{{{"compile", 280, 4}}, {{"test", 220, 4}}, {{"package", 160, 3}}, {{"rollout", 40, 40}}}},
		{"frontend", 0, [][]work{{{"install", 180, 3}}, {{"bundle", 260, 4}}, {{"lint", 160, 3}}, {{"browser-tests", 80, 40}}}},
		{"library", 0, [][]work{{{"build", 240, 4}}, {{"unit", 130, 4}, {"race", 150, 4}}, {{"docs", 120, 2}}, {{"soak", 80, 35}}}},
	}
}

// byteSeconds is the memory-time that the steps use.
func (w workload) byteSeconds() (sum float64) {
	for _, phase := range w.phases {
		var longest int64
		for _, step := range phase {
			sum += step.held()
			longest = max(longest, step.seconds)
		}
		sum += work{mib: w.serviceMiB, seconds: longest}.held()
	}
	return sum
}

func (w work) held() float64 {
	return quantity.Amounts{Memory: w.mib * quantity.MiB}.For(time.Duration(w.seconds) * time.Second).ByteSeconds
}

// yaml returns the pipeline, which writes no request.
func (w workload) yaml(placement string) string {
	entry := func(step work, after []string) string {
		// dd keeps its buffer while the pipe is full. More than a pipe's worth shows that it was
		// not killed. To read it all would take time, and so use more than the known amount.
		command := fmt.Sprintf("dd if=/dev/zero bs=%dM count=1 2>/dev/null | (head -c1 >/dev/null; sleep %d; head -c200000 | wc -c) | grep -x 200000", step.mib, step.seconds)
		return fmt.Sprintf("- {name: %s, image: alpine, pull: if-not-exists, commands: [%q], depends_on: [%s]}\n", step.name, command, strings.Join(after, ", "))
	}
	text := "kind: pipeline\ntype: kubernetes\nname: " + w.name + "\nclone: {disable: true}\n" + placement
	if w.serviceMiB > 0 {
		text += "services:\n" + entry(work{"database", w.serviceMiB, 3600}, nil)
	}
	text += "steps:\n"
	var before []string
	for _, phase := range w.phases {
		after := before
		before = nil
		for _, step := range phase {
			text, before = text+entry(step, after), append(before, step.name)
		}
	}
	return text
}
