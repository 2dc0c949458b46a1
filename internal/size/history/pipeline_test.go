package history

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func over(cores, memory float64) quantity.OverTime {
	return quantity.OverTime{CoreSeconds: cores, ByteSeconds: memory * float64(mib)}
}

func TestTotalsCountEveryStageAndKeepApartWhatWasNotMeasured(t *testing.T) {
	b, measured, plugin := newBuilder(), killedAt(300, 100), needing(-1)
	measured.Reserved, measured.Used = quantity.Amounts{CPU: 1000, Memory: 300 * mib}, over(30, 6000)
	plugin.Name, plugin.Reserved = "publish", quantity.Amounts{CPU: 1000, Memory: 100 * mib}
	for _, kind := range []Kind{Branch, PullRequest} {
		stage := b.stage(measured, plugin)
		stage.Class.Kind, stage.Reserved, stage.Used = kind, over(240, 48000), measured.Used
		stage.IfApplied, stage.IfUnwritten, stage.IfPeak = over(1, 2), over(3, 4), over(5, 6)
		b.Add(stage)
	}
	date, failures := dayOf(b.now).start(), []Failures{{"evicted", 2}}
	same(t, "the pipeline", b.Days, []Day{{
		Totals{date, 2, 2, over(480, 96000), over(60, 12000), over(0, 24000), failures}, over(2, 4), over(6, 8), over(10, 12), Times{},
	}})
	same(t, "the step", b.Steps[0].Days, []StepDay{{Totals{date, 2, 0, over(120, 36000), over(60, 12000), over(0, 0), failures}, 2 * time.Minute, 2, Times{}}})
	same(t, "the plugin", b.Steps[1].Days, []StepDay{{Totals{date, 2, 2, over(120, 12000), over(0, 0), over(0, 12000), nil}, 2 * time.Minute, 0, Times{}}})
	same(t, "the pull request's run", b.Steps[0].Runs[1], Run{
		Build: 2, Ended: b.now, Reason: "evicted", FromPullRequest: true,
		Run: need.Run{Quality: need.KilledByNode, CPUAtLeast: true, Elapsed: time.Minute, Reserved: measured.Reserved, CPU: 500, Memory: 100 * mib, TooSmall: 300 * mib},
	})
}

func TestAStageThatEndsLateGoesToItsOwnDay(t *testing.T) {
	b := newBuilder()
	b.period = dayLength
	first, second := b.stage(needing(1)), b.stage(needing(1))
	b.Add(second)
	b.Add(first)
	same(t, "times", []time.Time{b.Days[0].Date, b.Days[1].Date, b.Updated}, []time.Time{first.Ended, second.Ended, second.Ended})
}

func TestAFigureThatIsNoNumberSpoilsNoTotal(t *testing.T) {
	b, step := newBuilder(), needing(1)
	step.Used = quantity.OverTime{CoreSeconds: math.NaN(), ByteSeconds: math.Inf(1)}
	b.run(1, step)
	same(t, "used", b.Steps[0].Days[0].Used, quantity.OverTime{ByteSeconds: 60 * float64(quantity.TiB)})
}

func TestAStageCountsOnceHoweverManyPullRequestsComeBetween(t *testing.T) {
	b := newBuilder()
	first := b.stage(needing(10))
	same(t, "the first time", b.Add(first), true)
	for range 100 {
		pull := b.stage(needing(10))
		pull.Class.Kind = PullRequest
		same(t, "a pull request, twice", []bool{b.Add(pull), b.Add(pull)}, []bool{true, false})
	}
	same(t, "the second time", b.Add(first), false)
	same(t, "builds", []int{b.Summary().Builds, b.Step("test", "golang").Builds}, []int{101, 1})
}

func TestOldDaysRunsAndStepsAreDropped(t *testing.T) {
	b, removed := newBuilder(), needing(10)
	b.period, removed.Name = dayLength, "removed"
	b.run(1, removed)
	b.run(90, needing(10))
	same(t, "after 90 days", []int{len(b.Days), len(b.Steps[1].Days), len(b.Steps[1].Runs), len(b.Summary().Steps)}, []int{32, 32, 30, 2})
	b.run(1, needing(10))
	same(t, "after 91", []int{len(b.Steps), len(b.Summary().Steps)}, []int{1, 1})
}

func manySteps(prefix string, count int) (steps []Step) {
	for i := range count {
		step := needing(10)
		step.Name = fmt.Sprint(prefix, i)
		steps = append(steps, step)
	}
	return steps
}

func TestStepsAreBoundedAndThoseOfAPullRequestDisplaceNone(t *testing.T) {
	b := newBuilder()
	b.run(1, needing(99))
	pull := b.stage(manySteps("pull-", 600)...)
	pull.Class.Kind = PullRequest
	b.Add(pull)
	same(t, "after a pull request", []any{len(b.Steps), b.Steps[0].Name, len(b.Summary().Steps)}, []any{maxSteps, "test", 1})
	b.run(2, manySteps("new-", 600)...)
	same(t, "after new steps", []int{len(b.Steps), len(b.Summary().Steps), b.Step("new-0", "golang").Builds, int(b.memory())}, []int{maxSteps, maxSteps, 2, 0})
}

func TestNamesThatAreLongOrNoTextStayApart(t *testing.T) {
	b, names := newBuilder(), []string{strings.Repeat("é", 5000) + "a", strings.Repeat("é", 5000) + "b", "\xff", "\xfe"}
	for i, name := range names {
		step := needing(10)
		step.Name = name
		b.run(i+1, step)
	}
	stored := reopened(t, b.Pipeline, MaxRoom())
	for i, name := range names {
		same(t, "builds", stored.Step(name, "golang").Builds, i+1)
		same(t, "a name that is stored again", shorten(shorten(name)), shorten(name))
	}
}

func TestForgettingAStepLeavesTheOthers(t *testing.T) {
	b := newBuilder()
	b.run(1, append(manySteps("other-", 1), needing(10))...)
	same(t, "forgotten", []bool{b.ForgetStep("test"), b.ForgetStep("test")}, []bool{true, false})
	same(t, "left", []string{b.Steps[0].Name, b.Summary().Steps[0].Step, fmt.Sprint(len(b.Steps), len(b.Summary().Steps))}, []string{"other-0", "other-0", "1 1"})
}
