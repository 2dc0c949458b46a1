package script

import (
	"io/fs"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"mvdan.cc/sh/v3/syntax"
)

// canonical prints a script in one layout, whatever its own.
func canonical(t *testing.T, text string) string {
	t.Helper()
	file, err := syntax.NewParser(syntax.Variant(syntax.LangPOSIX)).Parse(strings.NewReader(text), "")
	if err != nil {
		t.Fatal(err)
	}
	var printed strings.Builder
	if err := syntax.NewPrinter(syntax.Minify(true)).Print(&printed, file); err != nil {
		t.Fatal(err)
	}
	return printed.String()
}

func TestTheLauncherIsAllOfItsFilesWithoutTheirComments(t *testing.T) {
	names, err := fs.Glob(launcherSources, "launcher/*.sh")
	if err != nil {
		t.Fatal(err)
	}
	source := func(name string) string {
		text, err := launcherSources.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	whole := source("launcher/main.sh")
	for _, name := range names {
		line := "\n. ./" + path.Base(name) + "\n"
		if path.Base(name) != "main.sh" && strings.Count(whole, line) != 1 {
			t.Errorf("main.sh must source %s once", name)
		}
		whole = strings.Replace(whole, line, "\n"+source(name), 1)
	}
	if diff := cmp.Diff(canonical(t, whole), canonical(t, Launcher().Text)); diff != "" {
		t.Errorf("assembling has changed the code (-files +launcher):\n%s", diff)
	}
	if comment := regexp.MustCompile(`(?m)(^|\s)#.*`).FindString(Launcher().Text); comment != "" {
		t.Errorf("every pod would carry the comment %q. Give it a line of its own", comment)
	}
}

func TestEachFunctionOfTheLauncherIsCalled(t *testing.T) {
	defined := regexp.MustCompile(`(?m)^(\w+)\(\)`).FindAllStringSubmatch(Launcher().Text, -1)
	if len(defined) == 0 {
		t.Fatal("found no function")
	}
	for _, function := range defined {
		if !regexp.MustCompile(`\b` + function[1] + `[^\w(]`).MatchString(Launcher().Text) {
			t.Errorf("nothing calls %s", function[1])
		}
	}
}
