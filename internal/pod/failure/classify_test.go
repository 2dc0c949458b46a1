package failure

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestOfSeveralMarksTheMostTellingWins(t *testing.T) {
	restarted := containerEnded("clone", exit(255, "Unknown", ""))
	for name, test := range map[string]struct {
		pod  Pod
		want Reason
	}{
		"a refusal that is called an eviction": {podWith(failedWith("Evicted", "Pod was rejected: The node had condition: [DiskPressure]. ")), Rejected},
		"an older kubelet's refusal":           {podWith(failedWith("OutOfmemory", "Pod Node didn't have enough resource: memory")), Rejected},
		"evicted, then deleted":                {podWith(failedWith("Evicted", lowOnMemory), disruptedBy("TerminationByKubelet", lowOnMemory), gone), Evicted},
		"past its deadline, then deleted":      {podWith(failedWith("DeadlineExceeded", ""), deleting), Timeout},
		"drained, and an exit with 0":          {podWith(disruptedBy("EvictionByEvictionAPI", ""), deleting, succeeded), Drained},
		"preempted, and gone":                  {podWith(disruptedBy("PreemptionByScheduler", ""), gone), Preempted},
		"its node was deleted":                 {podWith(disruptedBy("DeletionByPodGC", "PodGC: node no longer exists"), failedWith("", ""), gone), NodeLost},
		"deleted, and an exit with 0":          {podWith(deleting, succeeded), Deleted},
		"deleted by force":                     {podWith(gone), Deleted},
		"deleted while an init container ran":  {podWith(initContainerFailed(nil), deleting), Deleted},
		"a restart that failed the pod":        {podWith(restarted, initContainerFailed(nil)), NodeLost},
	} {
		got := test.pod.Classify()
		expectReason(t, name, got, test.want)
		if got != nil && (!got.OfPod) {
			t.Errorf("%s: steps may go on in the pod", name)
		}
	}
}

func TestOrdinaryLifeIsNoFaultOfThePod(t *testing.T) {
	for name, pod := range map[string]Pod{
		"running":                    podWith(),
		"waiting for a node":         podWith(unschedulable(noCPU)),
		"all steps passed":           podWith(succeeded),
		"a step failed":              podWith(failedWith("", ""), containerEnded("clone", exit(255, "Error", ""))),
		"a step ran out of memory":   podWith(containerEnded("clone", exit(137, "OOMKilled", ""))),
		"a disruption was withdrawn": podWith(withCondition(corev1.DisruptionTarget, corev1.ConditionFalse, "PreemptionByScheduler", "")),
		"a sidecar was lost":         podWith(containerEnded("mesh", exit(255, "Unknown", ""))),
		"a native sidecar's end":     podWith(initContainerFailed(new(corev1.ContainerRestartPolicyAlways))),
	} {
		expectReason(t, name, pod.Classify(), None)
	}
}

func TestAKillForMemoryFailsAStepWhateverItsExitCode(t *testing.T) {
	pod := podWith()
	expectReason(t, "a lost child, then exit 0", pod.Ended(testStep, exit(0, "OOMKilled", "")), OutOfMemory)
	expectReason(t, "a plain exit 137", pod.Ended(testStep, exit(137, "Error", "")), None)
	expectReason(t, "exit 1 with no closing line", pod.EndedWithoutClosing(testStep, exit(1, "Error", "")), None)
	expectReason(t, "a container that the node lost", pod.EndedWithoutClosing(testStep, exit(137, "ContainerStatusUnknown", "")), NodeLost)
	got := pod.Ended(testStep, exit(1, "OOMKilled", ""))
	expectReason(t, "a lost child, then exit 1", got, OutOfMemory)
	if got != nil && got.OfPod {
		t.Error("the kill of one step ends the pod, so no failure step could follow")
	}
}

func TestAWaitIsHopelessOnlyWhereAnotherTryCannotHelp(t *testing.T) {
	for waiting, want := range map[*corev1.ContainerStateWaiting]Reason{
		waitingFor("ErrImagePull", notFound): ImagePull,
		waitingFor("ErrImagePull", pullPreamble+"pull access denied, repository does not exist or may require authorization"): ImagePull,
		waitingFor("ErrImagePull", strings.Replace(unavailable, "503 Service Unavailable", "401 Unauthorized", 1)):            ImagePull,
		waitingFor("ErrImagePull", pullPreamble+"no match for platform in manifest"):                                          ImagePull,
		waitingFor("InvalidImageName", "invalid reference format"):                                                            ImagePull,
		waitingFor("ErrImageNeverPull", "not present with pull policy of Never"):                                              ImagePull,
		waitingFor("CreateContainerConfigError", `secret "other" not found`):                                                  StartFailed,
		waitingFor("CreateContainerError", "failed to generate spec: no command specified"):                                   StartFailed,
		waitingFor("CreateContainerError", runcNoProgram):                                                                     StartFailed,
		waitingFor("ErrImagePull", strings.Replace(otherArch, "image index", "manifest list", 1)):                             ImagePull,

		waitingFor("ErrImagePull", rateLimited):                                                        None,
		waitingFor("ErrImagePull", tlsTimeout):                                                         None,
		waitingFor("ImageInspectError", "Failed to inspect image: rpc error: code = DeadlineExceeded"): None,
		waitingFor("CreateContainerError", "container create failed: context deadline exceeded"):       None,
		waitingFor("ContainerCreating", ""):                                                            None,
		waitingFor("ErrImagePull", unavailable):                                                        None,
		waitingFor("ErrImagePull", strings.ReplaceAll(unavailable, "golang", "denied-page")):           None,
		waitingFor("ErrImagePull", "pull QPS exceeded"):                                                None,
		waitingFor("ErrImagePull", pullPreamble+"429 Too Many Requests: toomanyrequests"):              None,
		waitingFor("ImagePullBackOff", `Back-off pulling image "unauthorized:1"`):                      None,
		waitingFor("CreateContainerConfigError", `secret "drone-abc-env" not found`):                   None,
		waitingFor("CreateContainerConfigError", "failed to sync secret cache: timed out"):             None,
		waitingFor("CreateContainerError", "failed to reserve container name: name is reserved"):       None,
	} {
		expectReason(t, fmt.Sprint(waiting), podWith().Hopeless(testStep, waiting), want)
	}
}

func TestAMountThatMayYetWorkIsWaitedFor(t *testing.T) {
	pod := podWith(creating, configVolume, claimVolume, ownSecretVolume)
	expectReason(t, "a ConfigMap that may be on its way", pod.Unmountable(noConfigMap, MountGrace-1), None)
	for _, event := range []string{
		"",
		`MountVolume.SetUp failed for volume "volume-conf" : failed to sync configmap cache: timed out waiting for the condition`,
		`MountVolume.SetUp failed for volume "scripts" : secret "drone-abc-scripts" not found`,
		`Multi-Attach error for volume "pvc-1" Volume is already exclusively attached to one node`,
	} {
		expectReason(t, event, pod.Unmountable(event, 2*MountGrace), None)
	}
}

func TestOnlyAQuotaThatCouldHoldThePodIsWorthWaitingFor(t *testing.T) {
	for text, want := range map[string]bool{
		fullQuota: true,
		"exceeded quota: q, requested: requests.cpu=1, used: requests.cpu=1m, limited: requests.cpu=1000m": true,
		"exceeded quota: q, requested: requests.cpu=1001m, used: requests.cpu=0, limited: requests.cpu=1":  false,
		"exceeded quota: q, requested: count/secrets=1, used: count/secrets=2, limited: count/secrets=2":   true,
		"exceeded quota: q, requested: pods=1, used: pods=0, limited: pods=0":                              false,
		"failed quota: q: must specify limits.memory for: clone":                                           false,
	} {
		if got := refusal(text).QuotaFull; got != want {
			t.Errorf("%s: Retry is %v", text, got)
		}
	}
}

func TestAWaitNamesWhatItIsFor(t *testing.T) {
	for got, want := range map[string]string{
		podWith(unschedulable(noCPU)).Wait(""):                      "waiting for a node: 0/2 nodes are available: 2 Insufficient cpu",
		podWith(unassigned).Wait(""):                                "waiting for the scheduler",
		podWith(creating).Wait(`Pulling image "golang:1"`):          `waiting on node node7: Pulling image "golang:1"`,
		podWith(creating, configVolume).Wait(""):                    `for image drone/git, golang:1, or for volume "conf" (ConfigMap "settings")`,
		StepWait(testStep, waitingFor("ErrImagePull", unavailable)): "image golang:1, which the node will try again: unexpected status",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}

func TestEachTryAtASandboxIsTheSameWait(t *testing.T) {
	const want = "waiting on node node7: Failed to create pod sandbox: failed to start sandbox: no network"
	for id, prefix := range map[string]string{"a": "", "7": "(combined from similar events): "} {
		event := fmt.Sprintf("%sFailed to create pod sandbox: rpc error: code = Unknown desc = failed to start sandbox %q: no network", prefix, strings.Repeat(id, 64))
		if got := podWith(creating).Wait(event); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestOnlyAPodThatSucceededUnderADiskLimitMayHideAnEviction(t *testing.T) {
	unlimited := func(p *Pod) { p.Spec.Containers[1].Resources.Limits = nil }
	for name, test := range map[string]struct {
		pod  Pod
		want bool
	}{
		"a step's limit":   {podWith(succeeded), true},
		"a volume's limit": {podWith(succeeded, unlimited, tempVolume), true},
		"no limit":         {podWith(succeeded, unlimited, claimVolume), false},
		"still running":    {podWith(), false},
	} {
		if got := test.pod.MayHideEviction(); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
