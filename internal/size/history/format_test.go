package history

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func reopened(t *testing.T, p *Pipeline, room int) *Pipeline {
	t.Helper()
	needs, usage := p.Encode(room)
	read := New(p.Key)
	if err := errors.Join(read.DecodeNeeds(needs), read.DecodeUsage(usage)); err != nil {
		t.Fatal(err)
	}
	return read
}

func randomHistory(seed uint64, stages int) *Pipeline {
	r, b := rand.New(rand.NewPCG(seed, 0)), newBuilder()
	for range stages {
		stage := b.randomStage(r)
		stage.FromPullRequest, stage.Reserved, stage.IfPeak = r.IntN(4) == 0, over(r.Float64()*1e4, r.Float64()*1e6), over(1, 2)
		b.Add(stage)
	}
	return b.Pipeline
}

func TestAHistoryIsReadAsItWasWritten(t *testing.T) {
	for seed := range uint64(8) {
		p := randomHistory(seed, int(seed*seed*4)+1)
		same(t, fmt.Sprint("seed ", seed), reopened(t, p, MaxUsage), p)
	}
}

func TestDamageIsNoticedAndChangesNothing(t *testing.T) {
	needs, usage := randomHistory(1, 5).Encode(MaxUsage)
	p := randomHistory(2, 5)
	for _, part := range []struct {
		data   []byte
		decode func([]byte) error
	}{{needs, p.DecodeNeeds}, {usage, p.DecodeUsage}} {
		for i := range part.data {
			flipped := slices.Clone(part.data)
			flipped[i] ^= 4
			if part.decode(flipped) == nil || part.decode(part.data[:i]) == nil {
				t.Fatalf("damage at byte %d was not noticed", i)
			}
		}
	}
	same(t, "the history", p, randomHistory(2, 5))
}

// Whoever forges an entry can make its checksum too.
func TestAForgedHistoryIsRefusedOrWithinTheBounds(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	forge := func(data []byte) []byte {
		data = slices.Clone(data[:len(data)-4])
		at := r.IntN(len(data))
		data = slices.Replace(data, at, at+1, append(slices.Repeat([]byte{0xff}, pick(r, 0, 0, 3, 4, 9)), byte(r.IntN(128)))...)
		return encode(func(c *codec) { c.data = data })
	}
	needs, usage := randomHistory(3, 8).Encode(MaxUsage)
	refused := 0
	for range 3000 {
		b := newBuilder()
		if errors.Join(b.DecodeNeeds(forge(needs)), b.DecodeUsage(forge(usage))) != nil {
			refused++
		}
		b.run(1, needing(10))
		for _, size := range reopened(t, b.Pipeline, MaxUsage).Sizes() {
			if got := size.Request; got.CPU < 0 || got.CPU > 2000 || got.Memory < 0 || got.Memory > quantity.TiB || size.Builds > 100 {
				t.Fatalf("it proposes %+v", size)
			}
		}
	}
	if refused == 0 || refused == 3000 {
		t.Errorf("%d forgeries were refused, so only one outcome was tried", refused)
	}
}

func TestRunsGiveWayBeforeStepsAndSizesNever(t *testing.T) {
	b := newBuilder()
	b.run(30, manySteps("step-", 10)...)
	sizes := b.Sizes()
	_, whole := b.Encode(MaxUsage)
	for _, c := range []struct{ room, steps, runs int }{{len(whole), 10, 30}, {len(whole) - 1, 10, 15}, {300, 4, 1}} {
		p := reopened(t, b.Pipeline, c.room)
		same(t, fmt.Sprint("in ", c.room), []int{len(p.Steps), len(p.Steps[0].Runs), p.Days[0].Runs}, []int{c.steps, c.runs, 30})
		same(t, "sizes", p.Sizes(), sizes)
	}
}

func TestTheLargestHistoryFitsAConfigMap(t *testing.T) {
	full := func(size int64) need.Series {
		return need.Series{Runs: need.WindowRuns, Peaks: slices.Repeat([]need.Peak{{Amount: size, Age: need.WindowRuns - 1, Day: int(lastDay)}}, need.MaxPeaks)}
	}
	name := strings.Repeat("n", maxNameLength)
	largest := needs{steps: slices.Repeat([]stepNeeds{{
		step: name, image: name, taught: lastDay,
		cpu:    need.Window{Exact: full(maxLearnedCPU), LowerBounds: full(maxLearnedCPU)},
		memory: need.Window{Exact: full(need.MaxBytes), LowerBounds: full(need.MaxBytes), Kills: full(need.MaxBytes), Raises: need.MaxRaises},
	}}, maxSteps)}
	if size := len(encode(largest.layout)) + MaxUsage; size > 1<<20-4096 {
		t.Errorf("it takes %d bytes", size)
	}
}
