package worktree

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// The checkout's own .git never travels: it has credentials, hooks, stashes and other branches, and
// in a linked worktree or a submodule it is only a pointer. A new one is made by fetching from it.

// depth returns how many commits travel, or 0 for all, and why if that is fewer than were wanted.
func (r repository) depth(ctx context.Context, wanted int, maxSize int64) (depth int, why string) {
	switch {
	case r.prefix != "":
		return 1, ""
	case wanted == 1 || r.Commit == "":
		return wanted, ""
	case r.git().ask(ctx, "config", "--get-regexp", `^(remote\..*\.promisor|extensions\.partialclone)$`) != "":
		return 1, "the checkout is a partial clone"
	case wanted == 0 && r.objectsSize(ctx) > maxSize:
		return 1, fmt.Sprintf("the repository's objects take more than %s and the pipeline sets no clone.depth", quantity.FormatBytes(maxSize))
	}
	return wanted, ""
}

func (r repository) objectsSize(ctx context.Context) (size int64) {
	for line := range strings.SplitSeq(r.git().ask(ctx, "count-objects", "-v"), "\n") {
		if name, value, _ := strings.Cut(line, ": "); name == "size" || name == "size-pack" {
			kib, _ := strconv.ParseInt(value, 10, 64)
			size += kib * quantity.KiB
		}
	}
	return size
}

// fetchSettings give one pack, and run nothing of the user's.
var fetchSettings = []string{
	"-c", "protocol.file.allow=always", "-c", "fetch.unpackLimit=1", "-c", "fetch.fsckObjects=false",
	"-c", "gc.auto=0", "-c", "maintenance.auto=false", "-c", "core.hooksPath=" + os.DevNull,
}

// makeGitDir makes the repository's .git under scratch, at its path in the workspace, and lists the files that are to travel.
func (r repository) makeGitDir(ctx context.Context, scratch string, depth int) ([]entry, error) {
	name := path.Join(r.prefix, ".git")
	dir := filepath.Join(scratch, name)
	g, err := newRepository(ctx, dir, r.hash())
	if err != nil {
		return nil, err
	}
	var tags string
	if r.Commit != "" {
		args := slices.Concat(fetchSettings, []string{"fetch", "--quiet", "--update-shallow"})
		if depth > 0 {
			args = append(args, "--depth="+strconv.Itoa(depth))
		}
		// With a destination, Git also fetches the tags of those commits.
		if _, _, err := g.run(ctx, append(args, "--", r.Dir, r.Commit+":refs/heads/fetched")...); err != nil {
			return nil, fmt.Errorf("cannot read the commits of %s: %w", r.Dir, err)
		}
		tags, _, err = g.run(ctx, "for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
		if err != nil {
			return nil, err
		}
	}
	for file, text := range map[string]string{"HEAD": r.head(), "config": r.config(), "packed-refs": r.branches() + tags} {
		if err := os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600); err != nil {
			return nil, err
		}
	}
	var entries []entry
	for _, empty := range []string{"objects/info", "objects/pack", "refs/heads", "refs/tags"} {
		entries = append(entries, entry{name: path.Join(name, empty), isDir: true})
	}
	packs, err := os.ReadDir(filepath.Join(dir, "objects", "pack"))
	kept := []string{"HEAD", "config", "packed-refs", "shallow"}
	for _, pack := range packs {
		kept = append(kept, "objects/pack/"+pack.Name())
	}
	for _, file := range kept { // the archive leaves out one that does not exist
		entries = append(entries, entry{name: path.Join(name, file), mode: plainMode})
	}
	return entries, err
}

// newRepository makes an empty one in dir, and gives the Git that works on it.
func newRepository(ctx context.Context, dir, hash string) (git, error) {
	g := git{dir: dir, env: []string{"GIT_DIR=" + dir, "GIT_DEFAULT_HASH=" + hash}}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return g, err
	}
	_, _, err := g.run(ctx, "init", "--quiet", "--bare", "--template=")
	return g, err
}

func (c *Checkout) hash() string {
	if len(c.Commit) == 64 {
		return "sha256"
	}
	return "sha1"
}

func (r repository) head() string {
	if r.Branch == "" {
		return r.Commit + "\n"
	}
	return "ref: refs/heads/" + r.Branch + "\n"
}

// branches are as they would be after a push.
func (r repository) branches() string {
	if r.Branch == "" || r.Commit == "" {
		return ""
	}
	return fmt.Sprintf("%[1]s refs/heads/%[2]s\n%[1]s refs/remotes/origin/%[2]s\n", r.Commit, r.Branch)
}

func (r repository) config() string {
	text := "[core]\n\trepositoryformatversion = 0\n"
	if r.hash() != "sha1" {
		text = "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = " + r.hash() + "\n"
	}
	if r.Remote.HTTP != "" {
		text += fmt.Sprintf("[remote \"origin\"]\n\turl = %q\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n", r.Remote.HTTP)
	}
	return text
}
