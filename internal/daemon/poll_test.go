package daemon

import (
	"strings"
	"testing"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func taking(types, platforms string) func(*config.Config) {
	return func(c *config.Config) {
		if c.Runner.Types.Decode(types) != nil || c.Runner.Platforms.Decode(platforms) != nil {
			panic("bad settings")
		}
	}
}

var bothTypes = taking("kubernetes,docker", "linux/amd64")

func capacityOf(stages int) func(*config.Config) {
	return func(c *config.Config) { c.Runner.Capacity = stages }
}

// dockerPipeline has no type, as many of them.
func dockerPipeline(header string, steps ...string) string {
	return strings.Replace(pipeline(header, steps...), "type: kubernetes\n", "", 1)
}

func TestARunnerTakesOnlyItsTypesPlatformsAndLabels(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, file := range []string{
			pipeline("", "own"),
			dockerPipeline("", "plain"),
			dockerPipeline("platform: {arch: arm, variant: v7}", "variant"),
			dockerPipeline("platform: {arch: arm, variant: v6}", "never"),
			dockerPipeline("platform: {arch: arm64}", "never"),
			dockerPipeline("platform: {os: windows}", "never"),
			dockerPipeline("node: {disk: fast}", "labelled"),
			dockerPipeline("node: {disk: slow}", "never"),
			dockerPipeline("type: exec", "never"),
		} {
			w.Push(file)
		}
		labelled := func(c *config.Config) { c.Runner.Labels = config.Map{"disk": "fast"} }
		var begun []string
		for _, next := range []struct {
			step  string
			edits []func(*config.Config)
		}{
			{"own", nil},
			{"labelled", []func(*config.Config){bothTypes, labelled}},
			{"plain", []func(*config.Config){bothTypes}},
			{"variant", []func(*config.Config){taking("docker", "linux/amd64,linux/arm/v7")}},
		} {
			r := w.start(nil, next.edits...)
			time.Sleep(10 * time.Second)
			r.stop()
			begun = append(begun, next.step)
			w.expectBegun(begun...)
		}
		if accepted := len(w.Calls(dronetest.Accept)); accepted != len(begun) {
			t.Errorf("%d stages were accepted, want %d", accepted, len(begun))
		}
	})
}

func TestBothTypesShareTheCapacityInTheOrderOfTheirArrival(t *testing.T) {
	inWorld(t, func(w *world) {
		w.Push(dockerPipeline("", "held"))
		w.Push(pipeline("", "a"))
		w.Push(pipeline("", "b"))
		w.Push(dockerPipeline("", "c"))
		w.Push(dockerPipeline("", "d"))
		last := w.Push(pipeline("", "e"))
		r := w.start(nil, bothTypes, capacityOf(1))
		time.Sleep(time.Minute)
		w.expectBegun("held")
		w.Release("held")

		w.expect(last, drone.StatusPassing, "")
		w.expectBegun("held", "a", "b", "c", "d", "e")
		if r.logged("taking stages") != 1 {
			t.Error("the runner lost the server between its polls")
		}
	})
}

func TestAStageThatAFullRunnerPassedOverGoesToAnIdleOneAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(nil, bothTypes, capacityOf(1))
		time.Sleep(time.Second) // the server makes its offers to the polls that came first
		w.start(nil, bothTypes)
		time.Sleep(time.Second)

		build := w.Push(pipeline("", "held") + "---\n" + strings.Replace(dockerPipeline("", "other"), "name: default", "name: second", 1))
		time.Sleep(5 * time.Second)

		stages := build.Show().Stages
		if stages[0].Machine != "runner-0" || stages[1].Machine != "runner-1" {
			t.Errorf("the stages are with %q and %q", stages[0].Machine, stages[1].Machine)
		}
		w.Release("held")
		build.Wait()
	})
}

func TestADockerStageIsSizedTakenOverAndRunAgainEvenByARunnerThatTakesNoNewOnes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.repeats = []string{"held"}
		w.teach("held", measuredMiB*quantity.MiB)
		first := w.start(nil, bothTypes)
		build := w.Push(dockerPipeline("", "held", "last"))
		time.Sleep(5 * time.Second)
		first.kill()
		second := w.start(nil)
		time.Sleep(takeover)
		w.deletePods()
		time.Sleep(takeover)
		w.Release("held")

		w.expect(build, drone.StatusPassing, "")
		w.expectBegun("held", "held", "last")
		if requested := second.requestedMiB("held"); requested != rightMiB {
			t.Errorf("the step requested %dMiB, want the learned %dMiB", requested, rightMiB)
		}
		if steps := w.stored().Steps; len(steps) != 2 {
			t.Errorf("the history, which the report reads, has %+v", steps)
		}
	})
}
