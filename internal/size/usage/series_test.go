package usage

import (
	"testing"
	"time"
)

func TestASeriesCountsEachReadingOfItsOwnContainerOnce(t *testing.T) {
	var series Series
	for _, r := range []Reading{
		{Age: -time.Second, Window: 15 * time.Second, Cores: 9, WorkingSet: 900},
		{Age: 20 * time.Second, Window: 10 * time.Second, Cores: 2, WorkingSet: 300},
		{Age: 20 * time.Second, Window: 10 * time.Second, Cores: 2, WorkingSet: 300},
		{Age: 60 * time.Second, Window: 30 * time.Second, Cores: 1, WorkingSet: 100},
	} {
		series.Add(r)
	}
	want := Unmeasured()
	want.Elapsed, want.CPU, want.Memory, want.Coarse = time.Minute, 75*time.Second, 300, true
	if got := series.Sample(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAReadingThatIsDatedBeforeTheStartCountsIfNoPlaceholderIsSoLarge(t *testing.T) {
	var series Series
	stale := Reading{Age: -3 * time.Second, Window: 15 * time.Second, Cores: 0.5, WorkingSet: 100 << 20}
	if first, again := series.Add(stale), series.Add(stale); !first || again {
		t.Errorf("it is new the first time: %t, and the second: %t", first, again)
	}
	stale.WorkingSet = 900 << 20 // the stalest container has had no new reading, but this one has
	series.Add(stale)
	if got := series.Sample(); got.Memory != 900<<20 || got.CPU != got.Elapsed/2 || got.Elapsed <= 0 {
		t.Errorf("got %+v, want 900MiB and half a core", got)
	}
}
