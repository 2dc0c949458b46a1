package command

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/daemon/metrics"
)

const interfaceFile = "testdata/interface.txt"

var update = flag.Bool("update", false, "rewrite "+interfaceFile)

// Deployments, scripts, alerts and pipelines are written against these names, so each change to them should show in review.
func TestTheInterfaceIsAsRecorded(t *testing.T) {
	current := slices.Concat(
		commandLineNames(),
		prefixed("variable ", config.Variables()),
		metricNames(),
		prefixed("json explain ", outputKeys(t, "explain")),
		prefixed("json compile ", slices.DeleteFunc(outputKeys(t, "compile"), belongsToKubernetes)),
		prefixed("json report ", reportKeys(t)),
		prefixed("json stages ", stagesKeys(t)),
		prefixed("chart ", schemaKeys(t, "../charts/drone-runner-kube/values.schema.json", "")),
		prefixed("pipeline ", schemaKeys(t, "../schema/pipeline.json", "#/definitions/pipeline")),
	)
	slices.Sort(current)
	current = slices.Compact(current)
	if *update {
		if err := os.WriteFile(interfaceFile, []byte(strings.Join(current, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	text, err := os.ReadFile(interfaceFile)
	if err != nil {
		t.Fatal(err)
	}
	recorded := strings.Split(strings.TrimSpace(string(text)), "\n")
	if diff := cmp.Diff(recorded, current); diff != "" {
		t.Errorf("the interface differs from %s (-recorded +current):\n%s\n"+
			"If that is meant, run: go test ./command -run Interface -update. A line that goes needs an upgrade step in CHANGELOG.md.", interfaceFile, diff)
	}
}

func prefixed(prefix string, names []string) (lines []string) {
	for _, name := range names {
		lines = append(lines, prefix+name)
	}
	return lines
}

// commandLineNames includes the flags that the help hides.
func commandLineNames() (names []string) {
	for _, cmd := range newApp(streams{}).Model().FlattenedCommands() {
		own := []string{""}
		if cmd.Default {
			own = append(own, " is the default")
		}
		for i, arg := range cmd.Args {
			own = append(own, fmt.Sprintf(" argument %d %s", i+1, arg.Name))
		}
		for _, f := range cmd.Flags {
			value := " VALUE"
			if f.IsBoolFlag() {
				value = ""
			}
			own = append(own, " --"+f.Name+value)
			if f.Short != 0 {
				own = append(own, fmt.Sprintf(" -%c%s", f.Short, value))
			}
		}
		names = append(names, prefixed("command "+cmd.FullCommand, own)...)
	}
	return names
}

var (
	metricType   = regexp.MustCompile(`(?m)^# TYPE (drone_runner_.+)$`)
	metricSeries = regexp.MustCompile(`(?m)^(drone_runner_\w+)\{(.+)\} `)
)

// metricNames gives each metric with its type, and with each value of its labels.
func metricNames() (names []string) {
	page := httptest.NewRecorder()
	metrics.New().Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	for _, match := range metricType.FindAllStringSubmatch(page.Body.String(), -1) {
		names = append(names, "metric "+match[1])
	}
	for _, match := range metricSeries.FindAllStringSubmatch(page.Body.String(), -1) {
		names = append(names, prefixed("metric "+match[1]+" ", strings.Split(match[2], ","))...)
	}
	return names
}

// outputKeys returns the path and the type of each value that a command prints as JSON.
func outputKeys(t *testing.T, command string) []string {
	t.Helper()
	file := filepath.Join(t.TempDir(), ".drone.yml")
	if err := os.WriteFile(file, []byte("kind: pipeline\ntype: kubernetes\nname: default\nsteps: [{name: test, image: alpine}]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var out, complaint bytes.Buffer
	if code := run([]string{command, "--output=json", file}, streams{out: &out, err: &complaint}); code != 0 {
		t.Fatalf("%s exited with %d: %s", command, code, &complaint)
	}
	var value any
	if err := json.Unmarshal(out.Bytes(), &value); err != nil {
		t.Fatal(err)
	}
	return keysBelow("", value)
}

func keysBelow(path string, value any) (keys []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			keys = append(keys, keysBelow(path+"."+key, inner)...)
		}
		return append(keys, path+"{}")
	case []any:
		for _, inner := range value {
			keys = append(keys, keysBelow(path+"[]", inner)...)
		}
		return append(keys, path+"[]")
	default:
		return []string{fmt.Sprintf("%s %T", path, value)}
	}
}

func belongsToKubernetes(key string) bool { return strings.HasPrefix(key, ".items[].") }

// keySchema is the part of a JSON Schema that names keys.
type keySchema struct {
	Ref                 string `json:"$ref"`
	Properties          map[string]keySchema
	Definitions         map[string]keySchema
	Items               *keySchema
	AllOf, AnyOf, OneOf []keySchema
}

// schemaKeys returns the path of each key that a JSON Schema, or one of its definitions, allows.
func schemaKeys(t *testing.T, file, ref string) []string {
	t.Helper()
	text, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	var root keySchema
	if err := json.Unmarshal(text, &root); err != nil {
		t.Fatal(err)
	}
	root.Ref = ref
	return root.keys("", root.Definitions)
}

func (s keySchema) keys(path string, definitions map[string]keySchema) (keys []string) {
	if s.Ref != "" {
		keys = definitions[strings.TrimPrefix(s.Ref, "#/definitions/")].keys(path, definitions)
	}
	for name, inner := range s.Properties {
		keys = append(append(keys, path+"."+name), inner.keys(path+"."+name, definitions)...)
	}
	if s.Items != nil {
		keys = append(keys, s.Items.keys(path+"[]", definitions)...)
	}
	for _, branch := range slices.Concat(s.AllOf, s.AnyOf, s.OneOf) {
		keys = append(keys, branch.keys(path, definitions)...)
	}
	return keys
}
