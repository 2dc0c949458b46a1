package report

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/historytest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

var (
	now        = time.Date(2026, 3, 20, 15, 0, 0, 0, time.UTC)
	size       = historytest.Size
	unmeasured = size(-1, -1)
)

// hour gives a build with one step of an hour, so that its hours are its cores and GiB.
func hour(repo string, request, used quantity.Amounts) history.Stage {
	return historytest.Stage(repo, now, historytest.Step("test", time.Hour, request, used))
}

func stored(stages ...history.Stage) *historytest.Store { return new(historytest.Store).Add(stages...) }

func build(t *testing.T, source Source, q Query) *Report {
	t.Helper()
	q.Now = now
	if q.Since == 0 {
		q.Since = 7 * day
	}
	r, err := Build(t.Context(), source, q)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func says(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

func labels(rows []*Row) (names []string) {
	for _, row := range rows {
		names = append(names, row.label())
	}
	return names
}

func jsonOf(t *testing.T, r *Report) string {
	t.Helper()
	var out bytes.Buffer
	if err := r.WriteJSON(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func threeRepos() *historytest.Store {
	return stored(
		hour("lean/app", size(1000, 1024), size(1000, 1024)),
		hour("rich/api", size(4000, 8192), size(1000, 2048)),
		hour("rich/api", size(4000, 8192), size(1000, 2048)),
		hour("rich/web", size(2000, 4096), size(1000, 2048)),
	)
}

func TestTheMostWasteComesFirst(t *testing.T) {
	for _, c := range []struct {
		query Query
		want  []string
	}{
		{Query{}, []string{"rich", "lean"}},
		{Query{By: ByRepo}, []string{"rich/api", "rich/web", "lean/app"}},
		{Query{By: ByStep, Top: 2}, []string{"rich/api > default > test", "rich/web > default > test"}},
		{Query{Owner: "Rich"}, []string{"rich/api", "rich/web"}},
		{Query{Repo: "lean/app"}, []string{"lean/app > default > test"}},
	} {
		equal(t, fmt.Sprintf("%+v", c.query), labels(build(t, threeRepos(), c.query).Rows), c.want)
	}
	r := build(t, threeRepos(), Query{By: ByRepo, Top: 1})
	equal(t, "builds", []int{r.Rows[0].Builds, r.Total.Builds, r.Pipelines}, []int{2, 4, 3})
	equal(t, "CPU", r.Rows[0].CPU, Hours{Reserved: 8, Used: 2, Waste: 6})
	equal(t, "memory", r.Total.Memory, Hours{Reserved: 21, Used: 7, Waste: 14})
	equal(t, "share", r.Rows[0].Share, 0.857143)
	equal(t, "omitted", r.Omitted, Omitted{Rows: 2, Share: 0.142857, TimeShare: 0.5})
}

func TestPricesDecideTheRankAndGiveACost(t *testing.T) {
	source := stored(hour("cores/app", size(3000, 1024), size(1000, 1024)), hour("bytes/app", size(1000, 5120), size(1000, 1024)))
	plain, priced := build(t, source, Query{}), build(t, source, Query{Prices: Prices{CPU: 0.5, Memory: 2}})
	equal(t, "without prices", labels(plain.Rows), []string{"cores", "bytes"})
	equal(t, "with prices", labels(priced.Rows), []string{"bytes", "cores"})
	equal(t, "cost", []*Hours{plain.Total.Cost, priced.Total.Cost}, []*Hours{nil, {Reserved: 14, Used: 5, Waste: 9}})
}

func TestAResourceWithNoPriceIsNamed(t *testing.T) {
	source := stored(hour("acme/app", size(3000, 5120), size(1000, 1024)))
	says(t, strings.Join(build(t, source, Query{Prices: Prices{CPU: 1}}).Notes, " "), "Memory has no price")
	says(t, strings.Join(build(t, source, Query{Prices: Prices{Memory: 1}}).Notes, " "), "CPU has no price")
}

func TestWhatWasNotMeasuredIsNoWaste(t *testing.T) {
	half := historytest.Stage("half/app", now,
		historytest.Step("test", time.Hour, size(2000, 2048), size(1000, 1024)), historytest.Step("publish", time.Hour, size(2000, 2048), unmeasured))
	source := stored(hour("blind/app", size(64000, 65536), unmeasured), half)
	r := build(t, source, Query{})
	equal(t, "order", labels(r.Rows), []string{"half", "blind"})
	equal(t, "half", r.Rows[0].CPU, Hours{Reserved: 6, Used: 1, Waste: 2, Unmeasured: 3})
	equal(t, "blind", r.Rows[1].Memory, Hours{Reserved: 64, Unmeasured: 64})
	says(t, r.Table(100), "In 2 builds, a step was not measured", "96% of the core-hours", "???] 64.0 ? ? 64.0 ? ?")
	for _, row := range build(t, source, Query{By: ByStep}).Rows[1:] {
		if row.Step.Verdict != Unmeasured || row.Weight.Waste != 0 || row.Step.Proposal != (Proposal{}) {
			t.Errorf("%s: %+v, %+v", row.label(), row.Step, row.Weight)
		}
	}
}

func TestWasteThatRestsOnPartialFiguresIsMarked(t *testing.T) {
	privileged := hour("acme/images", size(2000, 2048), size(1000, 1024))
	privileged.Steps[0].Quality = need.Partial
	says(t, build(t, stored(privileged, hour("acme/app", size(4000, 4096), size(1000, 1024))), Query{}).Table(100), "25% is that of steps whose use was seen only in part")
}

func TestOnePipelinesShortageDoesNotHideAnothersWaste(t *testing.T) {
	r := build(t, stored(hour("acme/rich", size(4000, 1024), size(1000, 1024)), hour("acme/poor", size(1000, 1024), size(4000, 1024))), Query{})
	equal(t, "CPU", r.Rows[0].CPU, Hours{Reserved: 5, Used: 5, Waste: 3, Unreserved: 3})
	says(t, r.Table(100), "a further 3.00 core-hours")
}

func TestASettingThatWouldReserveMoreIsACost(t *testing.T) {
	stage := hour("acme/app", size(2000, 2048), size(1000, 1024))
	stage.IfApplied, stage.IfUnwritten = size(3000, 4096).For(time.Hour), size(1000, 3072).For(time.Hour)
	r := build(t, stored(stage), Query{Prices: Prices{CPU: 4, Memory: 1}})
	equal(t, "cost", *r.Total.Cost, Hours{Reserved: 10, Used: 5, Waste: 5, ApplySaves: -6, UnwrittenSaves: 3})
	says(t, r.Table(100),
		"1.00 core-hours more and 2.00 GiB-hours more, which costs 6.00 (+60%)",
		"1.00 core-hours less and 1.00 GiB-hours more, which saves 3.00 (-30%)",
		"the same core-hours and the same GiB-hours (0%)", "acme 1 +60% -30% 0%")
}

func TestFailuresAreCountedByReasonAndACancellationIsNone(t *testing.T) {
	source := stored()
	for _, reason := range []string{"none", "image_pull", "step_failed", "cancelled", "step_failed"} {
		stage := hour("acme/app", size(1000, 1024), size(1000, 1024))
		stage.Reason = reason
		source.Add(stage)
	}
	r := build(t, source, Query{})
	equal(t, "failures", r.Rows[0].Failures, Failures{"step_failed": 2, "image_pull": 1})
	says(t, r.Table(100), "3 builds failed: 2 step_failed, 1 image_pull.")
}

func TestThePeriodIsWholeDaysAndNoLongerThanIsKept(t *testing.T) {
	source := stored()
	for age := 59; age >= 0; age-- {
		stage := hour("acme/app", size(1000, 1024), size(500, 512))
		stage.Ended = now.Add(-time.Duration(age) * day)
		source.Add(stage)
	}
	for text, want := range map[string]int{"1h": 1, "15h": 1, "16h": 2, "36h": 2, "1d12h": 2, "7d": 8, " 7 Days ": 8, "2w": 15, "30d": 31, "31d": 32, "90d": 32} {
		since, err := ParseSince(text)
		if err != nil {
			t.Fatal(err)
		}
		for _, by := range []By{ByOwner, ByStep} {
			r := build(t, source, Query{By: by, Since: since})
			equal(t, "builds since "+text, r.Rows[0].Builds, want)
			equal(t, "a note on "+text, strings.Contains(r.Table(100), "kept for only 31 days"), text == "90d")
		}
	}
	for _, text := range []string{"", "7", "0d", "-1d", "1m", "week", "2026-03-01", "99999999999999999d"} {
		if since, err := ParseSince(text); err == nil || !strings.Contains(err.Error(), "such as") {
			t.Errorf("%q gives %v, %v", text, since, err)
		}
	}
}

func TestTheOrderOfReadingChangesNothing(t *testing.T) {
	source, random := historytest.Teams(12, 2, now), rand.New(rand.NewPCG(3, 4))
	for _, q := range []Query{{}, {By: ByRepo}, {By: ByStep}, {By: ByStep, Top: 3}} {
		first := jsonOf(t, build(t, source, q))
		random.Shuffle(len(source.Pipelines), func(i, j int) { source.Pipelines[i], source.Pipelines[j] = source.Pipelines[j], source.Pipelines[i] })
		equal(t, fmt.Sprintf("%+v", q), jsonOf(t, build(t, source, q)), first)
	}
	all, top := build(t, source, Query{By: ByStep}), build(t, source, Query{By: ByStep, Top: 3})
	equal(t, "the top rows", top.Rows, all.Rows[:3])
	equal(t, "the top risks", top.AtRisk, all.AtRisk[:3])
	equal(t, "steps at risk", top.Total.StepsAtRisk, len(all.AtRisk))
}

func TestTheFiguresAddUp(t *testing.T) {
	source := historytest.Teams(12, 2, now)
	for _, by := range []By{ByOwner, ByRepo, ByStep} {
		r, shares := build(t, source, Query{By: by}), 0.0
		for _, row := range r.Rows {
			shares += row.Share
			for _, h := range []Hours{row.CPU, row.Memory} {
				if math.Abs(h.Reserved+h.Unreserved-h.Used-h.Waste-h.Unmeasured) > 1e-5 {
					t.Errorf("%s has %+v", row.label(), h)
				}
			}
		}
		if math.Abs(shares-1) > 1e-3 {
			t.Errorf("the shares by %s add up to %v", by, shares)
		}
	}
}

func TestAnEmptyReportSaysWhy(t *testing.T) {
	old, stepless := hour("acme/app", size(1, 1), size(1, 1)), historytest.Stage("acme/app", now)
	old.Ended = now.Add(-20 * day)
	damaged := &historytest.Store{Unreadable: []store.Unreadable{{Err: store.ErrTooNew}}}
	for _, c := range []struct {
		source *historytest.Store
		query  Query
		learn  sizing.Learn
		want   string
	}{
		{stored(), Query{}, sizing.Show, `no history yet`},
		{stored(), Query{}, sizing.Off, "DRONE_RESOURCE_LEARN=show"},
		{stored(old), Query{}, sizing.Show, "a longer period"},
		{stored(old), Query{Repo: "app"}, sizing.Show, "named with its owner"},
		{stored(stepless), Query{By: ByStep}, sizing.Show, "No step ran"},
		{damaged, Query{}, sizing.Show, "1 pipeline cannot be read"},
	} {
		settings, r := config.Default(), build(t, c.source, c.query)
		settings.Resources.Learn = c.learn
		equal(t, "rows", len(r.Rows), 0)
		says(t, r.WhyEmpty(settings).String(), c.want)
	}
	for err, want := range map[error]string{
		apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")): `configmaps in the namespace "default"`,
		store.ErrMissingNamespace: `"default" does not exist`,
		store.ErrNoNamespace:      "set DRONE_STATE_NAMESPACE",
		errors.New("it is away"):  "it is away",
	} {
		_, err := Build(t.Context(), &historytest.Store{Err: err}, Query{})
		says(t, WhyFailed(err, config.Default()).String(), want)
	}
}

func TestUnreadableHistoriesAreCounted(t *testing.T) {
	source := threeRepos()
	source.Unreadable = []store.Unreadable{{Key: history.Key{Repo: "rich/old"}}, {Key: history.Key{Repo: "other/old"}}}
	says(t, build(t, source, Query{}).Table(100), "2 pipelines cannot be read")
	says(t, build(t, source, Query{Owner: "rich"}).Table(100), "1 pipeline cannot be read")
}

func TestAStepIsFoundByItsRow(t *testing.T) {
	source := stored(hour("", size(1000, 1024), size(500, 512)), hour("group/sub/app", size(2000, 1024), size(500, 512)))
	rows := build(t, source, Query{By: ByStep}).Rows
	equal(t, "owners", []string{rows[0].Owner, rows[1].Owner}, []string{"group/sub", "(no repository)"})
	for _, row := range rows {
		detail, err := Find(t.Context(), source, Query{Now: now, Since: day, Repo: row.Repo}, row.Pipeline, row.Platform, row.Step.Name)
		if err != nil || detail == nil || len(detail.Runs) != 1 || detail.Row.CPU != row.CPU {
			t.Errorf("%s gives %+v, %v", row.label(), detail, err)
		}
	}
}
