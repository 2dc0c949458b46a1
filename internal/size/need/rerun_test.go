package need_test

import (
	"math"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
)

func TestARerunCoversAStepThatIsThreeTimesHeavier(t *testing.T) {
	for name, c := range map[string]struct{ size, tooSmall, want int64 }{
		"seen just beyond its size": {200 * mib, 210 * mib, 600 * mib},
		"seen far beyond it":        {200 * mib, 800 * mib, 1200 * mib},
		"in a pod that was cut":     {1500 * mib, 300 * mib, 900 * mib},
		"with forged figures":       {math.MaxInt64, math.MaxInt64, need.MaxBytes},
	} {
		if got := need.RequestForRerun(c.size, c.tooSmall); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
