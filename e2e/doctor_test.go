//go:build e2e

package e2e

import (
	"regexp"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/e2e/harness"
)

// expectDoctor checks the exit code, and that a line or its cure begins with each pattern.
func expectDoctor(t *testing.T, h *harness.Harness, flags []string, code int, patterns ...string) {
	t.Helper()
	run := h.Start(append([]string{"doctor"}, flags...)...)
	if got := run.Wait(); got != code {
		t.Errorf("doctor %v exited with %d, want %d:\n%s", flags, got, code, run.Output())
	}
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^ *` + pattern).MatchString(run.Stdout()) {
			t.Errorf("doctor %v printed no line like %q:\n%s", flags, pattern, run.Output())
		}
	}
}

func TestDoctorPassesASoundSetUpAndNamesEachFaultWithItsCure(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Setenv("DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE", "10MiB")
	as := func(role harness.Role) []string { return []string{"--kubeconfig", h.Kubeconfig(role)} }

	expectDoctor(t, h, nil, 0, "ok +Drone server", "ok +permissions.*pods/attach", "ok +permissions.*leases", "ok +metrics.k8s.io",
		"ok +default pod: fits", "ok +default pod: a first build requests cpu 100m, memory 512MiB", "0 errors, 0 warnings, 0 skipped")
	expectDoctor(t, h, as(harness.OldRole()), 0,
		"warning .*pods/attach, so steps start about a second later", "warning .*events", "warning .*limitranges",
		"warning .*leases.coordination.k8s.io, so a stage is stranded", ".*rbac.leases",
		"warning .*pods.metrics.k8s.io, so images with no shell", "warning .*pods/resize", "warning .*configmaps, so no history",
		"ok +default pod: .* would be admitted", "skipped .*LimitRanges", "skipped .*quotas", "skipped +nodes.*rbac.nodes", "0 errors")
	expectDoctor(t, h, as(harness.FullRole().With("secrets", "create")), 1, "error .*cannot delete secrets", "Add it to the runner's Role")
	expectDoctor(t, h, []string{"--request-memory", "100TiB"}, 1, "error +default pod: fits no node: .*less memory than 100Ti", ".*DRONE_RESOURCE_REQUEST_")

	policies := h.WriteFile("policy.yml", "kind: policy\nname: arm\nmatch: {repo: [acme/*]}\nnode_selector: {pool: absent}\nservice_account: nobody\n")
	expectDoctor(t, h, []string{"--policy", policies}, 1,
		`error +pod of policy "arm": .*serviceaccount "nobody" not found`, `error +pod of policy "arm": fits no node: .*node selector`, "ok +default pod: fits")

	expectDoctor(t, h, []string{"--namespace", "drone-"}, 1, "error +permissions in all namespaces: cannot create, delete namespaces")
	perStage := append(as(harness.FullRole().With("namespaces", "list", "create", "delete")), "--namespace", "drone-")
	expectDoctor(t, h, perStage, 0, "ok +permissions in all namespaces: .*, namespaces", "ok .*a namespace for it would be admitted",
		"warning .*set DRONE_STATE_NAMESPACE")

	h.Setenv("DRONE_RUNNER_CAPACTY", "5")
	expectDoctor(t, h, nil, 0, "warning .*DRONE_RUNNER_CAPACTY.*did you mean DRONE_RUNNER_CAPACITY")
	h.Setenv("DRONE_RPC_SECRET", "not-the-servers")
	expectDoctor(t, h, nil, 1, "error +Drone server: .*refuses the secret", "Give DRONE_RPC_SECRET", "ok +default pod: fits", "1 error,")

	if pods := h.Pods(); len(pods) > 0 {
		t.Errorf("doctor made pod %s", pods[0].Name)
	}
}

func TestDoctorComparesTheSizesWithLimitRangesAndQuotas(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	old := []string{"--kubeconfig", h.Kubeconfig(harness.OldRole())}
	h.Apply(`{apiVersion: v1, kind: LimitRange, metadata: {name: house}, spec: {limits: [{type: Container, min: {memory: 128Mi}}]}}`)

	expectDoctor(t, h, nil, 0, "warning .*LimitRange house changes the pod's memory request from 100MiB to 256MiB", "ok .*would be admitted")
	expectDoctor(t, h, []string{"--limit-memory", "64MiB"}, 1, `error .*LimitRange "house" demands 128MiB.*DRONE_RESOURCE_LIMIT_MEMORY`)
	expectDoctor(t, h, old, 1, "error .*minimum memory usage per Container is 128Mi", "A LimitRange wants more")

	h.Quota("team", "requests.memory: 1Gi")

	expectDoctor(t, h, nil, 0, "warning .*only 4 stages at once can fit ResourceQuota team", ".*DRONE_RUNNER_CAPACITY")
	expectDoctor(t, h, []string{"--request-memory", "2GiB"}, 1, "error .*can never fit ResourceQuota team: it needs requests.memory=2Gi")

	h.Quota("small", "requests.memory: 300Mi")

	expectDoctor(t, h, nil, 0, "warning .*a first build requests .*can never fit ResourceQuota small")
}

func TestDoctorNamesAClusterThatDoesNotKnowTheRunner(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	kubeconfig := h.Kubeconfig(harness.OldRole())
	h.Kubectl("--kubeconfig", kubeconfig, "config", "set-credentials", "runner", "--token", "expired")

	expectDoctor(t, h, []string{"--kubeconfig", kubeconfig}, 1, "error +cluster: .*credentials", "ok +Drone server")
}

// autopilotPatch does to a pod's first container what GKE Autopilot does to each.
const autopilotPatch = `[
  {"op": "add", "path": "/spec/containers/0/resources/requests/cpu", "value": "500m"},
  {"op": "add", "path": "/spec/containers/0/resources/limits", "value": {"ephemeral-storage": "512Mi"}},
  {"op": "add", "path": "/metadata/annotations/autopilot.gke.io~1resource-adjustment", "value": "{}"}
]`

func TestDoctorSaysWhatAdmissionChangesInAPod(t *testing.T) {
	t.Parallel()
	h := harness.New(t)
	h.Setenv("DRONE_RESOURCE_REQUEST_EPHEMERAL_STORAGE", "1GiB")
	expectDoctor(t, h, nil, 0, "ok +default pod: admission changes nothing")

	mutatePods(t, h, autopilotPatch)

	expectDoctor(t, h, nil, 0,
		`warning +default pod: admission changes the cpu request of "clone" from \d+m to 500m`,
		`warning +default pod: admission changes the ephemeral-storage limit of "clone" from none to 512Mi`, ".*DRONE_RESOURCE_MIN_REQUEST_EPHEMERAL_STORAGE",
		"warning +default pod: .*Autopilot", ".*DRONE_ENGINE_PROTECT_PODS=false")

	h.Setenv("DRONE_POD_SECURITY", "restricted")
	h.Setenv("DRONE_POD_ASSIGNED_IDS", "true")
	expectDoctor(t, h, nil, 1, "error +default pod: .*assigns no user")
}
