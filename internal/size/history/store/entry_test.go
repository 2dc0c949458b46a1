package store

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"k8s.io/utils/lru"
	"sigs.k8s.io/yaml"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/historytest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

const mib = quantity.MiB

var ended = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

// The files are what releases have stored. Never change one: add a file for a new format.
func sample(t *testing.T, format int) *history.Pipeline {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("testdata/format-%d.yaml", format))
	if err != nil {
		t.Fatal(err)
	}
	var object corev1.ConfigMap
	if err := yaml.UnmarshalStrict(text, &object); err != nil {
		t.Fatal(err)
	}
	same(t, "the name and the format", []string{object.Name, object.Data[keyFormat]}, []string{Name(hello), fmt.Sprint(format)})
	p, err := entryOf(&object, ended).read(hello)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestAnEntryOfEveryFormatIsWrittenAgainWhole(t *testing.T) {
	for format := 1; format <= history.Format; format++ {
		p := sample(t, format)
		again, err := entryOf(Object(sample(t, format)), ended).read(hello)
		same(t, fmt.Sprint("format ", format), []any{err, again.Summary(), again.Days, again.Steps}, []any{nil, p.Summary(), p.Days, p.Steps})
	}
}

func propose(p *history.Pipeline, class history.Class, id history.StepID, isRepeatable bool) history.Proposal {
	return history.Evidence{Pipeline: p, Read: ended}.Propose(history.Query{Class: class, Steps: []history.QueryStep{{StepID: id, Repeatable: isRepeatable}}})
}

func TestFormat1Opens(t *testing.T) {
	p := sample(t, 1)
	for _, isRepeatable := range []bool{false, true} {
		got := propose(p, history.Class{}, history.StepID{Name: "test", Image: "golang"}, isRepeatable)
		same(t, "a branch's build", []sizing.Learned{got.Steps[0], got.Disk}, []sizing.Learned{p.Summary().Steps[1].Learned, p.Summary().Disk})
	}
	same(t, "the summary", p.Summary(), history.Summary{
		Key: hello, Updated: ended, Builds: 3, Lessons: history.Lessons{
			Disk: sizing.Learned{Request: quantity.Amounts{Storage: 1579 * mib}, Builds: 1, Measured: 999 * mib},
			Steps: []history.Size{
				{Step: "clone", Image: "drone/git", Learned: sizing.Learned{Request: quantity.Amounts{CPU: 60, Memory: 12 * mib}, Builds: 2, CPUAtLeast: true, Measured: 9 * mib}},
				{Step: "test", Image: "golang", Learned: sizing.Learned{Request: quantity.Amounts{CPU: 1500, Memory: 768 * mib}, Builds: 1, Measured: 399 * mib}},
			},
		},
	})
	over := func(n float64) quantity.OverTime {
		return quantity.OverTime{CoreSeconds: n, ByteSeconds: n * (1 << 20)}
	}
	totals := history.Totals{
		Date: ended.Truncate(day), Runs: 2, UnmeasuredRuns: 1, Reserved: over(256), Used: over(64), Unmeasured: quantity.OverTime{ByteSeconds: 128 << 20},
		Failures: []history.Failures{{Reason: "out_of_memory", Count: 1}},
	}
	same(t, "the last day", p.Days[1], history.Day{Totals: totals, IfApplied: over(2), IfUnwritten: over(4), IfPeak: over(8)})
	totals.Reserved, totals.Unmeasured = quantity.OverTime{CoreSeconds: 64, ByteSeconds: 64 * 256 << 20}, quantity.OverTime{ByteSeconds: 32 * 256 << 20}
	same(t, "the step's", p.Steps[1].Days[1], history.StepDay{Totals: totals, Elapsed: 64 * time.Second, Kills: 1})
	same(t, "the run that was killed", p.Steps[1].Runs[1], history.Run{
		Build: 2, Ended: ended, Reason: "out_of_memory", Written: quantity.Amounts{Memory: 200 * mib},
		Run: need.Run{Quality: need.KilledAtLimit, Elapsed: 32 * time.Second, CPU: 1500, Memory: 399 * mib, TooSmall: 512 * mib, Reserved: quantity.Amounts{CPU: 1000, Memory: 256 * mib}, Limit: quantity.Amounts{CPU: 2000, Memory: 512 * mib}},
	})
	same(t, "the clone step", p.Steps[0].Clone, true)
	same(t, "a stage and a pull request again", []bool{p.Add(history.Stage{ID: 102}), p.Add(history.Stage{ID: 103, Class: history.Class{Kind: history.PullRequest}})}, []bool{false, false})
}

func TestFormat2Opens(t *testing.T) {
	p := sample(t, 2)
	same(t, "what is shown", history.Explain([]history.Summary{p.Summary()}), `octocat/hello, pipeline "default" on linux/amd64, last built 2026-03-02 12:00 UTC
  step  image   cpu   memory                                 from builds
  test  golang  500m  362MiB, or 121MiB if it can run again  4
  The stage's disk is 362MiB, learned from 4 builds.
  In builds of branches with a cold cache:
    step  image   cpu   memory  from builds
    test  golang  500m  553MiB  1
    The stage's disk is 553MiB, learned from 1 build.
  In builds of tags:
    step  image   cpu   memory  from builds
    test  golang  500m  632MiB  1
    The stage's disk is 632MiB, learned from 1 build.
    A larger pod fitted no node or quota, so until 2026-03-10 it is cut down to 400m of CPU, 500MiB of memory, 600MiB of disk.
  In builds of promotions and rollbacks:
    step  image   cpu           memory          from builds
    test  golang  500m or more  300MiB or more  1
    The stage's disk is 316MiB, learned from 1 build.
  In builds of pull requests:
    step  image   cpu   memory  from builds
    test  golang  500m  79MiB   1
    The stage's disk is 79MiB, learned from 1 build.
  In builds of forks' pull requests:
    step  image   cpu   memory  from builds
    test  golang  500m  111MiB  1
    The stage's disk is 111MiB, learned from 1 build.
`)
	renamed := history.StepID{Name: "unit", Image: "golang", Fingerprint: history.FingerprintOf([]string{"go test"})}
	got := propose(p, history.Class{}, renamed, true).Steps[0]
	same(t, "a renamed step", []any{got.Source, got.Request.Memory, got.Measured}, []any{sizing.FormerName, 121 * mib, 100 * mib})
	same(t, "a pull request that follows the branch", propose(p, history.Class{Kind: history.PullRequest}, renamed, false).Steps[0].Request.Memory, 362*mib)
	same(t, "the last run was sized by the history", p.Steps[0].Present().Applied, true)
}

// timedStage is the one that format 3's sample has more than that of format 2.
func timedStage() history.Stage {
	step := history.Step{
		Name: "lint", Image: "golang", Reason: history.Passed, Run: need.Run{Elapsed: 30 * time.Second, CPU: 500, Memory: 100 * mib},
		Spent: timeline.Totals{timeline.Start: 2 * time.Second, timeline.CPU: 4 * time.Second, timeline.Work: 26 * time.Second}, Critical: 31 * time.Second,
	}
	spent := timeline.Totals{timeline.Node: time.Minute, timeline.Start: 2 * time.Second, timeline.CPU: 4 * time.Second, timeline.Work: 26 * time.Second, timeline.Shell: time.Second}
	return history.Stage{Key: hello, ID: 200, Build: 20, Ended: ended, Reason: history.Passed, Disk: -1, Spent: spent, Steps: []history.Step{step}}
}

// shownStage is what format 3's sample shows of a stage.
func shownStage() summary.Stage {
	at := timeline.At(ended)
	return summary.Stage{
		ID: 200, Repo: hello.Repo, Build: 20, Event: "push", Ref: "refs/heads/main", Author: "octocat", URL: "https://drone.example.com/octocat/hello/20/1",
		Pipeline: hello.Pipeline, Platform: hello.Platform, Status: "failure", Reason: "out_of_memory", Cause: "it was killed.", Accepted: ended.Add(-time.Minute), Ended: ended,
		Runner: "runner", Pod: "builds/drone-a", Node: "node", Attempt: 2, Reserved: quantity.Amounts{CPU: 500, Memory: 256 * mib},
		Steps: []summary.Step{{
			Name: "lint", Image: "golang", Detached: true, Status: "failure", ExitCode: 137, Cause: "it lost a process.", Reserved: quantity.Amounts{CPU: 500}, Limit: quantity.Amounts{Memory: 256 * mib},
			Used: &summary.Use{CPU: 400, CPUAtLeast: true, Memory: 255 * mib, MemoryAtLeast: true},
		}},
		Timeline: timeline.Timeline{From: at - 60_000, To: at, Spans: []timeline.Span{
			{Kind: timeline.Node, From: at - 60_000, To: at - 30_000, Critical: true, Detail: "no node has room."},
			{Kind: timeline.Work, Step: 1, Name: "lint", From: at - 30_000, To: at, Critical: true, ForCPU: 4000, Throttled: true},
		}},
	}
}

func TestFormat3Opens(t *testing.T) {
	p, stage := sample(t, 3), timedStage()
	same(t, "the stages' times", p.Days[0].Times, history.Times{Runs: 1, Spent: stage.Spent, Passed: history.Pace{Runs: 1, Length: 93 * time.Second}})
	same(t, "the step's", p.Steps[1].Days[0].Times, history.Times{Runs: 1, Spent: stage.Steps[0].Spent, Critical: 31 * time.Second, Passed: history.Pace{Runs: 1, Length: 32 * time.Second}})
	same(t, "the recent stages", p.Recent.Stages(func(summary.Mark) bool { return true }), []summary.Stage{shownStage()})
	same(t, "a build's page", p.BuildURL(20), "https://drone.example.com/octocat/hello/20")
	same(t, "the step that format 2 had", p.Steps[0], sample(t, 2).Steps[0])
}

func objects(count int) func(yield func(*corev1.ConfigMap) bool) {
	full := Object(historytest.Full(hello, time.Now()))
	return func(yield func(*corev1.ConfigMap) bool) {
		for i := range count {
			object, key := full.DeepCopy(), hello
			key.Repo = fmt.Sprint("octocat/repository-", i)
			object.Name, object.Data[keyRepo] = Name(key), key.Repo
			if !yield(object) {
				return
			}
		}
	}
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// These leave out the API server, which scripts/bench includes.
func BenchmarkFullHistories(b *testing.B) {
	for _, count := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("cache/", count), func(b *testing.B) {
			var s *Store
			listing, before := objects(count), heapBytes()
			for b.Loop() {
				s = New(nil, "state", clock.RealClock{}, nil)
				for object := range listing {
					s.remember(object)
				}
			}
			b.ReportMetric((heapBytes()-before)/(1<<20), "MiB-held")
			b.ReportMetric(float64(s.cache.all()[0].usageSize+s.cache.all()[0].recentSize+s.cache.all()[0].size(history.MergedNeeds)), "bytes-each")
		})
		b.Run(fmt.Sprint("guess/", count), func(b *testing.B) {
			s := New(nil, "state", clock.RealClock{}, nil)
			for object := range objects(count) {
				s.remember(object)
			}
			changed := *s.cache.all()[0]
			for b.Loop() {
				s.cache.put(changed)
				s.cache.guesses(hello, []string{"golang"})
			}
		})
		b.Run(fmt.Sprint("recent/", count), func(b *testing.B) {
			s := New(nil, "state", clock.RealClock{}, nil)
			s.cache.lists = lru.New(count)
			for object := range objects(count) {
				s.remember(object)
			}
			for b.Loop() {
				if stages, err := s.Recent(b.Context(), 30, anyStage); len(stages) != 30 {
					b.Fatal(len(stages), err)
				}
			}
		})
		b.Run(fmt.Sprint("read/", count), func(b *testing.B) {
			listing := objects(count)
			for b.Loop() {
				for object := range listing {
					e := entryOf(object, time.Now())
					if _, err := e.read(e.key); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
