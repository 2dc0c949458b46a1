package pipeline

import "testing"

func TestTextThatBeginsWithAnExclamationMarkIsReadAsWritten(t *testing.T) {
	for written, want := range map[string]string{
		"! grep FIXME notes":         "! grep FIXME notes",
		"!  grep a # comment":        "!  grep a",
		"!grep FIXME notes":          "!grep FIXME notes",
		"! false":                    "! false",
		"! null":                     "! null",
		"!":                          "!",
		"!p%41ss # comment":          "!p%41ss",
		"!!pass":                     "!!pass",
		"!\n    grep a\n    b":       "! grep a b",
		"&check ! grep a":            "! grep a",
		`"! grep a"`:                 "! grep a",
		"|-\n    ! grep a":           "! grep a",
		"test ! -f a":                "test ! -f a",
		"!!str true":                 "true",
		"!!binary ISBncmVwIGE=":      "! grep a",
		"!<tag:yaml.org,2002:str> 1": "1",
	} {
		// What comes before has letters of several bytes, and YAML's rarer line breaks.
		step := mustLoad(t, withStep("shell: \"é\u2028 \u0085 \"", "environment: {é: ! é, B: ! b}", "commands:", "- "+written, "- last")).Steps[0]
		wantEqual(t, []string{want, "last"}, step.Commands)
		wantEqual(t, "! b", step.Environment["B"].Text)
	}
}

func TestEveryKindOfValueKeepsItsExclamationMark(t *testing.T) {
	step := mustLoad(t, withStep(
		"detach: true", "ready:", "  command: &idle ! pgrep migrate", "entrypoint: [*idle]",
		"environment:", "  PASSWORD: !abc123", "settings:", "  count: ! 1", "  files:", "  - !vendor/", "when:", "  branch: !main",
	)).Steps[0]
	wantEqual(t,
		[]string{"! pgrep migrate", "! pgrep migrate", "!abc123", "! 1", "!vendor/", "!main"},
		[]string{
			step.Ready.Command, step.Entrypoint[0], step.Environment["PASSWORD"].Text,
			step.Settings["PLUGIN_COUNT"].Text, step.Settings["PLUGIN_FILES"].Text, step.When.Branch.Include[0],
		})
}

func TestAnExclamationMarkThatMayOrMayNotBeMeantIsRefused(t *testing.T) {
	for _, written := range []string{`commands: [! "./check"]`, "commands: [!not 'a']", "command: [test, !, -f, a]", "working_dir: ! |\n    a"} {
		wantOne(t, check(withStep(written)), "f.yml:6: ", `step "test"`, "YAML would drop", "quotes")
	}
}
