package history

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const mib = quantity.MiB

// builder adds stages to a history, one in each period.
type builder struct {
	*Pipeline
	now    time.Time
	period time.Duration
	id     int64
}

func newBuilder() *builder {
	return &builder{Pipeline: New(KeyOf("octocat/hello", "", "", "")), now: time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC), period: time.Minute}
}

// needing gives a run that passed, with a need in MiB.
func needing(memory int64) Step {
	return Step{Name: "test", Image: "golang", Reason: Passed, Run: need.Run{Elapsed: time.Minute, CPU: 500, Memory: memory * mib}}
}

func killedAt(size, measured int64) Step {
	step := needing(measured)
	step.Reason, step.Quality, step.TooSmall = "evicted", need.KilledByNode, size*mib
	return step
}

func (b *builder) stage(steps ...Step) Stage {
	b.now, b.id = b.now.Add(b.period), b.id+1
	stage := Stage{Key: b.Key, ID: b.id, Build: b.id, Ended: b.now, Reason: Passed, Disk: -1, Steps: steps}
	for _, step := range steps {
		if step.Reason != Passed {
			stage.Reason = step.Reason
		}
	}
	return stage
}

func (b *builder) run(times int, steps ...Step) {
	for range times {
		b.Add(b.stage(steps...))
	}
}

// memory is in MiB.
func (b *builder) memory() int64 { return b.Step("test", "golang").Request.Memory / mib }
func (b *builder) cpu() int64    { return b.Step("test", "golang").Request.CPU }

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// randomStage has two steps, with any outcome and now and then an absurd figure.
func (b *builder) randomStage(r *rand.Rand) Stage {
	size := func() int64 {
		return pick(r, -1, 0, r.Int64N(900*mib), r.Int64N(900*mib), r.Int64N(900*mib), r.Int64N(1<<pick(r, 32, 32, 32, 62)))
	}
	b.period = pick(r, time.Minute, time.Hour, time.Hour, 5*dayLength)
	var steps []Step
	for _, name := range []string{"test", pick(r, "lint", "vet")} {
		step := Step{
			Name: name, Image: pick(r, "golang", "golang", "rust", "node", "gcc"), Reason: pick(r, Passed, Passed, Passed, "cancelled", "step_failed"),
			Run: need.Run{Elapsed: time.Duration(r.IntN(100)) * time.Second, CPU: size() >> 18, Memory: size(), CPUAtLeast: r.IntN(3) == 0, Reserved: quantity.Amounts{CPU: 250, Memory: 512 * mib}},
		}
		step.Quality = pick(r, need.Exact, need.Exact, need.Exact, need.Exact, need.Partial)
		if step.Reason != Passed {
			step.Quality = need.CutShort
		}
		if r.IntN(15) == 0 {
			step.Reason, step.Quality, step.TooSmall = "out_of_memory", need.KilledByNode, size()
		}
		steps = append(steps, step)
	}
	stage := b.stage(steps...)
	stage.Disk = size()
	return stage
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	inner := cmp.AllowUnexported(Pipeline{}, needs{}, stepNeeds{})
	if diff := cmp.Diff(want, got, inner, cmpopts.EquateEmpty(), cmpopts.EquateApprox(1e-6, 0)); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
