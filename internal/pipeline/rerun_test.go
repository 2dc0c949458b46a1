package pipeline

import "testing"

func TestRerunIsReadAsPeopleTypeIt(t *testing.T) {
	for text, want := range map[string]*int{"2": new(2), `"2"`: new(2), "0": new(0), "false": new(0), "no": new(0), "": nil, `""`: nil} {
		p := mustLoad(t, withStep()+"rerun: "+text)
		wantEqual(t, want, p.Reruns)
		if len(p.Warnings) > 0 {
			t.Errorf("rerun: %s draws %v", text, p.Warnings)
		}
	}
	for text, want := range map[string]*bool{"false": new(false), `"False"`: new(false), "off": new(false), "true": new(true)} {
		p := mustLoad(t, withStep("rerun: "+text))
		wantEqual(t, want, p.Steps[0].Rerun)
		if len(p.Warnings) > 0 {
			t.Errorf("a step's rerun: %s draws %v", text, p.Warnings)
		}
	}
}

func TestARerunThatIsNoClearYesIsNo(t *testing.T) {
	for _, text := range []string{"never", "-1", "1.5", "twice", "99999999999999999999", "[2]", "{limit: 2}"} {
		p := mustLoad(t, withStep()+"rerun: "+text)
		wantEqual(t, new(0), p.Reruns)
		wantOne(t, p.Warnings, "rerun", "is read as 0", `"rerun: 2"`)
	}
	for _, text := range []string{"2", "0", "never", "flase", "[false]", "{on: evict}", "", "${UNSET}"} {
		p := mustLoad(t, withStep("rerun: "+text))
		wantEqual(t, new(false), p.Steps[0].Rerun)
		wantOne(t, p.Warnings, `step "test"`, "is read as false", `"rerun: false"`)
	}
}

func TestAYesWithNoCountLeavesRerunsToThePolicy(t *testing.T) {
	p := mustLoad(t, withStep()+"rerun: true")
	wantEqual(t, nil, p.Reruns)
	wantOne(t, p.Warnings, "rerun", "has no effect", `"rerun: 2"`)
}
