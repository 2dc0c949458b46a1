package admission

import (
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/clock"
)

func TestARerunsWaitForAQuotaLeavesOutTheTimeThatItRan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := New(1, 10, clock.RealClock{}, nil)
		ticket := c.Take(1, 1)
		ticket.SetQueue("builds")
		ticket.SetQueue("")
		time.Sleep(20 * time.Minute)
		ticket.SetQueue("builds")
		time.Sleep(time.Minute)
		ticket.SetQueue("builds")
		if waited := time.Since(c.waits().Since); waited != time.Minute {
			t.Errorf("it has waited for %v, want 1m", waited)
		}
	})
}
