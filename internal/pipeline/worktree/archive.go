package worktree

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

// part is some of an archive's entries, and the directory that they are read from.
type part struct {
	dir     string
	entries []entry
}

// archive writes what script.ReceiveTree reads.
type archive struct {
	tar *tar.Writer
	// size is the room that the entries so far take on a disk.
	size int64
}

// errChanged is of a file that changed while it was read, so that the archive has neither its old text nor its new one.
var errChanged = errors.New("keeps changing while it is read; stop what writes to it, or have Git ignore it")

func writeArchive(ctx context.Context, out io.Writer, parts ...part) (size int64, err error) {
	packed, _ := gzip.NewWriterLevel(out, gzip.BestSpeed) // the level is valid
	a := &archive{tar: tar.NewWriter(packed)}
	for _, p := range parts {
		if err := a.addPart(ctx, p); err != nil {
			return 0, err
		}
	}
	if err := a.begin(tar.Header{Typeflag: tar.TypeReg, Name: script.TreeEnd, Mode: plainMode}); err != nil {
		return 0, err
	}
	return a.size, errors.Join(a.tar.Close(), packed.Close())
}

func (a *archive) addPart(ctx context.Context, p part) error {
	root, err := os.OpenRoot(p.dir) // no link leads out of a root, even one that is made meanwhile
	if err != nil {
		return unreadable(err)
	}
	defer root.Close()
	for _, e := range p.entries {
		if err := a.add(ctx, root, e); err != nil && !errors.Is(err, fs.ErrNotExist) { // that one has been deleted since it was listed
			return err
		}
	}
	return nil
}

// add writes no directory that has files. Tar makes those as Git would, and leaves alone those that the kubelet has made.
func (a *archive) add(ctx context.Context, root *os.Root, e entry) error {
	if e.isDir {
		return a.begin(tar.Header{Typeflag: tar.TypeDir, Name: e.name + "/", Mode: executableMode})
	}
	info, err := root.Lstat(e.name)
	switch {
	case err != nil:
		return unreadable(err)
	case info.Mode().IsRegular():
		return a.addFile(ctx, root, e, info)
	case info.Mode()&fs.ModeSymlink == 0:
		return nil
	}
	target, err := root.Readlink(e.name)
	if err != nil {
		return unreadable(err)
	}
	return a.addLink(e.name, filepath.ToSlash(target))
}

func (a *archive) addLink(name, target string) error {
	return a.begin(tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777})
}

func (a *archive) addFile(ctx context.Context, root *os.Root, e entry, before fs.FileInfo) error {
	file, err := root.Open(e.name)
	if err != nil {
		return unreadable(err)
	}
	defer file.Close()
	header := tar.Header{Typeflag: tar.TypeReg, Name: e.name, Size: before.Size(), Mode: plainMode}
	if e.mode != 0 {
		header.Mode = e.mode
	} else if before.Mode()&0o100 != 0 {
		header.Mode = executableMode
	}
	var content io.Reader = file
	if e.isLink || e.lineEnd != "" {
		text, err := io.ReadAll(io.LimitReader(file, header.Size))
		if err != nil {
			return unreadable(err)
		}
		if e.isLink {
			return a.addLink(e.name, string(text))
		}
		text = withLineEnd(text, e.lineEnd)
		content, header.Size = bytes.NewReader(text), int64(len(text))
	}
	if err := a.begin(header); err != nil {
		return err
	}
	const chunk = 1 << 20 // how much is copied between checks of ctx
	for left := header.Size; left > 0 && err == nil; left -= chunk {
		err = ctx.Err()
		if err == nil {
			_, err = io.CopyN(a.tar, content, min(left, chunk))
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	after, statErr := file.Stat()
	if err != nil || statErr != nil || !os.SameFile(before, after) || after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime()) {
		return fmt.Errorf("%q %w", e.name, errChanged)
	}
	return nil
}

// begin uses GNU's format, in which BusyBox too reads long names and names that are not UTF-8.
func (a *archive) begin(header tar.Header) error {
	header.Format, header.ModTime = tar.FormatGNU, time.Unix(1, 0)
	a.size += onDisk(header.Size)
	return a.tar.WriteHeader(&header)
}

// onDisk counts whole blocks, as the kubelet does.
func onDisk(size int64) int64 {
	const block = 4096
	return max(1, (size+block-1)/block) * block
}
