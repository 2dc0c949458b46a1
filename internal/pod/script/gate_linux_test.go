package script

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// Before bash 4.3, no signal ends a read. The way around that needs /proc.
func TestTheGateOpensByFileInAShellThatNoSignalWakes(t *testing.T) {
	inEachShell(t, func(_ *testing.T, b *box) {
		b.deaf = true
		b.start(Step{Gated: true, Commands: []string{"echo ran"}})
		b.awaitGate()
		b.put("run/drone/gate", StartSignal{Open: []int{12}, Status: plan.Status{Build: "success", Stage: "success"}}.String())
		b.expect("+ echo ran\nran\n", 0)
	})
}
