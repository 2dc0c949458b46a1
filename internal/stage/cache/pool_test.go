package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/kubetest"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const namespace = "builds"

var (
	branches = Key{Server: "drone", Repo: "octocat/hello", RepoID: 1, Pipeline: "default"}
	ran      = Outcome{Ran: true}
)

func with(key Key, edit func(*Key)) Key {
	edit(&key)
	return key
}

func fork(name string) Key { return with(branches, func(k *Key) { k.Pull, k.Fork = true, name }) }

func pipelineOf(key Key, name any) Key {
	return with(key, func(k *Key) { k.Pipeline = fmt.Sprint(name) })
}

// world has a cluster, and a replica.
type world struct {
	*Pool
	t       *testing.T
	cluster *kubetest.Cluster
	link    *kubetest.Link
	pods    int
}

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, cluster: kubetest.New()}
		w.link = w.cluster.Link()
		w.Pool = w.replica(w.link)
		test(w)
	})
}

func (w *world) replica(link *kubetest.Link) *Pool {
	logger, _ := logtest.NewNullLogger()
	client, err := kube.New(link.Config(), logrus.NewEntry(logger), nil)
	w.must(err)
	settings := config.Default().Cache
	settings.StorageClass = "fast"
	return NewPool(client, settings, clock.RealClock{}, logrus.NewEntry(logger))
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) request(key Key) Request {
	w.pods++
	time.Sleep(time.Second)
	return Request{Key: key, Namespace: namespace, Pod: fmt.Sprint("pod-", w.pods), Size: 1 << 30}
}

func (w *world) take(key Key) Claim {
	w.t.Helper()
	c, cold := w.Take(w.t.Context(), w.request(key))
	if cold != nil {
		w.t.Fatalf("%+v gets no claim: %v", key, cold)
	}
	return c
}

func (w *world) expectCold(key Key, cause Cause, words string) {
	w.t.Helper()
	if c, cold := w.Take(w.t.Context(), w.request(key)); cold == nil {
		w.t.Fatalf("%+v gets the claim %s, want %s", key, c.Name(), cause)
	} else if cold.Cause != cause || !strings.Contains(cold.Words, words) {
		w.t.Fatalf("%+v is cold for %s (%s), want %s (%s)", key, cold.Cause, cold.Words, cause, words)
	}
}

// giveBack binds the claim first, as a pod that started would have.
func (w *world) giveBack(c Claim, outcome Outcome) {
	w.t.Helper()
	if object, err := w.objects(namespace).Get(w.t.Context(), c.Name(), metav1.GetOptions{}); err == nil && outcome.Ran {
		object.Spec.VolumeName = "volume"
		_, err = w.objects(namespace).Update(w.t.Context(), object, metav1.UpdateOptions{})
		w.must(err)
	}
	w.must(w.Return(w.t.Context(), namespace, c.Name(), c.Holder, outcome))
}

// build reports whether a build finds the cache warm.
func (w *world) build(key Key, outcome Outcome) bool {
	w.t.Helper()
	c := w.take(key)
	w.giveBack(c, outcome)
	return c.Warm
}

func podWith(c Claim) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: c.Holder}, Spec: corev1.PodSpec{Volumes: []corev1.Volume{{
		Name: plan.CacheVolume, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: c.Name()}},
	}}}}
}

func (w *world) makePod(c Claim) {
	w.t.Helper()
	_, err := w.client.Core.Pods(namespace).Create(w.t.Context(), podWith(c), metav1.CreateOptions{})
	w.must(err)
}

func (w *world) expectClaims(want ...string) {
	w.t.Helper()
	claims, err := w.List(w.t.Context(), namespace)
	w.must(err)
	var got []string
	for _, c := range claims {
		got = append(got, c.Pipeline+": "+c.Builds())
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		w.t.Errorf("the claims are %q, want %q", got, want)
	}
}

func TestAClaimIsWarmOnlyOnceAStepHasHadIt(t *testing.T) {
	inWorld(t, func(w *world) {
		got := []bool{w.build(branches, Outcome{}), w.build(branches, ran), w.build(branches, Outcome{}), w.build(branches, ran)}
		if want := []bool{false, false, true, true}; !slices.Equal(got, want) {
			t.Errorf("warm: %v, want %v", got, want)
		}
		w.expectClaims("default: other branches")
	})
}

func TestReplicasThatAskAtOnceNeverShareAClaim(t *testing.T) {
	inWorld(t, func(w *world) {
		for round := range 20 {
			var asking sync.WaitGroup
			claims, colds := make([]Claim, 6), make([]*Cold, 6)
			for i := range claims {
				pool, request := w.replica(w.cluster.Link()), w.request(branches)
				asking.Go(func() {
					time.Sleep(time.Duration(len(claims)-i) * time.Second) // all wake at one moment
					claims[i], colds[i] = pool.Take(w.t.Context(), request)
				})
			}
			asking.Wait()
			holders := map[string]int{}
			for i, c := range claims {
				if colds[i] == nil {
					holders[c.Name()]++
					w.giveBack(c, ran)
				} else if colds[i].Cause != Busy {
					t.Errorf("round %d: %v", round, colds[i])
				}
			}
			if len(holders) != 2 || holders[plan.CacheClaimName(branches.digest(), 1)] != 1 || holders[plan.CacheClaimName(branches.digest(), 2)] != 1 {
				t.Fatalf("round %d: the claims have these numbers of holders: %v", round, holders)
			}
		}
	})
}

func TestTheClaimThatWasUsedLastIsLentFirst(t *testing.T) {
	inWorld(t, func(w *world) {
		first, second := w.take(branches), w.take(branches)
		w.giveBack(first, ran)
		time.Sleep(time.Second)
		w.giveBack(second, ran)
		if got := w.take(branches).Name(); got != second.Name() {
			t.Errorf("got %s, want %s", got, second.Name())
		}
	})
}

func TestAClaimIsHeldAsLongAsItsPodLivesAndReplacedOnceThatHasVanished(t *testing.T) {
	inWorld(t, func(w *world) {
		w.settings.Pool = 1
		w.build(branches, ran)
		held := w.take(branches)
		w.expectCold(branches, Busy, "(1)") // its pod is still to come
		w.makePod(held)
		time.Sleep(30 * 24 * time.Hour)
		w.must(w.sweep(w.t.Context(), namespace))
		w.expectCold(branches, Busy, "(1)")

		w.cluster.EditPods(func(*corev1.Pod) bool { return false })
		next := w.take(branches)
		if next.Warm {
			t.Error("a claim to which a lost pod may still write was lent again")
		}
		w.giveBack(held, ran)
		w.expectCold(branches, Busy, "(1)")
	})
}

func TestOnlyAKubeletsWordFreesTheClaimOfAPodThatStays(t *testing.T) {
	c := newClaim(Request{Key: branches}, 1, "fast")
	c.Holder = "pod"
	ended := func(state corev1.ContainerState) *corev1.Pod {
		pod := podWith(c)
		pod.Status = corev1.PodStatus{Phase: corev1.PodFailed, ContainerStatuses: []corev1.ContainerStatus{{State: state}}}
		return pod
	}
	going := ended(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}})
	going.DeletionTimestamp = new(metav1.Now())
	for name, test := range map[string]struct {
		pod  *corev1.Pod
		want Standing
	}{
		"being deleted":          {going, InUse},
		"kept":                   {ended(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}), Free},
		"on a node that is lost": {ended(corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}), InUse},
		"made without the claim": {&corev1.Pod{}, Free},
	} {
		if got := c.standing(test.pod, time.Now()); got != test.want {
			t.Errorf("%s: %v, want %v", name, got, test.want)
		}
	}
}

func TestWhatMakesACacheStartAfresh(t *testing.T) {
	failed, missed := Outcome{Ran: true, Failed: true}, Outcome{Missed: true}
	for name, test := range map[string]struct {
		outcomes []Outcome
		warm     bool
	}{
		"full":                   {[]Outcome{{Ran: true, Full: true}}, false},
		"a step may still write": {[]Outcome{{Ran: true, MayWrite: true}}, false},
		"a step was stopped":     {[]Outcome{{Ran: true, CutShort: true, Stopped: 1}}, true},
		"spoiled":                {[]Outcome{{Ran: true, Spoiled: true}}, false},
		"four failures":          {slices.Repeat([]Outcome{failed}, 4), true},
		"five failures":          {slices.Repeat([]Outcome{failed}, 5), false},
		"five, not in a row":     {[]Outcome{failed, failed, ran, failed, failed, failed}, true},
		"two misses":             {[]Outcome{missed, missed, failed, missed, missed}, true},
		"three misses":           {[]Outcome{missed, missed, missed}, false},
	} {
		inWorld(t, func(w *world) {
			w.build(branches, ran)
			for _, outcome := range test.outcomes {
				w.build(branches, outcome)
			}
			if warm := w.build(branches, ran); warm != test.warm {
				t.Errorf("%s: warm is %v", name, warm)
			}
			w.expectClaims("default: other branches")
		})
	}
}

func TestAClaimThatOneBuildOverflowsIsDoneWithoutUntilALargerOneIsAskedFor(t *testing.T) {
	overflowed := Outcome{Ran: true, Failed: true, Part: 1, Full: true, Overflowed: true}
	inWorld(t, func(w *world) {
		for _, outcome := range []Outcome{{Failed: true, Part: 0.1}, {CutShort: true, Part: 0.2}, {Part: 0.3}, {Part: 0.4}} {
			outcome.Ran = true
			w.build(branches, outcome)
		}
		warm := w.take(branches)
		w.giveBack(warm, overflowed)
		if warm.First != 0.3 {
			t.Errorf("its first build filled %v", warm.First)
		}
		if w.build(branches, overflowed) {
			t.Error("a claim that had filled up over several builds was kept")
		}
		for range 3 {
			w.expectCold(branches, Full, "more than all of its 1GiB; it stays so")
			time.Sleep(w.settings.Expiry.Value() / 2)
			w.must(w.sweep(w.t.Context(), namespace))
		}

		larger := w.request(branches)
		larger.Size *= 2
		if c, cold := w.Take(w.t.Context(), larger); cold != nil || c.TooSmall || c.Size() != larger.Size {
			t.Errorf("got %+v, and %v", c, cold)
		}
	})
}

func TestAClaimThatWasNotSeenFullGetsAnotherTryAfterADay(t *testing.T) {
	inWorld(t, func(w *world) {
		w.build(branches, Outcome{Ran: true, Failed: true, Part: 0.01, Full: true, Overflowed: true})
		for range 2 {
			time.Sleep(retrySmall * 2 / 5)
			w.expectCold(branches, Full, "another try within a day")
		}
		time.Sleep(retrySmall * 2 / 5)
		if w.build(branches, ran) || !w.build(branches, ran) {
			t.Error("the cache did not start afresh, and then get warm")
		}
	})
}

func TestAClaimIsReplacedOnlyIfItNoLongerSuits(t *testing.T) {
	for name, test := range map[string]struct {
		edit func(*config.Cache, *Request)
		warm bool
	}{
		"smaller":         {func(_ *config.Cache, r *Request) { r.Size /= 2 }, true},
		"larger":          {func(_ *config.Cache, r *Request) { r.Size *= 2 }, false},
		"a lower maximum": {func(c *config.Cache, r *Request) { c.Size, r.Size = 1<<20, 1<<20 }, false},
		"another class":   {func(c *config.Cache, _ *Request) { c.StorageClass = "slow" }, false},
	} {
		inWorld(t, func(w *world) {
			w.build(branches, ran)
			request := w.request(branches)
			test.edit(&w.settings, &request)
			if c, cold := w.Take(w.t.Context(), request); cold != nil || c.Warm != test.warm {
				t.Errorf("%s: warm is %v (%v)", name, c.Warm, cold)
			}
			w.expectClaims("default: other branches")
		})
	}
}

func TestStagesDoNotEachWaitForAClaimThatGotNoVolume(t *testing.T) {
	inWorld(t, func(w *world) {
		w.build(branches, Outcome{Missed: true})
		w.expectCold(branches, Unavailable, "no volume")
		time.Sleep(restUnbound)
		w.take(branches)
	})
}

func TestPullRequestsCannotCrowdBranchesOut(t *testing.T) {
	inWorld(t, func(w *world) {
		w.settings.MaxClaimsPerRepo = 4
		w.build(branches, ran)
		w.build(fork("a"), ran)
		w.build(fork("b"), ran)
		w.expectCold(fork("c"), Limit, "DRONE_CACHE_MAX_CLAIMS_PER_REPO allows for pull requests and exec (2)")
		w.build(fork(""), ran)
		w.expectClaims("default: fork b", "default: other branches", "default: pull requests")

		for i := range 3 {
			w.build(pipelineOf(branches, i), ran)
		}
		w.expectClaims("0: other branches", "1: other branches", "2: other branches", "default: other branches")
		w.expectCold(pipelineOf(branches, 3), Limit, "allows (4)")
		time.Sleep(idleAfter)
		w.expectCold(fork(""), Limit, "allows (4)")
		w.build(pipelineOf(branches, 3), ran)
		w.expectClaims("0: other branches", "1: other branches", "2: other branches", "3: other branches")
	})
}

func TestTheNamespacesBoundHoldsForStagesThatAskAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.settings.MaxClaims = 3
		var asking sync.WaitGroup
		for i := range 10 {
			asking.Go(func() {
				_, _ = w.Take(w.t.Context(), Request{Key: with(branches, func(k *Key) { k.RepoID = int64(i) }), Namespace: namespace, Pod: fmt.Sprint(i), Size: 1})
			})
		}
		asking.Wait()
		w.expectClaims(slices.Repeat([]string{"default: other branches"}, 3)...)
	})
}

func TestUnderAFullQuotaAForkMakesRoomForTheNextBuildOfABranch(t *testing.T) {
	inWorld(t, func(w *world) {
		quota := func(figures string) {
			w.link.SetRule(func(r kubetest.Request) error {
				if r.Verb != "create" {
					return nil
				}
				return apierrors.NewForbidden(corev1.Resource(r.Resource), "claim", errors.New("exceeded quota: team, "+figures))
			})
		}
		w.build(fork("a"), ran)
		quota("requested: requests.storage=2Gi, used: requests.storage=1Gi, limited: requests.storage=1Gi")
		w.expectCold(branches, Quota, "ResourceQuota team")
		quota("requested: requests.storage=1Gi, used: requests.storage=1Gi, limited: requests.storage=1Gi")
		w.expectCold(fork("b"), Quota, "ResourceQuota team")
		w.expectClaims("default: fork a")
		w.expectCold(branches, Quota, "ResourceQuota team")
		w.expectClaims()
	})
}

func TestWithoutThePermissionOrTheAPIServerAStageSoonRunsCold(t *testing.T) {
	inWorld(t, func(w *world) {
		w.link.SetRule(func(kubetest.Request) error { return kubetest.ErrDown })
		began := time.Now()
		w.expectCold(branches, Unavailable, "connection refused")
		if took := time.Since(began); took > takeWithin+time.Second {
			t.Errorf("it took %s", took)
		}

		time.Sleep(time.Hour)
		var requests int
		w.link.SetRule(func(r kubetest.Request) error { requests++; return kubetest.Forbidden(r) })
		w.expectCold(branches, Forbidden, "persistentvolumeclaims")
		w.expectCold(branches, Forbidden, "persistentvolumeclaims")
		if requests != 1 {
			t.Errorf("it asked %d times", requests)
		}
	})
}

func TestSomeoneElsesClaimOfTheSameNameIsLeftAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		theirs := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: plan.CacheClaimName(branches.digest(), 1)}}
		_, err := w.objects(namespace).Create(w.t.Context(), theirs, metav1.CreateOptions{})
		w.must(err)
		if c := w.take(branches); c.Name() == theirs.Name {
			t.Error("it was taken")
		}
	})
}

func TestUnusedAndAbandonedClaimsAreSwept(t *testing.T) {
	inWorld(t, func(w *world) {
		ctx, cancel := context.WithCancel(w.t.Context())
		defer cancel()
		go w.replica(w.cluster.Link()).Run(ctx, []string{namespace})
		w.build(pipelineOf(branches, "old"), ran)
		w.take(pipelineOf(branches, "abandoned"))
		time.Sleep(w.settings.Expiry.Value() - time.Hour)
		w.build(branches, ran)
		w.expectClaims("default: other branches", "old: other branches")
		time.Sleep(2 * time.Hour)
		w.expectClaims("default: other branches")
	})
}

func TestACopyIsOnlyOfAFreeClaimThatIsFitAndChangesNothingOfIt(t *testing.T) {
	inWorld(t, func(w *world) {
		main := with(branches, func(k *Key) { k.Ref = "refs/heads/main" })
		expect := func(want Cause) {
			t.Helper()
			request := w.request(main)
			request.Copy, request.Size = true, 2*request.Size
			hasWarm := w.HasWarm(w.t.Context(), request)
			c, cold := w.Take(w.t.Context(), request)
			if cold == nil {
				w.giveBack(c, Outcome{Copied: true, Missed: true, Full: true, MayWrite: true})
				cold = &Cold{Cause: None}
			}
			if cold.Cause != want || hasWarm != (want == None) {
				t.Errorf("the cause is %s, and has warm is %v, want %s", cold.Cause, hasWarm, want)
			}
		}
		w.build(branches, ran)
		expect(NoSource)
		held := w.take(main)
		expect(Busy)
		w.giveBack(held, Outcome{Ran: true, Stopped: StepNamed("test")})
		expect(NoSource)
		w.build(main, Outcome{Ran: true, Passed: StepNamed("lint")})
		expect(NoSource)
		w.build(main, Outcome{Ran: true, Passed: StepNamed("test")})
		for range maxMisses + 1 {
			expect(None)
		}
		w.expectClaims("default: other branches", "default: the default branch")
	})
}

func TestAFreshClaimIsNotThePoolsOtherWarmOne(t *testing.T) {
	inWorld(t, func(w *world) {
		w.build(branches, ran)
		request := w.request(branches)
		request.Fresh = true
		if c, cold := w.Take(w.t.Context(), request); cold != nil || c.Warm {
			t.Errorf("warm is %v (%v)", c.Warm, cold)
		}
	})
}
