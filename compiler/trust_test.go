package compiler_test

import (
	"cmp"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

// guarded is the input of a runner whose operator uses every restriction.
func guarded(t *testing.T, body string) compiler.Input {
	t.Helper()
	in := input(t, body+"\n"+oneStep)
	in.Config.Runner.ServiceAccount = config.Account{Namespace: "default", Name: "build-runner"}
	in.Config.Untrusted = config.Untrusted{ServiceAccounts: config.List{"build-*"}, Nodes: config.List{"build-*", "pool=builds"}}
	in.Config.Namespace.Rules = config.Rules{"elsewhere": {"octocat/*"}}
	in.Config.Pod.AllowedControls = config.List{"*"}
	setControl(t, in, "runtime_class", "gvisor")
	setControl(t, in, "automount_service_account_token", "false")
	setControl(t, in, "pod_security_context", "{runAsUser: 1000}")
	return in
}

func TestWhatAnUntrustedRepositoryIsRefusedATrustedOneGets(t *testing.T) {
	for body, words := range map[string]string{
		"service_account_name: build-runner":                                                         "the runner's own service account",
		"service_account_name: admin":                                                                "DRONE_UNTRUSTED_SERVICE_ACCOUNTS",
		"node_name: control-1":                                                                       "DRONE_UNTRUSTED_NODES",
		"node_selector: {pool: production}":                                                          "pool=production",
		"tolerations: [{operator: Exists}]":                                                          "*=*",
		"affinity: {nodeAffinity: {}}":                                                               "affinity",
		"runtime_class: runc":                                                                        "runtime_class",
		"priority_class: system-node-critical":                                                       "priority_class",
		"automount_service_account_token: true":                                                      "automount_service_account_token",
		"security_context: {privileged: true}":                                                       "privileged",
		"security_context: {allowPrivilegeEscalation: true}":                                         "allowPrivilegeEscalation",
		"security_context: {capabilities: {add: [SYS_ADMIN]}}":                                       "capabilities",
		"security_context: {runAsNonRoot: false}":                                                    "runAsNonRoot",
		"security_context: {runAsUser: 1001}":                                                        "runAsUser",
		"security_context: {seccompProfile: {type: Unconfined}}":                                     "seccompProfile",
		"pod_security_context: {runAsUser: 0}":                                                       "runAsUser",
		"pod_security_context: {supplementalGroups: [999]}":                                          "supplementalGroups",
		"metadata: {annotations: {container.apparmor.security.beta.kubernetes.io/test: unconfined}}": "apparmor",
	} {
		t.Run(body, func(t *testing.T) {
			in := guarded(t, body)
			refused(t, in, ".drone.yml:3: ", "an untrusted repository", words)
			in.Repo.Trusted = true
			compile(t, in)
		})
	}
}

func TestOnlyATrustedRepositoryGetsPrivilegesAndTheClustersVolumes(t *testing.T) {
	for written, key := range map[string]string{
		"steps: [{name: a, image: a, privileged: true}]":        "privileged",
		"services: [{name: a, image: a, <<: {privileged: on}}]": "privileged",
		"volumes: [{name: v, host: {path: /}}]":                 "host",
		"volumes: [{name: v, claim: {name: a}}]":                "claim",
		"volumes: [{name: v, config_map: {name: a}}]":           "config_map",
		"volumes: [{name: v, secret: {name: a}}]":               "secret",
		"volumes: [{name: v, temp: {medium: memory}}]":          "temp.medium",
		"volumes: [{name: v, temp: {medium: Memory}}]":          "temp.medium",
	} {
		in := input(t, written)
		refused(t, in, ".drone.yml:3: ", key+": an untrusted repository cannot")
		in.Repo.Trusted = true
		compile(t, in)
	}
	compile(t, input(t, "steps: [{name: a, image: a, privileged: false}]\nvolumes: [{name: v, temp: {size_limit: 1Gi}}]"))
}

func TestAnUntrustedRepositoryGetsWhatTheOperatorAllows(t *testing.T) {
	for _, body := range []string{
		"service_account_name: build-web",
		"service_account_name: build-runner\nmetadata: {namespace: elsewhere}",
		"node_name: build-7",
		"node_selector: {pool: builds}\ntolerations: [{key: pool, value: builds}]",
		"priority_class: low\nruntime_class: gvisor",
		"security_context: {readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}",
	} {
		t.Run(body, func(t *testing.T) { compile(t, guarded(t, body)) })
	}
}

func TestTheRunnersAccountCannotBeHadThroughItsNamespace(t *testing.T) {
	in := input(t, "metadata: {namespace: drone}\n"+oneStep)
	in.Config.Runner.ServiceAccount = config.Account{Namespace: "drone", Name: "default"}
	refused(t, in, "the runner's own service account", "metadata.namespace")

	// An operator who puts all builds there has made that choice.
	in.Config.Namespace.Default = "drone"
	compile(t, in)
}

func TestAnUntrustedRepositoryCannotShedTheRunnersDefaults(t *testing.T) {
	in := guarded(t, "node_selector: {}\npod_security_context: {runAsUser: 5, fsGroup: 7}")
	in.Config.Pod.NodeSelector = config.Map{"pool": "builds"}
	spec := compile(t, in).Pod.Spec
	equal(t, "security context", spec.SecurityContext, &corev1.PodSecurityContext{RunAsUser: new(int64(1000)), FSGroup: new(int64(7))})
	equal(t, "node selector", spec.NodeSelector, map[string]string{"pool": "builds"})
}

func TestAnUntrustedRepositoryCannotLabelItsNamespace(t *testing.T) {
	const level = "pod-security.kubernetes.io/enforce"
	in := input(t, "metadata: {labels: {"+level+": privileged}}\n"+oneStep)
	in.Config.Namespace.Default = config.PerStage
	in.Config.Pod.Labels = config.Map{level: "baseline"}
	equal(t, "the namespace's level", compile(t, in).Namespace.Labels[level], "baseline")
}

func TestNamespaceRulesBindTrustedRepositoriesToo(t *testing.T) {
	in := input(t, "metadata: {namespace: production}\n"+oneStep)
	in.Repo.Trusted = true
	in.Config.Namespace.Rules = config.Rules{"production": {"operations/*"}}
	refused(t, in, `"production"`, "DRONE_NAMESPACE_RULES")

	in.Config.Namespace.Rules["production"] = []string{"operations/*", "octocat/*"}
	equal(t, "namespace", compile(t, in).Pod.Namespace, "production")
}

func TestAnUntrustedStepCannotReplaceTheOperatorsUserOrGroup(t *testing.T) {
	for _, c := range []struct{ control, text, step, want, warning string }{
		{"pod_security_context", "{runAsUser: 5}", "user: 0", "5:-", "user: 0 is ignored"},
		{"security_context", "{runAsUser: 5}", "user: root", "5:-", "user: 0 is ignored"},
		{"security_context", "{runAsUser: 5, runAsGroup: 6}", "user: 5, group: 999", "5:6", "group: 999 is ignored"},
		{"pod_security_context", "{runAsGroup: 6}", "user: 7, group: 0", "7:6", "group: 0 is ignored"},
		{"pod_security_context", "{runAsUser: 0}", "user: 7", "7:-", ""},
		{"pod_security_context", "{fsGroup: 5}", "user: 0, group: 0", "0:0", ""},
	} {
		in := input(t, "steps: [{name: a, image: x, "+c.step+"}]")
		setControl(t, in, c.control, c.text)
		ids, warnings := idsOf(t, in)
		equal(t, c.text+" "+c.step, ids, c.want)
		equal(t, "warned", len(warnings) > 0, c.warning != "")
		mentions(t, warnings, c.warning)
	}

	in := input(t, "steps: [{name: a, image: x, user: 7, group: 0}]")
	in.Config.Pod.Security = config.Restricted
	ids, _ := idsOf(t, in)
	equal(t, "restricted", ids, "7:1000")
}

// idsOf returns the user and group of the step "a", and its warnings.
func idsOf(t *testing.T, in compiler.Input) (string, []string) {
	t.Helper()
	p := compile(t, in)
	s, c := find(t, p, "a")
	pod, own := cmp.Or(p.Pod.Spec.SecurityContext, &corev1.PodSecurityContext{}), cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
	text := func(id *int64) string {
		if id == nil {
			return "-"
		}
		return strconv.FormatInt(*id, 10)
	}
	return text(cmp.Or(own.RunAsUser, pod.RunAsUser)) + ":" + text(cmp.Or(own.RunAsGroup, pod.RunAsGroup)), s.Warnings
}

func TestAWorkspaceCannotCoverThePrograms(t *testing.T) {
	for path, want := range map[string]string{"/usr/bin": "/drone/src", "bin": "/drone/src", "/x/../run": "/drone/src", "src/app": "/src/app"} {
		equal(t, path, environment(t, compile(t, input(t, "workspace: {path: "+path+"}\n"+oneStep)), "test")["DRONE_WORKSPACE"], want)
	}
}
