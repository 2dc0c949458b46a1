package compiler_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func TestAPolicyOverridesThePipelineWhichOverridesTheRunner(t *testing.T) {
	in := input(t, `metadata: {namespace: own, labels: {b: pipeline, c: pipeline}}
service_account_name: own
node_selector: {from: pipeline}
priority_class: own
resources: {requests: {cpu: 500, memory: 1GiB}}
`+oneStep)
	in.Config.Pod = config.Pod{ServiceAccount: "runner", Labels: config.Map{"a": "runner", "b": "runner"}, AllowedControls: config.List{"priority_class"}}
	in.Config.Untrusted.ServiceAccounts, in.Config.Namespace.Rules = config.List{"own"}, config.Rules{"own": {"octocat/*"}}
	in.Config.Resources.RequestCPU.Milli, in.Config.Resources.RequestStorage = 200, 2<<30
	setControl(t, in, "priority_class", "runner")
	summary := func(p *plan.Plan) []string {
		spec, labels := p.Pod.Spec, p.Pod.Labels
		return []string{p.Pod.Namespace, spec.ServiceAccountName, spec.NodeSelector["from"], spec.PriorityClassName, labels["a"], labels["b"], labels["c"]}
	}
	equal(t, "with no policy", summary(compile(t, in)), []string{"own", "own", "pipeline", "own", "runner", "pipeline", "pipeline"})

	setPolicy(t, in, `metadata: {namespace: set, labels: {c: policy}}
service_account: set
node_selector: {from: policy}
priority_class: set
resources: {request: {cpu: 900}}`)
	p := compile(t, in)
	equal(t, "with a policy", summary(p), []string{"set", "set", "policy", "set", "runner", "pipeline", "policy"})
	equal(t, "total", p.Sizes.Total, quantity.Amounts{CPU: 900, Memory: 1 << 30, Storage: 2 << 30})
}

func TestThePlatformSelectsANodeInKubernetesSpelling(t *testing.T) {
	for body, want := range map[string]map[string]string{
		"platform: {os: Linux, arch: x86_64}":                                 {corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"},
		"platform: {arch: aarch64}":                                           {corev1.LabelArchStable: "arm64"},
		"platform: {arch: armv7}":                                             {corev1.LabelArchStable: "arm"},
		"platform: {arch: amd64}\nnode_selector: {kubernetes.io/arch: arm64}": {corev1.LabelArchStable: "arm64"},
		"": nil,
	} {
		equal(t, body, compile(t, input(t, body+"\n"+oneStep)).Pod.Spec.NodeSelector, want)
	}
}

func TestThePeakCanBeForcedForASecondAttempt(t *testing.T) {
	in := input(t, `clone: {disable: true}
steps:
- {name: a, image: x, resources: {requests: {cpu: 2000}}}
- {name: b, image: x, resources: {requests: {cpu: 2000}}}`)
	equal(t, "at first", compile(t, in).Sizes.Total.CPU, 4000)
	in.Peak = true
	equal(t, "forced", compile(t, in).Sizes.Total.CPU, 2000)
}

func TestThePodIsFittedToItsLimitRanges(t *testing.T) {
	in := input(t, oneStep)
	in.LimitRanges = []corev1.LimitRange{{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
		{Type: corev1.LimitTypeContainer, Min: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("300Mi")}},
	}}}}
	equal(t, "request", compile(t, in).Pod.Spec.Containers[0].Resources.Requests.Memory().String(), "300Mi")
}

func TestExtendedResourcesNeedTheOperatorsLeave(t *testing.T) {
	const gpu = corev1.ResourceName("nvidia.com/gpu")
	in := input(t, "steps: [{name: train, image: x, resources: {limits: {nvidia.com/gpu: 2}}}]")
	refused(t, in, `.drone.yml:3: step "train"`, "nvidia.com/gpu", "DRONE_RESOURCE_EXTENDED")

	in.Config.Resources.Extended = config.List{"amd.com/gpu"}
	refused(t, in, `step "train"`, "nvidia.com/gpu", "amd.com/gpu")

	in.Config.Resources.Extended = config.List{"nvidia.com/*"}
	_, c := find(t, compile(t, in), "train")
	equal(t, "request and limit", []int64{c.Resources.Requests.Name(gpu, "").Value(), c.Resources.Limits.Name(gpu, "").Value()}, []int64{2, 2})
}

func TestAControlIsIgnoredUntilTheOperatorAllowsIt(t *testing.T) {
	in := input(t, "workspace_volume: {size: 50GiB, storage_class: fast}\n"+oneStep)
	p := compile(t, in)
	equal(t, "on the node's disk", p.Pod.Spec.Volumes[0].EmptyDir != nil, true)
	mentions(t, p.Warnings, "workspace_volume is ignored", "DRONE_POD_ALLOWED_CONTROLS")

	in.Config.Pod.AllowedControls = config.List{"workspace_volume"}
	claim := compile(t, in).Pod.Spec.Volumes[0].Ephemeral.VolumeClaimTemplate.Spec
	equal(t, "claim", []string{claim.Resources.Requests.Storage().String(), *claim.StorageClassName}, []string{"50Gi", "fast"})
}

func TestProtectionCanBeTurnedOff(t *testing.T) {
	in := input(t, oneStep)
	in.Config.Engine.ProtectPods = false
	annotations := compile(t, in).Pod.Annotations
	equal(t, "annotations", annotations["karpenter.sh/do-not-disrupt"]+annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], "")
}

func TestAPatchKeepsTheStepsInOrder(t *testing.T) {
	in := input(t, oneStep)
	setPolicy(t, in, `patch:
  spec:
    schedulerName: batch
    containers: [{name: proxy, image: envoy}, {name: test, tty: true}, {name: absent, tty: true}]`)
	spec := compile(t, in).Pod.Spec
	var names []string
	for _, c := range spec.Containers {
		names = append(names, c.Name)
	}
	equal(t, "containers", names, []string{"clone", "test", "proxy"})
	equal(t, "patched", spec.SchedulerName == "batch" && spec.Containers[1].TTY, true)

	setPolicy(t, in, "patch: {spec: {containers: [{name: test, image: other}]}}")
	refused(t, in, "policy.yml:", `step "test"`)
}

func TestTheRunnersVolumesAreInEveryStep(t *testing.T) {
	in := input(t, oneStep)
	in.Config.Runner.Volumes = config.Map{"/etc/ssl/certs": "/certs:ro"}
	p := compile(t, in)
	for _, c := range p.Pod.Spec.Containers {
		equal(t, c.Name, c.VolumeMounts[2], corev1.VolumeMount{Name: "runner-1", MountPath: "/certs", ReadOnly: true})
	}
	equal(t, "source", p.Pod.Spec.Volumes[2].HostPath.Path, "/etc/ssl/certs")
}

func TestAMountOverTheWorkspaceIsRefused(t *testing.T) {
	refused(t, input(t, "volumes: [{name: v, temp: {}}]\nsteps: [{name: a, image: x, volumes: [{name: v, path: /drone/src}]}]"), `step "a"`, "/drone/src")
}

func TestADebugBuildGetsTmate(t *testing.T) {
	in := input(t, "steps: [{name: tmate, image: x, commands: [ls]}]")
	in.Build.Debug, in.Config.Tmate.Host = true, "tmate.example.com"
	p := compile(t, in)
	equal(t, "names", []string{p.Pod.Spec.InitContainers[0].Name, p.Steps[1].Container}, []string{"tmate", "tmate-2"})
	equal(t, "host", environment(t, p, "tmate")["DRONE_TMATE_HOST"], "tmate.example.com")
	mentions(t, []string{string(p.Secrets[1].Object.Data["tmate-2.sh"])}, "/usr/drone/bin/tmate")

	in.Config.Tmate.Enabled = false
	equal(t, "turned off", compile(t, in).Pod.Spec.InitContainers, nil)
}

func TestRestrictedPodsRunAsAUserWithAHomeForEachStep(t *testing.T) {
	in := input(t, "steps: [{name: test, image: alpine, working_dir: \"it's\", commands: [ls]}]")
	in.Config.Pod.Security, in.Build.Debug, in.Config.Tmate.Host = config.Restricted, true, "tmate.example.com"
	p := compile(t, in)
	id, spec := new(int64(1000)), p.Pod.Spec
	equal(t, "pod", spec.SecurityContext, &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsUser: id, RunAsGroup: id, FSGroup: id,
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	})
	var homes []string
	for _, c := range append(spec.InitContainers, spec.Containers...) {
		equal(t, c.Name, c.SecurityContext, &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		})
		if last := c.VolumeMounts[len(c.VolumeMounts)-1]; last.MountPath == environment(t, p, "test")["HOME"] {
			homes = append(homes, last.Name)
		}
	}
	equal(t, "homes", homes, []string{"home-2"})
	equal(t, "working directory", spec.Containers[1].WorkingDir, "/drone/src")
	mentions(t, []string{string(p.Secrets[1].Object.Data["test.sh"])}, "mkdir -p", "/drone/src/it")
}

func TestWhatCannotBeRestrictedIsRefusedByName(t *testing.T) {
	for body, words := range map[string]string{
		"steps: [{name: a, image: plugins/docker}]":                                        `step "a": plugins/docker runs privileged`,
		"steps: [{name: a, image: x, user: 0}]":                                            `step "a": it runs as user 0`,
		"volumes: [{name: v, host: {path: /var/run}}]\n" + oneStep:                         "host volume for /var/run",
		"security_context: {capabilities: {add: [SYS_ADMIN]}}\n" + oneStep:                 "capabilities.add",
		"security_context: {allowPrivilegeEscalation: true}\n" + oneStep:                   "allowPrivilegeEscalation",
		"security_context: {procMount: Unmasked}\n" + oneStep:                              "procMount",
		"pod_security_context: {runAsNonRoot: false}\n" + oneStep:                          "runAsNonRoot",
		"pod_security_context: {seccompProfile: {type: Unconfined}}\n" + oneStep:           "seccompProfile",
		"pod_security_context: {appArmorProfile: {type: Unconfined}}\n" + oneStep:          "AppArmor profile",
		"pod_security_context: {sysctls: [{name: kernel.msgmax, value: '1'}]}\n" + oneStep: "kernel.msgmax",
		"security_context: {seLinuxOptions: {type: spc_t}}\n" + oneStep:                    "spc_t",
	} {
		in := input(t, body)
		in.Repo.Trusted, in.Config.Pod = true, config.Pod{Security: config.Restricted, AllowedControls: config.List{"*"}}
		refused(t, in, words, "DRONE_POD_SECURITY=restricted")
	}
}

func TestARestrictedPodCanLeaveItsIDsToTheCluster(t *testing.T) {
	in := input(t, oneStep)
	in.Config.Pod = config.Pod{Security: config.Restricted, AssignedIDs: true}
	p := compile(t, in)
	equal(t, "pod", p.Pod.Spec.SecurityContext, &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	})
	for _, c := range p.Pod.Spec.Containers {
		equal(t, c.Name+"'s IDs", []*int64{c.SecurityContext.RunAsUser, c.SecurityContext.RunAsGroup}, []*int64{nil, nil})
		equal(t, c.Name+"'s Git settings", environment(t, p, c.Name)["GIT_CONFIG_SYSTEM"], "/run/drone/gitconfig")
	}
}
