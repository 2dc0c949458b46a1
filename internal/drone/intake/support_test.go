package intake_test

import (
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
)

const (
	usesToken    = "steps: [{name: test, image: alpine, environment: {TOKEN: {from_secret: token}}}]\n"
	fromVault    = "---\nkind: secret\nname: token\nget: {path: ci/github, name: key}\n"
	encryptedKey = "0123456789abcdef0123456789abcdef"
)

// job is a push to a public, untrusted repository.
func job(body string) intake.Job {
	return intake.Job{
		Build: &drone.Build{Event: drone.EventPush, Target: "main"},
		Stage: &drone.Stage{Name: "default"},
		Repo:  &drone.Repo{Slug: "octocat/hello", Secret: encryptedKey},
		File:  []byte("kind: pipeline\ntype: kubernetes\n" + body),
	}
}

func read(t *testing.T, c *config.Config, j intake.Job) compiler.Input {
	t.Helper()
	in, err := intake.New(c).Read(t.Context(), j)
	if err != nil {
		t.Fatal(err)
	}
	return in
}

func refused(t *testing.T, c *config.Config, j intake.Job, words ...string) error {
	t.Helper()
	_, err := intake.New(c).Read(t.Context(), j)
	if err == nil {
		t.Fatalf("the job was read, want an error with %q", words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q lacks %q", err, word)
		}
	}
	return err
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
