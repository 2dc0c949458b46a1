package daemon

import (
	"context"
	"regexp"
	"strings"

	"github.com/sirupsen/logrus"

	"github.com/dronerunnerkube/drone-runner-kube/internal/backoff"
)

// trouble paces something that keeps failing, and logs each cause once.
type trouble struct {
	log   *logrus.Entry
	pause *backoff.Backoff
	last  string
}

// A network error names the port that it came from, which is new each time.
var ports = regexp.MustCompile(`:\d+`)

// endure pauses, and reports whether ctx is still going.
func (t *trouble) endure(ctx context.Context, err error) bool {
	if cause := ports.ReplaceAllString(err.Error(), ""); cause != t.last && ctx.Err() == nil {
		t.last = cause
		t.log.Error(strings.ReplaceAll(err.Error(), "\n", " "))
	}
	return t.pause.Wait(ctx)
}

func (t *trouble) over() {
	t.last = ""
	t.pause.Reset()
}
