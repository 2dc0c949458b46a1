package report

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/rivo/uniseg"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/historytest"
)

func named(name string) *historytest.Store {
	stage := historytest.Stage(name, now, historytest.Killed(historytest.Step(name, time.Hour, size(4000, 512), size(500, 512)), 512<<20))
	stage.Pipeline = name
	return stored(stage)
}

func csvOf(t *testing.T, r *Report) string {
	t.Helper()
	var out bytes.Buffer
	if err := r.WriteCSV(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func firstRecord(t *testing.T, r *Report) map[string]string {
	t.Helper()
	lines, err := csv.NewReader(strings.NewReader(csvOf(t, r))).ReadAll()
	if err != nil || len(lines) != len(r.Rows)+1 {
		t.Fatalf("%d lines, %v", len(lines), err)
	}
	record := map[string]string{}
	for i, key := range lines[0] {
		record[key] = lines[1][i]
	}
	return record
}

func everyRanking() (queries []Query) {
	for _, by := range []By{ByOwner, ByRepo, ByPipeline, ByStep} {
		queries = append(queries, Query{By: by}, Query{By: by, Rank: MostTime})
	}
	return queries
}

func TestTheTableFitsItsTerminal(t *testing.T) {
	for _, source := range []Source{historytest.Teams(12, 2, now), named(strings.Repeat("長い名前", 30))} {
		for _, q := range everyRanking() {
			q.Prices.CPU = 1e6
			r, by := build(t, source, q), q.By
			for _, width := range []int{72, 80, 100, 200} {
				for line := range strings.SplitSeq(r.Table(width), "\n") {
					if uniseg.StringWidth(line) > width {
						t.Errorf("by %s, this is wider than %d:\n%s", by, width, line)
					}
				}
			}
		}
	}
}

func TestBarsShareOneScale(t *testing.T) {
	table := build(t, threeRepos(), Query{By: ByRepo}).Table(200)
	for _, want := range []string{"rich/api  [########----------------------]", "rich/web  [####----                      ]"} {
		if !strings.Contains(table, want) {
			t.Errorf("%q is missing from:\n%s", want, table)
		}
	}
}

func TestANameCannotSteerTheTerminal(t *testing.T) {
	for _, q := range everyRanking() {
		r, by := build(t, named("a\x1b[2J\r\n\u009b\u202e"), q), q.By
		for _, text := range []string{r.Table(100), csvOf(t, r), jsonOf(t, r)} {
			if strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) || !strings.Contains(text, `[2J\r\n\u009b\u202e`) {
				t.Errorf("by %s: %q", by, text)
			}
		}
	}
}

func TestANameStaysTextInASpreadsheet(t *testing.T) {
	for name, want := range map[string]string{
		"test": "test", "übung, \"zwei\"": "übung, \"zwei\"", "go-1.22": "go-1.22",
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", " =1+1": "' =1+1", "＝1+1": "'＝1+1", "\t=1+1": `'\t=1+1`,
		"oct-1": "'oct-1", "SEPT2": "'SEPT2", "March 2, 2026": "'March 2, 2026", "mariadb-10-lts": "mariadb-10-lts",
		"3.10": "'3.10", "1-2": "'1-2", "TRUE": "'TRUE", "'quoted": "''quoted", "a;=1+1; @b": "a;'=1+1;' @b",
	} {
		record := firstRecord(t, build(t, named(name), Query{By: ByStep}))
		equal(t, name, []string{record["owner"], record["repo"], record["pipeline"], record["step"]}, []string{want, want, want, want})
	}
}

func TestTheCSVHasPlainNumbers(t *testing.T) {
	stage := hour("acme/app", size(2000, 1<<20), size(500, 512))
	stage.IfApplied, stage.Reason = size(3000, 1<<20).For(time.Hour), "image_pull"
	owner := firstRecord(t, build(t, stored(stage), Query{Prices: Prices{CPU: 2}}))
	equal(t, "an owner", []string{owner["core_hours_waste"], owner["core_hours_apply_saves"], owner["gib_hours_reserved"], owner["cost_waste"], owner["failures"]},
		[]string{"1.5", "-1", "1024", "3", "image_pull:1"})
	step := firstRecord(t, build(t, stored(stage), Query{By: ByStep}))
	equal(t, "a step", []string{step["verdict"], step["write_cpu_millicores"], step["write_memory_bytes"], step["write_memory_limit_bytes"]}, []string{"too_large", "500", "848297984", ""})
}

func TestTheGuideHasEveryKeyOfTheJSON(t *testing.T) {
	guide, err := os.ReadFile("../../../docs/teams.md")
	if err != nil {
		t.Fatal(err)
	}
	var top map[string]json.RawMessage
	text := jsonOf(t, build(t, named("test"), Query{By: ByStep, Prices: Prices{CPU: 1}}))
	if err := json.Unmarshal([]byte(text), &top); err != nil || top["rows"] == nil || top["at_risk"] == nil {
		t.Fatalf("%v in %s", err, text)
	}
	for _, match := range regexp.MustCompile(`"(\w+)":`).FindAllStringSubmatch(text, -1) {
		if !bytes.Contains(guide, []byte("`"+match[1]+"`")) {
			t.Errorf("the guide lacks the key %s", match[1])
		}
	}
}

func TestNumbersAreShortAndNeverHideSomething(t *testing.T) {
	for n, want := range map[float64]string{
		0: "0", 0.000001: "<0.00001", 0.000056: "0.00006", 0.00065: "0.00065", 0.0042: "0.0042", 0.00999: "0.010", 0.034: "0.034", 0.0999: "0.10",
		0.125: "0.12", 9.999: "10.0", 99.96: "100", 1234.5: "1,235", 99999.9: "100k", 12e6: "12M", 1e12: "1e+12",
	} {
		equal(t, "a number", Number(n), want)
	}
}
