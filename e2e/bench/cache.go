package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// cache builds a Go project twice, from the same .drone.yml under each runner, set up as docs/cache.md
// says. The second commit changes the package, so that it is compiled and linked again.
func (b *bench) cache(r runner) {
	env := []string{b.h.ServeModules()}
	if !r.isOld {
		r.role = harness.CacheRole()
		env = append(env, "DRONE_CACHE_STORAGE_CLASS="+b.storage().Class, "DRONE_CACHE_SIZE=1GiB")
	}
	b.barePod("golang", "postgres") // so that neither runner waits for the pulls
	daemon := b.h.DaemonAs(r.role, env...)
	for i, f := range []figure{
		{label: "a Go project's first build", unit: "s", target: 1},
		{label: "its second build, after a change", unit: "s", target: 5},
	} {
		build := b.h.PushProject(dronetest.File("revision.go", fmt.Sprintf("package ledger\n\nfunc Revision() int { return %d }\n", i)))
		b.timeBuild(f, r, build)
		// Only a test that has run, and was not taken from Go's cache, leaves these in the new database.
		b.h.Contains(build.Log("balances"), "shop|30")
		b.settle()
	}
	daemon.Stop()
	b.deleteClaims()
}

// timeBuild times a build that has just been pushed, until its last report.
func (b *bench) timeBuild(f figure, r runner, build *dronetest.Build) {
	began := time.Now()
	dronetest.Within(b.t, 10*dronetest.Patience, "the build to end", func() bool { return build.Show().Finished != 0 })
	b.h.Expect(build, "success")
	ends := b.h.Calls(dronetest.EndStage)
	b.results.add(f, r.column, ends[len(ends)-1].At.Sub(began).Seconds())
	var steps []string
	for _, step := range build.Stage().Steps {
		steps = append(steps, fmt.Sprintf("%s %d s", step.Name, step.Stopped-step.Started))
	}
	b.t.Logf("%s under %s: %s", f.label, r.binary, strings.Join(steps, ", "))
}
