package stage

import (
	"context"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// perform gives an action to its performer. Only a stage's last may block. Those that are only counted go to the books alone.
// Life ends with the loop, and work also at an Interrupt.
func (s *Stage) perform(taking, holding, life, work context.Context, action schedule.Action) {
	switch a := action.(type) {
	case schedule.Load:
		s.planner.load(taking, a)
	case schedule.Reload:
		s.planner.reload(work)
	case schedule.UseLoaded:
		s.books.open(s.planner.useLoaded())
	case schedule.Replan:
		s.planner.replan(work)
	case schedule.UsePlan:
		s.planner.usePlan()

	case schedule.JoinRepo:
		s.queues.ticket.SetRepo(a.Slug, a.Capped)
	case schedule.AwaitRepo:
		s.queues.awaitRepo(work, a)
	case schedule.CheckQueue:
		s.queues.checkQueue(a)
	case schedule.SetQueue:
		s.queues.ticket.SetQueue(a.Namespace)
	case schedule.AwaitTurn:
		s.queues.awaitTurn(work)
	case schedule.AwaitOverdue:
		s.queues.awaitOverdue(work, a)
	case schedule.EndIsolation:
		s.queues.ticket.EndIsolation()
	case schedule.BorrowClaim:
		s.claims.borrow(work, a)

	case schedule.TryPod:
		s.pods.try(work)
	case schedule.CreatePod:
		s.planner.settleSizes(a.ColdCache)
		s.pods.create(work, a, s.logs.lead())
	case schedule.CreateSecrets:
		s.pods.createSecrets(work, a, s.logs.lead())
	case schedule.WatchPod:
		s.pods.watch(work, a, s.logs.lead(), s.planner.nextMemory())
	case schedule.AwaitLastStatus:
		s.pods.awaitLastStatus(work, a)
	case schedule.Survey:
		s.pods.survey(work)
	case schedule.Resize:
		s.pods.live.Resize(s.plan.Sizes, a.Progress)
	case schedule.RemovePod:
		s.pods.makeWay(work, a)
	case schedule.ForgetPod:
		s.pods.forget()

	case schedule.Save:
		s.saver.save(work)
	case schedule.SaveSoon:
		s.saver.saveSoon(a)
	case schedule.SaveNow:
		s.saver.saveNow()
	case schedule.SaveGuard:
		s.saver.saveGuard(work)
	case schedule.SaveVerdicts:
		s.saver.saveVerdicts(work, a)

	case schedule.AwaitSlot:
		s.steps.awaitSlot(work, a)
	case schedule.FreeSlot:
		s.steps.slots.free()
	case schedule.RunStep:
		s.steps.run(life, work, a)
	case schedule.StopStep:
		s.steps.stop(work, a)
	case schedule.FailStep:
		s.steps.fail(a)
	case schedule.SetAlarm:
		s.inbox.setAlarm(life, a)

	case schedule.OpenLog:
		s.logs.of(a.Step)
	case schedule.ShowSizes:
		s.logs.noteSizes(s.logs.lead())
	case schedule.Note:
		s.logs.note(a)
	case schedule.CloseLog:
		s.logs.close(a)

	case schedule.Announce:
		s.reports.announce(work)
	case schedule.ReportStep:
		s.reports.step(a)
	case schedule.Retire:
		s.reports.retire(work, s.books.ledger().Cost())
	case schedule.Unfence:
		s.reports.unfence()
	case schedule.ReportStage:
		s.reports.end(holding, a)

	case schedule.CleanUp:
		s.exit.cleanUp(holding, a)
	case schedule.KeepPod:
		s.exit.keepPod(holding, a)
	case schedule.HandOver:
		s.exit.handOver(a.Return)
	case schedule.HandBack:
		s.exit.handBack(holding)
	case schedule.LetGo:
		s.books.setResult(HandedOver, failure.None)
	}
}
