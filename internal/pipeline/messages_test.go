package pipeline

import (
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func TestABadValueNamesItsLineStepKeyAndCure(t *testing.T) {
	for written, want := range map[string]string{
		"resources: {requests: {cpu: lots}}":                `resources.requests.cpu: "lots"`,
		"resources: {limits: {memory: -1Gi}}":               `resources.limits.memory: "-1Gi"`,
		"resources: {limits: {a.io/gpu: 0.5}}":              `resources.limits.a.io/gpu: "0.5"`,
		"resources: {requests: {a/b: 1}, limits: {a/b: 2}}": "resources.limits.a/b: the request and the limit differ",
		"resources: 2Gi":                  "resources: must be a mapping",
		"commands: make":                  "commands: must be a list",
		"commands: [{echo a: b}]":         "commands[0]: must be text, but YAML reads it as a mapping; quote",
		"detach: maybe":                   `detach: "maybe" is neither true nor false`,
		"user: -1":                        `user: "-1" cannot be used`,
		"<<: text":                        "<<: only a mapping can be merged",
		"ready: 5432":                     "ready: must be a mapping",
		"ready: {}":                       "ready: needs exactly one of",
		"ready: {port: 1, command: x}":    "ready: needs exactly one of",
		"ready: {command: [pg_isready]}":  "ready.command: must be text",
		"ready: {port: 65536}":            `ready.port: "65536" cannot be used; write a whole number from 1 to 65535`,
		"ready: {http: {path: /}}":        "ready.http: needs a port",
		"ready: {port: 1, timeout: soon}": `ready.timeout: "soon" is not a time to wait`,
		"ready: {port: 1, timeout: 99999999999999999999}": "ready.timeout: ",
	} {
		_, err := load(withStep(written))
		wantOne(t, err, `f.yml:6: step "test": `+want)
	}
}

func TestABadValueOfThePipelineNamesItsLine(t *testing.T) {
	for written, want := range map[string]string{
		"resources: {reserve: most}":                        "resources.reserve: ",
		"environment: {A: {from_secret: a}}":                "environment.A: from_secret works only in a step",
		"steps: [~]":                                        "steps[0]: the entry is empty",
		"tolerations: [{effect: Never}]":                    "tolerations[0].effect: Kubernetes does not know",
		"volumes: [{name: a, secret: {default_mode: 644}}]": `volume "a": secret.default_mode: "644" is not a file mode`,
		"affinity: {nodeAfinity: {}}":                       `affinity.nodeAfinity: Kubernetes has no such key; did you mean "nodeAffinity"?`,
		"security_context: {run_as_user: 1}":                `security_context.run_as_user: Kubernetes has no such key; did you mean "runAsUser"?`,
		"topology_spread: [{maxSkew: one}]":                 `topology_spread[0].maxSkew: "one" cannot be used`,
		"priority_class: Very High":                         `priority_class: "Very High" is not the name of a class`,
		"workspace_volume: {storage_class: fast}":           "workspace_volume: needs a size",
	} {
		_, err := load(header + written)
		wantOne(t, err, "f.yml:3: "+want)
	}
}

func TestWhatIsDroppedOrChangedInMeaningIsWarnedOfAndNotRefused(t *testing.T) {
	for written, want := range map[string]string{
		"dependsOn: [a]":                               `did you mean "depends_on"?`,
		"shell: /bin/bash":                             "shell: has no effect",
		"<<: {command: [a], commands: [b]}":            "command: has no effect",
		"entrypoint: [sh, -c, 'a && b']":               "entrypoint[2]: does not stay one argument",
		"<<: {entrypoint: [sh, -c], command: ['a;b']}": "command[0]: does not stay one argument",
		"entrypoint: [tool, '']":                       "entrypoint[1]: does not stay one argument",
		"entrypoint: [notify, '#builds']":              "entrypoint[1]: does not stay one argument",
		`entrypoint: [greet, "O'Brien"]`:               "entrypoint[1]: does not stay one argument",
		"ports: [80]":                                  "ports: unknown key",
		"pull: true":                                   `pull: "true" is read as always`,
		"pull: false":                                  `pull: "false" has no effect`,
		"failure: skip":                                `failure: "skip" has no effect`,
		"user: root":                                   "root is read as 0",
		"volumes: [{name: a, path: /a}]":               `volume "a" is not declared`,
	} {
		p := mustLoad(t, withStep(written))
		wantOne(t, p.Warnings, `f.yml:6: step "test": `, want)
		wantEqual(t, nil, p.Steps[0].Warnings)
		wantEqual(t, nil, p.Lint())
	}
}

func TestWhatMeansWhatItSaysDrawsNoWarning(t *testing.T) {
	for _, written := range []string{
		"shell: /bin/sh", "command: [echo, a b]", "entrypoint: [make all && make test]", "entrypoint: [make, '&&', tool, $ARG, '2>&1']",
		`entrypoint: [sh, -c, "'a && b'", '--name="a b"']`, "settings: {a: {from_secret: c}, b: [from_secret]}", "when: {branch: 'release/{a,b}'}",
	} {
		wantEqual(t, nil, mustLoad(t, withStep(written)).AllWarnings())
	}
}

func TestANameThatCannotResolveIsWarnedOf(t *testing.T) {
	p := mustLoad(t, header+"services:\n- {name: web_one, image: x}\n- {name: WebTwo.test, image: x}\nsteps: [{name: a_b, image: x}, {name: Start it, image: x, detach: true}]")
	wantOne(t, p.Warnings, `f.yml:4: service "web_one": name: `, "localhost", `name it "web-one"`)
	wantOne(t, mustLoad(t, header+"steps: [{name: a_b, image: x, detach: true}]").Warnings, `step "a_b": name: `, "will not resolve")
}

func TestDoubtfulSizesAreWarnedOfInTheStepsLog(t *testing.T) {
	for written, want := range map[string]struct {
		warning   string
		resources Resources
	}{
		"{requests: {cpu: 12}}":                   {"12000", Resources{Requests: quantity.Amounts{CPU: 12}}},
		"{request: {cpu: 100}}":                   {`is read as "requests"`, Resources{Requests: quantity.Amounts{CPU: 100}}},
		"{limits: {cpu: 200}, limit: {cpu: 100}}": {`is read as "limits"`, Resources{Limits: quantity.Amounts{CPU: 200}}},
		"{requests: {mem: 1Gi}}":                  {`did you mean "memory"?`, Resources{}},
		"{cpu: 100}":                              {"the keys here are limits, requests", Resources{}},
	} {
		p := mustLoad(t, withStep("resources: "+written))
		wantOne(t, p.Steps[0].Warnings, `f.yml:6: step "test": resources.`, want.warning)
		wantEqual(t, want.resources, p.Steps[0].Resources)
		wantEqual(t, nil, p.Warnings)
	}
}

func TestWarningsOfTheStageAndTheCloneStepAreKeptApart(t *testing.T) {
	p := mustLoad(t, header+"resources: {limit: {cpu: 100}}\nclone: {resources: {limits: {mem: 1Gi}}}\n")
	wantOne(t, p.Warnings, ":3: resources.limit: unknown key")
	wantOne(t, p.Clone.Warnings, ":4: clone.resources.limits.mem: unknown key")
	wantEqual(t, nil, p.Lint())
}

func TestADeviceThatWouldBeDroppedIsRefused(t *testing.T) {
	for _, text := range []string{
		withStep("resources: {nvidia.com/gpu: 1}"), withStep("resources: {limits: {gpu: 1}}"),
		withStep() + "resources: {requests: {nvidia.com/gpu: 1}}", withStep() + "clone: {resources: {limits: {hugepages-2Mi: 2Mi}}}",
	} {
		wantOne(t, check(text), "resources.", "in the step that needs it")
	}
}

func TestAUserNameOtherThanRootIsRefused(t *testing.T) {
	wantEqual(t, new(int64(0)), mustLoad(t, withStep("group: root")).Steps[0].Group)
	for _, written := range []string{"user: node", "user: 1000:1000", "group: staff"} {
		if _, err := load(withStep(written)); err == nil || !strings.Contains(err.Error(), `f.yml:6: step "test"`) || !strings.Contains(err.Error(), "only numbers") {
			t.Errorf("%s: got %v", written, err)
		}
	}
}

func TestHoldersOfAnchorsAreNoUnknownKeys(t *testing.T) {
	wantEqual(t, nil, mustLoad(t, header+"defaults: &d {a: b}\nshared: [&e x]\nx-notes: text\n").Warnings)
}

func TestEachVolumeEndsWithOneNameAndAtMostOneSource(t *testing.T) {
	p := mustLoad(t, header+"volumes:\n- {name: a}\n- {name: a, temp: {}, host: {path: /}}\n- {name: a, host: {path: /}}\n- {name: b, temp: ~}\n")
	wantEqual(t, []*Volume{{Name: "a", Temp: &TempVolume{}}, {Name: "b"}}, p.Volumes)
	wantEqual(t, 5, len(p.Warnings))
}

func TestNoMessageShowsAVariablesValue(t *testing.T) {
	for _, written := range []string{
		"environment: [A=hunter2]", "environment: A=hunter2", "environment: {A=hunter2}", "environment: {A=hunter2: [x]}",
		"environment: {A: [hunter2]}", "environment: {A: {hunter2}}", "environment: {A: *hunter2}", "environment: {A B: hunter2}",
		`environment: {A: "hunter2\0"}`, "environment: {A: ${hunter2!}}", "settings: {a: {hunter2: {{x}}}}", "settings: {a b: hunter2}",
	} {
		var said []string
		if p, err := load(withStep(written)); err != nil {
			said = append(said, err.Error())
		} else if err := p.Lint(); err != nil {
			said = append(said, err.Error())
		} else {
			for _, w := range p.AllWarnings() {
				said = append(said, w.String())
			}
		}
		if text := strings.Join(said, "\n"); !strings.Contains(text, "f.yml:6:") || strings.Contains(text, "hunter2") {
			t.Errorf("%s: got %q, want a problem on line 6 without the value", written, text)
		}
	}
}
