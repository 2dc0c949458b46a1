package pipeline

import (
	"testing"
	"time"
)

func TestTimeoutAndRetriesAreReadAsPeopleTypeThem(t *testing.T) {
	tenMinutes, none := new(10*time.Minute), new(time.Duration(0))
	for text, want := range map[string]*time.Duration{
		"10m": tenMinutes, `"600s"`: tenMinutes, "10 m": tenMinutes, "10M": tenMinutes, "1h 30m": new(90 * time.Minute), "10 minutes": tenMinutes,
		"1d": new(24 * time.Hour), "0": none, "false": none, "": nil, `""`: nil,
	} {
		p := mustLoad(t, withStep("timeout: "+text))
		wantEqual(t, want, p.Steps[0].Timeout)
		if len(p.Warnings) > 0 {
			t.Errorf("timeout: %s draws %v", text, p.Warnings)
		}
	}
	for text, want := range map[string]int{"2": 2, `"2"`: 2, "0": 0, "false": 0, "": 0} {
		p := mustLoad(t, withStep("commands: [work]", "retries: "+text))
		wantEqual(t, want, p.Steps[0].Retries)
		if len(p.Warnings) > 0 {
			t.Errorf("retries: %s draws %v", text, p.Warnings)
		}
	}
}

func TestATimeoutOrRetriesThatCannotHoldAreIgnoredWithAWarning(t *testing.T) {
	for words, bodies := range map[string][]string{
		"with its unit": {"timeout: 60", "timeout: 1.5", "timeout: -5m", "timeout: true", "timeout: soon", "timeout: 99999999999h", "timeout: [5m]", "timeout: {minutes: 5}"},
		`"retries: 2"`:  {"retries: true", "retries: -1", "retries: twice", "retries: 99999999999999999999", "retries: {max: 2}"},
		`"rerun: 2"`:    {"retries: 2"},
		"ready.timeout": {"detach: true\n  timeout: 5m"},
		"detached step": {"detach: true\n  commands: [serve]\n  retries: 2"},
	} {
		for _, body := range bodies {
			p := mustLoad(t, withStep(body))
			wantEqual(t, nil, p.Steps[0].Timeout)
			wantEqual(t, 0, p.Steps[0].Retries)
			wantOne(t, p.Warnings, `step "test"`, "has no effect", words)
		}
	}
	p := mustLoad(t, withStep()+"services: [{name: db, image: postgres, timeout: 30s}]")
	wantEqual(t, nil, p.Services[0].Timeout)
	wantOne(t, p.Warnings, `service "db"`, "has no effect")
}
