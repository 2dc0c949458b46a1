package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

// trustFindings returns what checkTrust prints for variables, each as NAME=value, and a policy file.
func trustFindings(t *testing.T, variables, policies string) string {
	t.Helper()
	for variable := range strings.SplitSeq(variables, "\n") {
		if name, value, found := strings.Cut(variable, "="); found {
			t.Setenv(name, value)
		}
	}
	file := filepath.Join(t.TempDir(), "policy.yml")
	if err := os.WriteFile(file, []byte(policies), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("DRONE_POLICY_FILE", file)
	settings, err := config.Load()
	if err != nil {
		t.Fatal(err)
	}
	return printed(func(r *report) { checkTrust(r, settings) })
}

func TestEachSettingThatGivesTrustAwayDrawsOneWarning(t *testing.T) {
	for _, c := range []struct{ variables, policies, want string }{
		{"DRONE_RUNNER_PRIVILEGED_BUILTINS=true", "", "DRONE_RUNNER_PRIVILEGED_BUILTINS=true"},
		{"DRONE_RUNNER_PRIVILEGED_IMAGES=acme/builder", "", "acme/builder"},
		{"DRONE_POD_CONTAINER_SECURITY_CONTEXT={privileged: true}", "", "privileged: true"},
		{"DRONE_RUNNER_VOLUMES=/cache:/cache", "", "change the node's /cache"},
		{"DRONE_RUNNER_VOLUMES=/var/run/docker.sock:/var/run/docker.sock:ro", "", "a socket of the node"},
		{"DRONE_RUNNER_SERVICE_ACCOUNT=default/default", "", "the runner's own service account"},
		{"DRONE_UNTRUSTED_SERVICE_ACCOUNTS=default,build-*", "", "run as build-*,"},
		{"DRONE_UNTRUSTED_NODES=tolerations:*=*", "", `"tolerations:*=*"`},
		{"DRONE_NAMESPACE_RULES=production:*/*", "", `"production"`},
		{"DRONE_POD_ALLOWED_CONTROLS=priority_class,affinity", "", "priority_class"},
		{"DRONE_POD_CONTAINER_SECURITY_CONTEXT={capabilities: {add: [SYS_ADMIN]}}", "name: default", "DRONE_POD_CONTAINER_SECURITY_CONTEXT"},
		{"", "{name: a, match: {repo: a/*}, service_account: deployer}", `policy "a" gives a fork's pull request the service account "deployer"`},
		{"", "{name: default, match: {event: push}, automount_service_account_token: true}", "a service-account token"},
		{"", "patch: {spec: {volumes: [{name: a, projected: {sources: [{serviceAccountToken: {path: a}}]}}]}}", "a service-account token"},
		{"", "security_context: {privileged: true}", "privileged"},
		{"", "pod_security_context: {seccompProfile: {type: Unconfined}}", "seccompProfile"},
		{"", "patch: {spec: {containers: [{name: docker, securityContext: {privileged: true}}]}}", "privileged"},
		{"", "patch: {spec: {hostNetwork: true}}", "host namespaces"},
		{"", "{name: a, match: {fork: false}, security_context: {privileged: true}}", `policy "a" gives every repository`},
		{"", "{match: {event: tag}, patch: {spec: {hostPID: true}}}", "host namespaces"},
		{"DRONE_LIMIT_TRUSTED=true", "trust_forks: true", "trust_forks"},
	} {
		t.Run(c.variables+c.policies, func(t *testing.T) {
			output := trustFindings(t, c.variables, c.policies)
			expect(t, output, warning, c.want)
			if strings.Count(output, "\n") != 2 {
				t.Errorf("want one warning and its cure:\n%s", output)
			}
		})
	}
}

func TestSettingsThatGiveNothingAwayDrawNoWarning(t *testing.T) {
	for _, c := range []struct{ variables, policies string }{
		{"", ""},
		{"DRONE_RUNNER_SERVICE_ACCOUNT=drone/drone-runner-kube\nDRONE_NAMESPACE_DEFAULT=drone-builds", ""},
		{"DRONE_RUNNER_PRIVILEGED_BUILTINS=false\nDRONE_RUNNER_VOLUMES=/certs:/certs:ro\nDRONE_UNTRUSTED_SERVICE_ACCOUNTS=default", ""},
		{"DRONE_UNTRUSTED_NODES=tolerations:spot=*,pool=builds\nDRONE_NAMESPACE_RULES=staging:acme/*", ""},
		{"DRONE_POD_AUTOMOUNT_SERVICE_ACCOUNT_TOKEN=true\nDRONE_POD_SECURITY_CONTEXT={seccompProfile: {type: Unconfined}}", ""},
		{"DRONE_LIMIT_TRUSTED=true\nDRONE_RUNNER_PRIVILEGED_BUILTINS=true", ""},
		{"", "{match: {fork: false}, service_account: deployer}"},
		{"", "{name: default, match: {fork: false}, service_account: deployer}"},
		{"", "{match: {fork: false, repo: acme/images}, security_context: {privileged: true}}"},
		{"", "{match: {event: [tag, promote]}, service_account: deployer}"},
		{"", "{match: {fork: true}}\n--- {name: default, service_account: deployer}"},
	} {
		t.Run(c.variables+c.policies, func(t *testing.T) { expect(t, trustFindings(t, c.variables, c.policies), ok) })
	}
}
