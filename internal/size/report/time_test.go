package report

import (
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/historytest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// timed gives a build that ended some days ago, and whose one step worked for so many minutes.
func timed(repo, pipeline string, daysAgo, minutes int) history.Stage {
	stage := historytest.Stage(repo, now.AddDate(0, 0, -daysAgo), historytest.Step("test", time.Duration(minutes)*time.Minute, size(1000, 512), size(1000, 512)))
	stage.Pipeline = pipeline
	return stage
}

func TestPipelinesAndStepsAreRankedByTimeWithTheirWaits(t *testing.T) {
	queued, wasteful := timed("acme/app", "deploy", 0, 2), hour("acme/app", size(8000, 8192), size(10, 10))
	queued.Spent[timeline.Node], queued.Spent[timeline.Image] = 90*time.Minute, 28*time.Minute
	queued.Steps[0].Spent[timeline.Image], queued.Steps[0].Critical = 28*time.Minute, 15*time.Minute
	source := stored(queued, wasteful, timed("acme/lib", "default", 0, 20))

	r := build(t, source, Query{Rank: MostTime, Top: 2})
	equal(t, "the pipelines", labels(r.Rows), []string{"acme/app > deploy", "acme/app > default"})
	equal(t, "the first", r.Rows[0].Time, Time{Builds: 1, Seconds: 7200, Mean: 7200, Critical: 7200, Waits: Waits{timeline.Node: 5400, timeline.Image: 1680}})
	equal(t, "the shares", []float64{r.Rows[0].TimeShare, r.Omitted.TimeShare}, []float64{0.6, 0.1})
	says(t, r.Table(100), "Builds took 3h20m in all and 1h07m each. They waited 59% of that: 45% for a node, 14% for images.",
		"acme/app > deploy [#-----------------------------] 1 2h00m 2h00m - 98% waited 75% for a node, 23% for images", "and 1 more, with 10% of the time")
	says(t, jsonOf(t, r), `"rank": "time"`, `"waits":{"image":1680,"node":5400},"trend":null`)
	record := firstRecord(t, r)
	equal(t, "the CSV", []string{record["pipeline"], record["time_seconds"], record["time_waits_node"], record["time_waits_cpu"], record["time_trend"]}, []string{"deploy", "7200", "5400", "0", ""})

	r = build(t, source, Query{Rank: MostTime, Repo: "acme/app"})
	equal(t, "the steps", labels(r.Rows), []string{"acme/app > default > test", "acme/app > deploy > test"})
	says(t, r.Table(100), "1 30m00s 30m00s - 93% 50% waited 93% for images")
}

func TestTheTrendIsThatOfPassingBuildsOfTheSamePipeline(t *testing.T) {
	failed := timed("acme/app", "slower", 0, 1)
	failed.Reason = "step_failed"
	source := stored(
		timed("acme/app", "slower", 20, 1), timed("acme/app", "slower", 6, 10), timed("acme/app", "slower", 5, 10), timed("acme/app", "slower", 1, 12), timed("acme/app", "slower", 0, 18), failed,
		timed("acme/lib", "short", 3, 1), timed("acme/lib", "short", 3, 1), timed("acme/lib", "short", 0, 1), timed("acme/lib", "long", 3, 9), timed("acme/lib", "long", 0, 9), timed("acme/lib", "long", 0, 9),
		timed("acme/new", "default", 0, 1),
	)
	var trends []string
	for _, row := range build(t, source, Query{Rank: MostTime, By: ByRepo}).Rows {
		trends = append(trends, row.Repo+" "+row.Time.Change())
	}
	equal(t, "the trends", trends, []string{"acme/app +50%", "acme/lib 0%", "acme/new -"})
}

func TestBuildsOfAnEarlierReleaseAreNotTakenForFastOnes(t *testing.T) {
	old := timed("acme/app", "default", 1, 10)
	old.Spent, old.Steps[0].Spent = timeline.Totals{}, timeline.Totals{}
	for _, by := range []By{ByPipeline, ByStep} {
		says(t, build(t, stored(old), Query{Rank: MostTime, By: by}).WhyEmpty(&config.Config{}).String(), "No build of this period has its time recorded")
		r := build(t, stored(old, timed("acme/app", "default", 0, 10)), Query{Rank: MostTime, By: by})
		equal(t, "the mean", r.Rows[0].Time.Mean, 600)
		says(t, r.Table(100), "The time of 1 build is left out")
	}
}
