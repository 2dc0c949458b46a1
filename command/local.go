package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/engine"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/worktree"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// This file is exec --local.

const (
	emptyWorkspace = "the workspace is empty, though the pipeline expects a clone: add --local to run it on your working tree, or --repo-http URL to clone"
	cloneDisabled  = "the pipeline disables the clone, so its workspace starts empty, as on the server: add --clone to send the working tree all the same"
)

func (f *execFlags) checkArguments() error {
	switch {
	case !f.local && f.dir != "":
		return fmt.Errorf("unexpected %s: a directory goes with --local", f.dir)
	case f.local && f.cloneSet && !f.clone:
		return errors.New("--local puts the working tree in place of the clone, so it cannot go with --no-clone")
	}
	return nil
}

// placeArguments tells the directory from the file by what they are, so that either may be left out, or come first.
func (f *execFlags) placeArguments() error {
	if isDir(f.file) && !isDir(f.dir) {
		f.dir, f.file = f.file, f.dir
	}
	f.dir, f.file = cmp.Or(f.dir, "."), cmp.Or(f.file, f.source)
	switch inDir := filepath.Join(f.dir, cmp.Or(f.file, defaultFile)); {
	case !isDir(f.dir):
		return fmt.Errorf("--local: neither %s nor %s is a directory", f.file, f.dir)
	case f.file == "", !exists(f.file) && exists(inDir):
		f.file = inDir
	case !exists(f.file):
		return fmt.Errorf("%s does not exist: give the project's directory, the pipeline's file, or both", f.file)
	}
	return nil
}

func isDir(name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return !errors.Is(err, os.ErrNotExist)
}

// packTree returns nil where the workspace gets no working tree, and warns if the user may not expect that.
func (f *execFlags) packTree(ctx context.Context, s streams, in compiler.Input) (*worktree.Snapshot, error) {
	switch clone := in.Pipeline.Clone; {
	case !f.local:
		if in.NoClone && !clone.Disable {
			s.warn(emptyWorkspace)
		}
		return nil, nil
	case clone.Disable && !f.clone:
		s.warn(cloneDisabled)
		return nil, nil
	}
	snapshot, err := f.checkout.Pack(ctx, in.Pipeline.Clone.Depth, func(text string) { s.report("note", text) })
	if ctx.Err() != nil && err != nil {
		return nil, failure.Cancellation()
	} else if err != nil {
		return nil, fmt.Errorf("--local: %w", err)
	}
	s.warn(snapshot.Warnings...)
	return snapshot, nil
}

func checkAttach(ctx context.Context, cluster engine.Inspector, namespace string) error {
	if refusesStream(ctx, cluster.Allowed, namespace, "pods/attach") {
		return failure.NoAttach(namespace)
	}
	return nil
}

// refusesStream is true only of a clear refusal. A WebSocket needs get and SPDY create, and either will do.
func refusesStream(ctx context.Context, allows func(ctx context.Context, namespace, verb, resource string) (bool, error), namespace, resource string) bool {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	for _, verb := range []string{"create", "get"} {
		if allowed, err := allows(ctx, namespace, verb, resource); allowed || err != nil {
			return false
		}
	}
	return true
}
