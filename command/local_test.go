package command

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/alecthomas/kingpin/v2"

	"github.com/dronerunnerkube/drone-runner-kube/internal/worktree"
)

// execWithoutCluster gives what exec says before it finds that there is no cluster.
func execWithoutCluster(t *testing.T, args string) string {
	t.Helper()
	return invoke(t, exitFailure, strings.Fields("exec --kubeconfig=no-cluster.yml "+args)...).err
}

func TestLocalTellsTheDirectoryFromTheFile(t *testing.T) {
	inProject(t, "steps: [{name: a}]")
	if err := os.Mkdir("app", 0o700); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"other.yml", "app/.drone.yml", "app/other.yml", "app/inner.yml"} {
		saveFile(t, name, pipelineHeader+"steps: [{name: a}]")
	}
	for args, want := range map[string][2]string{
		"":              {".", ".drone.yml"},
		"app":           {"app", "app/.drone.yml"},
		"other.yml":     {".", "other.yml"},
		"app other.yml": {"app", "other.yml"},
		"other.yml app": {"app", "other.yml"},
		"app inner.yml": {"app", "app/inner.yml"},
	} {
		hasWords(t, execWithoutCluster(t, "--local "+args), "error: "+want[1]+":3: ")
		given := append(strings.Fields(args), "", "")
		f := &execFlags{pipelineFlags: &pipelineFlags{file: given[0]}, dir: given[1]}
		same(t, "error of "+args, f.placeArguments() == nil, true)
		same(t, "directory of "+args, f.dir, want[0])
	}
	hasWords(t, execWithoutCluster(t, "--local=app --source=other.yml"), "error: other.yml:3: ")
	hasWords(t, execWithoutCluster(t, "--local ap"), "ap does not exist", "directory")
	hasWords(t, execWithoutCluster(t, "--local ap other.yml"), "neither ap nor other.yml is a directory")
	hasWords(t, execWithoutCluster(t, "app"), "app is a directory", "--local")
	hasWords(t, invoke(t, exitUsage, "exec", "other.yml", "app").err, "--local")
	hasWords(t, invoke(t, exitUsage, "exec", "--local", "--no-clone").err, "--no-clone")
}

func TestGitGivesTheFactsThatNoFlagDoes(t *testing.T) {
	checkout := &worktree.Checkout{
		Commit: "c0ffee", Branch: "topic", Tag: "v1", DefaultBranch: "main", Message: strings.Repeat("é", 100_000),
		Remote: worktree.Remote{Owner: "acme", Name: "app", HTTP: "https://git.test/acme/app.git"},
	}
	for flags, want := range map[string]string{
		"":                                 "acme/app app c0ffee topic>topic refs/heads/topic",
		"--commit-target=main":             "acme/app app c0ffee main>main refs/heads/main",
		"--commit-ref=refs/heads/next":     "acme/app app c0ffee next>next refs/heads/next",
		"--build-event=tag":                "acme/app app c0ffee > refs/tags/v1",
		"--build-event=pull_request":       "acme/app app c0ffee topic>main ",
		"--repo-slug=a/b --commit-after=1": "a/b b 1 topic>topic refs/heads/topic",
		"--repo-namespace=upstream":        "upstream/app app c0ffee topic>topic refs/heads/topic",
	} {
		inProject(t, testStep)
		app := kingpin.New(program, "")
		f := addPipelineFlags(app.Command("exec", ""))
		if _, err := app.Parse(strings.Fields("exec " + flags)); err != nil {
			t.Fatal(err)
		}
		f.facts.takeRepo(checkout)
		f.facts.takeCommit(checkout)
		_, job, err := f.load()
		if err != nil {
			t.Fatal(err)
		}
		b := job.Build
		same(t, flags, strings.Join([]string{job.Repo.Slug, job.Repo.Name, b.After, b.Source + ">" + b.Target, b.Ref}, " "), want)
		same(t, "message", b.Message, strings.Repeat("é", longestMessage))
	}
}

func TestExecSaysWhenItsWorkspaceStaysEmpty(t *testing.T) {
	inProject(t, testStep)
	if output, err := exec.Command("git", "init", "-q").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	saveFile(t, "none.yml", pipelineHeader+"clone: {disable: true}\n"+testStep)
	for args, want := range map[string]string{
		"":                                      emptyWorkspace,
		"--no-clone --repo-http=https://a.test": emptyWorkspace,
		"--repo-http=https://a.test":            "",
		"--local":                               "",
		"none.yml":                              "",
		"--local none.yml":                      cloneDisabled,
		"--local --clone none.yml":              "",
	} {
		warnings, fault, _ := strings.Cut(execWithoutCluster(t, args), "error: ")
		same(t, "warnings of "+args, strings.TrimSpace(strings.TrimPrefix(warnings, "warning: ")), want)
		hasWords(t, fault, "no-cluster.yml")
	}
	hasWords(t, emptyWorkspace, "--local")
}

func TestATreeOverTheLimitIsRefusedBeforeTheClusterIsAsked(t *testing.T) {
	inProject(t, testStep)
	saveFile(t, "dump.sql", "")
	if err := os.Truncate("dump.sql", 2<<30); err != nil {
		t.Fatal(err)
	}
	hasWords(t, execWithoutCluster(t, "--local"), "error: --local: ", "the limit is 1GiB", `"dump.sql" (2GiB)`)
}
