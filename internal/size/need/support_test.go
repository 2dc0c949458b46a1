package need_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/historytest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/ledger"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

const mib = quantity.MiB

var now = time.Date(2026, 3, 20, 15, 0, 0, 0, time.UTC)

// build is a stage of one step. Its sizes are in MiB, and a negative use was not measured.
type build struct {
	request, limit, seen int64
	// peak is the kernel's, if the launcher outlived a kill.
	peak                   int64
	cpuRequest, cpu        int64
	elapsed                time.Duration
	reason                 failure.Reason
	isService, stageFailed bool
	// evictedAt is what the kubelet says that the step used, if it names it.
	evictedAt int64
}

// answers are what each part of the runner makes of the builds.
type answers struct {
	log, cure, lostProcess string
	report                 report.Advice
	learned                quantity.Amounts
	// usual is the learned memory of a repeatable step.
	usual int64
	// rerun is the memory that the step gets if its stage runs again.
	rerun int64
}

func (b build) use() need.Use {
	if b.seen < 0 {
		return need.Unmeasured()
	}
	sample := usage.Sample{
		Elapsed: b.elapsed, CPU: b.elapsed / 1000 * time.Duration(b.cpu), Memory: b.seen * mib, PeakMemory: b.peak * mib,
		Kills: min(b.peak, 1),
	}
	return sample.Use()
}

func (b build) Use(plan.Step) need.Use { return b.use() }
func (build) HasEnded(plan.Step) bool  { return false }

func (b build) pod(sizes sizing.Result) failure.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "work", Resources: sizes.Steps[0].Requirements()}}}}
	if b.reason == failure.Evicted {
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: "The node was low on resource: memory. "}
	}
	if b.evictedAt > 0 {
		pod.Status.Message += fmt.Sprintf("Container work was using %dMi, request is 1Mi, has larger consumption of memory. ", b.evictedAt)
	}
	return failure.Pod{Pod: pod, Steps: []plan.Step{{Name: "work", Container: "work", Detached: b.isService}}, Sizes: sizes, Meter: b}
}

func (b build) ledger(pod failure.Pod) ledger.Stage {
	result := record.Result{Status: drone.StatusPassing}
	if b.reason != "" {
		result.Status, result.Reason = drone.StatusFailing, string(b.reason)
	}
	books := ledger.Stage{
		Steps: []record.Step{{Name: "work", Container: "work", Detached: b.isService, Result: result, Used: new(b.use())}},
		Sizes: pod.Sizes, Placed: now, Shortage: pod.Shortage(), Failed: b.stageFailed || b.reason != "",
	}
	books.Steps[0].Times = timeline.StepLog{Turn: timeline.At(now), Ended: timeline.At(now.Add(b.elapsed))}
	return books
}

// ask runs the builds in turn. The log, the cure and the rerun are those of the last.
func ask(t *testing.T, builds ...build) (a answers) {
	t.Helper()
	source := &historytest.Store{}
	for _, b := range builds {
		sizes, err := sizing.Size(sizing.Input{Steps: []sizing.Step{{
			Name: "work", Request: historytest.Size(b.cpuRequest, b.request), Limit: historytest.Size(0, b.limit),
		}}})
		if err != nil {
			t.Fatal(err)
		}
		pod := b.pod(sizes)
		books := b.ledger(pod)
		a = answers{log: usage.Report(books.Step(1), sizes), lostProcess: pod.LostProcess(pod.Steps[0]).Error()}
		if b.reason == failure.OutOfMemory {
			a.cure = pod.OutOfMemory(pod.Steps[0]).Error()
		}
		if b.reason == failure.Evicted {
			a.cure = pod.Classify().Error()
		}
		again, err := sizes.Under(func(in *sizing.Input) { in.TooSmall = ledger.TooSmall([]record.Cost{*books.Cost()}) })
		if err != nil {
			t.Fatal(err)
		}
		a.rerun = again.Total.Memory

		stage := books.History()
		stage.Key, stage.Ended, stage.Reason = history.KeyOf("acme/app", "", "", ""), now, stage.Steps[0].Reason
		if b.stageFailed {
			stage.Reason = string(failure.StepFailed)
		}
		source.Add(stage)
	}
	ranking, err := report.Build(t.Context(), source, report.Query{By: report.ByStep, Now: now, Since: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	a.report, a.learned = ranking.Rows[0].Step.Advice, source.Pipelines[0].Step("work", "").Request
	repeatable := history.Query{Steps: []history.QueryStep{{StepID: history.StepID{Name: "work"}, Repeatable: true}}}
	a.usual = history.Evidence{Pipeline: source.Pipelines[0]}.Propose(repeatable).Steps[0].Request.Memory
	return a
}

// proposed reads a figure from the YAML in a message, or gives 0. Kind is requests or limits.
func proposed(t *testing.T, message, kind string, r quantity.Resource) int64 {
	t.Helper()
	match := yamlFigure[kind+string(r)].FindStringSubmatch(message)
	if match == nil {
		return 0
	}
	figure, err := quantity.ParseBytes(match[1])
	if r == quantity.CPU {
		figure, _, err = quantity.ParseCPU(match[1])
	}
	if err != nil {
		t.Fatal(err)
	}
	return figure
}

var yamlFigure = map[string]*regexp.Regexp{
	"requestscpu":    regexp.MustCompile(`requests: \{cpu: ([^,}]+)`),
	"requestsmemory": regexp.MustCompile(`requests: \{[^}]*memory: ([^,}]+)`),
	"limitsmemory":   regexp.MustCompile(`limits: \{[^}]*memory: ([^,}]+)`),
}

func says(t *testing.T, message string, words ...string) {
	t.Helper()
	t.Log(message)
	for _, word := range words {
		if !strings.Contains(message, word) {
			t.Errorf("%q is missing from:\n%s", word, message)
		}
	}
}

func expectMiB(t *testing.T, what string, got, want int64) {
	t.Helper()
	if got != want*mib {
		t.Errorf("%s is %s, want %dMiB", what, quantity.FormatBytes(got), want)
	}
}
