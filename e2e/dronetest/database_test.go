package dronetest_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

func TestEachDatabaseRefusesItsOwnTexts(t *testing.T) {
	const postgres, mysql = dronetest.PostgreSQL, dronetest.MySQL
	type refusers []dronetest.Database
	for _, database := range []dronetest.Database{dronetest.SQLite, postgres, mysql} {
		t.Run(string(database), func(t *testing.T) {
			t.Parallel()
			onBothServers(t, dronetest.Options{Database: database}, func(t *testing.T, r runner) {
				answer := func(by refusers) int { return map[bool]int{false: 200, true: 500}[slices.Contains(by, database)] }
				build := r.Push(pipeline)
				offered := r.next()
				want(t, "a machine's name", r.call("POST", fmt.Sprintf("/stage/%d?machine=%s", offered.ID, url.QueryEscape("🚀")), nil, offered), answer(refusers{mysql}))
				offered.Machine = ""
				want(t, "handing back", r.report(offered, "pending"), 200)
				stage := r.begin()
				step := stage.Steps[0]
				stage.Steps = nil

				for text, by := range map[string]refusers{
					"テスト \uFFFD":                   nil,
					"a\x00b":                       {postgres},
					"🚀":                            {mysql},
					strings.Repeat("x", 499) + "é": {postgres, mysql}, // the server cuts it in two
				} {
					stage.Error, step.Error = text, text
					want(t, fmt.Sprintf("a stage's error %.9q", text), r.report(stage, "running"), answer(by))
					want(t, fmt.Sprintf("a step's error %.9q", text), r.reportStep(step, "running"), answer(by))
				}
				step.Error = ""
				for field, size := range map[*string]int{&step.Name: 100, &step.Image: 1000, &step.Schema: 2000} {
					was := *field
					*field = strings.Repeat("é", size)
					want(t, fmt.Sprint("a text of ", size), r.reportStep(step, "running"), 200)
					*field += "x"
					want(t, fmt.Sprint("a text beyond ", size), r.reportStep(step, "running"), answer(refusers{postgres, mysql}))
					*field = was
				}
				want(t, "the step as it was", r.reportStep(step, "running"), 200)

				want(t, "a log", r.write("upload", step, "🚀\x00\n"), 200)
				want(t, "its text", build.Log("one"), "🚀\x00\n")
				card := `"🚀\u0000` + strings.Repeat("x", 64<<10) + `"`
				want(t, "a card of 64 KiB", r.call("POST", fmt.Sprintf("/step/%d/card", step.ID), drone.CardInput{Data: []byte(card)}, nil), 200)
				want(t, "whether it is kept", build.Card("one") == card, database != mysql)

				stage.Error, stage.Steps = "", []*drone.Step{{StageID: stage.ID, Number: 3, Name: "three"}, {StageID: stage.ID, Number: 4, Name: "🚀\x00"}}
				want(t, "further steps", r.report(stage, "running"), answer(refusers{postgres, mysql}))
				want(t, "the step before the one that is refused", build.Step("three").Number, 3)
			})
		})
	}
}
