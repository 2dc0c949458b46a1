package policy

import "testing"

func TestAnHeirKeepsChangesOrEndsItsBasesReruns(t *testing.T) {
	for body, want := range map[string]*int{"": new(2), "rerun: 1": new(1), "rerun: 0": new(0), "rerun: false": new(0), "rerun: null": nil} {
		wantEqual(t, want, mustParse(t, "name: team\nextends: spot\n"+body+"\n---\nname: spot\nmatch: never\nrerun: 2\n")[0].Reruns)
	}
}

func TestARerunThatCannotBeReadIsAWarning(t *testing.T) {
	if p := mustParse(t, "name: spot\nrerun: always\n")[0]; p.Reruns != nil || len(p.Warnings) != 1 {
		t.Errorf("got %v, with the warnings %v", p.Reruns, p.Warnings)
	}
}
