// Package charts tests the Helm chart, the manifests made from it, and its
// Grafana dashboard and alerts. It runs helm and promtool, and needs no cluster.
package charts

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

const (
	chart = "drone-runner-kube"
	// name is that of the objects of a release called "r".
	name     = "r-drone-runner-kube"
	required = "rpc: {url: 'https://drone.example.com', existingSecret: drone-rpc}\n"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(program, "is not on PATH")
		}
		t.Skip(program, "is not on PATH; scripts/test unit installs it")
	}
}

func needHelm(t *testing.T) {
	t.Helper()
	need(t, "helm")
	// The test cache sees only the files that this process opens.
	check(t, filepath.WalkDir(chart, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			read(t, path)
		}
		return err
	}))
}

// template renders the release "r" in the namespace "drone".
func template(t *testing.T, values string, flags ...string) (string, error) {
	t.Helper()
	needHelm(t)
	cmd := exec.CommandContext(t.Context(), "helm", append([]string{"template", "r", "./" + chart, "--namespace=drone", "--values=-"}, flags...)...)
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(values), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", errors.Join(err, errors.New(stderr.String()))
	}
	return string(out), nil
}

// notes renders NOTES.txt. Only "helm install" does, which asks a cluster, so a copy of the chart has it as a template.
func notes(t *testing.T, values string) string {
	t.Helper()
	needHelm(t)
	copied := filepath.Join(t.TempDir(), chart)
	check(t, os.CopyFS(copied, os.DirFS(chart)))
	const object = `{{ dict "text" (include "drone-runner-kube/templates/NOTES.txt" .) | toYaml }}`
	check(t, os.WriteFile(copied+"/templates/notes.yaml", []byte(object), 0o600))
	cmd := exec.CommandContext(t.Context(), "helm", "template", "r", copied, "--namespace=drone", "--values=-", "--show-only=templates/notes.yaml")
	cmd.Stdin = strings.NewReader(values)
	out, err := cmd.Output()
	check(t, err)
	return string(out)
}

// A release maps "Kind namespace/name" to each object's YAML.
type release map[string]string

func render(t *testing.T, values string, flags ...string) release {
	t.Helper()
	out, err := template(t, values, flags...)
	check(t, err)
	r := release{}
	for _, text := range regexp.MustCompile(`(?m)^---$`).Split(out, -1) {
		var object metav1.PartialObjectMetadata
		check(t, yaml.Unmarshal([]byte(text), &object))
		key := object.Kind + " " + object.Namespace + "/" + object.Name
		if r[key] != "" {
			t.Fatalf("%s is rendered twice", key)
		}
		if object.Kind != "" {
			r[key] = text
		}
	}
	return r
}

func (r release) keys(prefix string) []string {
	var keys []string
	for key := range r {
		if strings.HasPrefix(key, prefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// object is strict, so that a misplaced or mistyped field fails.
func object[T any](t *testing.T, r release, key string) T {
	t.Helper()
	if r[key] == "" {
		t.Fatalf("no %s among %q", key, r.keys(""))
	}
	var v T
	check(t, yaml.UnmarshalStrict([]byte(r[key]), &v))
	return v
}

func (r release) pod(t *testing.T) corev1.PodTemplateSpec {
	t.Helper()
	return object[appsv1.Deployment](t, r, "Deployment drone/"+name).Spec.Template
}

func (r release) settings(t *testing.T) map[string]string {
	t.Helper()
	return object[corev1.ConfigMap](t, r, "ConfigMap drone/"+name).Data
}

func TestThePlainManifestsAreFresh(t *testing.T) {
	needHelm(t)
	read(t, "../scripts/manifests")
	read(t, "../deploy/values.yaml")
	fresh, err := exec.CommandContext(t.Context(), "../scripts/manifests", "-").Output()
	check(t, err)
	equal(t, "deploy/ is stale: run scripts/manifests", read(t, "../deploy/drone-runner-kube.yaml"), string(fresh))
}
