package command

import (
	"strings"
	"testing"
)

const everyRule = `resources: {requests: {cpu: 2000}}
steps:
- {name: own, image: x, resources: {requests: {cpu: 300}}}
- {name: small, image: x, resources: {requests: {cpu: 20}}}
- {name: large, image: x, resources: {requests: {cpu: 900}, limits: {cpu: 500}}}
- {name: release, image: x, when: {event: tag}}
`

func TestExplainGivesEachFigureWithItsRule(t *testing.T) {
	inProject(t, everyRule)
	got := invoke(t, 0, "explain", "--min-request-cpu=100")
	hasWords(t, strings.Join(strings.Fields(got.out), " "),
		"clone cpu 1100m no request set", "own cpu 300m own request",
		"small cpu 100m raised to the minimum", "large cpu 500m lowered to the limit (asked for 900m) 500m own limit", "cpu 2000m")
	hasWords(t, got.err, `not in this build: "release"`)
	same(t, "warnings of the lowered request", strings.Count(got.out+got.err, "was lowered"), 1)
}

func TestExplainWritesJSONForScripts(t *testing.T) {
	inProject(t, everyRule)
	type amounts struct {
		CPU int `json:"cpu_millicores"`
	}
	type step struct {
		Name    string
		Request amounts
		Rules   struct{ CPU string } `json:"request_rules"`
	}
	got := decodeJSON[struct {
		Steps []step
		Total amounts
	}](t, invoke(t, 0, "explain", "--output=json").out)
	same(t, "total", got.Total.CPU, 2000)
	same(t, "step", got.Steps[3], step{"large", amounts{500}, struct{ CPU string }{"lowered to the limit"}})
}

func TestExplainOfNoStepsIsAnEmptyTable(t *testing.T) {
	inProject(t, testStep)
	got := invoke(t, 0, "explain", "--no-clone", "--exclude=test")
	same(t, "text", got.out, "")
	hasWords(t, got.err, "no step would run")
	hasWords(t, invoke(t, 0, "explain", "--no-clone", "--exclude=test", "--output=json").out, `"steps": []`)
}
