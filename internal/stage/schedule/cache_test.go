package schedule

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/cache"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

func unschedulableFor(words string) corev1.PodStatus {
	return corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Message: words}}}
}

func TestHowLongAPodWaitsForItsCache(t *testing.T) {
	const never = time.Hour
	for name, test := range map[string]struct {
		// full is how long all nodes are full first.
		full                   time.Duration
		scheduler, node, event string
		mounted, timedOut      bool
		after                  time.Duration
		words                  string
	}{
		"its node is full":   {scheduler: "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match PersistentVolume's node affinity.", after: 5 * time.Second, words: "no node with room"},
		"its zone is full":   {scheduler: "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) had volume node affinity conflict.", after: 5 * time.Second, words: "no node with room"},
		"it was cleared":     {scheduler: `0/2 nodes are available: persistentvolumeclaim "x" is being deleted.`, after: 5 * time.Second, words: "being deleted"},
		"no provisioner":     {after: 30 * time.Second, words: "got no volume within 30s"},
		"no such class":      {scheduler: "0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.", after: 30 * time.Second, words: "got no volume"},
		"all are full":       {scheduler: "0/2 nodes are available: 2 Insufficient cpu.", after: 3 * time.Minute, words: "Insufficient cpu"},
		"a new node":         {full: 70 * time.Second, scheduler: "0/3 nodes are available: 1 node(s) didn't match PersistentVolume's node affinity.", after: 100 * time.Second, words: "no node with room"},
		"its volume is gone": {scheduler: "0/2 nodes are available: 2 node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s).", after: 5 * time.Second, words: "non-existent"},
		"no driver":          {scheduler: "0/2 nodes are available: 1 Insufficient cpu, 1 ebs.csi.aws.com CSI driver is not installed on the node.", after: 5 * time.Second, words: "not installed"},
		"a late warning":     {full: 70 * time.Second, node: "a", event: `AttachVolume.Attach failed for volume "pvc-1"`, after: 100 * time.Second, words: "cannot mount"},
		"attached away":      {node: "a", event: `Multi-Attach error for volume "pvc-1"`, after: 30 * time.Second, words: "Multi-Attach"},
		"never mounted":      {node: "a", event: "Unable to attach or mount volumes: unmounted volumes=[runner-cache], unattached", after: 30 * time.Second, words: "cannot mount"},
		"another volume":     {node: "a", event: `MountVolume.SetUp failed for volume "volume-keys" : secret "keys" not found`, timedOut: true, after: never},
		"a slow pull":        {node: "a", mounted: true, timedOut: true, after: never},
		"no events":          {node: "a", after: never},
		"no events, late":    {node: "a", timedOut: true, words: "did not start with its claim"},
	} {
		p := failure.Pod{Pod: &corev1.Pod{Spec: corev1.PodSpec{NodeName: test.node, Volumes: []corev1.Volume{{Name: "volume-keys"}, {Name: plan.CacheVolume}}}}}
		if test.scheduler != "" {
			p.Status = unschedulableFor(test.scheduler)
		}
		s := State{rules: Rules{CacheWait: 30 * time.Second, StartTimeout: 2 * never}}
		if test.timedOut {
			s.rules.StartTimeout = 0
		}
		var clocks failure.CacheClocks
		clocks.Observe(failure.Pod{Pod: &corev1.Pod{Status: unschedulableFor("0/2 nodes are available: 2 Insufficient cpu.")}}, 0, "", false)
		waited, cause := test.full, ""
		for ; waited < never; waited += time.Second {
			status := failure.StartStatus{Waited: waited, Cache: clocks.Observe(p, waited, test.event, test.mounted)}
			if s.isHeldUpByCache(status) {
				cause = status.Cache.Why.Cause
				break
			}
		}
		if waited != test.after || !strings.Contains(cause, test.words) {
			t.Errorf("%s: after %s it is %q, want %q after %s", name, waited, cause, test.words, test.after)
		}
	}
}

// withClaim is a stage whose steps "build" and "test" mount a warm claim of 1000 bytes, and whose pod is about to be made.
func withClaim() State {
	claim := Claim{Name: "claim", Volume: Volume{Capacity: 1000, First: 0.1}}
	s, _ := feed(announced(Outline{Cache: &CacheNeed{Steps: []int{2, 3}}}), 0, ClaimLent{Claim: claim, Warm: true})
	return s
}

func TestAClaimThatAUserNamespaceCannotHaveIsDoneWithout(t *testing.T) {
	fault, why := failure.New(failure.Unconfinable, "", ""), failure.WithoutCache("its claim could not be prepared")
	for cause, want := range map[failure.CacheCause]bool{failure.ClaimBroken: true, failure.Unexplained: false} {
		if got := (State{}).isHeldUpByCache(failure.StartStatus{Fault: fault, Cache: failure.CacheDelay{Cause: cause, Why: why}}); got != want {
			t.Errorf("for the cause %v it is %v", cause, got)
		}
	}
}

func TestAPodThatTookTooLongToMakeDoesWithoutItsClaim(t *testing.T) {
	s, actions := feed(withClaim(), 30, PodCreated{})
	if removals := actionsOf[RemovePod](actions); len(removals) != 1 || removals[0].Return != (ClaimReturn{Claim: withClaim().pod.cache.claim}) {
		t.Fatalf("the actions are %+v", actions)
	}
	s, actions = feed(s, 30, PodRemoved{}, Saved{}, Planned{*s.outline}, QueueChecked{})
	if made := actionsOf[CreatePod](actions); len(made) != 1 || made[0].Claim != "" || !s.Record.Fallbacks.Has(record.NoCache) {
		t.Errorf("the actions are %+v, with the fallbacks %v", actions, s.Record.Fallbacks)
	}
}

func TestAFullCacheIsToldOnceAndGoesBackAsFull(t *testing.T) {
	full := CacheReport{Disk: script.Filesystem{Bytes: 1000, FreeBytes: 100}}
	s, first := feed(withClaim(), 0, append(started(), StepReady{Step: 1}, StepEnded{Step: 2, Cache: full})...)
	s, second := feed(s, 0, StepEnded{Step: 3, Cache: full})
	if notes := actionsOf[Note](append(first, second...)); len(notes) != 1 || notes[0].Step != 2 || !strings.Contains(notes[0].Text, "90% full") {
		t.Errorf("the notes are %+v", notes)
	}
	_, last := feed(s, 0, StepEnded{Step: 1, Dismissed: true})
	if reports := actionsOf[ReportStage](last); len(reports) != 1 || reports[0].Return.Outcome != (cache.Outcome{Ran: true, Full: true, Part: 0.9, Passed: cache.StepNamed("build") | cache.StepNamed("test")}) {
		t.Errorf("the actions are %+v", last)
	}
}

func TestHowLongARemovalWaitsForThePodsContainers(t *testing.T) {
	runs := PodFacts{HasNode: true, HasRunStep: true}
	for name, c := range map[string]struct {
		stage State
		why   *failure.Failure
		pod   PodFacts
		want  time.Duration
	}{
		"a cancellation":               {announced(Outline{}), failure.Cancellation(), runs, stopWithin},
		"one before any step has run":  {announced(Outline{}), failure.Cancellation(), PodFacts{HasNode: true}, 0},
		"another end":                  {announced(Outline{}), failure.Orphan("no reason"), runs, 0},
		"a step may write to a cache":  {withClaim(), failure.Orphan("no reason"), runs, lastStatusWithin},
		"the same, but the pod failed": {withClaim(), failure.Cancellation(), PodFacts{HasNode: true, HasRunStep: true, HasFault: true}, 0},
	} {
		s, _ := feed(c.stage, 0, append(started(), Stopped{c.why}, StepEnded{Step: 1, Fault: c.why}, StepEnded{Step: 2, Fault: c.why})...)
		_, actions := Next(s, Reported{}, Facts{Pod: c.pod})
		if last := actionsOf[CleanUp](actions); len(last) != 1 || last[0].Grace != c.want {
			t.Errorf("%s: the actions are %+v, want a grace of %s", name, actions, c.want)
		}
	}
}

func TestOnlyAMeasurementShowsThatAFailedStepFilledItsCache(t *testing.T) {
	for name, test := range map[string]struct {
		report CacheReport
		full   bool
	}{
		"no room is left":           {CacheReport{Disk: script.Filesystem{Bytes: 1000, FreeBytes: 5}}, true},
		"it has removed its file":   {CacheReport{Disk: script.Filesystem{Bytes: 1000, FreeBytes: 800, Written: 790}, NoSpace: true}, true},
		"it only prints the words":  {CacheReport{Disk: script.Filesystem{Bytes: 1000, FreeBytes: 800, Written: 100}, NoSpace: true}, false},
		"it only writes much":       {CacheReport{Disk: script.Filesystem{Bytes: 1000, FreeBytes: 800, Written: 5000}}, false},
		"the node's disk is full":   {CacheReport{Disk: script.Filesystem{Bytes: 9000, Written: 100}, NoSpace: true}, false},
		"nothing measures a plugin": {CacheReport{NoSpace: true}, false},
	} {
		s, _ := feed(withClaim(), 0, append(started(), StepReady{Step: 1}, StepEnded{Step: 2, ExitCode: 3, Cache: test.report})...)
		result, outcome := s.step(2).Result, s.pod.cache.outcome
		if outcome.Full != test.full || outcome.Spoiled || (result.Reason == "cache_full") != test.full || result.Status != "failure" || result.ExitCode != 3 {
			t.Errorf("%s: the result is %+v, and the outcome %+v", name, result, outcome)
		}
	}
}

func TestAStepIsBlamedOnADaemonsCacheOnlyIfThatWasLowAndTheStepSaidSo(t *testing.T) {
	low := script.Filesystem{Bytes: 1000, FreeBytes: 90}
	for name, test := range map[string]struct {
		code   int
		report CacheReport
		full   bool
	}{
		"both":                        {1, CacheReport{DaemonDisk: low, NoSpace: true}, true},
		"it fails for its own reason": {1, CacheReport{DaemonDisk: low}, false},
		"it only prints the words":    {1, CacheReport{NoSpace: true}, false},
		"it passes":                   {0, CacheReport{DaemonDisk: low, NoSpace: true}, false},
		"the node's disk is full":     {1, CacheReport{DaemonDisk: script.Filesystem{Bytes: 9000}, NoSpace: true}, false},
	} {
		s, _ := feed(announced(Outline{Cache: &CacheNeed{Steps: []int{1}}}), 0, ClaimLent{Claim: withClaim().pod.cache.claim, Warm: true})
		s, actions := feed(s, 0, started()...)
		if !slices.ContainsFunc(actionsOf[RunStep](actions), func(run RunStep) bool { return run.Step == 2 && run.Claim.Name != "" }) {
			t.Fatalf("the client is not told of the claim: %+v", actions)
		}
		s, _ = feed(s, 0, StepEnded{Step: 2, ExitCode: test.code, Cache: test.report})
		result, outcome, recalled := s.step(2).Result, s.pod.cache.outcome, inheritedCache(s.pod.cache.claim, []int{1}, s.Record).outcome
		if (result.Reason == "cache_full") != test.full || outcome.Full != test.full || recalled.Full != test.full {
			t.Errorf("%s: the result is %+v, and the outcome %+v, or %+v for a successor", name, result, outcome, recalled)
		}
	}
}

func TestWhatAStoppedStepHasLeftCostsOneBuildAtMost(t *testing.T) {
	build, test := cache.StepNamed("build"), cache.StepNamed("test")
	timedOut, cancelled := &failure.Failure{Reason: failure.StepTimeout}, failure.Cancellation()
	for name, c := range map[string]struct {
		before, after cache.Steps
		ends          []StepEnded
		afresh        bool
	}{
		"a timeout":                      {0, build, []StepEnded{{Step: 2, Fault: timedOut}}, false},
		"a kill":                         {0, build, []StepEnded{{Step: 2, ExitCode: 137}}, false},
		"a failure":                      {0, 0, []StepEnded{{Step: 2, ExitCode: 1}}, false},
		"a failure after a stop":         {test, test, []StepEnded{{Step: 2, ExitCode: 1}}, true},
		"a hang after a stop":            {test, test | build, []StepEnded{{Step: 2, Fault: timedOut}}, true},
		"the same step is stopped again": {build, build, []StepEnded{{Step: 2, Fault: cancelled}}, true},
		"another is cancelled":           {test, test | build, []StepEnded{{Step: 2, Fault: cancelled}}, false},
		"it passes":                      {build, 0, []StepEnded{{Step: 2}}, false},
		"it passes, and another fails":   {build, 0, []StepEnded{{Step: 2}, {Step: 3, ExitCode: 1}}, true},
		"another passes, and it fails":   {test, test, []StepEnded{{Step: 2}, {Step: 3, ExitCode: 1}}, true},
	} {
		s, _ := feed(announced(Outline{Cache: &CacheNeed{Steps: []int{2, 3}}}), 0, ClaimLent{Claim: Claim{Name: "claim"}, Warm: true, Stopped: c.before})
		events := append(started(), StepReady{Step: 1})
		for _, end := range c.ends {
			events = append(events, end)
		}
		s, actions := feed(s, 0, events...)
		next, discard := cache.State{Warm: true, Stopped: c.before}.After(s.pod.cache.outcome, time.Time{})
		told := slices.ContainsFunc(actionsOf[Note](actions), func(n Note) bool { return strings.Contains(n.Text, "may have left a lock") })
		if next.Stopped != c.after || (discard != "") != c.afresh || told != c.afresh {
			t.Errorf("%s: stopped are %b, told is %v, and it is discarded for %q", name, next.Stopped, told, discard)
		}
	}
}

func TestAServiceThatIsStoppedWithTheCacheCastsDoubtOnItUnlessItIsSafeToStop(t *testing.T) {
	for _, safe := range [][]int{nil, {1}} {
		s, _ := feed(announced(Outline{Cache: &CacheNeed{Steps: []int{1}, SafeToStop: safe}}), 0, ClaimLent{Claim: Claim{Name: "claim"}, Warm: true})
		s, _ = feed(s, 0, append(started(), StepReady{Step: 1}, StepEnded{Step: 2}, StepEnded{Step: 3}, StepEnded{Step: 1, Dismissed: true})...)
		if outcome := s.pod.cache.outcome; outcome.Spoiled || (outcome.Stopped == 0) != (safe != nil) {
			t.Errorf("with %v safe to stop, the outcome is %+v", safe, outcome)
		}
	}
}

func TestASuccessorRecallsWhatTheStepsHaveDoneToTheCache(t *testing.T) {
	for name, end := range map[string]StepEnded{
		"passed":    {Step: 2},
		"timed out": {Step: 2, Fault: &failure.Failure{Reason: failure.StepTimeout}},
		"failed":    {Step: 2, ExitCode: 1},
		"filled it": {Step: 2, ExitCode: 1, Cache: CacheReport{Disk: script.Filesystem{Bytes: 1000}, Volume: Volume{Capacity: 1000}}},
	} {
		s, _ := feed(announced(Outline{Cache: &CacheNeed{Steps: []int{2}}}), 0, ClaimLent{Claim: Claim{Name: "claim"}, Warm: true, Stopped: cache.StepNamed("build")})
		s, _ = feed(s, 0, append(started(), StepReady{Step: 1}, end)...)
		got, want := inheritedCache(s.pod.cache.claim, []int{2}, s.Record).outcome, s.pod.cache.outcome
		if got.Passed != want.Passed || got.Stopped != want.Stopped || got.Spoiled != want.Spoiled || got.Full != want.Full {
			t.Errorf("%s: it recalls %+v, want %+v", name, got, want)
		}
	}
}

func TestAFailedStepIsToldOfAMountThatMayHideItsImagesFiles(t *testing.T) {
	s, _ := feed(announced(Outline{Cache: &CacheNeed{Steps: []int{2, 3}, Hidden: map[int][]string{2: {"/opt/a"}, 3: {"/opt/b"}}}}), 0, ClaimDenied{})
	s, _ = feed(s, 0, append(started(), StepReady{Step: 1})...)
	_, actions := feed(s, 0, StepEnded{Step: 2}, StepEnded{Step: 3, ExitCode: 1})
	if notes := actionsOf[Note](actions); len(notes) != 1 || notes[0].Step != 3 || !strings.Contains(notes[0].Text, "mounts a cache over /opt/b") {
		t.Errorf("the notes are %+v", notes)
	}
}
