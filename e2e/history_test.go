//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history/store"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// These tests run the store in their own process, against the real API server, and need no pod.

func runStore(t *testing.T, h *harness.Harness, role harness.Role) (*store.Store, *logtest.Hook) {
	t.Helper()
	access, err := clientcmd.BuildConfigFromFlags("", h.Kubeconfig(role))
	if err != nil {
		t.Fatal(err)
	}
	access.QPS = -1
	logger, logs := logtest.NewNullLogger()
	client, err := kube.New(access, logrus.NewEntry(logger), nil)
	if err != nil {
		t.Fatal(err)
	}
	s := store.New(client, h.Namespace, clock.RealClock{}, logrus.NewEntry(logger))
	var running sync.WaitGroup
	running.Go(func() { s.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return s, logs
}

func passedStage(key history.Key, id int64) history.Stage {
	return history.Stage{
		Key: key, ID: id, Build: id, Reason: history.Passed, Disk: -1,
		Steps: []history.Step{{Name: "work", Image: "alpine", Reason: history.Passed, Run: need.Run{Elapsed: time.Minute, CPU: 500, Memory: 99 * quantity.MiB}}},
	}
}

func TestReplicasShareAHistoryThatAnOperatorCanSeeAndReset(t *testing.T) {
	t.Parallel()
	h, key := harness.New(t), history.KeyOf(testRepo, "a name, with\n\"anything\" in it: ✓", "", "")
	var replicas [2]*store.Store
	for i := range replicas {
		replicas[i], _ = runStore(t, h, harness.FullRole())
	}
	add := func(s *store.Store, id int64) {
		if err := s.Add(t.Context(), passedStage(key, id)); err != nil {
			t.Error(err)
		}
	}
	awaitBuilds := func(builds int) {
		for _, s := range replicas {
			h.Until(fmt.Sprint("a replica to have ", builds, " builds"), func() bool { return s.Get(t.Context(), key).Step("work", "alpine").Builds == builds })
		}
	}
	var writers sync.WaitGroup
	for id := range int64(12) {
		writers.Go(func() { add(replicas[id%2], id+1) })
	}
	writers.Wait()
	add(replicas[1], 1)
	awaitBuilds(12)

	h.Setenv("DRONE_RPC_SECRET", "another")
	show := h.Start("history", "show", testRepo)
	show.Wait()
	h.Contains(show.Stdout(), "work  alpine  500m  112MiB  12")
	forget := h.Start("history", "forget", testRepo)
	forget.Wait()
	h.Contains(forget.Stdout(), "forgot "+testRepo)
	awaitBuilds(0)
	add(replicas[0], 13)
	awaitBuilds(1)
}

func TestAnUnusedHistoryExpiresAndAFullQuotaStopsOnlyNewOnes(t *testing.T) {
	t.Parallel()
	h, used, unused := harness.New(t), history.KeyOf(testRepo, "used", "", ""), history.KeyOf(testRepo, "unused", "", "")
	objects := h.Core.ConfigMaps(h.Namespace)
	for key, age := range map[history.Key]time.Duration{used: history.Unused - time.Hour, unused: history.Unused + time.Hour} {
		p, stage := history.New(key), passedStage(key, 1)
		stage.Ended = time.Now().Add(-age)
		p.Add(stage)
		if _, err := objects.Create(t.Context(), store.Object(p), metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
	}
	s, _ := runStore(t, h, harness.FullRole())
	h.Until("the unused history to go", func() bool {
		_, err := objects.Get(t.Context(), store.Name(unused), metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})

	h.Quota("few", "configmaps: 1")
	h.Until("the quota to refuse a ConfigMap", func() bool {
		_, err := objects.Create(t.Context(), store.Object(history.New(unused)), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return strings.Contains(fmt.Sprint(err), "exceeded quota")
	})
	h.Contains(fmt.Sprint(s.Add(t.Context(), passedStage(unused, 2))), "exceeded quota: few")
	if err := s.Add(t.Context(), passedStage(used, 3)); err != nil || s.Get(t.Context(), used).Step("work", "alpine").Builds != 2 {
		t.Errorf("the history in use has not learned from its second build: %v", err)
	}
}

func TestARoleThatLacksAnyOfTheHistoryIsNamedInOneLine(t *testing.T) {
	t.Parallel()
	h, key := harness.New(t), history.KeyOf(testRepo, "", "", "")
	for name, c := range map[string]struct {
		role harness.Role
		// atOnce means that the store finds out before any stage ends.
		atOnce bool
	}{
		"the old one": {harness.OldRole(), true},
		"no watch":    {harness.OldRole().With("configmaps", "get", "list", "create", "update", "delete"), true},
		"no writes":   {harness.OldRole().With("configmaps", "get", "list", "watch"), false},
	} {
		s, logs := runStore(t, h, c.role)
		h.Until("the line for "+name, func() bool { return !c.atOnce || logs.LastEntry() != nil })
		for id := range int64(3) {
			if err := s.Add(t.Context(), passedStage(key, id+1)); err != nil || s.Get(t.Context(), key) != nil {
				t.Errorf("%s: it has a history, or fails: %v", name, err)
			}
		}
		if lines := logs.AllEntries(); len(lines) != 1 || !strings.Contains(lines[0].Message, "configmaps, so no history is kept") {
			t.Errorf("%s: the log has %d lines, the last of them %v", name, len(lines), logs.LastEntry())
		}
	}
}
