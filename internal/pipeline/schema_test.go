package pipeline

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

func compileSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("../../schema/pipeline.json")
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func validate(t *testing.T, schema *jsonschema.Schema, text string) error {
	t.Helper()
	documents, err := yamldoc.Split("f.yml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	var errs []error
	for _, document := range documents {
		root, fault := new(yamldoc.Parser).Parse(document)
		if fault != nil {
			t.Fatal(fault)
		}
		data, marshalErr := json.Marshal(root.Value())
		value, unmarshalErr := jsonschema.UnmarshalJSON(bytes.NewReader(data))
		errs = append(errs, marshalErr, unmarshalErr, schema.Validate(value))
	}
	return errors.Join(errs...)
}

// visitObjects calls visit for each object with fixed keys. Its template is a
// document with %s in that object's place.
func visitObjects(s *jsonschema.Schema, template string, visit func(*jsonschema.Schema, string)) {
	if s == nil {
		return
	}
	for _, part := range slices.Concat(s.AllOf, s.AnyOf, []*jsonschema.Schema{s.Ref}) {
		visitObjects(part, template, visit)
	}
	if items, ok := s.Items.(*jsonschema.Schema); ok {
		visitObjects(items, fmt.Sprintf(template, "[%s]"), visit)
	}
	if s.AdditionalProperties == false {
		visit(s, template)
	}
	for key, property := range s.Properties {
		visitObjects(property, fmt.Sprintf(template, "{"+key+": %s}"), visit)
	}
}

// parserKeys asks the parser which keys it knows in a place of a Docker pipeline, which has all.
func parserKeys(t *testing.T, template string) []string {
	t.Helper()
	switch template {
	case "%s":
		return new(Pipeline).fields().Keys()
	case "{steps: [%s]}", "{services: [%s]}":
		return slices.DeleteFunc(new(Step).dockerFields().Keys(), func(key string) bool { return key == "trigger" }) // a slip for when
	}
	root, fault := new(yamldoc.Parser).Parse(yamldoc.Text{Body: fmt.Sprintf(template, "{qqqqqq: 1}")})
	if fault != nil {
		t.Fatal(fault)
	}
	root, report := root.Reporting()
	p := Pipeline{Type: Docker}
	root.Fields(p.fieldsWithAlias(root))
	p.Warnings = append(p.Warnings, report.Notes...)
	for _, warning := range p.AllWarnings() {
		if _, keys, found := strings.Cut(warning.Text, "the keys here are "); found {
			return strings.Split(keys, ", ")
		}
	}
	return nil
}

func TestTheSchemaDescribesExactlyTheParsersKeys(t *testing.T) {
	visited := 0
	visitObjects(compileSchema(t).AllOf[0].Then, "%s", func(s *jsonschema.Schema, template string) {
		visited++
		want := parserKeys(t, template)
		if template == "{resources: %s}" {
			want = slices.DeleteFunc(want, func(key string) bool { return key == "limits" }) // read only to be refused
		}
		if got := slices.Sorted(maps.Keys(s.Properties)); !slices.Equal(got, want) {
			t.Errorf("%s: the schema has %v, the parser %v", template, got, want)
		}
		for key, property := range s.Properties {
			if property.Description == "" {
				t.Errorf("%s: %s has no description", template, key)
			}
		}
	})
	if visited < 50 {
		t.Errorf("only %d objects were compared", visited)
	}
}

func TestTheSchemaRefusesWhatTheRunnerOrTheServerDoes(t *testing.T) {
	schema := compileSchema(t)
	for _, text := range []string{
		withStep("resources: {requests: {cpu: 500m}}"), withStep(`resources: {requests: {cpu: "500"}}`),
		withStep("resources: {limits: {memory: '${M}'}}"), withStep("resources: {limits: {memory: 1e9}}"),
		withStep("resources: {request: {cpu: 500}}"), withStep("comands: [a]"), withStep("commands: a"), withStep("pull: true"),
		withStep("ready: {port: 80}"), withStep("detach: true", "ready: {port: 80, command: a}"),
		withStep("environment: {a b: c}"), withStep("volumes: [{name: a, path: /run/drone}]"), withStep("when: {branch: {exclude: a}}"),
		header + "steps: [{name: a}]", header + "resources: {limits: {cpu: 100}}", header + "volumes: [{name: a}]", "name: a",
		header + "workspace: {base: /go}", withStep("user: '1:2'"),
		asDocker(withStep("network_mode: host")), asDocker(withStep("user: node")), asDocker(withStep("extra_hosts: ['a:host-gateway']")),
		"kind: pipeline\nsteps: [{name: a}]",
	} {
		if validate(t, schema, text) == nil {
			t.Errorf("the schema accepts:\n%s", text)
		}
		if len(complaints(text)) == 0 {
			t.Errorf("only the schema refuses:\n%s", text)
		}
	}
}

func TestTheSchemaKeepsDockersKeysOutOfAKubernetesPipeline(t *testing.T) {
	schema, shared := compileSchema(t), new(Step).fieldsWithAlias()
	values := map[string]string{"mem_limit": "1g", "memswap_limit": "-1", "shm_size": "1g", "network_mode": "bridge"}
	for _, key := range new(Step).dockerFields().Keys() {
		if shared[key] != nil {
			continue
		}
		text := withStep(key + ": " + cmp.Or(values[key], "[]"))
		wantClean(t, schema, key, asDocker(text))
		if validate(t, schema, text) == nil {
			t.Errorf("the schema accepts:\n%s", text)
		}
	}
}

// complaints returns all that lint would say of a trusted repository's file.
func complaints(text string) []string {
	var said []string
	say := func(problems []Problem, errs ...error) {
		for _, p := range problems {
			said = append(said, p.String())
		}
		if err := errors.Join(errs...); err != nil {
			said = append(said, err.Error())
		}
	}
	say(ServerRefusals("f.yml", []byte(text)))
	f, err := Read("f.yml", []byte(text), map[string]string{"DRONE_COMMIT_SHA": "0123abcd"}, Kubernetes, Docker)
	if err != nil {
		return append(said, err.Error())
	}
	say(f.Faults())
	for _, name := range f.Names() {
		if p, err := f.Lookup(name); err != nil {
			say(nil, err)
		} else {
			say(p.AllWarnings(), p.Lint())
		}
	}
	return said
}

func wantClean(t *testing.T, schema *jsonschema.Schema, name, text string) {
	t.Helper()
	if err := validate(t, schema, text); err != nil {
		t.Errorf("%s: %v", name, err)
	}
	for _, complaint := range complaints(text) {
		t.Errorf("%s: %s", name, complaint)
	}
}

func TestTheSchemaAcceptsGoodFiles(t *testing.T) {
	schema := compileSchema(t)
	wantClean(t, schema, "every key", fullText(t))
	wantClean(t, schema, "other documents", "kind: pipeline\ntype: exec\nany: 1\n---\nkind: secret\nname: a\nget: {path: a, name: b}\n---\nkind: signature\n")
}

func TestEveryExampleIsClean(t *testing.T) {
	schema, found := compileSchema(t), 0
	err := filepath.WalkDir("../../examples", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yml" && filepath.Ext(path) != ".yaml" {
			return err
		}
		data, err := os.ReadFile(path)
		if !bytes.Contains(data, []byte("kind: policy")) {
			found++
			wantClean(t, schema, path, string(data))
		}
		return err
	})
	if err != nil || found == 0 {
		t.Errorf("checked %d examples: %v", found, err)
	}
}

func TestTheReferenceNamesEveryKeyAndItsSamplesAreClean(t *testing.T) {
	data, err := os.ReadFile("../../docs/pipeline.md")
	if err != nil {
		t.Fatal(err)
	}
	schema := compileSchema(t)
	visitObjects(schema.AllOf[0].Then, "%s", func(s *jsonschema.Schema, template string) {
		for key := range s.Properties {
			if !regexp.MustCompile("[`.]" + key + "[`.:]").Match(data) {
				t.Errorf("%s: %s is not in the reference", template, key)
			}
		}
	})
	for _, block := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(data), -1) {
		sample := block[1]
		if !strings.Contains(sample, "kind: pipeline") {
			sample = header + sample
		}
		wantClean(t, schema, sample, sample)
	}
}
