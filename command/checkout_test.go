package command

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/worktree"
)

// inCheckout is inProject in a checkout of acme/app, on main, whose commit has the tag v1.
func inCheckout(t *testing.T, body string) {
	t.Helper()
	inProject(t, body)
	cmd := exec.Command("/bin/sh", "-ec", `git init -q -b main; git remote add origin git@git.test:acme/app.git; git add -A
		git -c user.name=Mona -c user.email=mona@example.test commit -q -m work; git tag v1
		git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/main`)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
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
		app := kingpin.New(program, "")
		f := addFactFlags(app.Command("exec", ""))
		if _, err := app.Parse(strings.Fields("exec " + flags)); err != nil {
			t.Fatal(err)
		}
		facts, _ := f.with(checkout)
		job := facts.job(time.Now())
		b := job.Build
		same(t, flags, strings.Join([]string{job.Repo.Slug, job.Repo.Name, b.After, b.Source + ">" + b.Target, b.Ref}, " "), want)
		same(t, "message", b.Message, strings.Repeat("é", maxMessageLength))
	}
}

func TestEveryCommandTakesItsFactsFromTheCheckoutOfTheFile(t *testing.T) {
	inCheckout(t, testStep)
	file, err := filepath.Abs(".drone.yml")
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	facts := func(command, flags string) string {
		_, job := loaded(t, command, flags+" "+file)
		return strings.Join([]string{job.Repo.Slug, job.Build.Ref, job.Build.AuthorName}, " ")
	}
	for _, command := range []string{"lint", "explain", "compile", "exec"} {
		same(t, command, facts(command, ""), "acme/app refs/heads/main Mona")
		same(t, command+" of a URL", facts(command, "--repo-http=https://git.test/other.git"), "  ")
	}
}

const limitedSteps = `clone: {disable: true}
steps:
- {name: test, image: x}
- {name: preview, image: x, when: {branch: {exclude: [main]}}}
- {name: deploy, image: x, when: {branch: [release/*, main]}}
- {name: announce, image: x, when: {branch: main}}
- {name: push, image: x, when: {ref: "refs/heads/**"}}
- {name: release, image: x, when: {event: tag, ref: refs/tags/v*}}
`

func TestAStepThatIsLimitedToABranchRunsOnlyWhenAFlagAsks(t *testing.T) {
	inCheckout(t, limitedSteps)
	for flags, want := range map[string]string{
		"":                             "test",
		"--build-event=pull_request":   "test",
		"--build-event=promote":        "test",
		"--commit-target=main":         "test deploy announce push",
		"--commit-ref=refs/heads/main": "test deploy announce push",
		"--commit-target=topic":        "test preview push",
		"--include=deploy":             "deploy",
		"--build-event=tag":            "test preview release",
	} {
		pod, _ := compiled(t, strings.Fields(flags)...)
		same(t, "steps with "+flags, strings.Join(containerNames(pod), " "), want)
	}
}

func TestEveryCommandNamesTheFlagsThatAskForAStep(t *testing.T) {
	inCheckout(t, limitedSteps)
	const want = `note: not in this build: "preview"; ask with --commit-target BRANCH
note: not in this build: "deploy", "announce"; ask with --commit-target main
note: not in this build: "push"; ask with --commit-ref REF
note: not in this build: "release"; ask with --build-event tag --commit-ref REF
`
	for _, command := range []string{"lint --strict", "explain", "compile"} {
		same(t, command, invoke(t, 0, strings.Fields(command)...).err, want)
	}
	hasWords(t, execWithoutCluster(t, ""), want)
	hasWords(t, execWithoutCluster(t, "--local"), want)
}

func TestOnlyLocalNeedsGit(t *testing.T) {
	inCheckout(t, testStep)
	saveFile(t, ".git/config", "[damaged")
	hasWords(t, invoke(t, 0, "lint", "--strict").err, "note: ", "from flags alone", "git failed")
	t.Setenv("PATH", t.TempDir())
	same(t, "without git", invoke(t, 0, "explain").err, "")
	hasWords(t, execWithoutCluster(t, "--local"), "--local: git is not on the PATH")
}

func TestARunWithoutTheRepositorysFilesTeachesOnlyIfAFlagNamesIt(t *testing.T) {
	inCheckout(t, testStep)
	hasWords(t, execWithoutCluster(t, "--teach"), "error: --teach: ", "--local", "--repo-slug")
	for _, flags := range []string{"--local", "--repo-slug=acme/app"} {
		hasWords(t, execWithoutCluster(t, "--teach "+flags), "no-cluster.yml")
	}
	_, job := loaded(t, "exec", "")
	same(t, "whether the remote is left alone", job.NoClone, true)
}
