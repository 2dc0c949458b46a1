package intake_test

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

// encrypted is the document that drone encrypt makes.
func encrypted(t *testing.T, value string) string {
	t.Helper()
	block, err := aes.NewCipher([]byte(encryptedKey))
	if err != nil {
		t.Fatal(err)
	}
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		t.Fatal(err)
	}
	return "---\nkind: secret\nname: token\ndata: " + base64.StdEncoding.EncodeToString(gcm.Seal(nil, nil, []byte(value), nil)) + "\n"
}

func TestTheServersSecretWinsThenTheFilesThenTheRunners(t *testing.T) {
	c, j := config.Default(), job(usesToken+encrypted(t, "file"))
	c.Runner.Secrets = config.Map{"token": "runner"}
	j.Secrets = []*drone.Secret{{Name: "TOKEN", Data: "server"}}
	equal(t, "with all", read(t, c, j).Secrets, map[string]compiler.Secret{"token": {Value: "server"}})
	j.Secrets = nil
	equal(t, "without the server's", read(t, c, j).Secrets["token"].Value, "file")
	equal(t, "without the file's", read(t, c, job(usesToken)).Secrets["token"].Value, "runner")
}

func TestAPullRequestGetsOnlyTheSecretsThatAllowIt(t *testing.T) {
	withheld := compiler.Secret{Missing: "is withheld from pull requests"}
	for name, c := range map[string]struct {
		stored   []*drone.Secret
		runners  config.Map
		document string
		private  bool
		want     compiler.Secret
	}{
		"allowed":             {stored: []*drone.Secret{{Name: "token", Data: "a", PullRequest: true}}, want: compiler.Secret{Value: "a"}},
		"not allowed":         {stored: []*drone.Secret{{Name: "token", Data: "a"}}, want: withheld},
		"the runner's":        {runners: config.Map{"token": "a"}, want: withheld},
		"not sent":            {want: compiler.Secret{Missing: "does not exist, or is withheld from pull requests"}},
		"encrypted, public":   {document: encrypted(t, "a"), want: compiler.Secret{Missing: withheld.Missing + " that come from a fork"}},
		"encrypted, private ": {document: encrypted(t, "a"), private: true, want: compiler.Secret{Value: "a"}},
	} {
		settings, j := config.Default(), job(usesToken+c.document)
		j.Build.Event, j.Build.Fork = drone.EventPullRequest, "stranger/hello"
		j.Secrets, j.Repo.Private, settings.Runner.Secrets = c.stored, c.private, c.runners
		equal(t, name, read(t, settings, j).Secrets["token"], c.want)
	}
}

func TestAMissingSecretSaysWhyAndFailsNothing(t *testing.T) {
	for document, words := range map[string]string{
		"":        "does not exist",
		fromVault: "needs a secret extension",
		"---\nkind: secret\nname: token\ndata: garbled\n": "cannot be decrypted",
	} {
		if secret := read(t, config.Default(), job(usesToken+document)).Secrets["token"]; secret.Value != "" || !strings.Contains(secret.Missing, words) {
			t.Errorf("got %+v, want no value and %q", secret, words)
		}
	}
}

func TestAnEncryptedSecretIsWithheldFromAForkThatHasNoName(t *testing.T) {
	j := job(usesToken + encrypted(t, "a"))
	j.Build.Event, j.Build.Fork = drone.EventPullRequest, ""
	equal(t, "the secret", read(t, config.Default(), j).Secrets["token"], compiler.Secret{Missing: "is withheld from pull requests that come from a fork"})
}
