package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnHeirKeepsChangesOrEndsItsBasesReruns(t *testing.T) {
	for body, want := range map[string]*int{"": new(2), "rerun: 1": new(1), "rerun: 0": new(0), "rerun: false": new(0), "rerun: null": nil} {
		wantEqual(t, want, mustParse(t, "name: team\nextends: spot\n"+body+"\n---\nname: spot\nmatch: never\nrerun: 2\n")[0].Reruns)
	}
}

func TestARerunThatCannotBeReadEndsTheBasesRerunsWithAWarning(t *testing.T) {
	p := mustParse(t, "name: team\nextends: spot\nrerun: never\n---\nname: spot\nmatch: never\nrerun: 2\n")[0]
	wantEqual(t, new(0), p.Reruns)
	if !strings.Contains(fmt.Sprint(p.Warnings), "rerun: is read as 0") {
		t.Errorf("got the warnings %v", p.Warnings)
	}
}

func TestAStepTimeoutThatCannotBeReadIsAnError(t *testing.T) {
	_, err := Parse("policy.yml", []byte("name: default\nstep_timeout: 30\n"))
	if err == nil || !strings.Contains(err.Error(), `policy.yml:2: policy "default": step_timeout: cannot be read; write a time with its unit`) {
		t.Errorf("got %v", err)
	}
}
