package report

import (
	"slices"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/historytest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func run(request, used quantity.Amounts, changes ...func(*history.Stage, *history.Step)) history.Stage {
	stage := historytest.Stage("acme/app", now, historytest.Step("test", time.Minute, request, used))
	for _, change := range changes {
		change(&stage, &stage.Steps[0])
	}
	return stage
}

func killedAt(mebibytes int64) func(*history.Stage, *history.Step) {
	return func(_ *history.Stage, s *history.Step) { *s = historytest.Killed(*s, mebibytes*quantity.MiB) }
}

func limited(limit quantity.Amounts) func(*history.Stage, *history.Step) {
	return func(_ *history.Stage, s *history.Step) { s.Limit = limit }
}

func writes(request quantity.Amounts) func(*history.Stage, *history.Step) {
	return func(_ *history.Stage, s *history.Step) { s.Written = request }
}

func evicted(_ *history.Stage, s *history.Step) {
	s.Reason, s.Quality, s.TooSmall = "evicted", need.KilledByNode, s.Memory
}
func failed(_ *history.Stage, s *history.Step)      { s.Reason, s.Quality = "step_failed", need.CutShort }
func partly(_ *history.Stage, s *history.Step)      { s.Quality = need.Partial }
func onCgroupV1(_ *history.Stage, s *history.Step)  { s.CPUAtLeast = true }
func brief(_ *history.Stage, s *history.Step)       { s.Elapsed = time.Second }
func pullRequest(s *history.Stage, _ *history.Step) { s.Class.Kind = history.PullRequest }
func longAgo(s *history.Stage, _ *history.Step)     { s.Ended = now.Add(-20 * day) }

func tag(s *history.Stage, _ *history.Step) { s.Class.Kind = history.Tag }
func learned(s *history.Stage, step *history.Step) {
	s.Applied, step.Written = true, quantity.Amounts{}
}

func adviceOn(t *testing.T, runs ...history.Stage) *Row {
	t.Helper()
	return build(t, stored(runs...), Query{By: ByStep}).Rows[0]
}

func TestAStepIsToldWhatToWrite(t *testing.T) {
	snug, large := size(500, 512), size(4000, 8192)
	type runs = []history.Stage
	for name, c := range map[string]struct {
		runs      runs
		verdict   Verdict
		yaml, why string
	}{
		"close enough":               {runs{run(snug, size(400, 400))}, Fine, "", "close enough"},
		"too large":                  {runs{run(large, size(480, 400))}, TooLarge, "{requests: {cpu: 480, memory: 632MiB}}", "needs 400MiB of memory and reserves 8GiB"},
		"a small saving":             {runs{run(size(200, 128), size(10, 10))}, Fine, "", ""},
		"an old peak counts":         {runs{run(size(500, 8192), size(500, 6000), longAgo), run(size(500, 8192), size(500, 400))}, Fine, "", ""},
		"large by default":           {runs{run(large, snug, writes(size(0, 0)))}, TooLarge, "", "not from the step"},
		"only failed":                {runs{run(large, snug, failed)}, Unknown, "", "no smaller size"},
		"partly measured":            {runs{run(large, snug, partly)}, Unknown, "", "no smaller size"},
		"CPU that may be too low":    {runs{run(size(4000, 512), size(480, 400), onCgroupV1)}, Unknown, "", "needs at least 480m of CPU and reserves 4000m"},
		"memory beside such CPU":     {runs{run(large, size(480, 400), onCgroupV1)}, TooLarge, "{requests: {memory: 632MiB}}", ""},
		"more of such CPU":           {runs{run(size(100, 512), size(1000, 400), onCgroupV1)}, TooSmall, "{requests: {cpu: 1000}}", "needs at least 1000m"},
		"many starved runs":          {append(slices.Repeat(runs{run(size(4000, 512), size(100, 400), onCgroupV1)}, 20), run(size(4000, 512), size(3000, 400))), Fine, "", "close enough"},
		"not measured":               {runs{run(large, unmeasured)}, Unmeasured, "", "not measured"},
		"short of memory":            {runs{run(size(500, 100), size(500, 800))}, AtRisk, "{requests: {memory: 1264MiB}}", "may be evicted"},
		"heavy on tags":              {runs{run(snug, size(500, 1000), tag), run(snug, size(500, 400))}, AtRisk, "{requests: {memory: 1580MiB}}", "needs 1000MiB"},
		"learned, and heavy on tags": {runs{run(size(2000, 1580), size(2000, 1000), tag, learned), run(snug, size(500, 400), learned)}, Fine, "", ""},
		"learned, and heavy once":    {runs{run(snug, size(500, 400), learned), run(snug, size(500, 1200), learned)}, Fine, "", ""},
		"learned, and short twice":   {slices.Repeat(runs{run(snug, size(500, 1000), learned)}, 2), AtRisk, "{requests: {memory: 1330MiB}}", ""},
		"written, and heavy once":    {append(slices.Repeat(runs{run(snug, size(500, 400))}, 9), run(snug, size(500, 1000))), AtRisk, "{requests: {memory: 1130MiB}}", ""},
		"short and capped":           {runs{run(size(500, 100), size(500, 800), writes(size(500, 1024)))}, AtRisk, "", "which a maximum or a limit lowers"},
		"no longer short":            {runs{run(snug, size(500, 2000), longAgo), run(snug, size(500, 400))}, Fine, "", ""},
		"perhaps no longer short":    {runs{run(snug, size(500, 2000), partly, longAgo), run(snug, size(500, -1))}, Unknown, "", "at least 2000MiB"},
		"short of CPU":               {runs{run(size(100, 512), size(1000, 400))}, TooSmall, "{requests: {cpu: 1000}}", "slow on a busy node"},
		"under a CPU limit":          {runs{run(size(100, 512), size(1000, 400), limited(size(400, 0)))}, TooSmall, "{requests: {cpu: 400}}", ""},
		"busy for a second":          {runs{run(size(100, 512), size(1000, 400), brief)}, Fine, "", ""},
		"killed": {runs{run(snug, snug, killedAt(512)), run(snug, snug, killedAt(512))},
			Killed, "{requests: {memory: 768MiB}, limits: {memory: 1GiB}}", "at its limit of 512MiB in 2 of its last 2 builds"},
		"killed, not measured": {runs{run(snug, unmeasured, killedAt(512), func(_ *history.Stage, s *history.Step) { s.Memory = -1 })},
			Killed, "{requests: {memory: 768MiB}, limits: {memory: 1GiB}}", ""},
		"killed and cured": {runs{run(snug, snug, killedAt(512)), run(snug, size(500, 600), limited(size(0, 1024)))}, Fine, "", ""},
		"killed before the period": {runs{run(snug, size(500, 400), limited(size(0, 512)), longAgo), run(snug, snug, killedAt(512), longAgo), run(snug, size(1, 1), limited(size(0, 512)), failed)},
			Killed, "{requests: {memory: 768MiB}, limits: {memory: 1GiB}}", "in 1 of its last 3 builds"},
		"99% of its CPU unused":    {runs{run(size(2000, 512), size(20, 400), onCgroupV1)}, Unknown, "", "at least 20m of CPU and reserves 2000m. Its node does not show"},
		"99% of it, for certain":   {runs{run(size(2000, 512), size(20, 400))}, TooLarge, "{requests: {cpu: 20}}", ""},
		"CPU that is not measured": {runs{run(size(2000, 512), size(-1, 400))}, Unknown, "", "No run shows how much CPU"},
		"more than two cores":      {runs{run(size(16000, 512), size(6000, 400))}, TooLarge, "{requests: {cpu: 6000}}", ""},
		"only pull requests":       {runs{run(large, size(480, 400), pullRequest)}, TooLarge, "{requests: {cpu: 480, memory: 632MiB}}", ""},
		"killed long ago":          {runs{run(snug, snug, killedAt(512), longAgo), run(snug, size(500, 400), limited(size(0, 512)))}, Fine, "", ""},
		"evicted":                  {runs{run(size(500, 100), snug, evicted)}, Killed, "{requests: {memory: 768MiB}}", "at 512MiB"},
		"evicted and cured":        {runs{run(size(500, 100), snug, evicted), run(size(500, 1024), size(500, 700))}, Fine, "", ""},
		"a trial in a branch":      {runs{run(snug, size(400, 400)), run(large, size(400, 400), pullRequest)}, Fine, "", ""},
		"a trial that was killed":  {runs{run(snug, size(400, 400), limited(size(0, 512))), run(snug, large, killedAt(8192), pullRequest)}, Fine, "", ""},
		"a pull request killed at the same size": {runs{run(snug, size(400, 400), limited(size(0, 512))), run(snug, snug, killedAt(512), pullRequest)},
			Killed, "{requests: {memory: 768MiB}, limits: {memory: 1GiB}}", "in 1 of its last 2 builds"},
		"killed, and lowered since": {runs{run(snug, snug, killedAt(512)), run(size(500, 256), size(400, 200), limited(size(0, 256)))},
			Killed, "{requests: {memory: 768MiB}, limits: {memory: 1GiB}}", "at its limit of 512MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			row := adviceOn(t, c.runs...)
			if c.yaml != "" {
				c.yaml = "resources: " + c.yaml
			}
			equal(t, "verdict", row.Step.Verdict, c.verdict)
			equal(t, "YAML", row.Step.Proposal.YAML, c.yaml)
			equal(t, "at risk", row.StepsAtRisk == 1, c.verdict == Killed || c.verdict == AtRisk)
			says(t, row.Step.Why, c.why)
		})
	}
}

func TestAStepWhoseLastBuildWasKilledBeforeThePeriodIsNotFine(t *testing.T) {
	stage := run(size(500, 512), size(500, 512), killedAt(512), longAgo)
	detail, err := Find(t.Context(), stored(stage), Query{Now: now, Since: 7 * day, Repo: stage.Repo}, stage.Pipeline, stage.Platform, "test")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "verdict", detail.Row.Step.Verdict, Killed)
	says(t, detail.Row.Step.Why, "at its limit of 512MiB in its last build")
}

func TestAReportLeavesTheLearnedSizeAlone(t *testing.T) {
	source := stored(run(size(500, 512), size(400, 400)), run(size(500, 512), size(900, 900), pullRequest))
	before := source.Pipelines[0].Summary().Steps
	equal(t, "the need", build(t, source, Query{By: ByStep}).Rows[0].Step.Needs, Size{900, 900 * quantity.MiB})
	equal(t, "the sizes", source.Pipelines[0].Summary().Steps, before)
}

func TestTheCloneStepsSizeIsWrittenUnderClone(t *testing.T) {
	stage := run(size(4000, 512), size(500, 400))
	stage.Steps[0].Clone = true
	equal(t, "YAML", adviceOn(t, stage).Step.Proposal.YAML, "clone: {resources: {requests: {cpu: 500}}}")
}

func TestAStepThatFollowsTheAdviceGetsNoMore(t *testing.T) {
	sizes, advised := []int64{1, 90, 210, 700, 1500, 5000, 33000}, 0
	for _, reserved := range sizes {
		for _, used := range sizes {
			before := run(size(reserved, reserved), size(used, used))
			write := adviceOn(t, before).Step.Proposal
			if write.YAML == "" {
				continue
			}
			advised++
			after := run(write.Requests.amounts().Or(size(reserved, reserved)), size(used, used))
			if step := adviceOn(t, before, after).Step; step.Verdict != Fine {
				t.Errorf("after %s: %s", write.YAML, step.Why)
			}
		}
	}
	if advised < len(sizes)*len(sizes)/2 {
		t.Errorf("only %d sizes drew advice", advised)
	}
}

func TestKilledStepsComeFirstAmongThoseAtRisk(t *testing.T) {
	r := build(t, stored(hour("acme/short", size(500, 100), size(500, 9000)), hour("acme/rich", size(9000, 9000), size(1, 1)), run(size(500, 512), size(500, 512), killedAt(512))), Query{})
	equal(t, "at risk", labels(r.AtRisk), []string{"acme/app > default > test", "acme/short > default > test"})
	equal(t, "the owner's count", r.Rows[0].StepsAtRisk, 2)
	says(t, r.Table(80), "2 steps at risk", "limits: {memory: 1GiB}")
}
