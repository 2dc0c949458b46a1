package config

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestFilesAsPeopleSaveThemGiveTheSameSettings(t *testing.T) {
	variables := asSaved("CACHE=http://cache:8080\nexport GREETING=\"a, b\"\nA=file\n")
	rules := asSaved("prod:\n- ops/*\n- a/b\nstaging: octocat/*\nclosed:\n")
	for form, policies := range asSaved("---\nname: default\nresources:\n  limit: {memory: 1GiB}\n") {
		t.Run(form, func(t *testing.T) {
			c := load(t,
				"DRONE_RUNNER_ENV_FILE="+write(t, variables[form]), "DRONE_RUNNER_ENVIRON=A:variable,B:variable",
				"DRONE_NAMESPACE_RULES_FILE="+write(t, rules[form]), "DRONE_NAMESPACE_RULES=staging:own/*",
				"DRONE_POLICY_FILE="+write(t, policies))
			equal(t, "variables", c.Runner.Environ, Map{"CACHE": "http://cache:8080", "GREETING": "a, b", "A": "file", "B": "variable"})
			equal(t, "rules", c.Namespace.Rules, Rules{"prod": {"ops/*", "a/b"}, "staging": {"own/*"}, "closed": nil})
			equal(t, "the policy's limit", c.Policies[0].Resources.Limit.Memory, 1<<30)
		})
	}
}

func TestTheDaemonsFileFillsInOnlyWhatIsNotSet(t *testing.T) {
	for form, text := range asSaved("DRONE_RPC_HOST=file\nDRONE_RPC_SECRET=file\n") {
		t.Run(form, func(t *testing.T) {
			setEnvironment(t, "DRONE_RPC_SECRET=environment")
			equal(t, "error", LoadEnvFile(write(t, text)), nil)
			equal(t, "values", os.Getenv("DRONE_RPC_HOST")+" "+os.Getenv("DRONE_RPC_SECRET"), "file environment")
		})
	}
}

func TestAFaultInAFileIsNamedWithItsLine(t *testing.T) {
	for _, c := range []struct{ variable, text, words string }{
		{"DRONE_RUNNER_ENV_FILE", "A=\"one\ntwo\"\nB='open\nC=1\n", "file:3: write NAME=value"},
		{"DRONE_RUNNER_ENV_FILE", "A=1\nB\n", "file:2: write NAME=value"},
		{"DRONE_NAMESPACE_RULES_FILE", "a: [b]\nprod: {repo: a}\n", "line 2: prod needs a list"},
		{"DRONE_NAMESPACE_RULES_FILE", "- prod\n", "line 1"},
		{"DRONE_POLICY_FILE", "name: a\nresources:\n  limit: {cpu: lots}\n", "file:3: "},
	} {
		mentions(t, refusal(t, c.variable+"="+write(t, c.text)), c.variable, c.words)
	}
}

func TestTheReferencesPolicyFilesAreClean(t *testing.T) {
	reference, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	var counts []int
	for _, sample := range strings.Split(string(reference), "```yaml\n")[1:] {
		sample, _, _ = strings.Cut(sample, "```")
		c := load(t, "DRONE_POLICY_FILE="+write(t, sample))
		counts = append(counts, len(c.Policies))
		equal(t, "doubts", c.LikelyMistakes(), nil)
	}
	equal(t, "policies", counts, []int{2})
}

func TestAPolicyFileWithNoPolicyDrawsAWarning(t *testing.T) {
	for _, text := range []string{"", "---\n---\n", "# name: default\n"} {
		for form, saved := range asSaved(text) {
			path := write(t, saved)
			c := load(t, "DRONE_POLICY_FILE="+path)
			equal(t, form+": doubts", len(c.LikelyMistakes()), 1)
			mentions(t, strings.Join(c.Warnings(), "\n"), path+" holds no policy")
		}
	}
	equal(t, "with no file", load(t).LikelyMistakes(), nil)
}

func TestAnInheritedFaultIsToldOnce(t *testing.T) {
	t.Setenv("DRONE_POLICY_FILE", write(t, "name: default\nservice_account: A\n---\n{name: a, extends: default, match: {repo: a/*}}"))
	_, err := Load()
	equal(t, "mentions", strings.Count(fmt.Sprint(err), "service_account"), 1)
}
