package stage

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/usage"
)

// conclude closes a step's log and gives the step its result.
func (w *walker) conclude(n news) {
	log, result := w.logOf(n.step), w.progress.result(n.step)
	words := result.Error
	if !isOver(result) { // else an earlier runner knew the result, and only the log was missing
		now, started := time.Now().Unix(), result.Started
		result, words = w.judge(n)
		result.Started, result.Stopped = cmp.Or(started, now), now
	}
	if result.Status != drone.StatusPassing && !n.step.Detached {
		for _, death := range w.deaths {
			log.Note(death)
		}
	}
	if words != "" {
		log.Note(words)
	}
	if n.exit.Used != nil {
		w.measure(n.step, *n.exit.Used, result.Status == drone.StatusPassing)
	}
	log.Close()
	delete(w.logs, n.step.Number)
	w.note(n.step, result)
}

// judge gives a step's result, and the words for its log.
func (w *walker) judge(n news) (record.Result, string) {
	var fault *failure.Failure
	if errors.Is(n.err, errStageOver) {
		return record.Result{Status: drone.StatusPassing}, ""
	} else if n.err != nil {
		fault = failureOf(n.err)
	}
	switch {
	case fault != nil && fault.OfPod:
		w.progress.abort(fault)
		return resultOf(w.progress.stop, n.exit.Code, w.masker.Hide), w.progress.stop.Error()
	case n.step.Detached && (fault == nil || fault.Reason == failure.OutOfMemory):
		return w.judgeService(n, fault)
	}
	result := resultOf(fault, n.exit.Code, w.masker.Hide)
	result.Ignored = n.step.OnFail == plan.FailIgnore
	if fault == nil {
		return result, ""
	}
	return result, fault.Error()
}

// judgeService fails the stage only for a service that was waited for in vain.
// Any other may not be needed any more.
func (w *walker) judgeService(n news, fault *failure.Failure) (record.Result, string) {
	words := fmt.Sprintf("service %q ended early, with exit code %d.", n.step.Name, n.exit.Code)
	if fault != nil {
		words = fmt.Sprintf("service %q ended early: %s", n.step.Name, fault)
	}
	w.deaths = append(w.deaths, words)
	if n.step.ReadyWithin > 0 && !w.progress.up[n.step.Number-1] {
		fault = cmp.Or(fault, failure.Unready(n.step, fmt.Sprintf("ended with exit code %d before it was ready", n.exit.Code)))
		result := resultOf(fault, n.exit.Code, w.masker.Hide)
		result.Ignored = n.step.OnFail == plan.FailIgnore
		return result, fault.Error()
	}
	result := resultOf(fault, n.exit.Code, w.masker.Hide)
	if result.Ignored = true; result.ExitCode == plan.ExitEarly {
		result.Status = drone.StatusFailing // only a step can end the stage
	}
	return result, words
}

func (w *walker) measure(step plan.Step, sample usage.Sample, passed bool) {
	if step.Number > len(w.plan.Sizes.Steps) {
		return // a stage that was carried on, and could not be compiled again
	}
	used := usage.Step{Name: step.Name, Sized: w.plan.Sizes.Steps[step.Number-1], Sample: sample, Passed: passed}
	w.used = append(w.used, used)
	for _, text := range []string{usage.Line(used), usage.Advice(used)} {
		if text != "" {
			w.logOf(step).Note(text)
		}
	}
	if milli, ok := sample.MeanCPU(); ok {
		w.Metrics.Used("cpu", float64(used.Sized.Unscaled.CPU)/1000, float64(milli)/1000)
	}
	w.Metrics.Used("memory", float64(used.Sized.Unscaled.Memory), float64(sample.PeakMemory))
}
