package command

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// execWithoutCluster returns what exec says before it finds that there is no cluster.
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
		f := &execFlags{pipelineFlags: &pipelineFlags{file: given[0], dir: given[1]}}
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

func TestExecRunsNothingIfAChosenStepIsMistyped(t *testing.T) {
	inProject(t, testStep)
	for _, flag := range []string{"--exclude", "--include"} {
		hasWords(t, execWithoutCluster(t, flag+"=tset"), `error: --include or --exclude names the step "tset"`)
		hasWords(t, execWithoutCluster(t, flag+"=test"), "no-cluster.yml")
	}
}
