package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

const (
	// An upload tells its progress in tenths, but for no less than progressEvery.
	progressEvery = 4 * quantity.MiB
	// cutCauseWithin is how long the pod gets to show why a stream broke, as when it was evicted or its disk is full.
	cutCauseWithin = 10 * time.Second
)

// awaitUpload is awaitEnd for the step that takes in the plan's working tree. Its exit code alone says whether all has arrived.
func (p *Pod) awaitUpload(ctx context.Context, run *stepRun, follower *follower) (Exit, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	p.spawn(func(context.Context) {
		err := p.upload(ctx, run.Turn)
		if err == nil || ctx.Err() != nil {
			return
		}
		if apierrors.IsForbidden(err) {
			fail(failure.NoAttach(p.api.namespace))
			return
		}
		err = errors.New(kube.WithoutURL(err))
		run.Log.Note("the upload broke off: " + err.Error())
		over := func(v view) bool { return v.fault != nil || v.ended(run.Step) }
		if !over(p.watcher.until(ctx, cutCauseWithin, over)) {
			fail(failure.TreeCut(err))
		}
	})
	exit, err := run.awaitEnd(ctx, follower)
	if fault, ok := errors.AsType[*failure.Failure](err); ok && !fault.OfPod {
		whole := *fault
		whole.OfPod = true // not even a step that runs on failure may see a part of the tree
		return exit, &whole
	}
	if err == nil && exit.Code != 0 {
		err = failure.TreeNotUnpacked(run.Step.Image, exit.Code)
	}
	return exit, err
}

func (p *Pod) upload(ctx context.Context, turn Turn) error {
	if ctx.Err() != nil || p.watcher.view().ended(turn.Step) {
		return nil
	}
	input, feed := io.Pipe()
	fed := make(chan error, 1)
	go func() {
		err := copyTree(feed, p.plan.Tree, turn.Log)
		feed.CloseWithError(err)
		fed <- err
	}()
	err := p.starter.streams.attach(ctx, turn.Step, input)
	input.CloseWithError(errors.New("the stream was closed early"))
	unfed := <-fed
	if err == nil {
		return unfed
	}
	return err
}

func copyTree(out io.Writer, tree *plan.Tree, log Log) error {
	size := tree.Archive.Size()
	log.Note(fmt.Sprintf("sending %s in place of the clone: %s, compressed.", tree.Summary, quantity.FormatBytes(size)))
	for sent, piece := int64(0), max(size/10+1, progressEvery); sent < size; sent += piece {
		if sent > 0 {
			log.Note(fmt.Sprintf("sent %s of %s (%d%%)", quantity.FormatBytes(sent), quantity.FormatBytes(size), 100*sent/size))
		}
		if _, err := io.Copy(out, io.NewSectionReader(tree.Archive, sent, min(piece, size-sent))); err != nil {
			return err
		}
	}
	return nil
}
