package engine

import (
	"io"
	"sync/atomic"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/kubelog"
)

// backlogSilence is how long an open log must bring nothing to count as read to its end.
const backlogSilence = time.Second

// backlog is what a step printed until a moment. It has been copied once a later line comes, or none does.
type backlog struct {
	until time.Time
	// tell is nil if nobody asks.
	tell    func()
	cleared atomic.Bool
}

func (b *backlog) clear() {
	if b.tell != nil && !b.cleared.Swap(true) {
		b.tell()
	}
}

// watch gives the answer for the copier to read.
func (b *backlog) watch(answer io.Reader, copier *kubelog.Copier) io.Reader {
	if b.tell == nil {
		return answer
	}
	return backlogReader{answer: answer, backlog: b, copier: copier}
}

type backlogReader struct {
	answer  io.Reader
	backlog *backlog
	copier  *kubelog.Copier
}

// Read comes when the copier has passed on every whole line that it has read.
func (r backlogReader) Read(p []byte) (int, error) {
	if r.copier.Since().After(r.backlog.until) {
		r.backlog.clear()
	}
	if !r.backlog.cleared.Load() {
		defer time.AfterFunc(backlogSilence, r.backlog.clear).Stop()
	}
	return r.answer.Read(p)
}
