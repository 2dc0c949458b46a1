package pipeline

import (
	"strings"
	"testing"
)

func TestACharacterThatOnlyLooksLikeYAMLsOwnIsNamedAtItsLine(t *testing.T) {
	const noBreak = "U+00A0 (no-break space)"
	// The block of text has harmless ones.
	const file = header + "steps:\n- name: test\n  commands:\n  - |\n    cat <<END\n    \u00a0– a:\u00a0b\n    END\n%s\n  image: alpine\n"
	for line, want := range map[string]string{
		"\u00a0\u00a0pull: always":   noBreak,
		"  pull:\u00a0always":        noBreak,
		"  pull\u00a0: always":       noBreak,
		"  -\u00a0go test":           noBreak,
		"\u00a0":                     noBreak,
		"  environment:\u00a0":       noBreak,
		"  \u200bpull: always":       "U+200B (zero width space)",
		"\u3000\u3000pull: always":   "U+3000 (ideographic space)",
		"  – go test":                "U+2013 (en dash)",
		"  pull： always":             "U+FF1A (fullwidth colon)",
		"  pull:\u00a0always\n  a b": noBreak,
	} {
		_, err := load(strings.Replace(file, "%s", line, 1))
		if err == nil || !strings.HasPrefix(err.Error(), "f.yml:10: the line has the character "+want) {
			t.Errorf("%q: got %v", line, err)
		}
	}
	wantEqual(t, nil, mustLoad(t, strings.Replace(file, "%s", "  - echo – “Erreur” 👩‍💻\n  - 'echo a:\u00a0b'", 1)).Warnings)
}

func TestAKeyOrAValueThatIsNotWhatItSeemsDrawsAWarning(t *testing.T) {
	for line, want := range map[string]string{
		"when: {branch: main\u00a0}": "when.branch: has the character U+00A0",
		"commands: [go\u202ftest]":   "commands[0]: has the character U+202F",
		"\u00a0pull: always":         `U+00A0 (no-break space): did you mean "pull"?`,
		"working_dir: “site”":        "working_dir: has the character U+201C (left double quotation mark)",
	} {
		wantOne(t, mustLoad(t, withStep(line)).Warnings, "f.yml:6: ", want)
	}
}

func TestAKindOrATypeThatTheServerWouldNotKnowIsNamedAtItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\nkind: PIPELINE\ntype: kubernetes\n":       `f.yml:5: kind: Drone does not know "PIPELINE"; write pipeline`,
		"name: a\nkind: pipeline\ntype: Kubernetes\n":       `f.yml:6: type: Drone does not know "Kubernetes"; write kubernetes`,
		"name: a\nkind: pipeline\ntype: kubernetes\u00a0\n": `f.yml:6: type: Drone does not know "kubernetes\u00a0"; write kubernetes`,
		"name: a\nkind: Secret\n":                           `f.yml:5: kind: Drone does not know "Secret"; write secret`,
	} {
		file, err := Read("f.yml", []byte(header+"---\n"+text), nil)
		if err != nil {
			t.Fatal(err)
		}
		wantOne(t, file.Faults(), want)
	}
}

func TestAFileWithNoKubernetesPipelineIsToldSoAtItsFirstPipeline(t *testing.T) {
	for _, opening := range []string{"kind: pipelin\ntype: kubernetes", "kind: pipeline\ntype: k8s", "Kind: pipeline\nType: kubernetes"} {
		_, err := load("# comment\n" + opening + "\nname: build\n")
		if err == nil || !strings.HasPrefix(err.Error(), `f.yml:2: pipeline "build" is not for this runner: it needs "kind: pipeline"`) {
			t.Errorf("%q: got %v", opening, err)
		}
	}
}
