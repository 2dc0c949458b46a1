package dronetest_test

import (
	"net/http"
	"testing"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

const noType = "kind: pipeline\nname: default\n" + oneStep

func onePlatform(t *testing.T, r runner) {
	// The server offers the oldest stage that fits, so each poll shows that those before its own do not.
	for _, rest := range []string{
		"type: kubernetes",
		"node: {disk: fast}",
		"platform: {os: windows, version: 1809}",
		"platform: {os: windows}",
		"platform: {arch: arm, variant: v7}",
		"platform: {arch: arm}",
		"type: docker",
		"",
	} {
		r.Push(noType + rest + "\n")
	}
	for _, c := range []struct {
		filter drone.Stage
		build  int64
	}{
		{drone.Stage{OS: "linux", Arch: "amd64"}, 7},
		{drone.Stage{OS: "linux", Arch: "amd64", Variant: "v3"}, 8},
		{drone.Stage{OS: "linux", Arch: "arm", Variant: "v6"}, 6},
		{drone.Stage{OS: "linux", Arch: "arm", Variant: "v7"}, 5},
		{drone.Stage{OS: "windows", Arch: "amd64"}, 4},
		{drone.Stage{OS: "windows", Arch: "amd64", Kernel: "1809"}, 3},
		{drone.Stage{OS: "linux", Arch: "amd64", Labels: map[string]string{"disk": "fast"}}, 2},
	} {
		c.filter.Kind, c.filter.Type = "pipeline", "docker"
		stage := r.nextFor(c.filter)
		want(t, "the build", stage.BuildID, c.build)
		want(t, "its type", stage.Type, "docker")
		want(t, "accept", r.accept(stage), 200)
	}
}

func dockerFiles(t *testing.T, r runner) {
	for rest, status := range map[string]string{
		"  privileged: true\n  dns: [192.0.2.1]\n  extra_hosts: ['db:192.0.2.2']\n  network_mode: host\n": "pending",
		"volumes: [{name: data, host: {path: /data}}]\n":                                                  "pending",

		"platform: {os: darwin}\n":                     "error",
		"platform: {arch: x86_64}\n":                   "error",
		"platform: {arch: x86_64}\ntype: kubernetes\n": "pending",
	} {
		if build := r.Push(noType + rest).Show(); build.Status != status {
			t.Errorf("the build is %s (%s), want %s, for:\n%s", build.Status, build.Error, status, rest)
		}
	}
}

func offeredAgain(t *testing.T, r runner) {
	// round queues a stage for two waiting polls, and gives the answer of the one that was not offered it first.
	round := func(then func()) int {
		answers, before := make(chan int), len(r.Calls(dronetest.Poll))
		for range 2 {
			go func() { answers <- r.pollStatus() }()
		}
		dronetest.Until(t, "the polls", func() bool { return len(r.Calls(dronetest.Poll)) == before+2 })
		r.Push(pipeline)
		first := <-answers
		then()
		second := <-answers
		r.take()
		if first != http.StatusOK {
			return cut
		}
		return second
	}
	// Nothing shows when a poll has reached the server, and a push may outlast it. So a round can miss its moment.
	dronetest.Until(t, "a poll that runs out while the stage is free", func() bool { return round(func() {}) == http.StatusNoContent })
	dronetest.Until(t, "a poll that gets the stage after one that matches nothing", func() bool {
		return round(func() {
			_, status := r.pollFor(drone.Stage{Kind: "none"})
			want(t, "the poll that matches nothing", status, http.StatusNoContent)
		}) == http.StatusOK
	})
}
