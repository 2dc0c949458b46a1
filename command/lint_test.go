package command

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestLintIsQuietAboutACleanFileWhoseSecretsItLacks(t *testing.T) {
	inProject(t, "image_pull_secrets: [pull]\nsteps: [{name: a, image: x, environment: {A: {from_secret: a}}}]")
	got := invoke(t, 0, "lint")
	same(t, "output", got.out, ".drone.yml: pipeline \"default\" is valid\n")
	same(t, "warnings", got.err, "")
}

func TestLintWarnsOnceOfUnknownKeysAndOfWhatTheServerRefuses(t *testing.T) {
	inProject(t, "steps:\n- name: a\n  image: x\n  environmetn: {A: b}\n  resources:\n    request: {memory: 1GiB}\n    limits: {cpu: 500m}\n")
	got := invoke(t, 0, "lint").err
	hasWords(t, got, ".drone.yml:6: ", `did you mean "environment"?`, ".drone.yml:8: ", `"requests"`, ".drone.yml:9: ", "Drone server")
	same(t, "warnings in\n"+got, strings.Count(got, "warning: "), 3)
}

func TestLintShowsTheMistypedKeyBehindAnError(t *testing.T) {
	inProject(t, "steps: [{name: a, imag: x}]")
	hasWords(t, invoke(t, exitFailure, "lint").err, `did you mean "image"?`, "error: .drone.yml:3: ")
}

func TestLintChecksEveryPipelineAndStepsThatThisBuildWouldSkip(t *testing.T) {
	inProject(t, testStep+"---\n"+pipelineHeader+`name: release
volumes: [{name: v, temp: {}}]
steps: [{name: a, image: x, volumes: [{name: v, path: /drone/src}], when: {event: tag}}]
---
kind: pipeline
type: docker
name: other
`)
	got := invoke(t, exitFailure, "lint")
	same(t, "output", got.out, ".drone.yml: pipeline \"default\" is valid\n")
	hasWords(t, got.err, "error: .drone.yml:9: ", "/drone/src", `note: .drone.yml:11: pipeline "other" is a Docker pipeline`)
	invoke(t, 0, "lint", "--stage-name=default")
}

func TestLintAppliesTheTrustRules(t *testing.T) {
	inProject(t, "steps: [{name: a, image: x, privileged: true}]")
	hasWords(t, invoke(t, exitFailure, "lint").err, "untrusted")
	invoke(t, 0, "lint", "--repo-trusted")
}

func TestTheCommandsReadADockerPipelineOnlyUnderTheSetting(t *testing.T) {
	inProject(t, "")
	saveFile(t, ".drone.yml", "kind: pipeline\nname: build\nsteps: [{name: a, image: x, mem_limit: 300m}]")
	for _, command := range []string{"lint", "explain", "compile", "exec"} {
		hasWords(t, invoke(t, exitFailure, command).err, `error: .drone.yml:1: pipeline "build" is a Docker pipeline`, "DRONE_RUNNER_TYPES=kubernetes,docker")
	}
	t.Setenv("DRONE_RUNNER_TYPES", "kubernetes,docker")
	for command, want := range map[string]string{"lint": `pipeline "build" is valid`, "explain": "300MiB", "compile": "memory: 300Mi"} {
		hasWords(t, invoke(t, 0, command).out, want)
	}
}

func TestLintAndABuildWarnOfTheSameThings(t *testing.T) {
	inProject(t, `workspace: {path: /etc}
services: [{name: web_one, image: x}]
steps:
- {name: a, image: x, pul: always, user: root}
- {name: skipped, image: x, shell: bash, when: {branch: main}}
`)
	ofLint, ofBuild := slices.Sorted(strings.Lines(invoke(t, 0, "lint").err)), slices.Sorted(strings.Lines(invoke(t, 0, "compile").err))
	same(t, "warnings", strings.Join(ofBuild, ""), strings.Join(ofLint, ""))
	hasWords(t, strings.Join(ofLint, ""), "workspace.path", "web-one", "pul", "root", "shell")
}

// Reading the file again for each pipeline would make twice as many cost four times as much.
func TestTheWorkOfLintGrowsWithTheFileAndNoFaster(t *testing.T) {
	inProject(t, "")
	allocations := func(pipelines int) float64 {
		var documents []string
		for i := range pipelines {
			documents = append(documents, fmt.Sprintf("%sname: p%d\nx-name: ${DRONE_STAGE_NAME}\n%s", pipelineHeader, i, testStep))
		}
		saveFile(t, "many.yml", strings.Join(documents, "---\n"))
		return testing.AllocsPerRun(1, func() { invoke(t, 0, "lint", "many.yml") })
	}
	if few, many := allocations(50), allocations(100); many > 2.2*few {
		t.Errorf("50 pipelines take %.0f allocations, and 100 take %.0f", few, many)
	}
}

func TestLintDoesNotCallAFileValidThatTheServerWillRefuse(t *testing.T) {
	inProject(t, "steps: [{name: a, image: x, resources: {limits: {cpu: 500m}}}]")
	same(t, "output", invoke(t, 0, "lint").out, ".drone.yml: pipeline \"default\" would run, but the Drone server will refuse this file\n")
}

func TestStrictLintFailsOnEveryKindOfWarning(t *testing.T) {
	for body, word := range map[string]string{
		"steps: [{name: a, image: x, pul: always}]":                      "pul",
		"steps: [{name: a, image: x, resources: {limits: {cpu: 500m}}}]": "Drone server",
		"workspace: {path: /etc}\n" + testStep:                           "workspace.path",
	} {
		inProject(t, body)
		invoke(t, 0, "lint")
		hasWords(t, invoke(t, exitFailure, "lint", "--strict").err, word, "error: --strict allows no warnings, and found 1\n")
	}
	inProject(t, testStep)
	hasWords(t, invoke(t, 0, "lint", "--strict").out, "is valid")
}
