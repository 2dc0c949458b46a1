package main

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func TestEveryBuildOfTheFleetFitsASmallNodeAndOneInTenIsHeavy(t *testing.T) {
	builds, heavy := fleetBuilds(), 0
	for _, build := range builds {
		if peak, _ := build.memory(); peak > 800*quantity.MiB {
			t.Errorf("%s %d needs %s", build.name, build.number, quantity.FormatBytes(peak))
		}
		if build.factor == heavyFactor {
			heavy++
		}
	}
	if len(builds) != 60 || heavy != 6 {
		t.Errorf("%d of %d builds are heavy, want 6 of 60", heavy, len(builds))
	}
}

func TestABuildsMemoryCountsItsServiceAndItsParallelSteps(t *testing.T) {
	build := fleetBuild{factor: 2, workload: workload{serviceMiB: 10, phases: [][]work{{{"a", 20, 3}, {"b", 30, 5}}, {{"c", 40, 1}}}}}
	peak, used := build.memory()
	if peak != 110*quantity.MiB || used != float64((40*3+60*5+80*1+10*6)*quantity.MiB) {
		t.Errorf("got a peak of %d and %g byte-seconds", peak, used)
	}
}

func TestACachedStepIsHeavyOnlyUntilItsCacheIsWarm(t *testing.T) {
	build := fleetBuild{number: 3, factor: 1, workload: workload{isCached: true}}
	command := strings.ReplaceAll(build.command(work{mib: 2}, true, true), "/cache", t.TempDir())
	for _, want := range []string{foundCold + "\nbs=6M\n200000\n", "bs=2M\n200000\n"} {
		output, err := exec.Command("sh", "-c", `dd() { echo "$2" >&3; command dd "$@"; }; exec 3>&1; `+command).Output()
		if err != nil || string(output) != want {
			t.Errorf("got %q, %v; want %q", output, err, want)
		}
	}
}
