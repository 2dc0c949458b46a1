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
