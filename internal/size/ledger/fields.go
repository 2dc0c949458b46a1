package ledger

import (
	"math"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// StepFields are those of the line about a step's end, or nil if it was skipped. Steps count from 1.
// CPU is in millicores and the rest in bytes. What is not set or was not measured is left out.
func (s Stage) StepFields(number int) logrus.Fields {
	step, use := s.Steps[number-1], useOf(s.Steps[number-1])
	if step.Result.Status == drone.StatusSkipped {
		return nil
	}
	fields := logrus.Fields{"step": step.Name, "image": step.Image, "result": step.Result.Status, "reason": reasonOf(step.Result), "seconds": 0.0}
	if s.ran(number - 1) {
		fields["seconds"] = seconds(s.elapsed(number - 1))
	}
	spent, _ := s.Timeline.StepTotals(number)
	for _, kind := range spent.Waits() {
		fields["wait."+kind.String()] = seconds(spent[kind])
	}
	add := func(name string, figure, minimum int64) {
		if figure >= minimum {
			fields[name] = figure
		}
	}
	if number <= len(s.Sizes.Steps) {
		sized := s.Sizes.Steps[number-1]
		add("cpu.requested", sized.Unscaled.CPU, 0)
		add("memory.requested", sized.Unscaled.Memory, 0)
		add("disk.requested", sized.Unscaled.Storage, 1)
		add("cpu.limited", sized.Limit.CPU, 1)
		add("memory.limited", sized.Limit.Memory, 1)
		add("disk.limited", sized.Limit.Storage, 1)
	}
	if use.CPU >= 0 && use.Elapsed > 0 {
		fields["cpu.used"], fields["cpu.needed"], fields["cpu.lower_bound"] = use.MeanCPU(), use.CPU, use.CPUAtLeast
	}
	add("memory.used", use.Memory, 0)
	add("workspace", use.Workspace, 0)
	add("layers", use.Layers, 1)
	add("oom_kills", use.Kills, 0)
	add("retries", int64(step.Retried), 1)
	return fields
}

// Fields are those of the line about the stage's end. Totals is what History gave.
// It has each wait on the critical path that took any time, and those for the queue, the quota and a node in any case.
func (s Stage) Fields(totals history.Stage) logrus.Fields {
	spent := totals.Spent
	accepted := s.Timeline.From.Add(spent[timeline.Queue])
	fields := logrus.Fields{"seconds": seconds(s.Timeline.To.Sub(accepted)), "work": seconds(spent[timeline.Work])}
	for _, kind := range append(spent.Waits(), timeline.Queue, timeline.Quota, timeline.Node) {
		fields["wait."+kind.String()] = seconds(spent[kind])
	}
	if s.Started != 0 {
		fields["wait.start"] = seconds(s.Started.Sub(accepted))
	}
	total := s.Sizes.Total
	if len(s.Sizes.Steps) > 0 {
		fields["cpu.requested"], fields["memory.requested"], fields["disk.requested"] = total.CPU, total.Memory, total.Storage
		fields["cpu.reserved_seconds"], fields["cpu.used_seconds"] = thousandths(totals.Reserved.CoreSeconds), thousandths(totals.Used.CoreSeconds)
		fields["memory.reserved_seconds"], fields["memory.used_seconds"] = int64(totals.Reserved.ByteSeconds), int64(totals.Used.ByteSeconds)
	}
	return fields
}

func seconds(d time.Duration) float64 { return thousandths(d.Seconds()) }

func thousandths(n float64) float64 { return math.Round(n*1000) / 1000 }
