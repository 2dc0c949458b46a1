package compiler_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

// pullFrom is the input of a pull request to a private repository, from a fork or from its own slug.
func pullFrom(t *testing.T, source, body string) compiler.Input {
	t.Helper()
	in := input(t, body)
	in.Build.Event, in.Build.Ref, in.Build.Fork, in.Build.Trigger = "pull_request", "refs/pull/1/head", source, "@hook"
	in.Netrc = &drone.Netrc{Machine: "git.example.com", Login: "owner", Password: "owners-token"}
	return in
}

const (
	aFork    = "visitor/Hello.World"
	ownSlug  = "octocat/hello.world"
	labelled = "metadata: {labels: {tier: own}, annotations: {inject: own}}\n" + oneStep
)

// granted names what the step "test" of a labelled pipeline has, of all that the levels of trust differ in.
func granted(t *testing.T, in compiler.Input) string {
	t.Helper()
	p := compile(t, in)
	equal(t, "the clone's credentials", environment(t, p, "clone")["DRONE_NETRC_PASSWORD"], "owners-token")
	step, _ := find(t, p, "test")
	spec := p.Pod.Spec
	in.Pipeline.Steps[0].Privileged = true
	var has []string
	for _, right := range []struct {
		name string
		has  bool
	}{
		{"privileges", in.CheckTrust() == nil},
		{"labels", p.Pod.Labels["tier"] != ""},
		{"annotations", p.Pod.Annotations["inject"] != ""},
		{"early-start", step.Start.Gated && !step.Start.Late},
		{"credentials", strings.Contains(fmt.Sprint(environment(t, p, "test")), "owners-token")},
		{"token", spec.AutomountServiceAccountToken == nil || *spec.AutomountServiceAccountToken},
		{"syscalls", spec.SecurityContext == nil || spec.SecurityContext.SeccompProfile.Type != corev1.SeccompProfileTypeRuntimeDefault},
	} {
		if right.has {
			has = append(has, right.name)
		}
	}
	return strings.Join(has, " ")
}

func TestEachLevelOfTrustGetsWhatTheManualSays(t *testing.T) {
	const ofUntrusted = "labels annotations early-start credentials token syscalls"
	for name, c := range map[string]struct {
		source             string
		trusted, protected bool
		trigger, policy    string
		want               string
	}{
		"trusted":                      {source: ownSlug, trusted: true, want: "privileges " + ofUntrusted},
		"untrusted":                    {source: ownSlug, want: ofUntrusted},
		"a fork":                       {source: aFork},
		"a fork, protected":            {source: aFork, protected: true},
		"a fork, trusted":              {source: aFork, trusted: true},
		"a fork, trusted and signed":   {source: aFork, trusted: true, protected: true, want: "privileges labels annotations early-start"},
		"that, restarted by a user":    {source: aFork, trusted: true, protected: true, trigger: "octocat"},
		"a fork that a policy trusts":  {source: aFork, policy: "trust_forks: true", want: ofUntrusted},
		"a fork with a policy's token": {source: aFork, policy: "automount_service_account_token: true\npod_security_context: {runAsUser: 5}", want: "token"},
	} {
		in := pullFrom(t, c.source, labelled)
		in.Repo.Trusted, in.Repo.Protected = c.trusted, c.protected
		if c.trigger != "" {
			in.Build.Trigger = c.trigger
		}
		setPolicy(t, in, c.policy)
		equal(t, name, granted(t, in), c.want)
	}
}

func TestTheRunnersDefaultsGiveAForkNoTokenAndLiftNoProfile(t *testing.T) {
	in := pullFrom(t, aFork, "automount_service_account_token: true\n"+labelled)
	in.Config.Pod.AllowedControls = config.List{"*"}
	setControl(t, in, "automount_service_account_token", "true")
	setControl(t, in, "pod_security_context", "{seccompProfile: {type: Unconfined}}")
	setControl(t, in, "security_context", "{seccompProfile: {type: Unconfined}}")
	_, container := find(t, compile(t, in), "test")
	equal(t, "the container's context", container.SecurityContext, nil)
	equal(t, "rights", granted(t, in), "")
}

func TestAForkThatClonesByItselfGetsNoCredentials(t *testing.T) {
	p := compile(t, pullFrom(t, aFork, "clone: {disable: true}\nsteps: [{name: clone, image: drone/git}]"))
	for _, secret := range p.Secrets {
		equal(t, secret.Object.Name+" has them", strings.Contains(fmt.Sprintf("%s", secret.Object.Data), "owners-token"), false)
	}
	mentions(t, p.Warnings, "a fork's pull request gets no clone credentials outside the clone step, no service-account token")
}

func TestAForkIsToldACureThatWorksForIt(t *testing.T) {
	in := pullFrom(t, aFork, "volumes: [{name: v, host: {path: /}}]\n"+oneStep)
	refused(t, in, ".drone.yml:3: ", "a fork's pull request cannot", "as trusted and protected")
	in.Repo.Trusted = true
	refused(t, in, "mark the repository as protected", "trust_forks")
	in.Repo.Protected, in.Build.Trigger = true, "octocat"
	refused(t, in, "push to the pull request again")
	in.Build.Ref = "refs/merge-requests/1/head"
	refused(t, in, "a pull request that Drone cannot tell from a fork's cannot")
}

func TestARunnerForTrustedRepositoriesTakesNoUnsignedFork(t *testing.T) {
	in := pullFrom(t, aFork, oneStep)
	in.Config.Limit.Trusted, in.Repo.Trusted = true, true
	refused(t, in, "DRONE_LIMIT_TRUSTED", "protected")
	in.Repo.Protected = true
	compile(t, in)
}

func TestAPolicyCanMatchForks(t *testing.T) {
	for source, want := range map[string]string{aFork: "forks", "": "forks", ownSlug: "own"} {
		in := pullFrom(t, source, oneStep)
		setPolicy(t, in, "match: {repo: none}\n--- {match: {fork: false}, metadata: {namespace: own}}\n--- {match: {fork: true}, metadata: {namespace: forks}}")
		equal(t, source, in.Namespace(), want)
	}
}

func TestAPullRequestWithNoCommitIsMergedFromItsRef(t *testing.T) {
	in := pullFrom(t, ownSlug, oneStep)
	equal(t, "from Gogs", environment(t, compile(t, in), "clone")["DRONE_COMMIT_SHA"], "FETCH_HEAD")
	in.Build.After = "c0ffee"
	equal(t, "from other hosts", environment(t, compile(t, in), "clone")["DRONE_COMMIT_SHA"], "c0ffee")
}

func TestAnUntrustedRepositoryNamesOnlyWhatTheOperatorHasAllowed(t *testing.T) {
	for _, c := range []struct{ body, variable, entry string }{
		{"service_account_name: deployer", "DRONE_UNTRUSTED_SERVICE_ACCOUNTS", "deployer"},
		{"metadata: {namespace: staging}", "DRONE_NAMESPACE_RULES", "staging:octocat/Hello.World"},
		{"metadata: {namespace: drone-}", "DRONE_NAMESPACE_RULES", "drone-:octocat/Hello.World"},
		{"node_name: control-1", "DRONE_UNTRUSTED_NODES", "node_name:control-1"},
		{"tolerations: [{key: acme.io/gpu, operator: Exists}]", "DRONE_UNTRUSTED_NODES", "tolerations:acme.io/gpu=*"},
	} {
		t.Run(c.body, func(t *testing.T) {
			in := input(t, c.body+"\nnode_selector: {pool: any}\n"+oneStep)
			refused(t, in, ".drone.yml:3: ", c.variable, `"`+c.entry+`"`)

			t.Setenv(c.variable, c.entry)
			var err error
			in.Config, err = config.Load()
			if err != nil {
				t.Fatal(err)
			}
			compile(t, in)
		})
	}
}

func TestAnUntrustedRepositoryMayNameWhatItWouldGetAnyway(t *testing.T) {
	compile(t, input(t, "service_account_name: default\nmetadata: {namespace: default}\n"+oneStep))

	in := input(t, "service_account_name: a\nmetadata: {namespace: a}\ntolerations: [{operator: Exists}]\n"+oneStep)
	setPolicy(t, in, "service_account: b\nmetadata: {namespace: b}\ntolerations: [{key: b}]")
	compile(t, in)
}

func TestAnEntryForOneKeyAllowsNoOther(t *testing.T) {
	in := input(t, "node_name: control-1\n"+oneStep)
	in.Config.Untrusted.Nodes = config.List{"tolerations:*", "node*"}
	refused(t, in, "node_name")
}

func TestAForkCannotShedItsSeccompProfileByClaimingWindows(t *testing.T) {
	in := pullFrom(t, aFork, "platform: {os: windows}\nnode_selector: {kubernetes.io/os: linux}\n"+oneStep)
	spec := compile(t, in).Pod.Spec
	equal(t, "the node's system", spec.NodeSelector[corev1.LabelOSStable], "linux")
	equal(t, "the pod's context", spec.SecurityContext, &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}})

	in.Config.Pod.Security = config.Restricted
	spec = compile(t, in).Pod.Spec
	equal(t, "a restricted pod's system", spec.OS, &corev1.PodOS{Name: corev1.Windows})
	equal(t, "its profile", spec.SecurityContext.SeccompProfile, nil)
}

func TestTheDefaultPolicyKeepsForksOutIfItSaysSo(t *testing.T) {
	for source, want := range map[string]string{aFork: "", ownSlug: "deployer"} {
		in := pullFrom(t, source, oneStep)
		setPolicy(t, in, "match: {fork: false}\nservice_account: deployer")
		equal(t, source, compile(t, in).Pod.Spec.ServiceAccountName, want)
	}
}

func TestTheRuleForANamespaceIsWholeWhereTheRepositoryHasNoName(t *testing.T) {
	in := input(t, "metadata: {namespace: staging}\n"+oneStep)
	in.Repo.Slug = ""
	refused(t, in, `"staging:OWNER/NAME"`)
}
