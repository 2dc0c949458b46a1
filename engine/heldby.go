package engine

import "github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"

// explainWait adds what holds up a pod that has not started, unless its start is an ordinary one so far.
func (w *StartWatch) explainWait(now view, event string, status *failure.StartStatus) {
	if now.SchedulerWords() == "" && status.Waited < w.queued+eventsAfter {
		return
	}
	// Only once the events have had time to arrive does the lack of one mean anything.
	_, mounted := w.pod.events.ofVolumes()
	unmounted := !mounted && w.pod.events.hasAny() && status.Waited >= w.queued+quietWait
	status.Wait, status.HeldBy = failure.New(failure.None, now.Wait(event), ""), now.HeldBy(event, unmounted)
}
