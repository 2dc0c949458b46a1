package daemon

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func TestFilesThatAStepHasLeftInMemoryAreLearnedAfterATakeover(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.start(nil)
		build := w.push("", "held-unpack", "held-use")
		w.Pass("held-unpack", fmt.Sprintf("held=%[1]d shared=%[1]d", 300*quantity.MiB))
		time.Sleep(10 * time.Second)
		first.kill()
		w.start(nil)
		time.Sleep(takeover)
		w.Pass("held-use", fmt.Sprint("held=", 200*quantity.MiB))
		w.expect(build, drone.StatusPassing, "")

		if log := build.Log("held-use"); !strings.Contains(log, "Needed 500MiB of memory") || !strings.Contains(log, "300MiB of that memory is files") {
			t.Errorf("the log is:\n%s", log)
		}
		if got := w.stored().Steps[1].Runs[0].Memory; got != 500*quantity.MiB {
			t.Errorf("the history has %s", quantity.FormatBytes(got))
		}
	})
}

func TestALongCountOfTheWorkspaceTeachesTheDiskAndHoldsUpOnlyThePodsRemoval(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(nil)
		build := w.push("", "held", "next")
		w.PassAndCount("held")
		time.Sleep(10 * time.Second)
		if status, pods := build.Stage().Status, w.Names("pods"); status != drone.StatusPassing || len(pods) != 1 {
			t.Fatalf("the stage is %s, and has the pods %v", status, pods)
		}
		w.EndCount("held", 4*quantity.GiB)
		time.Sleep(5 * time.Second)
		if pods := w.Names("pods"); len(pods) > 0 {
			t.Errorf("%v outlive the count", pods)
		}
		if got := w.stored().Summary().Disk.Request.Storage; got < 4*quantity.GiB {
			t.Errorf("the disk that is learned is %s", quantity.FormatBytes(got))
		}
	})
}

func TestDockersLayersAreLearnedOnTopOfTheWorkspaceAfterATakeover(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.start(nil)
		build := w.push("", "held-image", "held")
		w.Report("held-image", fmt.Sprint("stored layers_kib=", 6*quantity.GiB/quantity.KiB))
		w.Pass("held-image", fmt.Sprint("held=", 200*quantity.MiB))
		time.Sleep(10 * time.Second)
		first.kill()
		w.start(nil)
		time.Sleep(takeover)
		w.PassAndCount("held")
		time.Sleep(10 * time.Second)
		w.EndCount("held", 4*quantity.GiB)
		w.expect(build, drone.StatusPassing, "")

		if log := build.Log("held-image"); !strings.Contains(log, "Docker's layers took 6GiB") {
			t.Errorf("the log is:\n%s", log)
		}
		if got := w.stored().Summary().Disk.Measured; got != 10*quantity.GiB {
			t.Errorf("the disk that is learned from is %s", quantity.FormatBytes(got))
		}
	})
}

func TestACountOfTheWorkspaceThatNeverEndsIsGivenUpAloud(t *testing.T) {
	inWorld(t, func(w *world) {
		r := w.start(nil)
		build := w.push("", "held")
		w.PassAndCount("held")
		w.expect(build, drone.StatusPassing, "")
		if w.stored() == nil || r.logged("the workspace was not counted") != 1 {
			t.Error("the stage is not in the history, or the log does not say why it has no disk")
		}
	})
}

func TestACancelledStageWaitsForNoCountOfItsWorkspace(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(nil)
		build := w.push("", "held", "held-next")
		w.PassAndCount("held")
		time.Sleep(2 * time.Second)
		build.Cancel()
		time.Sleep(15 * time.Second)
		if pods := w.Names("pods"); len(pods) > 0 {
			t.Errorf("%v still run", pods)
		}
	})
}
