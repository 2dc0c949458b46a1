package store

import (
	"fmt"
	"os"
	"runtime"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/yaml"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/historytest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// The files are what releases have stored. Never change one: add a file for a new format.
func TestAnEntryOfEveryFormatOpens(t *testing.T) {
	const mib = quantity.MiB
	ended := time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)
	for format := 1; format <= history.Format; format++ {
		text, err := os.ReadFile(fmt.Sprintf("testdata/format-%d.yaml", format))
		if err != nil {
			t.Fatal(err)
		}
		var object corev1.ConfigMap
		if err := yaml.UnmarshalStrict(text, &object); err != nil {
			t.Fatal(err)
		}
		same(t, "the name", object.Name, Name(hello))
		p, err := entryOf(&object, ended).read(hello)
		if err != nil {
			t.Fatal(err)
		}
		same(t, "the summary", p.Summary(), history.Summary{
			Key: hello, Updated: ended, Builds: 3, Disk: sizing.Learned{Request: quantity.Amounts{Storage: 1579 * mib}, Builds: 1},
			Steps: []history.Size{
				{Step: "clone", Image: "drone/git", Learned: sizing.Learned{Request: quantity.Amounts{CPU: 60, Memory: 12 * mib}, Builds: 2, CPUAtLeast: true}},
				{Step: "test", Image: "golang", Learned: sizing.Learned{Request: quantity.Amounts{CPU: 1500, Memory: 768 * mib}, Builds: 1}},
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
		same(t, "a stage and a pull request again", []bool{p.Add(history.Stage{ID: 102}), p.Add(history.Stage{ID: 103, FromPullRequest: true})}, []bool{false, false})
	}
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
			b.ReportMetric(float64(s.cache.all()[0].usageSize+len(s.cache.all()[0].needs)), "bytes-each")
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
