package daemon

import (
	"slices"
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"
	"github.com/sirupsen/logrus"
)

func TestALaunchersErrorIsInTheRunnersLogAndNotInTheSteps(t *testing.T) {
	inWorld(t, func(w *world) {
		runner := w.start(nil)
		runner.log.Logger.SetLevel(logrus.DebugLevel)
		build := w.pushWithSecrets("the-first-value", "the-other-value")
		w.LauncherError("held", "can't cd to the-first-value")
		w.Release("held")

		w.expect(build, drone.StatusPassing, "")
		if log := build.Log("held"); strings.Contains(log, "can't cd") {
			w.t.Errorf("the step's log is %q", log)
		}
		isMasked := func(entry *logrus.Entry) bool { return entry.Data[logrus.ErrorKey] == "can't cd to ******" }
		if !slices.ContainsFunc(runner.hook.AllEntries(), isMasked) {
			w.t.Error("the runner's log lacks the masked error")
		}
	})
}
