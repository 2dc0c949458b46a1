package pipeline

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/drone/envsubst"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

func substitute(text string, vars map[string]string) (string, *Problem) {
	result, fault := newSubstituter(vars).apply(yamldoc.Text{File: "f.yml", Line: 1, Body: text})
	return result.Body, fault
}

func TestSubstitutionFollowsDrone(t *testing.T) {
	vars := map[string]string{"SHA": "0123456789", "BRANCH": "feature/x", "MESSAGE": "a\nb: \"c\"", "CR": "a\rb: c", "RAW": `$$ ${SHA} \\`}
	for text, want := range map[string]string{
		`${SHA:0:4} ${BRANCH//\//-} ${NONE=x} ${NONE}.`: "0123 feature-x x .",
		`$$A $${A} $A $(A) \\ \/ \n $`:                  `$A ${A} $A $(A) \ / \n $`,
		`${MESSAGE} ${CR}`:                              `"a\nb: \"c\"" "a\rb: c"`,
		`${RAW}`:                                        `$$ ${SHA} \\`,
	} {
		got, fault := substitute(text, vars)
		wantEqual(t, nil, fault)
		wantEqual(t, want, got)
	}
}

func TestSubstitutionAgreesWithTheLibraryOnRandomText(t *testing.T) {
	vars := map[string]string{"A": "a/b$$é", "B": ""}
	pieces := []string{"${A", "${B", "${A}", "${#A}", "}", "}", "}", "$", "$$", `\`, "/", "//", ":-", "=", ":1", "#", "%", "^^", "*", "a", "é", "\n", "{"}
	random := rand.New(rand.NewPCG(1, 2))
	agreed := 0
	for range 50000 {
		var text string
		for range 1 + random.IntN(9) {
			text += pieces[random.IntN(len(pieces))]
		}
		want, err := envsubst.Eval(text, func(name string) string { return vars[name] })
		got, fault := substitute(text, vars)
		if (err == nil) != (fault == nil) || err == nil && got != want {
			t.Fatalf("%q: got %q, %v; want %q, %v", text, got, fault, want, err)
		}
		if err == nil {
			agreed++
		}
	}
	if agreed < 10000 {
		t.Errorf("only %d texts were valid", agreed)
	}
}

func TestRunawaySubstitutionIsRefused(t *testing.T) {
	vars := map[string]string{"A": strings.Repeat("a", 2000)}
	for text, want := range map[string]string{
		strings.Repeat("${A}", 3000):                                "larger than 4 MiB",
		strings.Repeat("${A//a/", 6) + "b" + strings.Repeat("}", 6): "larger than 4 MiB",
		"${#A}${A#" + strings.Repeat("*a", 1000) + "b}":             "too much work",
		"${A:2:-1}": "ends before it starts",
		strings.Repeat("${A=", 100000) + strings.Repeat("}", 100000): "cannot substitute",
	} {
		_, fault := substitute("\n"+text, vars)
		wantOne(t, fault, "f.yml:2: ", want)
	}
}
