package record

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/drone/drone-go/drone"
	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

func exampleDetails() Details {
	return Details{
		Repo:   drone.Repo{Slug: "team/app", Private: true, Timeout: 60},
		Build:  drone.Build{Number: 7, Message: "two\nlines", Params: map[string]string{"A": "b"}, Stages: []*drone.Stage{{Name: "build", Status: "failure"}}},
		System: &drone.System{Host: "drone.example.com"}, File: []byte("kind: pipeline\nname: test\n"),
	}
}

func exampleSecrets() Secrets {
	return Secrets{Partial: true, LostToken: "0123456789abcdef01234567", List: []Secret{
		{Kind: CloneLogin, Name: "git.example.com", User: "oauth2", Value: "the-clone-token"},
		{Kind: NamedSecret, Name: "binary", Value: "hunter2\xff\x80\x00"},
		{Kind: NamedSecret, Name: "absent", Missing: "does not exist"},
		{Kind: Variable, Name: "REGION", Value: "north"},
		{Kind: MaskedVariable, Name: "KEY", Value: Padded(strings.Repeat("k", block))},
		{Kind: RegistryLogin, Name: "registry.example.com", User: "robot", Value: "the-password"},
	}}
}

func sealedPod(details Details, secrets Secrets, annotations map[string]string) *metav1.ObjectMeta {
	pod := &metav1.ObjectMeta{Namespace: "builds", Name: "drone-a", Annotations: annotations}
	keeper.Seal(42, pod, details, secrets).Write(pod)
	return pod
}

func named(values ...string) (secrets Secrets) {
	for i, value := range values {
		secrets.List = append(secrets.List, Secret{Kind: NamedSecret, Name: fmt.Sprint("secret", i), Value: Padded(value)})
	}
	return secrets
}

func TestSealedInputsOpenWholeButForTheRepositorysKeys(t *testing.T) {
	details := exampleDetails()
	details.Repo.Secret, details.Repo.Signer = "decrypts every secret of the repository", "signs its file"
	pod := sealedPod(details, exampleSecrets(), nil)
	if diff := cmp.Diff(Inputs{Details: new(exampleDetails()), Secrets: new(exampleSecrets())}, keeper.Open(42, pod)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if raw, _ := base64.StdEncoding.DecodeString(pod.Annotations[plan.AnnotationSecrets]); strings.Contains(string(raw), "hunter2") {
		t.Error("a secret is there in clear")
	}
}

func TestASealOpensOnlyUnchangedOnItsPodAndWithItsKey(t *testing.T) {
	for name, open := range map[string]func(*metav1.ObjectMeta) Inputs{
		"another key":   func(pod *metav1.ObjectMeta) Inputs { return NewKeeper("drone.example.com", "guess").Open(42, pod) },
		"another stage": func(pod *metav1.ObjectMeta) Inputs { return keeper.Open(43, pod) },
		"another pod": func(pod *metav1.ObjectMeta) Inputs {
			pod.Name = "drone-b"
			return keeper.Open(42, pod)
		},
		"cut short": func(pod *metav1.ObjectMeta) Inputs {
			for name, value := range pod.Annotations {
				pod.Annotations[name] = value[:len(value)-4]
			}
			return keeper.Open(42, pod)
		},
	} {
		if got := open(sealedPod(exampleDetails(), exampleSecrets(), nil)); got != (Inputs{}) {
			t.Errorf("%s: it opens as %+v", name, got)
		}
	}
	if sealed := (Keeper{}).Seal(42, &metav1.ObjectMeta{}, exampleDetails(), exampleSecrets()); sealed != (Sealed{}) {
		t.Error("a keeper with no key seals")
	}
}

func TestTheLengthOfASealTellsNothingOfAGuess(t *testing.T) {
	const secret = "correct horse battery staple"
	length := func(values ...string) int {
		return len(sealedPod(Details{}, named(values...), nil).Annotations[plan.AnnotationSecrets])
	}
	for _, other := range [][]string{{secret, secret}, {secret, strings.Repeat(`"`, block-1)}, {"x", "\xff"}, {strings.Repeat("x", block-1), "y"}} {
		if got, want := length(other...), length(secret, "a wrong guess"); got != want {
			t.Errorf("%q take %d bytes, and others %d", other, got, want)
		}
	}
	details := func(message string) int {
		return len(Details{Build: drone.Build{Message: message}, File: []byte(secret)}.encode()) - len(Details{Build: drone.Build{Message: message}}.encode())
	}
	if right, wrong := details(secret), details("a wrong guess"); right != wrong {
		t.Errorf("the file takes %d bytes beside a message that repeats it, and %d beside another", right, wrong)
	}
}

func TestTheLargestSecretsAreLeftOutUntilASealFits(t *testing.T) {
	noise := make([]byte, 40<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // it never fails
	clone, large := Secret{Kind: CloneLogin, User: "oauth2", Value: Padded(strings.Repeat("t", 900))}, strings.Repeat("x", 127<<10)
	for name, c := range map[string]struct {
		values               []string
		taken, atLeast       int
		partial, withDetails bool
	}{
		"40 KiB":              {values: []string{"small", large[:40<<10]}, atLeast: 3, withDetails: true},
		"1 MiB in a few":      {values: append(slices.Repeat([]string{large}, 8), "small"), atLeast: 2, partial: true, withDetails: true},
		"thousands":           {values: slices.Repeat([]string{"small"}, 5000), atLeast: 250, partial: true, withDetails: true},
		"little room is left": {values: []string{"small", large[:8<<10]}, taken: plan.MaxAnnotations - 4<<10, atLeast: 2, partial: true},
	} {
		secrets := named(c.values...)
		secrets.List = append(secrets.List, clone)
		pod := sealedPod(Details{File: noise}, secrets, map[string]string{"own": strings.Repeat("x", c.taken)})
		got, total := keeper.Open(42, pod), 0
		if got.Secrets == nil || got.Secrets.Partial != c.partial || len(got.Secrets.List) < c.atLeast || !slices.Contains(got.Secrets.List, clone) {
			t.Errorf("%s: the secrets are %.300v", name, fmt.Sprint(got.Secrets))
		}
		if (got.Details != nil) != c.withDetails {
			t.Errorf("%s: it has the details: %v", name, got.Details != nil)
		}
		for key, value := range pod.Annotations {
			total += len(value)
			if line := fmt.Sprintf("%s=%q\n", key, value); key != "own" && len(line) >= bufio.MaxScanTokenSize {
				t.Errorf("%s: %s is a line of %d bytes", name, key, len(line))
			}
		}
		if total > plan.MaxAnnotations {
			t.Errorf("%s: the annotations have %d bytes", name, total)
		}
	}
}
