package cache

import (
	"testing"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

func TestBuildsShareACacheOnlyWithTheirOwnKind(t *testing.T) {
	repo := drone.Repo{ID: 1, UID: "100", Slug: "octocat/hello", Branch: "main"}
	of := func(event, ref, fork string) Key {
		return KeyOf("drone", &repo, &drone.Build{Event: event, Ref: ref, Fork: fork})
	}
	push := &drone.Build{Event: "push"}
	groups := [][]Key{
		{of("push", "refs/heads/main", ""), of("tag", "refs/tags/v1", ""), of("cron", "refs/heads/main", ""), of("promote", "refs/heads/fix", ""), of("promote", "refs/pull/1/head", "octocat/hello")},
		{of("push", "refs/heads/fix", ""), of("cron", "refs/heads/next", ""), of("custom", "refs/heads/main2", "")},
		{of("pull_request", "refs/pull/1/head", "octocat/hello"), of("pull_request", "refs/pull/2/head", "OctoCat/Hello")},
		{of("rollback", "refs/heads/main", "a/hello")},
		{of("promote", "refs/pull/6/head", "")},
		{of("pull_request", "refs/pull/3/head", "a/hello"), of("pull_request", "refs/pull/4/head", "a/hello")},
		{of("pull_request", "refs/pull/5/head", "b/hello")},
		{of("pull_request", "refs/pull/6/head", "")},
		{of("pull_request", "refs/pull/7/head", "")},
		{of("pull_request", "refs/merge-requests/8/head", "octocat/hello")},
		{of("pull_request", "refs/merge-requests/9/head", "octocat/hello")},
		{KeyOf("drone", &drone.Repo{ID: 2, UID: "100", Slug: repo.Slug}, push)},
		{KeyOf("drone", &drone.Repo{ID: 1, UID: "200", Slug: repo.Slug}, push)},
		{KeyOf("drone", &drone.Repo{ID: 1, UID: "100", Slug: "octocat/other"}, push)},
		{KeyOf("another", &repo, push)},
		{KeyOf("", &repo, push)},
	}
	seen := map[string]int{}
	for i, group := range groups {
		for _, key := range group {
			if first, known := seen[key.digest()]; key != group[0] || known && first != i {
				t.Errorf("%+v is not of group %d alone", key, i)
			}
			seen[key.digest()] = i
		}
	}
}

// A change of any of this would leave every cache cold after an upgrade.
func TestAClaimOfTheFirstReleaseIsStillUsed(t *testing.T) {
	c := claimOf(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
		"io.drone.cache.key":   `{"server":"drone","repo":"a/b","repo_id":1,"repo_uid":"2","pull":true,"fork":"c/b","pipeline":"p","platform":"linux/amd64","owners":":"}`,
		"io.drone.cache.state": `{"holder":"pod","used":"2026-01-02T03:04:05Z","warm":true,"failures":1,"misses":2}`,
	}}})
	if want := (Key{"drone", "a/b", 1, "2", true, "c/b", "", "p", "linux/amd64", ":"}); c.Key != want || c.State != (State{Holder: "pod", Used: c.Used, Warm: true, Failures: 1, Misses: 2}) || c.Used.Unix() != 1767323045 {
		t.Errorf("read as %+v", c)
	}
	if name := plan.CacheClaimName(c.digest(), 1); name != "drone-cache-966f6c1b8a9f476306e2af483c53e6de-1" {
		t.Errorf("its name is now %s", name)
	}
}

func TestAClaimThatAnyBranchCouldWriteServesOnlyOtherBranches(t *testing.T) {
	old := claimOf(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{
		"io.drone.cache.key":   `{"server":"drone","repo":"a/b","repo_id":1,"pipeline":"","platform":""}`,
		"io.drone.cache.state": `{"used":"2026-01-02T03:04:05Z","warm":true}`,
	}}})
	for build, want := range map[[2]string]bool{{"push", "refs/heads/fix"}: true, {"push", "refs/heads/main"}: false, {"tag", "refs/tags/v1"}: false} {
		for _, branch := range []string{"main", ""} {
			key := KeyOf("drone", &drone.Repo{ID: 1, Slug: "a/b", Branch: branch}, &drone.Build{Event: build[0], Ref: build[1]})
			if got := key.digest() == old.digest(); got != (want || branch == "" && build[0] == "push") {
				t.Errorf("%v with the default branch %q: uses it is %v", build, branch, got)
			}
		}
	}
}
