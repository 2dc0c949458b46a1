package history

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func reopened(t *testing.T, p *Pipeline, room Room) *Pipeline {
	t.Helper()
	parts := p.Encode(room)
	read := New(p.Key)
	if err := errors.Join(read.DecodeNeeds(Format, parts), read.DecodeUsage(Format, parts[Usage])); err != nil {
		t.Fatal(err)
	}
	return read
}

func randomHistory(seed uint64, stages int) *Pipeline {
	r, b := rand.New(rand.NewPCG(seed, 0)), newBuilder()
	for range stages {
		stage := b.randomStage(r)
		stage.Steps[0].Fingerprint = FingerprintOf([]string{stage.Steps[0].Image})
		stage.Class, stage.Reserved, stage.IfPeak = randomClass(r), over(r.Float64()*1e4, r.Float64()*1e6), over(1, 2)
		stage.Spent[r.IntN(len(stage.Spent))], stage.Steps[0].Spent[r.IntN(len(stage.Spent))] = time.Duration(r.Int64N(1e12)), time.Duration(r.Int64N(1e10))
		b.Add(stage)
	}
	return b.Pipeline
}

func TestAHistoryIsReadAsItWasWritten(t *testing.T) {
	for seed := range uint64(8) {
		p := randomHistory(seed, int(seed*seed*4)+1)
		same(t, fmt.Sprint("seed ", seed), reopened(t, p, MaxRoom()), p)
	}
}

func TestDamageIsNoticedAndChangesNothing(t *testing.T) {
	parts, p := randomHistory(1, 20).Encode(MaxRoom()), randomHistory(1, 20)
	for part, data := range parts[:Recent] { // package summary tests that one
		isNoticed := func(damaged []byte) bool {
			with := parts
			with[part] = damaged
			return errors.Join(p.DecodeNeeds(Format, with), p.DecodeUsage(Format, with[Usage])) != nil
		}
		same(t, fmt.Sprint("part ", part, " is there"), len(data) > 0, true)
		for i := range data {
			flipped := slices.Clone(data)
			flipped[i] ^= 4
			if !isNoticed(flipped) || !isNoticed(data[:max(i, 1)]) {
				t.Fatalf("damage at byte %d of part %d was not noticed", i, part)
			}
		}
	}
	same(t, "the history", p, randomHistory(1, 20))
}

func TestNeedsInAnotherPartAreRefused(t *testing.T) {
	parts := randomHistory(1, 20).Encode(MaxRoom())
	parts[ForkNeeds] = parts[MergedNeeds]
	if err := New(Key{}).DecodeNeeds(Format, parts); !errors.Is(err, errShape) {
		t.Errorf("the error is %v", err)
	}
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
	parts := randomHistory(3, 8).Encode(MaxRoom())
	refused := 0
	for range 3000 {
		b := newBuilder()
		if errors.Join(b.DecodeNeeds(Format, Encoded{forge(parts[MergedNeeds])}), b.DecodeUsage(Format, forge(parts[Usage]))) != nil {
			refused++
		}
		b.run(1, needing(10))
		b.Pipeline = reopened(t, b.Pipeline, MaxRoom())
		sizes := b.propose(query(randomClass(r), true, needing(0))).Steps
		for _, size := range b.Summary().Steps {
			sizes = append(sizes, size.Learned)
		}
		for _, size := range sizes {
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
	sizes := b.Summary().Steps
	whole := b.Encode(MaxRoom())[Usage]
	for _, c := range []struct{ room, steps, runs int }{{len(whole), 10, 30}, {len(whole) - 1, 10, 15}, {300, 4, 1}} {
		p := reopened(t, b.Pipeline, Room{Usage: c.room})
		same(t, fmt.Sprint("in ", c.room), []int{len(p.Steps), len(p.Steps[0].Runs), p.Days[0].Runs}, []int{c.steps, c.runs, 30})
		same(t, "sizes", p.Summary().Steps, sizes)
	}
}

func TestUsageAtTheBoundOfEarlierReleasesIsWrittenAgainWhole(t *testing.T) {
	b := newBuilder()
	b.run(KeptRuns, manySteps("step-", 1)...)
	for i := 0; len(encode(func(c *codec) { b.usageLayout(c, Format) })) < 370<<10; i++ {
		step := b.Steps[0]
		step.Name, step.Image = fmt.Sprintf("%0200d", i), strings.Repeat("i", maxNameLength)
		b.Steps = append(b.Steps, step)
	}
	steps := len(b.Steps)
	p := reopened(t, b.Pipeline, MaxRoom())
	same(t, "steps and runs", []int{len(p.Steps), len(p.Steps[0].Runs)}, []int{steps, KeptRuns})
}

func TestTheLargestHistoryFitsAConfigMap(t *testing.T) {
	full := func(size int64) need.Series {
		return need.Series{Runs: need.WindowRuns, Peaks: slices.Repeat([]need.Peak{{Amount: size, Age: need.WindowRuns - 1, Day: int(lastDay)}}, need.MaxPeaks)}
	}
	name := strings.Repeat("n", maxNameLength)
	largest := needs{steps: slices.Repeat([]stepNeeds{{
		id: StepID{name, name, maxFingerprint}, taught: lastDay, follows: followRuns,
		recent: need.Recent{Runs: slices.Repeat([]need.RecentRun{{Amount: need.MaxBytes}}, need.RecentRuns), Failed: need.MaxBytes},
		cpu:    need.Window{Exact: full(maxLearnedCPU), LowerBounds: full(maxLearnedCPU)},
		memory: need.Window{Exact: full(need.MaxBytes), LowerBounds: full(need.MaxBytes), Kills: full(need.MaxBytes), Raises: need.MaxRaises},
	}}, maxSteps)}
	size := len(encode(classesLayout(&[]*needs{&largest}, Format)))
	for part := range Recent {
		size += MaxRoom()[part]
	}
	if size > maxEncoded {
		t.Errorf("it takes %d bytes", size)
	}
}

func TestEachPartOfTheNeedsKeepsToItsOwnRoomAndABranchsAreKeptWhole(t *testing.T) {
	b := newBuilder()
	b.period = dayLength
	for _, kind := range []Kind{Branch, Tag, PullRequest, Fork} {
		b.as(Class{Kind: kind}, 1, manySteps("old-", 100)...)
		b.as(Class{Kind: kind}, 1, needing(99))
	}
	parts := b.Encode(Room{MergedNeeds: 500, PullNeeds: 1 << 20, ForkNeeds: 0})
	b.Pipeline = New(b.Key)
	same(t, "it opens", b.DecodeNeeds(Format, parts), nil)
	summary := b.Summary()
	same(t, "the branch's steps, the other classes, the pull requests' steps", []int{len(summary.Steps), len(summary.Others), len(summary.Others[1].Steps)}, []int{101, 2, 101})
	same(t, "the tags have lost steps", len(summary.Others[0].Steps) < 20, true)
	same(t, "their latest", b.next(Class{Kind: Tag}, needing(0)), sized{Memory: 157})
}
