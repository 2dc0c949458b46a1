package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// entry is a file, a link or an empty directory of the archive.
type entry struct {
	name string
	size int64
	// isDir marks a directory that is wanted though it is empty.
	isDir bool
	// mode is the index's, where Git does not trust the file system's. Otherwise it is 0.
	mode int64
	// isLink marks a file that holds the target of a link, as Git checks one out where core.symlinks is false.
	isLink bool
	// lineEnd is the one that a clone gives to a text file, where the disk has another. Otherwise it is "".
	lineEnd string
}

// listing is what a clone of the working tree would hold, if all of it were committed.
type listing struct {
	entries []entry
	// repositories are the checkouts that get a .git, the outermost first.
	repositories []repository
	// sources are all directories that were listed.
	sources   []source
	untracked int
	warnings  []string
}

type repository struct {
	*Checkout
	// prefix is its path in the workspace, or "" at the top.
	prefix string
}

// source is a directory of the listing, and the Git that lists it.
type source struct {
	git    git
	prefix string
}

// The modes that Git records.
const (
	plainMode      = 0o644
	executableMode = 0o755
)

// add lists a checkout's files under prefix. G is what runs Git for it.
func (l *listing) add(ctx context.Context, c *Checkout, g git, prefix string) error {
	if c.place == top && (prefix == "" || c.Commit != "") { // Git refuses to add an inner repository that has no commit
		l.repositories = append(l.repositories, repository{c, prefix})
	}
	l.sources = append(l.sources, source{g, prefix})
	rows, complaints, err := g.run(ctx, "ls-files", "-z", "-t", "--stage", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return err
	}
	for complaint := range strings.Lines(complaints) { // such as of a directory that it cannot read
		l.warnings = append(l.warnings, fmt.Sprintf("git, in %s: %s", c.Dir, strings.TrimPrefix(strings.TrimSpace(complaint), "warning: ")))
	}
	trustsModes := g.ask(ctx, "config", "--bool", "core.fileMode") != "false"
	makesLinks := g.ask(ctx, "config", "--bool", "core.symlinks") != "false"
	disk, seen, sparse := disk{c.Dir, map[string]bool{".": true}}, map[string]bool{".": true}, 0
	for text := range strings.SplitSeq(rows, "\x00") {
		row := parseRow(text)
		name := path.Join(prefix, row.name)
		if seen[row.name] || name == script.TreeEnd { // a file with a conflict has several rows
			continue
		}
		seen[row.name] = true
		info, err := disk.lstat(row.name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			if row.sparse {
				sparse++
			}
		case err != nil:
			return unreadable(err)
		case info.IsDir() && row.isRepository:
			if err := l.addInner(ctx, filepath.Join(c.Dir, row.name), name); err != nil {
				return err
			}
		case info.Mode().IsRegular(), info.Mode()&fs.ModeSymlink != 0:
			next := entry{name: name, size: info.Size(), isLink: row.isLink && !makesLinks}
			if !trustsModes {
				next.mode = row.mode
			}
			l.entries = append(l.entries, next)
			if row.untracked && c.place != outside {
				l.untracked++
			}
		}
	}
	if sparse > 0 {
		l.warnings = append(l.warnings, fmt.Sprintf("%s is a sparse checkout, so the workspace lacks %s that a clone has", c.Dir, files(sparse)))
	}
	return nil
}

// addInner lists a submodule, or another repository in the tree. One that is not checked out is an empty directory, as in a clone.
func (l *listing) addInner(ctx context.Context, dir, name string) error {
	inner, err := Open(ctx, dir)
	switch {
	case err != nil:
		return err
	case inner.place == top:
		return l.add(ctx, inner, inner.git(), name)
	}
	l.entries = append(l.entries, entry{name: name, isDir: true})
	return nil
}

// row is a line of ls-files: "? NAME", or "TAG MODE OBJECT STAGE\tNAME".
type row struct {
	name                                    string
	mode                                    int64
	untracked, sparse, isRepository, isLink bool
}

func parseRow(text string) row {
	if name, untracked := strings.CutPrefix(text, "? "); untracked {
		return row{name: path.Clean(name), mode: plainMode, untracked: true, isRepository: strings.HasSuffix(name, "/")}
	}
	head, name, _ := strings.Cut(text, "\t")
	tag, rest, _ := strings.Cut(head, " ")
	r := row{name: path.Clean(name), mode: plainMode, sparse: tag == "S", isRepository: strings.HasPrefix(rest, "160000"), isLink: strings.HasPrefix(rest, "120000")}
	if strings.HasPrefix(rest, "100755") {
		r.mode = executableMode
	}
	return r
}

// disk finds files without passing through a link. The index still names the
// files of a directory that has been replaced by one.
type disk struct {
	root  string
	isDir map[string]bool
}

func (d disk) lstat(name string) (fs.FileInfo, error) {
	parent := path.Dir(name)
	if _, known := d.isDir[parent]; !known {
		info, err := d.lstat(parent)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		d.isDir[parent] = err == nil && info.IsDir()
	}
	if !d.isDir[parent] {
		return nil, fs.ErrNotExist
	}
	return os.Lstat(filepath.Join(d.root, name))
}

func unreadable(err error) error {
	return fmt.Errorf("cannot read the working tree: %w; make that readable, or have Git ignore it", err)
}

func files(count int) string {
	if count == 1 {
		return "1 file"
	}
	return fmt.Sprintf("%d files", count)
}
