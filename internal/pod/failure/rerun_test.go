package failure

import (
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

func TestOnlyTheClustersDoingIsAReasonToRunAgain(t *testing.T) {
	const pressure = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 79568Ki."
	for name, c := range map[string]struct {
		pod       Pod
		takenAway bool
	}{
		"a drain":                     {podWith(disruptedBy("EvictionByEvictionAPI", ""), deleting), true},
		"preemption":                  {podWith(disruptedBy("PreemptionByScheduler", ""), deleting), true},
		"a dead node":                 {podWith(disruptedBy("DeletionByTaintManager", ""), deleting), true},
		"a node that is gone":         {podWith(disruptedBy("DeletionByPodGC", ""), gone), true},
		"a node that restarts":        {podWith(containerEnded("clone", exit(255, "Unknown", ""))), true},
		"a node that shuts down":      {podWith(failedWith("Terminated", ""), disruptedBy("TerminationByKubelet", "imminent node shutdown")), true},
		"the same, with no condition": {podWith(failedWith("Terminated", "Pod was terminated in response to imminent node shutdown.")), true},
		"a deletion":                  {podWith(gone), true},
		"node pressure":               {podWith(failedWith("Evicted", pressure)), true},
		"the same, with exit code 0":  {podWith(succeeded, disruptedBy("TerminationByKubelet", pressure)), true},

		"a volume's limit":        {podWith(failedWith("Evicted", `Usage of EmptyDir volume "w" exceeds the limit "10Mi". `)), false},
		"a step's limit":          {podWith(failedWith("Evicted", `Container s exceeded its local ephemeral storage limit "10Mi". `)), false},
		"the pod's limit":         {podWith(failedWith("Evicted", "Pod ephemeral local storage usage exceeds the total limit of containers 10Mi. ")), false},
		"a limit, and a deletion": {podWith(failedWith("Evicted", `Usage of EmptyDir volume "w" exceeds the limit "10Mi". `), gone), false},
		"the deadline":            {podWith(failedWith("DeadlineExceeded", "")), false},
		"a refusal":               {podWith(failedWith("Evicted", "Pod was rejected: The node had condition: [DiskPressure]. ")), false},
		"an unknown failure":      {podWith(failedWith("Odd", "")), false},
	} {
		if got := c.pod.Classify(); got.TakenAway != c.takenAway {
			t.Errorf("%s (%s): taken away is %v", name, got.Reason, got.TakenAway)
		}
	}
	if podWith(succeeded).HiddenEviction("").TakenAway {
		t.Error("an eviction that leaves no mark counts as the cluster's doing")
	}
}

func TestALostPodsMessageSaysWhatFollows(t *testing.T) {
	drained, attempts := podWith(disruptedBy("EvictionByEvictionAPI", "")).Classify(), Attempts{This: 1, Max: 3, Step: "deploy"}
	evicted := podWith(failedWith("Evicted", "The node was low on resource: ephemeral-storage.")).Classify()
	for want, got := range map[string]*Failure{
		"drained.\nThe stage runs again in a new pod, as attempt 2 of 3.$":     drained.WithRerun(attempts),
		"as attempt 2 of 3.\n" + evicted.Cure:                                  evicted.WithRerun(attempts),
		"last attempt, 3 of 3.\nRestart the build.":                            drained.WithoutRerun(NoAttemptLeft, Attempts{This: 3, Max: 3}),
		`step "deploy" has rerun: false`:                                       drained.WithoutRerun(StepHasBegun, attempts),
		`a rollback. If it is safe to repeat, add "rerun: 2" to the pipeline.`: drained.WithoutRerun(StepHasBegun, Attempts{Hazard: plan.ReleaseBuild}),
		`step "up" has a secret and may have begun. If it is safe to repeat`:   drained.WithoutRerun(StepHasBegun, Attempts{Step: "up", Hazard: plan.HasSecret}),
		"no larger one is to be had":                                           evicted.WithoutRerun(NoLargerSize, attempts),
		`step "deploy" had failed`:                                             drained.WithoutRerun(StepHasFailed, attempts),
		"permission to use leases":                                             drained.WithoutRerun(NoLease, attempts),
	} {
		if !strings.Contains(got.Error()+"$", want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
