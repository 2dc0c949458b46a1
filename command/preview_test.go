package command

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

const (
	pipelineHeader = "kind: pipeline\ntype: kubernetes\n"
	testStep       = "steps: [{name: test, image: alpine, commands: [ls]}]\n"
)

// TestMain hides the developer's own kubeconfig and Git settings, and a repository above the temporary directory.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{
		"KUBECONFIG": os.DevNull, "GIT_CONFIG_GLOBAL": os.DevNull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CEILING_DIRECTORIES": os.TempDir(),
	} {
		_ = os.Setenv(name, value)
	}
	m.Run()
}

// inProject moves to a directory whose .drone.yml has that pipeline, with none of the runner's variables set.
func inProject(t *testing.T, body string) {
	t.Helper()
	for _, name := range config.Variables() {
		t.Setenv(name, "")
	}
	t.Chdir(t.TempDir())
	saveFile(t, ".drone.yml", pipelineHeader+body)
}

func saveFile(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(filepath.Clean(name), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// printed is what a command wrote.
type printed struct{ out, err string }

// invoke runs a command that must end with that exit code.
func invoke(t *testing.T, code int, args ...string) printed {
	t.Helper()
	var out, err strings.Builder
	if got := run(args, streams{in: strings.NewReader(""), out: &out, err: &err}); got != code {
		t.Fatalf("%q exited with %d, want %d:\n%s", args, got, code, &err)
	}
	return printed{out.String(), err.String()}
}

func decodeJSON[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return value
}

// compiled returns the pod, and the variables that its steps share.
func compiled(t *testing.T, args ...string) (corev1.Pod, map[string]string) {
	t.Helper()
	out := invoke(t, 0, append([]string{"compile", "--output=json"}, args...)...).out
	items := decodeJSON[struct{ Items []json.RawMessage }](t, out).Items
	return decodeJSON[corev1.Pod](t, string(items[0])), decodeJSON[corev1.Secret](t, string(items[1])).StringData
}

func containerNames(pod corev1.Pod) (names []string) {
	for _, c := range pod.Spec.Containers {
		names = append(names, c.Name)
	}
	return names
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func hasWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}

func TestBadInputGetsOneMessageAndNoOutput(t *testing.T) {
	for body, words := range map[string]string{
		"steps:\n- name: a\n  image: [x\n":                                                    ".drone.yml:",
		"steps:\n- name: a\n  image: x\n  resources:\n    requests: {memory: lots}\n":         `.drone.yml:7: step "a"`,
		"steps:\n- name: a\n":                                                                 `.drone.yml:4: step "a"`,
		"steps: [{name: a, image: x, depends_on: [b]}, {name: b, image: x, depends_on: [a]}]": "cycle",
		testStep + strings.Repeat("# a long comment\n", 300_000):                              "4 MiB",
	} {
		inProject(t, body)
		for _, command := range []string{"compile", "explain", "lint"} {
			got := invoke(t, exitFailure, command)
			hasWords(t, got.err, words)
			same(t, "errors in "+got.err, strings.Count(got.err, "error: "), 1)
			same(t, "output", got.out, "")
		}
	}
}

func TestAMissingFileIsNamed(t *testing.T) {
	inProject(t, testStep)
	hasWords(t, invoke(t, exitFailure, "compile", "ci.yml").err, "ci.yml does not exist")
}
