package compiler_test

import "testing"

func TestATriggerThatTheServerCannotReadFailsOnlyTheBuildsThatItRulesOut(t *testing.T) {
	for written, cure := range map[string]string{"when: {branch: main}": `reads only "trigger"`, "trigger: {branch: {include: main}}": "put the value in brackets"} {
		in := input(t, written+"\n"+oneStep)
		mentions(t, compile(t, in).Warnings, "is read as")
		in.Build.Target = "topic"
		refused(t, in, ".drone.yml:3: ", "not meant for this build", cure)
		in.AnyBuild = true
		mentions(t, compile(t, in).Warnings, "is read as")
	}
	// The server decides by a trigger that it can read, and a when with an anchor is for the steps.
	for _, written := range []string{"trigger: {branch: stable}", "when: &stable {branch: stable}"} {
		equal(t, written, compile(t, input(t, written+"\n"+oneStep)).Warnings, nil)
	}
}
