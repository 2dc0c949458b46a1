package command

import (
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
	inProject(t, "steps:\n- name: a\n  image: x\n  comands: [ls]\n  resources:\n    request: {memory: 1GiB}\n    limits: {cpu: 500m}\n")
	got := invoke(t, 0, "lint").err
	hasWords(t, got, ".drone.yml:6: ", `did you mean "commands"?`, ".drone.yml:8: ", `"requests"`, ".drone.yml:9: ", "Drone server")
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
	hasWords(t, got.err, "error: .drone.yml:9: ", "/drone/src")
	invoke(t, 0, "lint", "--stage-name=default")
}

func TestLintAppliesTheTrustRules(t *testing.T) {
	inProject(t, "steps: [{name: a, image: x, privileged: true}]")
	hasWords(t, invoke(t, exitFailure, "lint").err, "untrusted")
	invoke(t, 0, "lint", "--repo-trusted")
}

func TestLintFailsAFileWithNoKubernetesPipeline(t *testing.T) {
	inProject(t, "")
	saveFile(t, "docker.yml", "kind: pipeline\ntype: docker\n"+testStep)
	hasWords(t, invoke(t, exitFailure, "lint", "docker.yml").err, "docker.yml", "kubernetes")
}
