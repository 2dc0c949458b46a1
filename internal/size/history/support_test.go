package history

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

const mib = quantity.MiB

// builder adds stages to a history, one in each period.
type builder struct {
	*Pipeline
	now    time.Time
	period time.Duration
	id     int64
	// class is that of the next stages and queries.
	class Class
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
	stage := Stage{Key: b.Key, Class: b.class, ID: b.id, Build: b.id, Ended: b.now, Reason: Passed, Disk: -1, Steps: steps}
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

// as runs stages of a class.
func (b *builder) as(class Class, times int, steps ...Step) {
	b.class = class
	b.run(times, steps...)
	b.class = Class{}
}

func query(class Class, isRepeatable bool, steps ...Step) Query {
	q := Query{Class: class}
	for _, step := range steps {
		q.Steps, q.Declared = append(q.Steps, QueryStep{StepID: step.id(), Repeatable: isRepeatable}), append(q.Declared, step.Name)
	}
	return q
}

func (b *builder) propose(q Query) Proposal {
	return Evidence{Pipeline: b.Pipeline, Read: b.now}.Propose(q)
}

// sized is a proposal's memory in MiB, and its source.
type sized struct {
	Memory int64
	Source sizing.Source
}

func sizedOf(l sizing.Learned) sized { return sized{l.Request.Memory / mib, l.Source} }

// next gives the size of a repeatable step in the next build of a class.
func (b *builder) next(class Class, step Step) sized {
	return sizedOf(b.propose(query(class, true, step)).Steps[0])
}

// usual is the memory of the step "test" in a branch's next build, if it is repeatable.
func (b *builder) usual() int64 { return b.next(Class{}, needing(0)).Memory }

func randomClass(r *rand.Rand) Class {
	return Class{Kind: pick(r, Branch, Branch, Branch, Tag, Deployment, PullRequest, Fork), ColdCache: r.IntN(4) == 0}
}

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
		step.Files = pick(r, 0, 0, 0, size())
		if r.IntN(15) == 0 {
			step.Reason, step.Quality, step.TooSmall = "out_of_memory", need.KilledByNode, size()
		}
		steps = append(steps, step)
	}
	stage := b.stage(steps...)
	stage.Disk, stage.Applied = size(), r.IntN(2) == 0
	if r.IntN(10) == 0 {
		stage.Ceiling = quantity.Amounts{CPU: size() >> 18, Memory: size(), Storage: size()}
	}
	return stage
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	inner := cmp.AllowUnexported(Pipeline{}, needs{}, stepNeeds{}, ceiling{})
	if diff := cmp.Diff(want, got, inner, cmpopts.EquateEmpty(), cmpopts.EquateApprox(1e-6, 0)); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
