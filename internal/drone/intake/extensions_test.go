package intake_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/drone/drone-go/drone"
	"github.com/drone/drone-go/plugin/secret"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
)

type answer struct {
	code int
	body string
}

// extension gives the answers in turn, and the last one from then on.
func extension(t *testing.T, answers ...answer) (url string, calls *atomic.Int32) {
	t.Helper()
	calls = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		a := answers[min(int(calls.Add(1)), len(answers))-1]
		w.WriteHeader(a.code)
		_, _ = io.WriteString(w, a.body)
	}))
	t.Cleanup(server.Close)
	return server.URL, calls
}

// withExtension sets up the extension whose variables begin with DRONE_KIND_PLUGIN.
func withExtension(kind, url string) *config.Config {
	c := config.Default()
	x := &c.Extensions
	*map[string]*string{"SECRET": &x.SecretEndpoint, "REGISTRY": &x.RegistryEndpoint, "ENV": &x.EnvEndpoint}[kind] = url
	return c
}

var goodAnswers = map[string]string{
	"SECRET":   `{"data": "hunter2"}`,
	"REGISTRY": `[{"address": "example.com", "username": "user", "password": "hunter2"}]`,
	"ENV":      `[{"name": "KEY", "data": "hunter2", "mask": true}, {"name": "OPEN", "data": "plain"}]`,
}

func TestAnExtensionThatFailsForAMomentIsAskedAgain(t *testing.T) {
	t.Parallel()
	for kind, body := range goodAnswers {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			url, calls := extension(t, answer{503, "starting"}, answer{200, body})
			equal(t, "masks", read(t, withExtension(kind, url), job(usesToken+fromVault)).Masks(), []string{"hunter2"})
			equal(t, "calls", calls.Load(), 2)
		})
	}
}

func TestAnExtensionThatKeepsFailingFailsTheStageWithItsCause(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		kind   string
		answer answer
		words  string
		calls  int32
	}{
		{"SECRET", answer{404, "Vault is sealed"}, `failed for "token": it answered 404: Vault is sealed`, 3},
		{"SECRET", answer{400, "Invalid Signature"}, "Invalid Signature", 1},
		{"REGISTRY", answer{502, "<html>\n" + strings.Repeat("é", 5000)}, "registry extension failed: it answered 502: <html> é", 3},
		{"ENV", answer{200, "[null]"}, "environment extension failed: its answer is malformed", 3},
		{"ENV", answer{401, ""}, "Unauthorized", 1},
	} {
		t.Run(c.words, func(t *testing.T) {
			t.Parallel()
			url, calls := extension(t, c.answer)
			err := refused(t, withExtension(c.kind, url), job(usesToken+fromVault), c.words, "DRONE_"+c.kind+"_PLUGIN_ENDPOINT")
			equal(t, "calls", calls.Load(), c.calls)
			equal(t, "fits in a stage's error", len(err.Error()) <= 500, true)
		})
	}
}

func TestASecretThatTheExtensionLacksIsOnlyMissing(t *testing.T) {
	for a, want := range map[answer]string{
		{204, ""}:                 "does not exist",
		{404, "secret not found"}: "was not given by the secret extension (secret not found)",
		{404, "access denied: event does not match"}: "was not given by the secret extension (access denied: event does not match)",
	} {
		url, calls := extension(t, a)
		equal(t, "secret", read(t, withExtension("SECRET", url), job(usesToken+fromVault)).Secrets["token"], compiler.Secret{Missing: want})
		equal(t, "calls", calls.Load(), 1)
	}
}

type echoingVault struct{}

func (echoingVault) Find(_ context.Context, r *secret.Request) (*drone.Secret, error) {
	return &drone.Secret{Data: r.Repo.Slug + " " + r.Path + " " + r.Name}, nil
}

func TestTheSecretExtensionGetsASignedRequestOverTLS(t *testing.T) {
	server := httptest.NewTLSServer(secret.Handler("signing-key", echoingVault{}, nil))
	defer server.Close()
	c := withExtension("SECRET", server.URL)
	c.Extensions.SecretToken, c.Extensions.SecretSkipVerify = "signing-key", true
	equal(t, "secret", read(t, c, job(usesToken+fromVault)).Secrets["token"].Value, "octocat/hello ci/github key")

	c.Extensions.SecretToken = "wrong"
	_ = refused(t, c, job(usesToken+fromVault), "Invalid Signature", "its token")
}

func TestCheckingAndRefusingAJobAskNoExtension(t *testing.T) {
	url, calls := extension(t, answer{500, ""})
	c := withExtension("ENV", url)
	_, err := intake.New(c).Check(job(usesToken))
	equal(t, "error", err, nil)
	_ = refused(t, c, job("steps: [{name: a, image: x, privileged: true}]"), "untrusted")
	equal(t, "calls", calls.Load(), 0)
}

func TestACancelledStageStopsWaitingForAnExtension(t *testing.T) {
	cancelled := errors.New("the build was cancelled")
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel(cancelled)
		<-r.Context().Done()
	}))
	defer server.Close()
	if _, err := intake.New(withExtension("SECRET", server.URL)).Read(ctx, job(usesToken+fromVault)); !errors.Is(err, cancelled) {
		t.Errorf("got %v, want %v", err, cancelled)
	}
}

func TestTheDockerConfigIsReadAgainForEachStage(t *testing.T) {
	c := config.Default()
	c.Extensions.DockerConfig = filepath.Join(t.TempDir(), "config.json")
	_ = refused(t, c, job(usesToken), "DRONE_DOCKER_CONFIG", "no such file")

	reader := intake.New(c)
	save := func(text string) {
		equal(t, "error", os.WriteFile(c.Extensions.DockerConfig, []byte(text), 0o600), nil)
	}
	for _, password := range []string{"first", "rotated"} {
		save("\ufeff" + `{"auths": {"example.com": {"username": "user", "password": "` + password + `"}}}` + "\r\n")
		in, err := reader.Read(t.Context(), job(usesToken))
		equal(t, "error", err, nil)
		equal(t, "registries", in.Registries, []*drone.Registry{{Address: "example.com", Username: "user", Password: password}})
	}

	save("auths: none")
	_ = refused(t, c, job(usesToken), "is not a Docker config.json")
}
