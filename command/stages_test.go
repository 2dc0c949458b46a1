package command

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/stagetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/overview"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

var stagesNow = time.Date(2026, 3, 2, 12, 0, 0, 0, time.UTC)

func someStages() *stagetest.Source {
	return stagetest.Of(
		stagetest.Killed(1, "acme/shop", stagesNow.Add(-time.Hour)), stagetest.Passed(2, "acme/shop", stagesNow.Add(-time.Minute)), stagetest.Running(3, "acme/app", stagesNow),
		stagetest.Waiting(4, "acme/app", timeline.Quota, "the quota \x1b[2J is full.", stagesNow.Add(-45*time.Second), stagesNow),
		stagetest.Waiting(5, "acme/shop", timeline.Node, "no node matches.", stagesNow.Add(-7*time.Minute), stagesNow),
	)
}

func stagesKeys(t *testing.T) []string {
	var out bytes.Buffer
	var value any
	err := streams{out: &out}.listStages(t.Context(), someStages(), &stagesFlags{Query: overview.Query{Recent: 9}, output: "json"}, "")
	if err != nil || json.Unmarshal(out.Bytes(), &value) != nil {
		t.Fatalf("%v: %s", err, &out)
	}
	return keysBelow("", value)
}

func TestStagesListsWhatWaitsWhatRunsAndWhatHasEnded(t *testing.T) {
	got := overview.List(t.Context(), someStages(), overview.Query{Recent: 9}, stagesNow).Text()
	if diff := cmp.Diff(`Waiting, the longest first
  id  build           pipeline  waits for  since
  5   acme/shop #105  default   a node     7m00s ago
      no node matches.
  4   acme/app #104   default   the quota  45s ago
      the quota \x1b[2J is full.

Running
  id  build          pipeline  time   steps
  3   acme/app #103  default   2m30s  test (2 of 3 done)

Recent
  id  build           pipeline  result  ended      took   waited
  2   acme/shop #102  default   passed  1m00s ago  3m20s  40s for a node
  1   acme/shop #101  default   failed  1h00m ago  3m20s  40s for a node
      step "test" was killed: it ran out of memory at its limit of 1GiB, which the pipeline sets.
`, got); diff != "" {
		t.Error(diff)
	}
}

func TestStagesShowsOneWithItsTimelineAndItsSizes(t *testing.T) {
	got := overview.Find(t.Context(), someStages(), 1, stagesNow).Text()
	if diff := cmp.Diff(`acme/shop #101, pipeline "default": failed
  step "test" was killed: it ran out of memory at its limit of 1GiB, which the pipeline sets.
  Raise it: resources: {limits: {memory: 2GiB}}

  accepted  2 Mar 2026, 10:56:40 UTC
  ended     2 Mar 2026, 11:00:00 UTC
  runner    drone-runner-kube-6d8f9c7b5-x2lqp
  pod       builds/drone-k3x7q2m5v4n6b2c7z5w3
  node      ip-10-0-3-17.eu-west-1.compute.internal
  reserved  2500m of CPU, 2GiB of memory
  build     https://drone.example.com/acme/shop/101/1

Timeline of 3m20s (# is work, - is a wait, and * is on the critical path)
  * (wait for a node)  [--------                                ]  40s
      0/12 nodes are available: 12 Insufficient memory.
  * (wait for images)  [        ----                            ]  20s
  * clone              [            ##                          ]  10s
  * database           [              ----######################]  2m10s
      waited 20s for services to be ready
    lint               [              --##########              ]  1m00s
      waited 8s for image golangci/golangci-lint
      waited 9s for CPU
  * test               [                  ######################]  1m50s

Sizes
  step      result  memory        reserved  limit  cpu           reserved  limit
  clone     passed  12MiB         64MiB     -      60m           100m      -
  database  passed  not measured  512MiB    -      not measured  200m      -
  lint      passed  410MiB        700MiB    -      900m          700m      -
  test      failed  1GiB or more  768MiB    1GiB   1400m         1500m     -
`, got); diff != "" {
		t.Error(diff)
	}
}

func TestStagesSaysWhatIsMissingBesideItsOutput(t *testing.T) {
	var out, notes bytes.Buffer
	s, source := streams{out: &out, err: &notes}, &stagetest.Source{Gaps: []report.Problem{{Cause: "Some are missing.", Cure: "Ask."}}}
	err := s.listStages(t.Context(), source, &stagesFlags{}, "builds")
	if err != nil || !strings.Contains(out.String(), `"builds" has no such stage`) || notes.String() != "note: Some are missing. Ask.\n" {
		t.Errorf("%v, with the output %q and the notes %q", err, &out, &notes)
	}
	err = s.showStage(t.Context(), source, &stagesFlags{id: 7})
	if err == nil || !strings.Contains(err.Error(), "the ID 7") {
		t.Errorf("a stage that is not there gives %v", err)
	}
}

func TestStagesRefusesBadArguments(t *testing.T) {
	for args, want := range map[string]string{"acme/shop": "not the ID of a stage", "0": "not the ID of a stage", "--top=201": "from 1 to 200", "--repo=": "empty"} {
		var complaint bytes.Buffer
		if code := run([]string{"stages", args}, streams{err: &complaint}); code != exitUsage || !strings.Contains(complaint.String(), want) {
			t.Errorf("%s exits with %d: %s", args, code, &complaint)
		}
	}
}
