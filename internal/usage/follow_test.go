package usage

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/dronerunnerkube/drone-runner-kube/internal/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/sizing"
)

// paste reads a block as the Drone server does, with CPU as a plain number.
func paste(t *testing.T, text string, step *sizing.Step) {
	t.Helper()
	type figures struct {
		CPU    int64  `json:"cpu"`
		Memory string `json:"memory"`
	}
	var pasted struct {
		Resources struct{ Requests, Limits figures }
	}
	if err := yaml.UnmarshalStrict([]byte(text), &pasted); err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	read := func(f figures) quantity.Amounts {
		memory, err := quantity.ParseBytes(f.Memory)
		if err != nil {
			t.Fatal(err)
		}
		return quantity.Amounts{CPU: f.CPU, Memory: memory}
	}
	request, limit := read(pasted.Resources.Requests), read(pasted.Resources.Limits)
	for _, r := range quantity.Resources() {
		if limit.Get(r) < step.Limit.Get(r) || limit.Get(r) > 0 && request.Get(r) > limit.Get(r) {
			t.Fatalf("this lowers the limit of %+v, or asks for more than it:\n%s", step.Limit, text)
		}
	}
	step.Request, step.Limit = request, limit
}

// trial is a random pipeline and what its steps use.
type trial struct {
	in      sizing.Input
	samples []Sample
	random  *rand.Rand
}

func newTrial(t *testing.T, seed uint64) trial {
	t.Helper()
	random := rand.New(rand.NewPCG(seed, 3))
	size := func() int64 { return 1 + random.Int64N(16<<random.IntN(10)) }
	some := func() quantity.Amounts { return amounts(random.Int64N(2)*size(), random.Int64N(2)*size()) }
	in := sizing.Input{Reserve: []sizing.Reserve{sizing.Sum, sizing.Peak}[seed%2]}
	if seed%3 == 0 {
		in.Minimum, in.Maximum, in.Limit, in.Total = some(), some(), some(), some()
	}
	for i := range 1 + random.IntN(6) {
		in.Steps = append(in.Steps, sizing.Step{Name: strconv.Itoa(i), Request: some(), Limit: some(), After: random.Perm(i)[:i/2]})
	}
	_, sizes := run(t, in)
	within := func(limit int64) int64 {
		if limit == 0 {
			return size()
		}
		return min(size(), limit)
	}
	var samples []Sample
	for _, step := range sizes.Steps {
		peak := within(step.Limit.Memory / mib)
		samples = append(samples, using(within(step.Limit.CPU), peak, random.Int64N(2)*random.Int64N(peak)))
	}
	return trial{in, samples, random}
}

// again runs the pipeline once more, with each figure up to 15% off.
func (tr trial) again(t *testing.T) ([]Step, sizing.Result) {
	t.Helper()
	samples := slices.Clone(tr.samples)
	for i := range samples {
		s, cpu, memory := &samples[i], 0.85+0.3*tr.random.Float64(), 0.85+0.3*tr.random.Float64()
		s.CPU, s.PeakMemory, s.Cache = time.Duration(float64(s.CPU)*cpu), int64(float64(s.PeakMemory)*memory), int64(float64(s.Cache)*memory)
	}
	return run(t, tr.in, samples...)
}

const trials = 4000

func TestFollowingAStepsAdviceDrawsNoMore(t *testing.T) {
	followed := 0
	for seed := range uint64(trials) {
		tr := newTrial(t, seed)
		steps, _ := run(t, tr.in, tr.samples...)
		first := Advice(steps[0])
		if first == "" {
			continue
		}
		followed++
		_, text, _ := strings.Cut(first, "\n")
		paste(t, text, &tr.in.Steps[0])
		if steps, _ = tr.again(t); Advice(steps[0]) != "" {
			t.Fatalf("seed %d: after\n%s\ncame\n%s", seed, first, Advice(steps[0]))
		}
	}
	if followed < trials/4 {
		t.Errorf("only %d trials drew advice", followed)
	}
}

func TestFollowingTheSuggestionQuietsTheWholePipeline(t *testing.T) {
	followed := 0
	for seed := range uint64(trials) {
		tr := newTrial(t, seed)
		first := Suggest(run(t, tr.in, tr.samples...))
		blocks := strings.Split(first, "# in step \"")[1:]
		if len(blocks) == 0 {
			continue
		}
		followed++
		for _, text := range blocks {
			paste(t, text[2:], &tr.in.Steps[text[0]-'0'])
		}
		if second := Suggest(tr.again(t)); !strings.HasSuffix(second, "No request is far from what its step used.\n") {
			t.Fatalf("seed %d: after\n%s\ncame\n%s", seed, first, second)
		}
	}
	if followed < trials/2 {
		t.Errorf("only %d trials drew a suggestion", followed)
	}
}
