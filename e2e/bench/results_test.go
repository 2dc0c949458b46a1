package main

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func sampleResults() results {
	var r results
	for _, seconds := range []float64{3, 1, 2} {
		r.add(figure{label: "time", unit: "s", target: 12, containers: 10}, ours, seconds)
		r.add(figure{label: "time", unit: "s", target: 12, containers: 10}, theirs, 30)
	}
	r.addFloor(10, 1.2345)
	for _, value := range []float64{1000, 2000} {
		r.add(figure{label: "rate", target: 2, moreIsBetter: true}, ours, value)
		r.add(figure{label: "rate", target: 2, moreIsBetter: true}, theirs, 1000)
	}
	r.add(figure{label: "unmatched", target: 1}, ours, 5)
	r.add(figure{label: "memory", unit: "MiB"}, ours, 40)
	r.add(figure{label: "memory", unit: "MiB"}, theirs, 45)
	r.add(figure{label: "lost"}, ours, 0)
	r.add(figure{label: "lost"}, theirs, 6)
	return r
}

func expectTable(t *testing.T, r results, want string) {
	t.Helper()
	if diff := cmp.Diff(want, r.table()); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestBesideTheOldRunnerTheTableHasRatiosWithTheirSpreadAndMissedTargets(t *testing.T) {
	r := sampleResults()
	r.besideOldRunner = true
	expectTable(t, r, `
| figure | this runner | the other | times better | target | floor | runs |
| --- | --- | --- | --- | --- | --- | --- |
| time | 2 s (1 to 3) | 30 s | 15 (10 to 30) | 12 | 1.23 s | 3 |
| rate | 1500 (1000 to 2000) | 1000 | 1.5 (1 to 2) | 2, missed |  | 2 |
| unmatched | 5 |  |  |  |  | 1 |
| memory | 40 MiB | 45 MiB | 1.12 |  |  | 1 |
| lost | 0 | 6 |  |  |  | 1 |
`)
}

func TestBesideAnotherBuildTheTableHasNoTargets(t *testing.T) {
	expectTable(t, sampleResults(), `
| figure | this runner | the other | times better | floor | runs |
| --- | --- | --- | --- | --- | --- |
| time | 2 s (1 to 3) | 30 s | 15 (10 to 30) | 1.23 s | 3 |
| rate | 1500 (1000 to 2000) | 1000 | 1.5 (1 to 2) |  | 2 |
| unmatched | 5 |  |  |  | 1 |
| memory | 40 MiB | 45 MiB | 1.12 |  | 1 |
| lost | 0 | 6 |  |  | 1 |
`)
}

func TestAloneTheTableHasNoColumnsForAnotherRunner(t *testing.T) {
	var r results
	r.add(figure{label: "memory", unit: "MiB"}, ours, 40)
	expectTable(t, r, `
| figure | this runner | runs |
| --- | --- | --- |
| memory | 40 MiB | 1 |
`)
}
