package failure

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// The words of Kubernetes 1.34 with containerd 2.2.
const (
	lowOnDisk = "The node was low on resource: ephemeral-storage. Threshold quantity: 102070273, available: 73360Ki. " +
		"Container unit-tests was using 4Ki, request is 0, has larger consumption of ephemeral-storage. "
	lowOnMemory = "The node was low on resource: memory. Threshold quantity: 100Mi, available: 79568Ki. " +
		"Container unit-tests was using 909372Ki, request is 10Mi, has larger consumption of memory. "
	noCPU = "0/2 nodes are available: 2 Insufficient cpu. no new claims to deallocate, " +
		"preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling."
	pullPreamble = `failed to pull and unpack image "docker.io/library/golang:1": failed to resolve reference "docker.io/library/golang:1": `
	notFound     = "rpc error: code = NotFound desc = " + pullPreamble + "docker.io/library/golang:1: not found"
	unavailable  = pullPreamble + "unexpected status from HEAD request to https://registry.test/v2/library/golang/manifests/1: 503 Service Unavailable"
	noProgram    = "failed to create containerd task: failed to create shim task: OCI runtime create failed: runc create failed: " +
		`unable to start container process: error during container init: exec: "/bin/sh": stat /bin/sh: no such file or directory`
)

// The words of CRI-O, with crun and with runc.
const (
	crunNoProgram = "container create failed: executable file `/bin/sh` not found in $PATH: No such file or directory"
	runcNoProgram = `container create failed: runc create failed: unable to start container process: exec: "tool": executable file not found in $PATH`
	shortName     = `Failed to inspect image "": rpc error: code = Unknown desc = short name mode is enforcing, but image name drone/git:latest returns ambiguous list`
	otherArch     = `choosing an image from manifest list docker://golang:1: no image found in image index for architecture "arm64", variant "v8", OS "linux"`
)

const (
	rateLimited  = "429 Too Many Requests - Server message: toomanyrequests: denied: You have reached your pull rate limit"
	tlsTimeout   = pullPreamble + `failed to do request: Head "https://registry.test/v2/library/golang/manifests/1": net/http: TLS handshake timeout`
	noConfigMap  = `MountVolume.SetUp failed for volume "volume-conf" : configmap "settings" not found`
	notDirectory = `MountVolume.SetUp failed for volume "volume-conf" : hostPath type check failed: /etc/hostname is not a directory`
)

// message is one thing that a user can be told.
type message struct {
	got    *Failure
	reason Reason
	// key is what a reader would look up in docs/troubleshooting.md.
	key        string
	has, lacks []string
}

func words(all ...string) []string { return all }

func messages() map[string]message {
	all := podMessages()
	for _, more := range []map[string]message{containerMessages(), memoryMessages(), evictionMessages(), quotaMessages(), placementMessages(), refusalMessages(), confinementMessages(), stageMessages()} {
		maps.Copy(all, more)
	}
	return all
}

func podMessages() map[string]message {
	classify := func(marks ...mark) *Failure { return podWith(marks...).Classify() }
	return map[string]message{
		"a volume's limit": {
			classify(tempVolume, failedWith("Evicted", `Usage of EmptyDir volume "volume-cache" exceeds the limit "10Mi". `)),
			Evicted, "Usage of EmptyDir volume", words(`volume "cache"`, "size_limit: 20MiB"), nil,
		},
		"a container's disk limit": {
			classify(failedWith("Evicted", `Container unit-tests exceeded its local ephemeral storage limit "10Mi". `)),
			Evicted, "exceeded its local ephemeral storage limit", words(`resources.limits.ephemeral-storage of "Unit tests" to 20MiB`), nil,
		},
		"the pod's disk limit": {
			classify(failedWith("Evicted", "Pod ephemeral local storage usage exceeds the total limit of containers 10Mi. ")),
			Evicted, "exceeds the total limit of containers", words("workspace counts", `"Unit tests" to 20MiB`), nil,
		},
		"a disk limit that only an event names": {
			podWith(succeeded, tempVolume).HiddenEviction(`Usage of EmptyDir volume "volume-cache" exceeds the limit "10Mi". `),
			Evicted, "Usage of EmptyDir volume", words("size_limit: 20MiB"), nil,
		},
		"a disk limit that nothing names": {podWith(succeeded).HiddenEviction(""), Evicted, "passed one of its disk limits", words("size_limit", "events"), nil},
		"disk pressure": {
			classify(failedWith("Evicted", lowOnDisk), disruptedBy("TerminationByKubelet", lowOnDisk)),
			Evicted, "low on resource: ephemeral-storage", words("requested 5MiB", `requests.ephemeral-storage of "Unit tests" to 768MiB`), words("was using"),
		},
		"disk pressure, and an exit with 0": {
			classify(succeeded, disruptedBy("TerminationByKubelet", lowOnDisk)), Evicted, "low on resource: ephemeral-storage", nil, words("was using"),
		},
		"memory pressure": {
			classify(failedWith("Evicted", lowOnMemory), func(p *Pod) { p.Spec.Containers[1].Resources.Limits = nil }),
			Evicted, "low on resource: memory", words(`step "Unit tests" used 888MiB`, "to 1333MiB"), words("Threshold", "unit-tests"),
		},
		"a disruption with a new name": {classify(disruptedBy("Descheduled", "balance")), Evicted, "the pod was evicted", words("Descheduled", "balance"), nil},
		"deletion":                     {classify(deleting), Deleted, "was deleted by someone other than the runner", words("drone-abc", "audit log"), nil},
		"a drain":                      {classify(disruptedBy("EvictionByEvictionAPI", "Eviction API: evicting")), Drained, "was drained", words("node7"), nil},
		"preemption":                   {classify(disruptedBy("PreemptionByScheduler", "")), Preempted, "was preempted", words("priority class"), nil},
		"preemption by the kubelet": {
			classify(disruptedBy("TerminationByKubelet", "Preempted in order to admit critical pod")), Preempted, "was preempted", words("critical pod"), nil,
		},
		"a dead node": {
			classify(disruptedBy("DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint")), NodeLost, "was lost", words("node7"), nil,
		},
		"a node that restarted": {classify(containerEnded("clone", exit(255, "Unknown", ""))), NodeLost, "it restarted", words("node7"), nil},
		"a node that shuts down": {
			classify(disruptedBy("TerminationByKubelet", "Pod was terminated in response to imminent node shutdown.")), NodeLost, "stopped the pod", words("shutdown"), nil,
		},
		"the kubelet's refusal": {
			classify(failedWith("OutOfcpu", "Pod was rejected: Node didn't have enough resource: cpu, requested: 2100, used: 0, capacity: 2000")),
			Rejected, "refused the pod", words("node7", "OutOfcpu", "capacity: 2000", "cpu 2100m, memory 256MiB"), nil,
		},
		"the deadline":      {classify(failedWith("DeadlineExceeded", "")), Timeout, "reached its deadline", words("repository's settings"), nil},
		"an init container": {classify(initContainerFailed(nil)), StartFailed, "init container", words("mesh", "exit code 3"), nil},
		"any other reason":  {classify(failedWith("Odd", "who knows")), Cluster, "the pod failed", words("Odd", "who knows"), nil},
	}
}

func containerMessages() map[string]message {
	pod, killed := podWith(), exit(137, "OOMKilled", "")
	return map[string]message{
		"out of memory": {
			pod.Ended(testStep, killed), OutOfMemory, "ran out of memory",
			words(`step "Unit tests"`, "limit of 256MiB.", `Raise resources.limits.memory of "Unit tests" to 512MiB`), nil,
		},
		"out of memory with no limit": {
			pod.Ended(cloneStep, killed), OutOfMemory, "the node ran out", words("no limit, and a request of 6MiB", "clone.resources.requests.memory"), nil,
		},
		"a kill with no reason and no closing line": {
			pod.EndedWithoutClosing(testStep, exit(137, "Error", "")), OutOfMemory, "most likely it ran out of memory",
			words("limit of 256MiB", "to 512MiB"), nil,
		},
		"such a kill, at a limit that is a guess too": {
			podWith(sizedAs(func(_ *sizing.Input, test *sizing.Step) { test.Request.Memory, test.Limit.Memory = 1024*mib, 2048*mib })).
				EndedWithoutClosing(testStep, exit(137, "Error", "")),
			OutOfMemory, "(exit code 137): most likely it ran out of memory", words("limit of 2GiB"), nil,
		},
		"no shell, under CRI-O": {
			pod.Hopeless(testStep, waitingFor("CreateContainerError", crunNoProgram)), StartFailed, "could not start in image", words("or an entrypoint needs /bin/sh"), nil,
		},
		"a host path that cannot be made": {
			pod.Hopeless(testStep, waitingFor("CreateContainerError", `failed to generate spec: failed to mkdir "/cache": mkdir /cache: read-only file system`)),
			StartFailed, "could not start in image", words("host path"), words("entrypoint"),
		},
		"a short name": {
			pod.Hopeless(cloneStep, waitingFor("ImageInspectError", shortName)), ImagePull, "short name", words("DRONE_IMAGE_CLONE"), words("image_pull_secrets"),
		},
		"another architecture": {
			pod.Hopeless(testStep, waitingFor("ErrImagePull", otherArch)), ImagePull, "no image found", words("platform.arch"), words("image_pull_secrets"),
		},
		"a busy kubelet, after a swap": {
			NotSwapped(testStep, `Failed to pull image "golang:1": pull QPS exceeded`, false), ImagePull, "pull QPS exceeded", words("registryPullQPS"), words("name"),
		},
		"a rate limit, after a swap": {NotSwapped(testStep, rateLimited, false), ImagePull, "Too Many Requests", words("limits the rate"), words("name")},
		"a timeout, after a swap":    {NotSwapped(testStep, tlsTimeout, false), ImagePull, "TLS handshake timeout", words("Restart the build"), words("name")},
		"a lost container":           {pod.Ended(testStep, exit(137, "ContainerStatusUnknown", "")), NodeLost, "lost the container", words("node7"), nil},
		"no shell": {
			pod.Ended(testStep, exit(128, "StartError", noProgram)), StartFailed, "could not start in image",
			words("golang:1", "no such file", "needs /bin/sh"), words("shim task"),
		},
		"no entrypoint": {pod.Ended(cloneStep, exit(128, "StartError", noProgram)), StartFailed, "could not start in image", words("entrypoint"), words("needs /bin/sh")},
		"no such image": {
			pod.Hopeless(testStep, waitingFor("ImagePullBackOff", `Back-off pulling image "golang:1": ErrImagePull: `+notFound)),
			ImagePull, "cannot pull its image", words("golang:1: docker.io/library/golang:1: not found.", "image_pull_secrets"), words("rpc error", "failed to"),
		},
		"no such image, after a swap": {
			NotSwapped(testStep, `Failed to pull image "golang:1": `+notFound, false), ImagePull, "cannot pull its image", words("not found"), words("rpc error", "permission"),
		},
		"no container after a swap": {NotSwapped(testStep, "Error: no command specified", false), StartFailed, "could not start in image", words("no command"), nil},
		"a swap with no event":      {NotSwapped(testStep, "", false), ImagePull, "cannot pull or start its image", words("golang:1"), words("permission")},
		"a swap with events hidden": {NotSwapped(testStep, "", true), ImagePull, "cannot pull or start its image", words("golang:1", "list and watch events"), nil},
		"a placeholder's end": {
			PlaceholderEnded(testStep, "drone/placeholder:1", killed), StartFailed, "ended early", words("OOMKilled", "DRONE_IMAGE_PLACEHOLDER"), nil,
		},
		"a registry that stays down": {
			SlowStep(testStep, waitingFor("ErrImagePull", unavailable), time.Minute), ImagePull, "cannot pull its image", words("503 Service Unavailable"), words("name"),
		},
		"a back-off with no cause": {
			SlowStep(testStep, waitingFor("ImagePullBackOff", `Back-off pulling image "golang:1"`), time.Minute),
			ImagePull, "cannot pull its image", words("name and tag", "may have been busy"), words("did not refuse"),
		},
		"a slow step": {
			SlowStep(testStep, nil, time.Minute), StartTimeout, "did not start within", words("1m0s", "image golang:1", "DRONE_ENGINE_CONTAINER_START_TIMEOUT"), nil,
		},
		"a step's timeout": {StepTimedOut(plan.Step{Name: "unit", Timeout: 90 * time.Minute}), StepTimeout, "timed out: it reached its timeout of", words(`"unit"`, "1h30m."), words("policy")},
		"a policy's timeout": {
			StepTimedOut(plan.Step{Timeout: 30 * time.Minute, TimeoutIsDefault: true}), StepTimeout, "timed out: it reached its timeout of", words("30m,", "policy", `"timeout: 1h"`), nil,
		},
		"a refused stop":       {Unstoppable(testStep, &Failure{Cause: "denied."}), StepTimeout, "could not be stopped", words("denied.", "DRONE_IMAGE_PLACEHOLDER"), nil},
		"an unready service":   {SlowService(testStep, 5*time.Second), NotReady, "was not ready within", words("ready.timeout"), nil},
		"a service that ended": {EndedUnready("db", 1), NotReady, "before it was ready", words("one port"), words("timeout")},
	}
}

func placementMessages() map[string]message {
	slow := func(event string, marks ...mark) *Failure { return podWith(marks...).Slow(event, 8*time.Minute) }
	return map[string]message{
		"too large": {
			slow("", claimVolume, unschedulable(noCPU)), Unschedulable, "Insufficient",
			words("8m0s", "2 Insufficient cpu.\n", "cpu 2100m, memory 256MiB", `"Unit tests" 2000m, "clone" 100m`, "Lower resources.requests"), words("preemption"),
		},
		"short of memory": {slow("", unschedulable("0/1 nodes are available: 1 Insufficient memory.")), Unschedulable, "Insufficient", words(`"Unit tests" 250MiB`), nil},
		"no such node": {
			slow("", unschedulable("0/2 nodes are available: 2 node(s) didn't match Pod's node affinity/selector.")),
			Unschedulable, "no node took the pod", words("node_selector"), nil,
		},
		"no scheduler": {slow("", unassigned), Unschedulable, "the scheduler has not looked at it", nil, nil},
		"no claim": {
			slow("", claimVolume, configVolume, unschedulable(`0/2 nodes are available: persistentvolumeclaim "disk" not found. not found`)),
			VolumeMissing, "Check that what it needs exists", words(`volume "data" (claim "disk")`, "namespace ci"), words("settings"),
		},
		"no storage for the workspace": {
			slow("", workspaceClaim, unschedulable("0/2 nodes are available: pod has unbound immediate PersistentVolumeClaims.")),
			VolumeMissing, "storage for claim", words(`volume "workspace"`), nil,
		},
		"no ConfigMap": {
			slow(noConfigMap, creating, configVolume, secretVolume),
			VolumeMissing, "Check that what it needs exists", words(`volume "conf" (ConfigMap "settings")`), words("signing"),
		},
		"a ConfigMap that nobody made in time": {
			podWith(creating, configVolume, secretVolume).Unmountable(noConfigMap, MountGrace), VolumeMissing, "cannot mount a volume",
			words(`volume "conf" (ConfigMap "settings")`), words("signing", "TIMEOUT"),
		},
		"a host path of the wrong kind": {
			podWith(creating).Unmountable(notDirectory, 0), VolumeMissing, "cannot mount a volume", words("node7", "/etc/hostname", "host path"), words("TIMEOUT"),
		},
		"no Secret, and no events": {
			slow("", creating, secretVolume, ownSecretVolume), VolumeMissing, "Check that what it needs exists",
			words(`volume "keys" (Secret "signing")`, "image drone/git, golang:1", "START_TIMEOUT"), words("scripts"),
		},
		"a slow pull":   {slow(`Pulling image "acme/volume"`, creating, secretVolume), StartTimeout, "did not start within", words("node7", "acme/volume"), words("signing")},
		"a silent node": {slow(""), StartTimeout, "to take the pod", words("node7"), nil},
	}
}

func refusal(text string) *Failure {
	return Refusal(apierrors.NewForbidden(corev1.Resource("pods"), "drone-abc", errors.New(text)), "the pod", "ci", 2)
}

const fullQuota = "exceeded quota: q, requested: requests.cpu=600m, used: requests.cpu=600m, limited: requests.cpu=1"

func refusalMessages() map[string]message {
	return map[string]message{
		"a full quota": {refusal(fullQuota), Quota, "is full", words("requests.cpu=600m", "requests.cpu=1"), nil},
		"a small quota": {
			refusal("exceeded quota: q, requested: limits.cpu=1,limits.memory=300Mi, used: limits.cpu=2,limits.memory=10Mi, limited: limits.cpu=2,limits.memory=200Mi"),
			Quota, "can never fit", words("limits.memory=300Mi", "allows 200Mi", "limits add up"), nil,
		},
		"too few Secrets": {
			refusal("exceeded quota: q, requested: secrets=1, used: secrets=1, limited: secrets=1"), Quota, "can never fit", words("secrets=2", "allows 1"), nil,
		},
		"a quota that needs a value": {
			refusal("failed quota: q: must specify limits.memory for: clone"), Refused, "must specify", words("resources.limits.memory", "DRONE_RESOURCE_LIMIT_MEMORY"), nil,
		},
		"a LimitRange's minimum": {
			refusal("minimum cpu usage per Container is 50m, but request is 1m"), Refused, "LimitRange", words("DRONE_RESOURCE_MIN_REQUEST_CPU", "list limitranges"), nil,
		},
		"a LimitRange's maximum": {
			refusal("maximum ephemeral-storage usage per Pod is 1Gi.  No limit is specified"), Refused, "LimitRange", words("DRONE_RESOURCE_LIMIT_EPHEMERAL_STORAGE"), nil,
		},
		"a LimitRange's ratio": {
			refusal("memory max limit to request ratio per Container is 2, but provided ratio is 9.0"), Refused, "LimitRange", words("resources.requests.memory"), nil,
		},
		"a LimitRange's default": {
			refusal(`requests: Invalid value: "2": must be less than or equal to cpu limit of 1`), Refused, "LimitRange", words("resources.limits.cpu"), nil,
		},
		"pod security": {refusal(`violates PodSecurity "restricted:latest": runAsNonRoot != true`), Refused, "violates PodSecurity", words("DRONE_POD_SECURITY"), nil},
		"no account": {
			refusal(`error looking up service account ci/builder: serviceaccount "builder" not found`), Refused, "serviceaccount", words("service_account_name"), nil,
		},
		"no permission": {refusal(`User "runner" cannot create resource "pods" in API group ""`), Refused, "cannot create resource", words("doctor"), nil},
		"no namespace": {
			Refusal(apierrors.NewNotFound(corev1.Resource("namespaces"), "ci"), "the pod", "ci", 2), Refused, "not found", words("DRONE_NAMESPACE_DEFAULT"), nil,
		},
		"a policy": {refusal("denied by the house rules"), Refused, "Kubernetes refused", words("the pod in namespace ci: denied by the house rules."), nil},
	}
}

func stageMessages() map[string]message {
	return map[string]message{
		"a timeout":      {TimedOut(time.Hour), Timeout, "the stage timed out", words("1h0m0s"), nil},
		"a cancellation": {Cancellation(), Cancelled, "the build was cancelled", nil, nil},
		"an unheard end": {EndedUnheard(), EndedByServer, "the Drone server has ended the stage", nil, words("cancel")},
		"a known end":    {EndedAs("error", "no such file"), EndedByServer, "the Drone server has ended the stage", words("error: no such file."), words("cancel")},
		"no details":     {NoDetails(errors.New("no such file")), Server, "cannot get the stage's details", words("no such file"), nil},
		"no cluster":     {Unreachable("https://k8s.test", errors.New("refused")), Cluster, "cannot reach the Kubernetes cluster", words("k8s.test", "KUBECONFIG"), nil},
		"an old token":   {Unreachable("https://k8s.test", apierrors.NewUnauthorized("")), Cluster, "refuses the runner's credentials", words("Renew"), nil},
		"an orphan":      {Orphan("its pod is gone"), Orphaned, "the runner that held this stage is gone", words("its pod is gone"), nil},
		"a cut upload":   {TreeCut(errors.New("broken pipe")), Cluster, "did not reach the workspace whole", words("broken pipe"), nil},
		"a bad archive":  {TreeNotUnpacked("drone/git", 2), Cluster, "did not reach the workspace whole", words("exit code 2", "drone/git needs"), nil},
		"an early stop":  {StoppedEarly(false), Shutdown, "the runner was stopped", nil, nil},
	}
}

func TestEachMessageGivesTheCauseAndTheCureWithinTheServersLimit(t *testing.T) {
	for name, m := range messages() {
		t.Run(name, func(t *testing.T) {
			expectReason(t, "the reason", m.got, m.reason)
			if m.got == nil {
				return
			}
			brief := m.got.Brief(unhidden)
			t.Log(brief)
			for _, word := range append(m.has, m.key) {
				if !strings.Contains(brief, word) {
					t.Errorf("%q is missing", word)
				}
			}
			for _, word := range append(m.lacks, "..", " .", "%!", "…") {
				if strings.Contains(brief, word) {
					t.Errorf("%q should not be there", word)
				}
			}
			for _, sentence := range strings.Split(m.got.Cure, ". ") {
				if strings.Contains(sentence, "DRONE_") && !strings.Contains(sentence, "operator") && !strings.Contains(sentence, " allows, ") {
					t.Errorf("%q leaves an operator's variable to the developer", sentence)
				}
			}
			if m.got.Cure == "" && !m.got.QuotaFull && m.reason != Cancelled {
				t.Error("there is no cure")
			}
		})
	}
}
