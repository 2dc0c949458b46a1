package stage

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
)

// Summary shows the stage as it stands, but for its node. It is safe to call while the stage runs.
func (s *Stage) Summary() summary.Stage {
	now := s.clock.Now()
	shown := s.lease.State().Summary(now, now)
	shown.Runner = s.books.runner.Config.Runner.Name
	return shown
}

// finalSummary is nil for a stage that has no server.
func (b *books) finalSummary(result record.Result, now time.Time) *summary.Stage {
	if !b.hasServer {
		return nil
	}
	shown := b.stage.state.Record.FinalSummary(result, now)
	shown.Runner = b.runner.Config.Runner.Name
	if b.pods.live == nil {
		return &shown
	}
	if pod, _, _ := b.pods.live.Current(); pod != nil {
		shown.Node = pod.Spec.NodeName
	}
	return &shown
}
