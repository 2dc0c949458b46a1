//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/browser"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/dronetest"
	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/report"
)

const (
	pagesUser, pagesPassword = "admin", "open-sesame"
	wasteful                 = `
steps:
- {name: =idle <b>, image: alpine, commands: [sleep 3], resources: {requests: {cpu: 100, memory: 400MiB}}}
- {name: hungry, image: alpine, commands: ['exec dd if=/dev/zero of=/dev/null bs=200M count=1'], resources: {limits: {memory: 64MiB}}}
`
)

func withPages(h *harness.Harness, role harness.Role) *harness.Daemon {
	return h.DaemonAs(role, "DRONE_UI_USERNAME="+pagesUser, "DRONE_UI_PASSWORD="+pagesPassword)
}

func TestBuildsShowInTheReportAndOnEveryReplicasPages(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	first, second := withPages(h, harness.FullRole()), withPages(h, harness.FullRole())
	awaitReady := func(replica *harness.Daemon) {
		h.Until("the replica to be ready", func() bool { status, _ := replica.Get("/readyz"); return status == http.StatusOK })
	}
	awaitReady(first)
	_, empty := first.GetAs(pagesUser, pagesPassword, "/report")
	h.Contains(empty, "There is no history yet")
	one, two := h.Build(wasteful), h.Build(wasteful)
	h.Expect(one, "failure")
	h.Expect(two, "failure")
	h.Until("both stages to be stored", func() bool { return strings.Count(first.Output()+second.Output(), "done with the stage") == 2 })

	command := h.Start("report", "--by=step", "--output=json")
	var got struct {
		Total report.Figures
		Rows  []report.Row
	}
	if code := command.Wait(); code != 0 || json.Unmarshal([]byte(command.Stdout()), &got) != nil || len(got.Rows) != 2 {
		t.Fatalf("report exited with %d:\n%s", code, command.Output())
	}
	if total := got.Total; total.Builds != 2 || total.Failures["out_of_memory"] != 2 || total.StepsAtRisk != 1 || total.Memory.Waste < got.Rows[0].Memory.Waste*0.9 {
		t.Errorf("the total is %+v", total)
	}
	// Twice 400MiB for at least 3 s are 0.00065 GiB-hours.
	if idle := got.Rows[0]; idle.Step.Name != "=idle <b>" || idle.Step.Verdict != report.TooLarge || idle.Memory.Waste < 0.0006 || idle.Memory.Used > idle.Memory.Reserved/10 {
		t.Errorf("the most waste is %+v, of %+v", idle.Memory, idle.Step)
	}
	if spent := got.Total.Time; spent.Builds != 2 || spent.Mean < got.Rows[0].Time.Mean || got.Rows[0].Time.Mean < 2.9 {
		t.Errorf("the builds took %+v, and the step that sleeps %+v", spent, got.Rows[0].Time)
	}
	if hungry := got.Rows[1].Step; hungry.Kills != 2 || hungry.Verdict != report.Killed || hungry.Proposal.Limits.Memory <= hungry.Limit.Memory {
		t.Errorf("the step that was killed has %+v", hungry)
	}

	first.Stop()
	homeless := h.Build("node_selector: {pool: none}" + passingStep)
	h.WaitPod(homeless, "to exist", func(*corev1.Pod) bool { return true })
	h.Quota("full", "pods: 1")
	queued := queueUp(h, 1, "true")
	b := browser.Start(t)
	b.LogIn(pagesUser, pagesPassword)
	var shown []string
	for _, replica := range []*harness.Daemon{second, withPages(h, harness.FullRole())} {
		awaitReady(replica)
		b.Open("http://" + replica.Address + "/report?by=step")
		ranking := b.Texts("#ranking")[0]
		h.Contains(ranking, "=idle <b>", "too large", testRepo)
		b.Follow("#at-risk tbody a")
		if kills := b.Texts("#memory .plot .kill"); len(kills) != 2 {
			t.Errorf("the chart marks %d kills, want 2", len(kills))
		}
		shown = append(shown, ranking+b.Texts("#advice")[0]+expectStagePages(t, h, b, replica, two))
	}
	if shown[0] != shown[1] {
		t.Errorf("one replica shows\n%s\nand one that has started since\n%s", shown[0], shown[1])
	}
	h.Contains(shown[0], got.Rows[1].Step.Proposal.YAML)

	command = h.Start("stages")
	if code := command.Wait(); code != 0 {
		t.Errorf("stages exited with %d", code)
	}
	h.Contains(command.Stdout(), testRepo+" #3", "node affinity/selector", testRepo+" #4", "ResourceQuota full", testRepo+" #1", "ran out of memory")
	for _, build := range []*dronetest.Build{queued, homeless} {
		build.Cancel()
		build.Wait()
	}
}

// expectStagePages is for two builds that were killed, one that has no node and one that waits for a quota. It gives the killed one's page.
func expectStagePages(t *testing.T, h *harness.Harness, b *browser.Browser, replica *harness.Daemon, killed *dronetest.Build) string {
	t.Helper()
	h.Until("the replica to show the waits and the history", func() bool {
		_, page := replica.GetAs(pagesUser, pagesPassword, "/")
		return strings.Contains(page, "affinity/selector") && strings.Contains(page, "is full") && strings.Count(page, "ran out of memory") == 2
	})
	b.Open("http://" + replica.Address + "/?refresh=off")
	want := []string{testRepo + " #3", "a node", testRepo + " #4", "the quota", testRepo + " #2", "failed", testRepo + " #1", "failed"}
	got := b.Texts("tbody th > a > bdi, tbody .badge")
	if len(got) == len(want) && got[4] == want[6] { // the two ran side by side
		got[4], got[6] = got[6], got[4]
	}
	if !slices.Equal(got, want) {
		t.Errorf("the list has %q, want %q", got, want)
	}
	b.Follow(fmt.Sprintf(`#recent a[href^="/view?id=%d&"]`, killed.Stage().ID))
	page := strings.Join(b.Texts("#cause, #timeline, #sizes"), "\n")
	h.Contains(page, "ran out of memory at its limit of 64MiB", "400MiB reserved")
	h.Contains(strings.Join(b.Texts(".gantt .critical .name"), ", "), "=idle <b>, hungry")
	if link := browser.Evaluate[string](b, "document.querySelector('#cause a').href"); !strings.HasSuffix(link, "/"+testRepo+"/2/1") {
		t.Errorf("the page leads to %s", link)
	}
	return page
}

func TestTheReportNamesThePermissionOrTheNamespaceThatItLacks(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	daemon := withPages(h, harness.OldRole())
	h.Until("the page to name the permission", func() bool {
		_, page := daemon.GetAs(pagesUser, pagesPassword, "/report")
		return strings.Contains(page, "no permission") && strings.Contains(page, "configmaps")
	})
	command := h.Start("report", "--kubeconfig", h.Kubeconfig(harness.OldRole()))
	if code := command.Wait(); code != 1 {
		t.Errorf("report exited with %d", code)
	}
	h.Contains(command.Output(), "configmaps", h.Namespace)

	command = h.Start("report", "--namespace", h.Namespace+"-mistyped", "--kubeconfig", os.Getenv("KUBECONFIG"))
	if code := command.Wait(); code != 1 {
		t.Errorf("report exited with %d", code)
	}
	h.Contains(command.Output(), h.Namespace+"-mistyped", "does not exist")
}
