package dronetest_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
)

func TestTheSimulationAndTheRealServerKeepOneContract(t *testing.T) {
	for name, test := range map[string]func(*testing.T, runner){
		"a wrong secret is refused":                           wrongSecret,
		"a poll gets only stages that match":                  pollMatches,
		"details hold the push and no steps":                  details,
		"a tag names no branch":                               tag,
		"a pull request names its source, and has no commit":  pullRequest,
		"the Debug button starts the same build again":        debugRestart,
		"the repository can be cloned":                        clone,
		"some files are refused before a runner sees them":    refusedFiles,
		"a long line hides the pipelines after it":            longLine,
		"a stage is accepted once, and can be handed back":    acceptOnce,
		"accepting revives a cancelled stage":                 acceptRevives,
		"a cancellation reaches only those who watch":         cancellation,
		"a report can turn a cancelled build into a pass":     cancellationOverwritten,
		"stale reports are refused":                           staleReports,
		"steps are inserted once":                             stepsOnce,
		"only a public build shows its steps to a guest":      publicSteps,
		"a report with an impossible version changes nothing": impossibleVersion,
		"a report at the known version shows a cancellation":  knownVersion,
		"a failed read of the details ends the stage":         failedDetails,
		"a poll with no platform gets stages for any":         anyPlatform,
		"a poll with a platform gets only stages that fit it": onePlatform,
		"a Docker pipeline's trust is left to the runner":     dockerFiles,
		"any poll has a passed-over stage offered again":      offeredAgain,
		"steps can be added, and reported in an ended stage":  lateSteps,
		"a step that has ended can be renamed":                renamedStep,
		"errors are cut at 500 bytes":                         errorsCut,
		"live lines need a running step":                      liveLines,
		"logs and cards are stored once":                      storedOnce,
		"a restart loses only the live logs":                  restart,
		"a stage's end decides on those that depend on it":    dependents,
		"a concurrency limit holds stages back":               concurrency,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onBothServers(t, dronetest.Options{}, test)
		})
	}
}

func wrongSecret(t *testing.T, r runner) {
	want(t, "a ping", r.call("POST", "/ping", nil, nil), 200)
	r.secret = "wrong"
	want(t, "a ping with a wrong secret", r.call("POST", "/ping", nil, nil), 401)
	want(t, "a poll with a wrong secret", r.pollStatus(), 401)
}

func pollMatches(t *testing.T, r runner) {
	r.Push("kind: pipeline\nname: for-docker\n" + oneStep)
	r.Push(head + "name: labelled\nnode: {disk: fast}\n" + oneStep)
	want(t, "a poll", r.pollStatus(), 204)
	r.Push(pipeline)
	stage := r.next()
	stage.Created, stage.Updated = 0, 0
	want(t, "the stage", *stage, drone.Stage{
		ID: 3, BuildID: 3, Number: 1, Name: "default", Kind: "pipeline", Type: "kubernetes",
		Status: "pending", OS: "linux", Arch: "amd64", Version: 1, OnSuccess: true,
	})
	want(t, "the stage that is offered until it is accepted", r.next().ID, stage.ID)
}

func debugRestart(t *testing.T, r runner) {
	first := r.Push(pipeline)
	first.Cancel()
	again := first.Debug()
	var got struct {
		Build  drone.Build
		Config struct{ Data []byte }
	}
	want(t, "the answer", r.call("GET", fmt.Sprint("/stage/", r.begin().ID), nil, &got), 200)
	want(t, "the build", fmt.Sprintln(got.Build.Number, got.Build.Debug, got.Build.Parent, got.Build.Trigger, got.Build.Event, got.Build.After),
		fmt.Sprintln(again.Number, true, first.Number, "lab", "push", first.Show().After))
	want(t, "the file", string(got.Config.Data), pipeline)
}

func details(t *testing.T, r runner) {
	const message = "Say \"hi\"\n\n$(twice) ✓"
	r.Push(pipeline, dronetest.Trusted(), dronetest.Timeout(7), dronetest.Secret("key", "a\nb"), dronetest.Message(message))
	var got struct {
		Repository drone.Repo
		Build      drone.Build
		Stage      drone.Stage
		Config     struct{ Data []byte }
		Secrets    []drone.Secret
		Netrc      drone.Netrc
	}
	want(t, "the answer", r.call("GET", fmt.Sprint("/stage/", r.begin().ID), nil, &got), 200)
	repo, build := got.Repository, got.Build
	want(t, "the repository", fmt.Sprintln(repo.Slug, repo.HTTPURL, repo.Branch, repo.Private, repo.Trusted, repo.Timeout),
		fmt.Sprintln("lab/app", r.CloneURL, "main true true 7"))
	want(t, "the build", []string{build.Status, build.Event, build.Ref, build.Target, build.Author, build.Message},
		[]string{"running", "push", "refs/heads/main", "main", "lab", message})
	want(t, "the file", string(got.Config.Data), pipeline)
	want(t, "the secrets", got.Secrets, []drone.Secret{{Name: "key", Data: "a\nb"}})
	want(t, "the netrc", got.Netrc, r.Netrc)
	want(t, "the number of steps", len(got.Stage.Steps)+len(build.Stages[0].Steps), 0)
}

func pullRequest(t *testing.T, r runner) {
	for i, from := range []string{"visitor/app", dronetest.Slug} {
		build := r.Push(pipeline, dronetest.PullRequest(from)).Show()
		want(t, "the build", []string{build.Trigger, build.Event, build.Action, build.Ref, build.Fork, build.Source, build.Target, build.After},
			[]string{"@hook", "pull_request", "opened", fmt.Sprintf("refs/pull/%d/head", i+1), from, "topic", "master", ""})
	}
}

func tag(t *testing.T, r runner) {
	build := r.Push(pipeline, dronetest.Tag("v1.0")).Show()
	want(t, "the build", []string{build.Event, build.Action, build.Ref, build.Source, build.Target}, []string{"tag", "create", "refs/tags/v1.0", "", ""})
}

func clone(t *testing.T, r runner) {
	first := r.Push(pipeline, dronetest.File("docs/note", "first")).Show().After
	dir := t.TempDir()
	if out, err := exec.Command("git", "-c", "core.askPass=true", "clone", "--config=http.proxy=", r.CloneURL, dir).CombinedOutput(); err == nil {
		t.Fatalf("a private repository was cloned with no credentials: %s", out)
	}
	r.Push(pipeline, dronetest.File("docs/note", "second"), dronetest.Public())
	if out, err := exec.Command("git", "clone", "--config=http.proxy=", r.CloneURL, dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	note, _ := exec.Command("git", "-C", dir, "show", first+":docs/note", "HEAD:docs/note").CombinedOutput()
	want(t, "the file in both commits", string(note), "firstsecond")
}

func refusedFiles(t *testing.T, r runner) {
	asking := func(requests string) string {
		return pipeline + "  resources:\n    requests:\n      " + requests + "\n"
	}
	for file, status := range map[string]string{
		asking("cpu: 500"):               "pending",
		asking("cpu: 0.5"):               "pending",
		asking("memory: 512MiB"):         "pending",
		asking("memory: 1048576"):        "pending",
		asking("ephemeral-storage: 1Gi"): "pending",
		asking("cpu: 500m"):              "error",
		asking(`cpu: "500"`):             "error",
		asking("memory: ${SIZE}"):        "error",
		asking("memory: 1e9"):            "error",
		"---\n" + pipeline:               "pending",
		"# note\n" + pipeline:            "pending",
		"# note\n---\n" + pipeline:       "error",
		"\n---\n" + pipeline:             "error",
		pipeline + "  commands: [":       "error",

		pipeline + "resources: {requests: {cpu: 500m}}\n": "pending",
	} {
		if build := r.Push(file).Show(); build.Status != status {
			t.Errorf("the build is %s (%s), want %s, for:\n%s", build.Status, build.Error, status, file)
		}
	}
}

func longLine(t *testing.T, r runner) {
	for length, stages := range map[int]int{60_000: 2, 70_000: 1} {
		file := pipeline + "# " + strings.Repeat("x", length) + "\n---\n" + head + "name: second\n" + oneStep
		want(t, fmt.Sprint("the stages around a line of ", length), len(r.Push(file).Show().Stages), stages)
	}
}

func acceptOnce(t *testing.T, r runner) {
	r.Push(pipeline)
	stage := r.take()
	want(t, "a second accept", r.accept(stage), 409)
	want(t, "a poll", r.pollStatus(), 204)
	stage.Machine = ""
	want(t, "handing back", r.report(stage, "pending"), 200)
	want(t, "the next stage", r.take().ID, stage.ID)
}

func acceptRevives(t *testing.T, r runner) {
	build := r.Push(pipeline)
	stage := r.next()
	build.Cancel()
	want(t, "after the cancellation", statuses(build), "killed / skipped")
	want(t, "accept", r.accept(stage), 200)
	want(t, "after accept", statuses(build), "killed / pending")
}

func cancellation(t *testing.T, r runner) {
	var (
		build *dronetest.Build
		stage *drone.Stage
	)
	// Nothing shows when a watch has reached the server, so a cancellation may come too early.
	dronetest.Until(t, "a watch that hears of a cancellation", func() bool {
		build, stage = r.Push(pipeline), r.begin()
		want(t, "the step's report", r.reportStep(stage.Steps[0], "running"), 200)
		heard, before := make(chan int), len(r.Calls(dronetest.Watch))
		go func() { heard <- r.watch(stage) }()
		dronetest.Until(t, "the watch", func() bool { return len(r.Calls(dronetest.Watch)) > before })
		build.Cancel()
		return <-heard == 200
	})
	want(t, "a watch that begins later", r.watch(stage), 204)
	want(t, "the statuses", statuses(build), "killed / killed killed skipped")
	want(t, "the exit code", build.Step("one").ExitCode, 130)
	want(t, "an upload", r.write("upload", stage.Steps[0], "last words\n"), 200)
}

func cancellationOverwritten(t *testing.T, r runner) {
	build := r.Push(pipeline)
	stage := r.begin()
	build.Cancel()
	stage.Steps = nil
	want(t, "the last report", r.report(stage, "success"), 409)
	stage.Version++
	want(t, "the next version", r.report(stage, "success"), 200)
	want(t, "the statuses", statuses(build), "success / success skipped skipped")
}

func staleReports(t *testing.T, r runner) {
	build := r.Push(pipeline)
	stage := r.begin()
	one, two := stage.Steps[0], stage.Steps[1]
	want(t, "a fresh report", r.reportStep(new(*two), "running"), 200)
	want(t, "a stale report of a running step", r.reportStep(two, "running"), 409)
	want(t, "a stale report of a finished step", r.reportStep(two, "success"), 500)
	one.Status = "success"
	want(t, "a last report with a stale step", r.report(stage, "success"), 409)
	want(t, "what it wrote", statuses(build), "running / running success running")
	stage.Steps = nil
	want(t, "a last report with no steps", r.report(stage, "failure"), 200)
	want(t, "what it wrote", statuses(build), "failure / failure success running")
}

func stepsOnce(t *testing.T, r runner) {
	build := r.Push(pipeline)
	stage := r.begin()
	want(t, "the steps again", r.report(stage, "running"), 500)
	want(t, "the version", build.Stage().Version, stage.Version+1)
	stage.Version, stage.Steps, stage.Machine, stage.Error = stage.Version+1, nil, "two", "moved"
	want(t, "a report with no steps", r.report(stage, "running"), 200)
	got := build.Stage()
	want(t, "the stage", fmt.Sprintln(got.Machine, got.Error, len(got.Steps)), "two moved 2\n")
}

func publicSteps(t *testing.T, r runner) {
	const path = "/api/repos/" + dronetest.Slug + "/builds/"
	r.Push(pipeline)
	stage := r.begin()
	want(t, "a private build, with the RPC secret", r.request("GET", path+"1", nil, nil), 401)
	r.Push(pipeline, dronetest.Public())
	var details struct{ Repository drone.Repo }
	r.call("GET", fmt.Sprint("/stage/", stage.ID), nil, &details)
	want(t, "the visibility", details.Repository.Visibility, "public")
	r.secret = ""
	var build drone.Build
	want(t, "a public build", r.request("GET", path+"1", nil, &build), 200)
	want(t, "its steps", build.Stages[0].Steps, stage.Steps)
	want(t, "a build that there is not", r.request("GET", path+"9", nil, nil), 404)
}

func impossibleVersion(t *testing.T, r runner) {
	build := r.Push(pipeline)
	stage := r.take()
	before := build.Show()
	want(t, "the report", r.report(&drone.Stage{ID: stage.ID, BuildID: stage.BuildID, Version: -1}, "running"), 409)
	want(t, "the build", build.Show(), before)
}

func knownVersion(t *testing.T, r runner) {
	build := r.Push(pipeline)
	stage := r.begin()
	stage.Steps = nil
	want(t, "a report of a stage that is alive", r.report(stage, "running"), 200)
	want(t, "the statuses", statuses(build), "running / running pending pending")
	build.Cancel()
	want(t, "a report after the cancellation", r.report(stage, "running"), 409)
	want(t, "the statuses", statuses(build), "killed / killed skipped skipped")
}

func failedDetails(t *testing.T, r runner) {
	first, second := r.Push(pipeline), r.Push(pipeline)
	running, passed := r.begin(), r.take()
	r.report(passed, "success")
	var details struct{ System drone.System }
	want(t, "a read", r.details(running, &details), 200)
	r.FailDetails(true)

	want(t, "a read of a running stage", r.details(running, nil), 500)
	want(t, "a read of one that has passed", r.details(passed, nil), 500)

	running.Steps = nil
	if version.MustParseGeneric(details.System.Version).LessThan(version.MajorMinor(2, 28).WithPatch(1)) {
		want(t, "the builds", []string{statuses(first), statuses(second)}, []string{"running / running pending pending", "success / success"})
		want(t, "a report at the known version", r.report(running, "running"), 200)
		return
	}
	want(t, "the builds", []string{statuses(first), statuses(second)}, []string{"error / error pending pending", "error / error"})
	want(t, "the error", first.Stage().Error, dronetest.ExtensionFault)
	want(t, "a report at the known version", r.report(running, "running"), 409)
}

func anyPlatform(t *testing.T, r runner) {
	r.Push(pipeline + "platform: {os: windows, arch: arm64}\n")
	stage := r.next()
	want(t, "the platform", stage.OS+"/"+stage.Arch, "windows/arm64")
}

func lateSteps(t *testing.T, r runner) {
	build := r.Push(pipeline)
	stage := r.begin()
	three := &drone.Step{StageID: stage.ID, Number: 3, Name: "three", Status: "pending"}
	stage.Steps = []*drone.Step{three}
	want(t, "a further step", r.report(stage, "running"), 200)
	stage.Steps = nil
	want(t, "the last report", r.report(stage, "killed"), 200)
	want(t, "a step's report after it", r.reportStep(three, "skipped"), 200)
	want(t, "the statuses", statuses(build), "killed / killed pending pending skipped")
}

func renamedStep(t *testing.T, r runner) {
	build := r.Push(pipeline)
	step := r.begin().Steps[0]
	want(t, "an upload", r.write("upload", step, "first\n"), 200)
	want(t, "its result", r.reportStep(step, "error"), 200)
	step.Name = "one (attempt 1)"
	want(t, "its new name", r.reportStep(step, "error"), 200)
	want(t, "the log", build.Log("one (attempt 1)"), "first\n")
}

func errorsCut(t *testing.T, r runner) {
	build := r.Push(pipeline)
	stage := r.begin()
	start := strings.Repeat("x", 499)
	stage.Error, stage.Steps[0].Error = start+"y and more", start+"yz"
	want(t, "the last report", r.report(stage, "error"), 200)
	want(t, "the step's error", build.Step("one").Error, start+"y")
	want(t, "the stage's error", build.Stage().Error, start+"y")
}

func liveLines(t *testing.T, r runner) {
	build := r.Push(pipeline)
	step := r.begin().Steps[0]
	want(t, "a line before the step", r.write("batch", step, "early\n"), 500)
	r.reportStep(step, "running")
	want(t, "a line during the step", r.write("batch", step, "in time\n"), 200)
	want(t, "the line", build.WaitLive("one", "time").Text, "in time")
	r.reportStep(step, "success")
	want(t, "a line after the step", r.write("batch", step, "late\n"), 500)
	want(t, "the number of live lines", len(build.Live("one")), 1)
	_, stored := build.StoredLog("one")
	want(t, "whether live lines are stored", stored, false)
}

func storedOnce(t *testing.T, r runner) {
	build := r.Push(pipeline)
	step := r.begin().Steps[0]
	want(t, "an upload", r.write("upload", step, "first\n"), 200)
	want(t, "a second upload", r.write("upload", step, "second\n"), 500)
	want(t, "the log", build.Log("one"), "first\n")
	for _, data := range []string{`{"n":1}`, `{"n":2}`} {
		want(t, "a card", r.call("POST", fmt.Sprintf("/step/%d/card", step.ID), drone.CardInput{Data: []byte(data)}, nil), 200)
	}
	want(t, "the cards", []string{build.Card("one"), build.Card("two")}, []string{`{"n":1}`, ""})
}

func restart(t *testing.T, r runner) {
	build := r.Push(pipeline)
	step := r.begin().Steps[0]
	r.reportStep(step, "running")
	r.Stop()
	want(t, "a line while the server is away", r.write("batch", step, "lost\n"), cut)
	r.Resume()
	want(t, "the statuses", statuses(build), "running / running running pending")
	want(t, "a line after the restart", r.write("batch", step, "refused\n"), 500)
	want(t, "reporting the step again", r.reportStep(step, "running"), 200)
	want(t, "a line after that", r.write("batch", step, "taken\n"), 200)
}

func dependents(t *testing.T, r runner) {
	const file = pipeline + "---\n" + head + "name: deploy\ndepends_on: [default]\n" + oneStep +
		"---\n" + head + "name: alert\ndepends_on: [default]\ntrigger: {status: [failure]}\n" + oneStep
	for _, c := range []struct{ result, next, end string }{
		{"success", "deploy", "success / success / success / skipped"},
		{"skipped", "deploy", "success / skipped / success / skipped"},
		{"failure", "alert", "failure / failure / skipped / success"},
		{"error", "alert", "error / error / skipped / success"},
		{"killed", "alert", "killed / killed / skipped / success"},
	} {
		build := r.Push(file)
		r.report(r.take(), c.result)
		next := r.take()
		want(t, "the stage after "+c.result, next.Name, c.next)
		r.report(next, "success")
		want(t, "the statuses", statuses(build), c.end)
	}
}

func concurrency(t *testing.T, r runner) {
	r.Push(pipeline + "concurrency: {limit: 1}\n")
	r.Push(pipeline + "concurrency: {limit: 1}\n")
	first := r.begin()
	want(t, "a poll while the slot is taken", r.pollStatus(), 204)
	r.report(first, "success")
	want(t, "the next build", r.next().BuildID, 2)
}
