package script

import (
	"fmt"
	"strings"
	"testing"
)

// printed gives a step's output without its echoes, and its exit code.
func (b *box) printed(commands ...string) string {
	b.start(Step{Commands: commands})
	output, _, code := b.end()
	for _, command := range commands {
		output = strings.Replace(output, echoed(command)+"\n", "", 1)
	}
	return fmt.Sprint(output, code)
}

func TestANegatedCommandEndsTheStepJustWhereAnyOtherFailureWould(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		const ends, passes = "1", "next\n0"
		for command, want := range map[string]string{
			"! true":                          ends,
			"! false":                         passes,
			"! true # comment":                ends,
			"! true \\":                       ends,
			"! tr\\\nue \\\n  é 'é'; echo on": ends,
			"! echo a | grep -q a >/dev/null\necho on":     ends,
			"! false\n! true\necho on":                     ends,
			"!(true)":                                      ends,
			"!(true) | false":                              passes,
			"! (true)":                                     ends,
			"! { ! false; }":                               ends,
			"true && ! true":                               ends,
			"false || ! true":                              ends,
			"for i in 1 2; do ! [ $i = 1 ]; done":          ends,
			"if true; then ! true; echo on; fi":            ends,
			"case a in a) ! true ;; esac":                  ends,
			"(! true; echo on)":                            ends,
			"f() { ! true; echo on; }; f":                  ends,
			"! grep -q a <<END\na\nEND\necho on":           ends,
			"! cat <<END | grep -q b\na\nEND":              passes,
			"! true || echo rescued":                       "rescued\n" + passes,
			"! true && echo guarded":                       passes,
			"if ! true; then echo wrong; fi":               passes,
			"while ! true; do echo wrong; done":            passes,
			"f() { ! true; echo on; }; f || :":             "on\n" + passes,
			"set +e; ! true; echo $?":                      "1\n" + passes,
			"! true & wait":                                passes,
			"cat <<END\n! true &\nEND":                     "! true &\n" + passes,
			"echo '\n! true' \"$(! true; echo word)\" ! a": "\n! true word ! a\n" + passes,
		} {
			if got := b.printed(command, "echo next"); got != want {
				t.Errorf("%q gives %q, want %q", command, got, want)
			}
		}
		if got := b.printed("if ! false; then", "! true", "echo on", "fi"); got != ends {
			t.Errorf("a statement that is spread over commands gives %q", got)
		}
	})
}

func TestAFailureBeforeAndAndEndsOnlyTheLastCommandAndIsNotedUnlessItIsATest(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		for command, noted := range map[string]bool{
			"false && echo wrong":               true,
			"true\ntrue && false && echo wrong": true,
			"true && true":                      false,
			"false && echo wrong || true":       false,
			"set +e; true && false":             false,
			"[ -f nothing ] && echo wrong":      false,
			"true && test -f x && echo wrong":   false,
		} {
			got := b.printed(command, "echo next")
			if strings.Contains(got, "the step goes on") != noted || strings.Contains(got, "wrong") || !strings.HasSuffix(got, "next\n0") {
				t.Errorf("%q gives %q", command, got)
			}
		}
		if got := b.printed("(exit 3) && true"); got != "3" {
			t.Errorf("the last command gives %q", got)
		}
	})
}

func TestCommandsInsideAnEarlierOnesHereDocumentRunInAnotherShell(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		for _, opening := range []string{"/bin/sh -e <<END", "/bin/sh -e <<'END'\n", "cat <<-END | /bin/sh -e\n\ttrue"} {
			b.start(Step{Commands: []string{opening, "true &", "! true", "false && true", "echo there $((1 + 1))", "END", "! true", "echo wrong"}})
			output, _, code := b.end()
			if !strings.Contains(output, "\nthere 2\n") || !strings.HasSuffix(output, "\n+ ! true\n") || strings.Contains(output, "goes on") || code != 1 {
				t.Errorf("%s gives %q and %d", opening, output, code)
			}
		}
	})
}

func TestAHereDocumentIsLeftAloneInAScriptThatCannotBeRead(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		for name, rest := range map[string][]string{
			"no delimiter":    nil,
			"a later fault":   {"END", "exit", "fi"},
			"a large command": {"END", ": " + strings.Repeat("a", maxParsed)},
		} {
			b.start(Step{Commands: append([]string{"/bin/sh -e <<END", "echo there $((1 + 1))"}, rest...)})
			if output, _, code := b.end(); !strings.Contains(output, "\nthere 2\n") || code != 0 {
				t.Errorf("%s gives %.200q and %d", name, output, code)
			}
		}
		if got := b.printed(": <<END\n"+strings.Repeat("a", maxParsed)+"\nEND", ": <<END\nEND", "! true", "echo wrong"); got != "1" {
			t.Errorf("a negation after whole here-documents gives %.200q", got)
		}
	})
}

func TestACommandThatNeedsNoChangeOrCannotBeReadStaysAsItIs(t *testing.T) {
	for _, text := range []string{
		"[[ -n a && ! -f b ]]", "make &>log", "! echo 'open", "# only a comment!", "! time cat <<END\na\nEND",
		"! " + strings.Repeat("( ", 5000) + "a" + strings.Repeat(" )", 5000), "! " + strings.Repeat("(", maxParsed-2), "! " + strings.Repeat("a", maxParsed),
	} {
		if got := prepare(text, notEnclosed).text; got != text {
			t.Errorf("%.40q has become %.80q", text, got)
		}
	}
}

func TestWhatRunsBetweenCommandsKeepsTheStepsRedirectionsArgumentsAndJobs(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		got := b.printed("set -u -- a b; IFS=o; (exit 4) & job=$!", `wait "$job" || echo "$? $1 $2"`, "exec 7>&1 >out 2>err", "echo out; echo err >&2", "grep -hx -e out -e err out err >&7")
		if want := "4 a b\nout\nerr\n0"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if got := b.printed("set -x", ": traced"); strings.Count(got, "\n") != 2 || !strings.Contains(got, "+ : traced\n") {
			t.Errorf("set -x shows %q, want one line of ours and the command", got)
		}
	})
}

func TestAFunctionThatIsSpreadOverCommandsRunsInAnotherShell(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		const call = `if [ -n "${BASH_VERSION-}" ]; then export -f f; bash -ec f; else f; fi`
		for _, opening := range []string{"f() {", "f ( ) {"} {
			if got := b.printed(opening, "true &", "echo there", "! true", "echo wrong", "}", call); got != "there\n1" {
				t.Errorf("%s gives %q", opening, got)
			}
		}
	})
}
