package worktree

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const (
	// maxTreeSize bounds the room that a tree's files take on a disk.
	maxTreeSize = quantity.GiB
	// maxObjectsSize is the size of a repository's objects beyond which only its last commit travels.
	maxObjectsSize = 256 * quantity.MiB
	// largeTree is the size from which packing takes long enough to be announced.
	largeTree = 32 * quantity.MiB
	// maxReads is how often packing is tried while a file keeps changing.
	maxReads = 3
)

// Snapshot is a working tree as it was when it was packed, so that its owner can go on editing. The caller must Close it.
type Snapshot struct {
	// Archive is a gzipped tar, in a temporary file.
	Archive *io.SectionReader
	// Size is the room that it takes once unpacked.
	Size int64
	// Summary says what it holds, and Warnings how that differs from a clone.
	Summary  string
	Warnings []string

	file *os.File
}

// Close removes the archive.
func (s *Snapshot) Close() {
	_ = s.file.Close() // nothing more is wanted from it
	_ = os.Remove(s.file.Name())
}

// Pack reads the working tree, and so many commits of its history, or all if depth is 0. It calls note before it packs a large tree.
func (c *Checkout) Pack(ctx context.Context, depth int, note func(string)) (*Snapshot, error) {
	scratch, err := os.MkdirTemp("", "drone-local-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	tree, err := c.list(ctx, scratch)
	if err != nil {
		return nil, err
	}
	size, err := c.measure(tree.entries)
	if err != nil {
		return nil, err
	}
	s := &Snapshot{Summary: fmt.Sprintf("%s of %s", files(len(tree.entries)), c.Dir), Warnings: tree.warnings}
	if size >= largeTree {
		note(fmt.Sprintf("packing %s (%s)", s.Summary, quantity.FormatBytes(size)))
	}
	if err := tree.findLineEnds(ctx, scratch); err != nil {
		return nil, err
	}
	if tree.untracked > 0 {
		s.Summary += fmt.Sprintf(" (%d untracked)", tree.untracked)
	}
	switch c.place {
	case outside:
		s.Warnings = append(s.Warnings, c.Dir+" is in no Git repository, so the workspace has no .git")
	case below:
		s.Warnings = append(s.Warnings, c.Dir+" is not the top of its repository, so the workspace has only that directory's files, and no .git")
	}
	history := part{dir: scratch}
	for _, r := range tree.repositories {
		commits, why := r.depth(ctx, depth, maxObjectsSize)
		if why != "" {
			s.Warnings = append(s.Warnings, "the workspace's .git has only the last commit, as "+why)
		}
		entries, err := r.makeGitDir(ctx, scratch, commits)
		if err != nil {
			return nil, err
		}
		history.entries = append(history.entries, entries...)
	}
	if err := s.write(ctx, part{c.Dir, tree.entries}, history); err != nil {
		return nil, err
	}
	return s, nil
}

// list uses a temporary repository for a directory that has none, so that its .gitignore files count too.
func (c *Checkout) list(ctx context.Context, scratch string) (*listing, error) {
	g, tree := c.git(), &listing{}
	if c.place == outside {
		temporary, err := newRepository(ctx, filepath.Join(scratch, ".git"), c.hash())
		if err != nil {
			return nil, err
		}
		g.env = append(temporary.env, "GIT_WORK_TREE="+c.Dir)
	}
	return tree, tree.add(ctx, c, g, "")
}

// measure refuses a tree that is empty or too large, before any file is read.
func (c *Checkout) measure(entries []entry) (total int64, err error) {
	sizes := map[string]int64{}
	for _, e := range entries {
		first, _, _ := strings.Cut(e.name, "/")
		sizes[first] += onDisk(e.size)
		total += onDisk(e.size)
	}
	switch {
	case total == 0:
		return 0, fmt.Errorf("%s has no files that Git does not ignore; name the project's directory", c.Dir)
	case total <= maxTreeSize:
		return total, nil
	}
	largest := slices.SortedFunc(maps.Keys(sizes), func(a, b string) int { return cmp.Or(cmp.Compare(sizes[b], sizes[a]), cmp.Compare(a, b)) })
	largest = largest[:min(len(largest), 3)]
	for i, name := range largest {
		largest[i] = fmt.Sprintf("%q (%s)", name, quantity.FormatBytes(sizes[name]))
	}
	return 0, fmt.Errorf("the files of %s take %s, and the limit is %s. The most is in %s. List what no build needs in .gitignore",
		c.Dir, quantity.FormatBytes(total), quantity.FormatBytes(maxTreeSize), strings.Join(largest, ", "))
}

func (s *Snapshot) write(ctx context.Context, parts ...part) (err error) {
	for range maxReads {
		s.file, err = os.CreateTemp("", "drone-local-*.tar.gz")
		if err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // so a process that is killed leaves nothing; Windows needs Close for it
		err = s.fill(ctx, parts)
		if err == nil {
			return nil
		}
		s.Close()
		if !errors.Is(err, errChanged) {
			break
		}
	}
	return err
}

func (s *Snapshot) fill(ctx context.Context, parts []part) (err error) {
	out := bufio.NewWriterSize(s.file, 64<<10)
	s.Size, err = writeArchive(ctx, out, parts...)
	if err != nil {
		return err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	packed, err := s.file.Seek(0, io.SeekCurrent)
	s.Archive = io.NewSectionReader(s.file, 0, packed)
	return err
}
