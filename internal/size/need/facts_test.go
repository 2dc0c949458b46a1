package need_test

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func TestFilesOfEarlierStepsCountAgainstTheRequestAndNotAgainstTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		seen, request, limit int64
		killed               bool
		quality              need.Quality
		amount, tooSmall     int64
	}{
		"a step that passed":               {seen: 300, quality: need.Exact, amount: 1300},
		"one that passed near its limit":   {seen: 300, limit: 320, quality: need.Exact, amount: 1300},
		"one that forged more":             {seen: 9000, limit: 320, quality: need.Exact, amount: 1320},
		"killed within its request":        {seen: 300, request: 1400, killed: true, quality: need.Bystander, amount: 1300},
		"beyond it only with the files":    {seen: 300, request: 700, killed: true, quality: need.KilledByNode, amount: 1300, tooSmall: 1300},
		"near a limit only with the files": {seen: 300, request: 700, limit: 1300, killed: true, quality: need.KilledByNode, amount: 1300, tooSmall: 1300},
		"killed at its limit":              {seen: 300, request: 320, limit: 320, killed: true, quality: need.KilledAtLimit, amount: 1300, tooSmall: 1320},
	} {
		run := need.Facts{
			Use: need.Use{Memory: c.seen * mib, Files: 1000 * mib}, Completed: !c.killed, OOMKilled: c.killed,
			Reserved: quantity.Amounts{Memory: c.request * mib}, Limit: quantity.Amounts{Memory: c.limit * mib},
		}.Run()
		if got, want := run.Reading(quantity.Memory), (need.Reading{Quality: c.quality, Amount: c.amount * mib, TooSmall: c.tooSmall * mib}); got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

func TestFilesAloneAreNoMeasureOfAStep(t *testing.T) {
	use := need.Unmeasured()
	use.Files = 10 * mib
	if run := (need.Facts{Use: use, Completed: true}).Run(); run.Memory >= 0 {
		t.Errorf("got %+v", run)
	}
}
