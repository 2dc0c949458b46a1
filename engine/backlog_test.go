package engine

import (
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/kubelog"
)

func TestABacklogIsClearedByALaterLineOrBySilence(t *testing.T) {
	for name, end := range map[string]func(print func(time.Time)){
		"a later line": func(print func(time.Time)) { print(time.Now()) },
		"silence":      func(func(time.Time)) { time.Sleep(backlogSilence) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var told atomic.Int32
				answer, kubelet := io.Pipe()
				defer kubelet.Close()
				b, copier := &backlog{until: time.Now(), tell: func() { told.Add(1) }}, kubelog.NewCopier(io.Discard, func(string) {})
				go func() { _, _ = copier.Copy(b.watch(answer, copier)) }() // it ends with the pipe
				print := func(stamp time.Time) { _, _ = fmt.Fprintln(kubelet, stamp.Format(time.RFC3339Nano), "a line") }

				for range 10 {
					print(time.Now().Add(-time.Hour))
					time.Sleep(backlogSilence / 2)
				}
				if told.Load() != 0 {
					t.Error("it is cleared while old lines still come")
				}
				end(print)
				synctest.Wait()
				if told.Load() != 1 {
					t.Errorf("it was cleared %d times", told.Load())
				}
			})
		})
	}
}
