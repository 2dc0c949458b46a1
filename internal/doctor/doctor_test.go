package doctor

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
)

// printed returns what a check prints.
func printed(check func(*report)) string {
	var out strings.Builder
	check(&report{out: &out})
	return out.String()
}

func expect(t *testing.T, output string, v verdict, words ...string) {
	t.Helper()
	if !strings.HasPrefix(output, string(v)+" ") {
		t.Errorf("the verdict is not %s:\n%s", v, output)
	}
	for _, word := range words {
		if !strings.Contains(output, word) {
			t.Errorf("%q is missing from:\n%s", word, output)
		}
	}
}

func TestAMisspeltRestrictionIsAnErrorAsItStopsTheDaemon(t *testing.T) {
	var out strings.Builder
	Run(t.Context(), &out, []string{"DRONE_LIMIT_REPO=acme/*"}, func() (*config.Config, error) { return config.Default(), nil })
	expect(t, out.String(), warning, "error    settings: DRONE_LIMIT_REPO ", "without DRONE_LIMIT_REPOS")
}

func TestBadSettingsAreAnErrorAndMistypedOnesAreStillNamed(t *testing.T) {
	var out strings.Builder
	sound := Run(t.Context(), &out, []string{"DRONE_RPC_SECRT=hidden"}, func() (*config.Config, error) { return nil, errors.New("DRONE_DEBUG: bad") })
	expect(t, out.String(), warning, "did you mean DRONE_RPC_SECRET?", "error    settings: DRONE_DEBUG: bad", "1 error, 1 warning, 1 skipped")
	if sound || strings.Contains(out.String(), "hidden") {
		t.Errorf("sound is %v after:\n%s", sound, &out)
	}
}

func TestOneFaultDoesNotHideTheNext(t *testing.T) {
	settings := config.Default()
	settings.Kubernetes.Config = filepath.Join(t.TempDir(), "absent")
	var out strings.Builder
	if Run(t.Context(), &out, nil, func() (*config.Config, error) { return settings, nil }) {
		t.Error("the set-up counts as sound")
	}
	expect(t, out.String(), warning, "DRONE_RPC_HOST is not set", "\n         DRONE_RPC_SECRET is not set", "error    cluster: cannot read", "2 errors")
}

func TestEachFaultOfAPolicyIsAnError(t *testing.T) {
	settings := config.Default()
	policies, err := policy.Parse("policy.yml", []byte("match: {repo: [acme/*]}\npatch: {spec: {hostNetwork: true}}\n---\npatch: {spec: {hostPID: true}}"))
	if err != nil {
		t.Fatal(err)
	}
	settings.Policies, settings.Resources.RequestStorage = policies, 1<<30
	settings.Pod.Security = config.Restricted
	output := printed(func(r *report) { checkSettings(r, nil, func() (*config.Config, error) { return settings, nil }) })
	expect(t, output, fault, "policy.yml:1: ", "hostNetwork", "error    policy file: policy.yml:4: ", "hostPID")
	if strings.Count(output, "\n") != 2 {
		t.Errorf("there is more than the two faults:\n%s", output)
	}
}

func TestThereIsASampleForEachPodThatABuildCanGet(t *testing.T) {
	named := func(name, repo string) *policy.Policy {
		p := &policy.Policy{Name: name}
		p.Metadata.Namespace = "of-" + name
		if repo != "" {
			p.Match.Repo.Include = []string{repo}
		}
		return p
	}
	for want, policies := range map[string][]*policy.Policy{
		"default":           nil,
		"of-big default":    {named("big", "acme/*")},
		"of-default of-big": {named("default", "other/*"), named("big", "acme/*")},
		"of-all":            {named("all", ""), named("unreachable", "acme/*")},
	} {
		settings := config.Default()
		settings.Policies, settings.Limit.Repos = policies, config.List{"acme/*"}
		var namespaces []string
		for _, s := range samples(*settings) {
			in, err := s.input()
			if err != nil {
				t.Fatal(err)
			}
			namespaces = append(namespaces, in.Namespace())
		}
		if got := strings.Join(namespaces, " "); got != want {
			t.Errorf("the samples go to %q, want %q", got, want)
		}
	}
}
