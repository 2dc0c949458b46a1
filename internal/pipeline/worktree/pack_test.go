package worktree

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func TestTheWorkspaceHasTheWorkingTreeAsItWouldBeCommitted(t *testing.T) {
	t.Parallel()
	dir := project(t, `for f in same edited deleted was-a-file forced.log; do echo old >$f; done; commit
		printf '*.log\nbuild/\n' >.gitignore; echo private >>.git/info/exclude
		echo new >edited; rm deleted was-a-file; mkdir was-a-file build empty; echo new >was-a-file/inner; echo new >untracked
		touch ignored.log build/out private; mkfifo pipe`)
	s := pack(t, dir, 0)
	sh(t, dir, "echo later >edited")

	workspace := unpack(t, s)
	equal(t, "files", contents(t, workspace), map[string]string{
		".gitignore": "*.log\nbuild/", "same": "old", "edited": "new", "forced.log": "old", "was-a-file/inner": "new", "untracked": "new",
	})
	equal(t, "what Git lists", strings.Fields(sh(t, workspace, "git ls-files")), []string{".gitignore", "edited", "forced.log", "same", "untracked", "was-a-file/inner"})
	equal(t, "changes since the commit", sh(t, workspace, "git diff-files --quiet; git diff --name-status --no-renames HEAD -- deleted edited same"), "D\tdeleted\nM\tedited")
	equal(t, "summary", s.Summary, "6 files of "+dir+" (3 untracked)")
	equal(t, "warnings", s.Warnings, nil)
	equal(t, "the checkout's own index", sh(t, dir, "git diff --cached --name-only"), "")
}

func TestModesAreThoseThatGitRecords(t *testing.T) {
	t.Parallel()
	dir := project(t, "umask 077; mkdir d; touch d/plain d/run; chmod 4700 d/run; commit")
	modes := func() string {
		return strings.Join(strings.Fields(sh(t, unpack(t, pack(t, dir, 0)), "ls -ld d d/* | cut -c1-10")), " ")
	}
	equal(t, "modes", modes(), "drwxr-xr-x -rw-r--r-- -rwxr-xr-x")
	sh(t, dir, "git config core.fileMode false; chmod 777 d/plain; chmod 600 d/run")
	equal(t, "modes on a file system that has none", modes(), "drwxr-xr-x -rw-r--r-- -rwxr-xr-x")
}

func TestLinksAreKeptAndNeverFollowed(t *testing.T) {
	t.Parallel()
	dir := project(t, `mkdir ../outside d; echo secret >../outside/key; echo old >d/key; commit
		rm -r d; ln -s ../outside d; ln -s ../outside/key up; ln -s /nowhere dangling; ln -s loop loop`)
	equal(t, "files", contents(t, unpack(t, pack(t, dir, 0))),
		map[string]string{"d": "-> ../outside", "up": "-> ../outside/key", "dangling": "-> /nowhere", "loop": "-> loop"})

	// The link may also come between the listing and the reading.
	if _, err := writeArchive(t.Context(), io.Discard, part{dir, []entry{{name: "d/key"}}}); err == nil {
		t.Error("a file was read through a link that leads out")
	}
}

func TestOddNamesArriveAsTheyAre(t *testing.T) {
	t.Parallel()
	dir, want := project(t, ""), map[string]string{}
	for _, name := range []string{"a b", "-rf", "line\nbreak", "tab\there", "? x", `"quoted"`, `back\slash`, "$(x)", "*", ":(top)x", "é/日本", "..x", strings.Repeat("long/", 60) + strings.Repeat("n", 200)} {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600))
		want[name] = name
	}
	equal(t, "untracked", contents(t, unpack(t, pack(t, dir, 0))), want)
	sh(t, dir, "git add -A; git commit -q -m odd")
	workspace := unpack(t, pack(t, dir, 0))
	equal(t, "committed", contents(t, workspace), want)
	equal(t, "status", sh(t, workspace, "git status --porcelain"), "")
}

func TestHistoryTravelsAndNothingElseOfTheGitDirectory(t *testing.T) {
	t.Parallel()
	dir := project(t, `echo 1 >f; commit; git tag -a -m one v1; commit; commit
		git checkout -q -b private; echo hunter2 >g; commit; git tag unreachable; git checkout -q main; echo hunter2 >f; git stash -q
		git remote add origin https://me:hunter2@git.test/acme/app.git; git config http.extraHeader 'Authorization: hunter2'
		echo hunter2 >.git/hooks/post-checkout`)
	workspace := unpack(t, pack(t, dir, 0))
	equal(t, "describe", sh(t, workspace, "git fsck --no-progress; git describe --dirty"), sh(t, dir, "git describe --dirty"))
	equal(t, "refs", sh(t, workspace, "git symbolic-ref HEAD; git for-each-ref --format='%(refname)'"),
		"refs/heads/main\nrefs/heads/main\nrefs/remotes/origin/main\nrefs/tags/v1")
	equal(t, "remote", sh(t, workspace, "git remote get-url origin"), "https://git.test/acme/app.git")
	equal(t, "secrets", sh(t, workspace, "grep -r hunter2 .git || :; git cat-file --batch-all-objects --batch | grep -a hunter2 || :"), "")
	equal(t, "commits at clone.depth 2", sh(t, unpack(t, pack(t, dir, 2)), "git rev-list --count HEAD"), "2")
}

func TestEveryKindOfCheckoutGivesARepositoryOfItsOwn(t *testing.T) {
	t.Parallel()
	origin := project(t, "git config uploadpack.allowFilter true; echo 1 >f; commit; echo 2 >f; commit; commit")
	for name, c := range map[string]struct{ make, branchAndCommits, warning string }{
		"a linked worktree": {"git -C $ORIGIN worktree add -q -b side $PWD/c HEAD~", "side 2", ""},
		"a shallow clone":   {"git clone -q --depth 2 file://$ORIGIN c", "main 2", ""},
		"a shared clone":    {"git clone -q --shared $ORIGIN c", "main 3", ""},
		"a partial clone":   {"git clone -q --filter=blob:none file://$ORIGIN c", "main 1", "partial clone"},
		"a detached head":   {"git clone -q $ORIGIN c; git -C c checkout -q --detach HEAD~", "HEAD 2", ""},
		"SHA-256":           {"git init -q -b main --object-format=sha256 c; cd c; echo 2 >f; git add f; git commit -q -m one", "main 1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			sh(t, dir, "ORIGIN='"+origin+"'; "+c.make)
			s := pack(t, filepath.Join(dir, "c"), 0)
			must(t, os.RemoveAll(dir))
			workspace := unpack(t, s)
			equal(t, "files", contents(t, workspace), map[string]string{"f": "2"})
			equal(t, "Git's view", sh(t, workspace, "git fsck --no-progress; git status -s; echo $(git rev-parse --abbrev-ref HEAD; git rev-list --count HEAD)"), c.branchAndCommits)
			equal(t, "whether it warns", len(s.Warnings) > 0, c.warning != "")
			mentions(t, strings.Join(s.Warnings, "\n"), c.warning)
		})
	}
}

func TestALongHistoryIsCutUnlessThePipelineSetsADepth(t *testing.T) {
	t.Parallel()
	r := repository{Checkout: open(t, project(t, "head -c 100000 /dev/urandom >f; commit"))}
	depth, why := r.depth(t.Context(), 0, 50*quantity.KiB)
	equal(t, "depth", depth, 1)
	mentions(t, why, "50KiB", "clone.depth")
	depth, _ = r.depth(t.Context(), 20, 50*quantity.KiB)
	equal(t, "with clone.depth", depth, 20)
}

func TestSubmodulesAndInnerRepositoriesComeWithTheirChanges(t *testing.T) {
	t.Parallel()
	library := project(t, "echo old >lib; echo out >.gitignore; commit")
	dir := project(t, `for m in deps/used absent; do git -c protocol.file.allow=always submodule -q add '`+library+`' $m; done; commit
		git submodule -q deinit absent; echo new >deps/used/lib; touch deps/used/out; git init -q fresh; echo new >fresh/f`)
	s := pack(t, dir, 0)
	must(t, os.RemoveAll(library))
	workspace := unpack(t, s)
	got := contents(t, workspace)
	delete(got, ".gitmodules")
	equal(t, "files", got, map[string]string{"deps/used/lib": "new", "deps/used/.gitignore": "out", "fresh/f": "new"})
	equal(t, "after the step that pipelines have for them", sh(t, workspace, "git submodule -q update --init deps/used; test -d absent; cat deps/used/lib"), "new")
	equal(t, "staged", sh(t, workspace, "git diff --cached --name-only --ignore-submodules=dirty"), "fresh/f")
}

func TestADirectoryWithNoCommitOfItsOwnIsSentAllTheSame(t *testing.T) {
	t.Parallel()
	const fill = "mkdir -p app; echo out >app/.gitignore; touch app/out app/f other; "
	for name, c := range map[string]struct{ commands, warning string }{
		"no repository":          {"rm -rf .git", "is in no Git repository"},
		"a subdirectory":         {"touch app/above; echo above >.gitignore; commit", "is not the top of its repository"},
		"one that Git ignores":   {"echo '*' >.gitignore; commit", "is in no Git repository"},
		"a repository still new": {"git -C app init -q -b trunk", ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := pack(t, filepath.Join(project(t, fill+c.commands), "app"), 0)
			workspace := unpack(t, s)
			equal(t, "files", contents(t, workspace), map[string]string{".gitignore": "out", "f": ""})
			mentions(t, strings.Join(s.Warnings, "\n"), c.warning)
			if c.warning == "" {
				equal(t, "status", sh(t, workspace, "git symbolic-ref --short HEAD; git status -s"), "trunk\nA  .gitignore\nA  f")
			} else {
				sh(t, workspace, "test ! -e .git")
			}
		})
	}
}

func TestAConflictGivesOneFileAndASparseCheckoutAWarning(t *testing.T) {
	t.Parallel()
	s := pack(t, project(t, `mkdir far; touch far/away; echo 0 >f; commit; git checkout -q -b side; echo 1 >f; commit; git checkout -q main; echo 2 >f; commit
		git sparse-checkout set --cone; ! git merge -q side`), 0)
	mentions(t, s.Summary, "1 file of")
	mentions(t, strings.Join(s.Warnings, "\n"), "sparse checkout", "lacks 1 file")
	mentions(t, contents(t, unpack(t, s))["f"], "<<<<<<<")
}

func TestTheVariablesOfAHookDoNotLeadToItsRepository(t *testing.T) {
	hooked, dir := project(t, "touch hooked; commit"), project(t, "touch f; commit")
	const state = "cat .git/config; git for-each-ref"
	before := sh(t, hooked, state)
	var s *Snapshot
	t.Run("in the hook", func(inner *testing.T) {
		inner.Setenv("GIT_DIR", hooked+"/.git")
		inner.Setenv("GIT_INDEX_FILE", hooked+"/.git/index")
		inner.Setenv("GIT_WORK_TREE", hooked)
		s = pack(t, dir, 0)
	})
	equal(t, "files", contents(t, unpack(t, s)), map[string]string{"f": ""})
	equal(t, "the hook's repository", sh(t, hooked, state), before)
}

func TestATreeThatIsEmptyOrTooLargeIsRefusedAndLeavesNothing(t *testing.T) {
	dir, temporary := project(t, "mkdir data"), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	refusal := func() string {
		_, err := open(t, dir).Pack(t.Context(), 0, func(text string) { t.Errorf("began: %s", text) })
		return fmt.Sprint(err)
	}
	mentions(t, refusal(), "has no files")
	sh(t, dir, "touch data/dump small")
	must(t, os.Truncate(filepath.Join(dir, "data/dump"), 100*quantity.GiB))
	mentions(t, refusal(), "take 100GiB", "the limit is 1GiB", `"data" (100GiB), "small" (4KiB)`, ".gitignore")

	sh(t, dir, "echo data >.gitignore")
	pack(t, dir, 0)
	equal(t, "temporary files", sh(t, temporary, "ls -A"), "")
}

func TestALargeTreeIsAnnouncedAndCanBeInterrupted(t *testing.T) {
	t.Parallel()
	dir := project(t, "touch f")
	must(t, os.Truncate(filepath.Join(dir, "f"), largeTree))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := open(t, dir).Pack(ctx, 0, func(text string) {
		mentions(t, text, "packing 1 file of", "32MiB")
		cancel()
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// meddler is asked for its error between the start of a file's reading and its end.
type meddler struct {
	context.Context //nolint:containedctx // it is one
	meddle          func()
}

func (m meddler) Err() error { m.meddle(); return nil }

func TestAFileThatChangesWhileItIsReadIsReadAgain(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		texts []string
		want  string
	}{
		"it grows":        {[]string{"much longer"}, "much longer"},
		"it shrinks":      {[]string{"x"}, "x"},
		"it never stops":  {[]string{"1", "22", "333"}, ""},
		"it stops, later": {[]string{"1", "22"}, "22"},
	} {
		t.Run(name, func(t *testing.T) {
			dir, s := t.TempDir(), &Snapshot{}
			sh(t, dir, "echo before >f")
			err := s.write(meddler{t.Context(), func() {
				if len(c.texts) > 0 {
					must(t, os.WriteFile(filepath.Join(dir, "f"), []byte(c.texts[0]), 0o600))
					c.texts = c.texts[1:]
				}
			}}, part{dir, []entry{{name: "deleted since"}, {name: "f"}}})
			if c.want == "" {
				mentions(t, fmt.Sprint(err), `"f" keeps changing`)
				return
			}
			must(t, err)
			defer s.Close()
			equal(t, "files", contents(t, unpack(t, s)), map[string]string{"f": c.want})
		})
	}
}

func TestAnArchiveThatIsCutAnywhereFailsTheStep(t *testing.T) {
	t.Parallel()
	whole, err := io.ReadAll(pack(t, project(t, "head -c 50000 /dev/urandom >f; commit"), 0).Archive)
	must(t, err)
	cuts := [][]byte{nil, whole[:10], whole[:len(whole)/3], whole[:len(whole)*2/3], whole[:len(whole)-1]}

	// Tar itself has no objection to an archive that ends between two files.
	reader, err := gzip.NewReader(bytes.NewReader(whole))
	must(t, err)
	plain, err := io.ReadAll(reader)
	must(t, err)
	var repacked bytes.Buffer
	writer := gzip.NewWriter(&repacked)
	_, err = writer.Write(plain[:bytes.Index(plain, []byte(script.TreeEnd))])
	must(t, errors.Join(err, writer.Close()))

	for _, cut := range append(cuts, repacked.Bytes()) {
		if _, _, err := receive(t, bytes.NewReader(cut)); err == nil {
			t.Errorf("%d bytes of %d passed", len(cut), len(whole))
		}
	}
}

func TestGoStampsABinaryWithTheCommit(t *testing.T) {
	t.Parallel()
	dir := project(t, `echo 'module app' >go.mod; echo 'package main; func main() {}' >main.go; commit; touch uncommitted`)
	mentions(t, sh(t, unpack(t, pack(t, dir, 0)), "go build -buildvcs=true; go version -m app"),
		"vcs.revision="+sh(t, dir, "git rev-parse HEAD"), "vcs.modified=true")
}
