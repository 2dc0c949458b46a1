package stage

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/lease"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// perform gives an action to its performer. Only a stage's last may block. Those that are only counted go to the books alone.
func (s *Stage) perform(spans *spans, action schedule.Action) {
	switch a := action.(type) {
	case schedule.Load:
		s.planner.load(spans.taking, a)
	case schedule.Reload:
		s.planner.reload(spans.work)
	case schedule.UseLoaded:
		s.books.open(s.planner.useLoaded())
	case schedule.Replan:
		s.planner.replan(spans.work)
	case schedule.UsePlan:
		s.planner.usePlan()

	case schedule.JoinRepo:
		s.queues.ticket.SetRepo(a.Slug, a.Capped)
	case schedule.AwaitRepo:
		s.queues.awaitRepo(spans.work, a)
	case schedule.CheckQueue:
		s.queues.checkQueue(a)
	case schedule.SetQueue:
		s.queues.ticket.SetQueue(a.Namespace)
	case schedule.AwaitTurn:
		s.queues.awaitTurn(spans.work)
	case schedule.EndIsolation:
		s.queues.ticket.EndIsolation()
	case schedule.BorrowClaim:
		s.claims.borrow(spans.work)

	case schedule.TryPod:
		s.pods.try(spans.work)
	case schedule.CreatePod:
		s.pods.create(spans.work, a, s.logs.lead())
	case schedule.CreateSecrets:
		s.pods.createSecrets(spans.work, a, s.logs.lead())
	case schedule.WatchPod:
		s.pods.watch(spans.work, a, s.logs.lead())
	case schedule.AwaitLastStatus:
		s.pods.awaitLastStatus(spans.work, a)
	case schedule.Survey:
		s.pods.survey(spans.work)
	case schedule.Shrink:
		s.pods.live.Shrink(s.plan.Sizes, a.Progress)
	case schedule.RemovePod:
		s.pods.makeWay(spans.work, a)
	case schedule.ForgetPod:
		s.pods.forget()

	case schedule.Save:
		s.saver.save(spans.work)
	case schedule.SaveSoon:
		s.lease.RenewWithin(lease.SaveSoon)
	case schedule.SaveNow:
		s.saver.saveNow()
	case schedule.SaveGuard:
		s.saver.saveGuard(spans.work)
	case schedule.SaveVerdicts:
		s.saver.saveVerdicts(spans.work, a)

	case schedule.AwaitSlot:
		s.steps.awaitSlot(spans.work, a)
	case schedule.FreeSlot:
		s.steps.slots.free()
	case schedule.RunStep:
		s.steps.run(spans, a)
	case schedule.StopStep:
		s.steps.stop(a)
	case schedule.FailStep:
		s.steps.fail(a)
	case schedule.SetAlarm:
		s.inbox.setAlarm(spans.life, a)
	case schedule.Interrupt:
		spans.interrupt(a.Why)

	case schedule.OpenLog:
		s.logs.of(a.Step)
	case schedule.Note:
		s.logs.note(a)
	case schedule.CloseLog:
		s.logs.close(a)

	case schedule.Announce:
		s.reports.announce(spans.work)
	case schedule.ReportStep:
		s.reports.step(a)
	case schedule.Retire:
		spans.resumeWork()
		s.reports.retire(spans.work, s.books.ledger().Cost())
	case schedule.Unfence:
		s.reports.unfence()
	case schedule.ReportStage:
		s.reports.end(spans.holding, a)

	case schedule.CleanUp:
		s.exit.cleanUp(spans.holding, a)
	case schedule.KeepPod:
		s.exit.keepPod(spans.holding, a)
	case schedule.HandOver:
		s.exit.handOver(a.Return)
	case schedule.HandBack:
		s.exit.handBack(spans.holding)
	case schedule.LetGo:
		s.books.setResult(HandedOver, failure.None)
	}
}
