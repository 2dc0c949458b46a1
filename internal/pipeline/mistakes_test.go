package pipeline

import (
	"testing"

	"github.com/drone/runner-go/manifest"
)

func TestAMistakeThatWouldGiveAWrongResultIsRefusedWithItsCure(t *testing.T) {
	for written, want := range map[string]string{
		"wen: {branch: main}":                                      `wen: unknown key, so the step would run in builds that it is not meant for; did you mean "when"?`,
		"When: &main {branch: main}":                               `did you mean "when"?`,
		"wh\u0435n: {branch: main}":                                `it has the character U+0435 (cyrillic small letter ie): did you mean "when"?`,
		"when: {bran\u200bch: [main]}":                             `U+200B (zero width space): did you mean "branch"?`,
		"when: {branches: [main]}":                                 `when.branches: unknown key, so the condition would be dropped; did you mean "branch"?`,
		"trigger: {evnet: tag}":                                    `did you mean "event"?`,
		"when: {tag: v*}":                                          `did you mean "ref"?`,
		"when: {environment: production}":                          `did you mean "target"?`,
		"when: {branch: {excludes: [main]}}":                       `did you mean "exclude"?`,
		"when: {branch: [{exclude: main}]}":                        "when.branch[0]: is not a pattern",
		"when: {branch: {exclude: {main: true}}}":                  "when.branch.exclude: is not a pattern",
		"when: {branch: {exclude: ['{main,stable/*}']}}":           "is not a valid pattern",
		"<<: {when: ~, branch: main}":                              "branch: this condition is outside when",
		"<<: {when: {branch: main}, event: push}":                  "event: this condition is outside when",
		"when: {branch: ~, exclude: [main]}":                       "when.exclude: is outside a condition",
		"when: {include: {event: [push]}}":                         "when.include: is outside a condition",
		"when: {branch: ['**', '!main']}":                          `"!main" is not a negation`,
		"when: {branch: !main }":                                   "under exclude",
		"when: {status: [failed]}":                                 `Drone never sends "failed"`,
		"when: {status: [successful, failure]}":                    `Drone never sends "successful"`,
		"when: {status: always}":                                   "write one or a list of success, failure",
		"when: {status: {exclude: [failed]}}":                      `Drone never sends "failed"`,
		"when: {event: pull-request}":                              `when.event: Drone never sends "pull-request", so the condition would select the wrong builds; write one or a list of push, pull_request,`,
		"when: {event: [push, PR]}":                                `Drone never sends "PR"`,
		"when: {event: 'push, tag'}":                               `Drone never sends "push, tag"`,
		"when: {event: {exclude: [tag, schedule]}}":                `when.event.exclude[1]: Drone never sends "schedule"`,
		"securityContext: {runAsUser: 1000}":                       `would run less confined than it asks; only the whole pipeline has "security_context"`,
		"platform: {arch: arm64}":                                  `only the whole pipeline has "platform"`,
		"resource: {limits: {nvidia.com/gpu: 1}}":                  `would run without its device; did you mean "resources"?`,
		"limits: {nvidia.com/gpu: 1}":                              `did you mean "resources"?`,
		"re-run: false":                                            `did you mean "rerun"?`,
		"comands: [make test]":                                     `would pass without running anything; did you mean "commands"?`,
		"script: [make test]":                                      `did you mean "commands"?`,
		"<<: {entrypoint: [''], commands: [make test]}":            "entrypoint: would run in place of commands, and do nothing",
		"<<: {entrypoint: [/bin/bash, -l], commands: [make test]}": "entrypoint: would run in place of commands",
		"environment: {A: {form_secret: a}}":                       "environment.A: the variable would be empty",
		"settings: {a: {from-secret: a}}":                          `settings.a: the plugin would get these words and not the secret; write "from_secret: NAME"`,
		"settings: {a: {b: {from_secret: c}}}":                     "settings.a: from_secret works only as a setting's whole value",
		"settings: {a: [b, {from_secret: c}]}":                     "settings.a: from_secret works only as a setting's whole value",
		"needs: [b]\n- {name: b, image: x, depends_on: [clone]}":   `would not wait for the others; did you mean "depends_on"?`,
	} {
		p := mustLoad(t, withStep(written))
		wantOne(t, p.Lint(), `f.yml:6: step "test": `, want)
		wantEqual(t, nil, p.AllWarnings())
	}
	for written, want := range map[string]string{
		"triger: {branch: main}":                                 `did you mean "trigger"?`,
		"trigger: {brnach: main}":                                `did you mean "branch"?`,
		"<<: {trigger: {event: push}, branch: main}":             "branch: this condition is outside trigger",
		"dependsOn: [test]":                                      `did you mean "depends_on"?`,
		"trigger: {event: {exclude: [pull-request]}}":            `Drone never sends "pull-request"`,
		"platforn: {arch: arm64}":                                `the build might be for another platform; did you mean "platform"?`,
		"<<: {platform: ~, arch: arm64}":                         `did you mean "platform"?`,
		"platform: {architecture: arm64}":                        `did you mean "arch"?`,
		"securityContext: {runAsNonRoot: true}":                  `would run less confined than it asks; did you mean "security_context"?`,
		"runtimeClassName: gvisor":                               `did you mean "runtime_class"?`,
		"resouces: {requests: {nvidia.com/gpu: 1}}":              "would run without its device",
		"concurrency: {limits: 1}":                               `builds would run at once; did you mean "limit"?`,
		"concurency: {limit: 1}":                                 `did you mean "concurrency"?`,
		"step: [{name: a, image: x}]":                            `would pass with no step; did you mean "steps"?`,
		"services: [{name: a, image: x, wen: {}}]":               `service "a": wen: `,
		"volumes: [{name: a, claim: {name: b, readOnly: true}}]": `volume "a": claim.readOnly: unknown key, so steps could write`,
	} {
		wantOne(t, mustLoad(t, header+written).Lint(), "f.yml:3: ", want)
	}
}

func TestADeviceUnderAMistypedKeyIsRefused(t *testing.T) {
	for _, text := range []string{withStep("resources: {limts: {nvidia.com/gpu: 1}}"), withStep() + "resources: {limit: {nvidia.com/gpu: 1}}"} {
		wantOne(t, check(text), "resources.lim", "a device cannot be asked for in this way")
	}
}

func TestAnUnknownKeyThatChangesNoResultIsNotRefused(t *testing.T) {
	for _, text := range []string{
		withStep("when: {changeset: {includes: [src/**]}, paths: {includes: [a]}, path: b}"),
		withStep("resource: {limits: {memory: 1GiB}}"),
		withStep("trigger: manual"),
		withStep("x-when: {branch: main}"),
		withStep("dependsOn: [clone]"), // the steps run in order
		withStep("commands: [make]", "script: [make]"),
		withStep("settings: {host: a}", "script: [make]"),
		withStep("detach: true", "args: [--verbose]"),
		withStep("when: {event: push}", "repo: acme/app"),
		withStep("entrypoint: [sh, test.sh]", "commands: [make]"),
		withStep("settings: {a: {from: b}, c: {secret: d}}"),
		withStep() + "trigger: {event: push}\nbranch: &main [main]\n",
		withStep() + "triggers: &main {branch: main}\nsteps_common: {pull: always}\n",
	} {
		if err := check(text); err != nil {
			t.Errorf("%v in:\n%s", err, text)
		}
	}
}

func TestAValueThatDroneNeverSendsIsOnlyNotedWhereItChangesNoResult(t *testing.T) {
	for _, written := range []string{
		"status: [changed, failure]", "status: [error, failure]", "status: successful", "event: never", "event: {exclude: [pull-request, 'pull_*']}",
	} {
		p := mustLoad(t, withStep("when: {"+written+"}"))
		wantEqual(t, nil, p.Lint())
		wantOne(t, p.Warnings, "Drone never sends ")
	}
}

func TestAConditionWhoseMeaningIsClearIsObeyed(t *testing.T) {
	notMain := manifest.Conditions{Branch: manifest.Condition{Exclude: []string{"main"}}, Event: manifest.Condition{Include: []string{"push"}}}
	for written, warning := range map[string]string{
		"when: {branch: {exclude: main}, event: push}":                "when.branch.exclude: is read as a list",
		"trigger: {branch: {exclude: [main]}, event: push}":           `trigger: is read as "when"`,
		"trigger: {event: push}\n  when: {branch: {exclude: [main]}}": `trigger: is read as "when"`,
	} {
		p := mustLoad(t, withStep(written))
		wantEqual(t, notMain, p.Steps[0].When)
		wantOne(t, p.Warnings, warning)
		wantEqual(t, nil, p.Lint())
	}
}
