package command

import (
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kingpin/v2"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// loaded is what a command of that name would work on.
func loaded(t *testing.T, command, flags string) (*config.Config, intake.Job) {
	t.Helper()
	app := kingpin.New(program, "")
	f := addPipelineFlags(app.Command(command, ""))
	if _, err := app.Parse(strings.Fields(command + " " + flags)); err != nil {
		t.Fatal(err)
	}
	cfg, job, err := f.load(t.Context(), streams{err: io.Discard}, time.Now())
	if err != nil {
		t.Fatal(err)
	}
	return cfg, job
}

func TestAFlagOverridesItsVariableAndLeavesTheOthers(t *testing.T) {
	inProject(t, testStep)
	t.Setenv("DRONE_RESOURCE_LIMIT_CPU", "2000")
	t.Setenv("DRONE_RESOURCE_LIMIT_MEMORY", "1GiB")
	t.Setenv("DRONE_RUNNER_ENVIRON", "A:variable,B:variable")
	t.Setenv("DRONE_NETRC_CLONE_ONLY", "true")
	t.Setenv("DRONE_DEBUG", "true")
	cfg, _ := loaded(t, "compile", "--limit-memory=512 --limit-ephemeral-storage=2GiB --environ=B=http://flag?a=b --no-netrc-clone-only")
	same(t, "limit", cfg.Resources.Limit(), quantity.Amounts{CPU: 2000, Memory: 512 << 20, Storage: 2 << 30})
	same(t, "variables", cfg.Runner.Environ, config.Map{"A": "variable", "B": "http://flag?a=b"})
	same(t, "switches", []bool{cfg.Runner.NetrcCloneOnly, cfg.Debug}, []bool{false, true})
}

func TestTheOldRunnersFlagsKeepTheirMeaning(t *testing.T) {
	inProject(t, "")
	saveFile(t, "ci.yml", pipelineHeader+`steps:
- {name: publish, image: example.com/dind}
- {name: lint, image: x}
- {name: test, image: x}`)
	saveFile(t, "policy.yml", "name: default\nservice_account: builds\n")
	pod, env := compiled(t, strings.Fields(`--source ci.yml --spec --clone --policy policy.yml --namespace ci --include publish --include lint --exclude lint
		--labels team:core --volumes /certs=/etc/certs:ro --privileged example.com/dind --limit-cpu 900 --limit-memory 64
		--repo-namespace octocat --repo-name hello --build-number 42 --commit-after 1234abcd --author-login mona --stage-arch arm64 --system-host drone.example.com
		--build-debug --tmate-enabled --tmate-image example.com/tmate:1 --tmate-server-host tmate.example.com`)...)
	same(t, "containers", containerNames(pod), []string{"clone", "publish"})
	c := pod.Spec.Containers[1]
	same(t, "pod",
		[]string{pod.Namespace, pod.Spec.ServiceAccountName, pod.Labels["team"], pod.Spec.InitContainers[0].Image, c.VolumeMounts[2].MountPath, c.Resources.Limits.Cpu().String(), c.Resources.Limits.Memory().String()},
		[]string{"ci", "builds", "core", "example.com/tmate:1", "/etc/certs", "900m", "64Mi"})
	same(t, "privileged", c.SecurityContext.Privileged, new(true))
	for name, want := range map[string]string{
		"DRONE_REPO": "octocat/hello", "DRONE_BUILD_NUMBER": "42", "DRONE_COMMIT_SHA": "1234abcd", "DRONE_COMMIT_AUTHOR": "mona",
		"DRONE_STAGE_ARCH": "arm64", "DRONE_SYSTEM_HOST": "drone.example.com", "DRONE_TMATE_HOST": "tmate.example.com",
	} {
		same(t, name, env[name], want)
	}

	cfg, _ := loaded(t, "exec", "--kubeconfig=kube.yml --kube-client-qps=2.5 --kube-client-burst=9 --engine-container-start-timeout=30")
	same(t, "cluster", cfg.Kubernetes, config.Kubernetes{Config: "kube.yml", QPS: 2.5, Burst: 9})
	same(t, "start timeout", cfg.Engine.StartTimeout.Value().String(), "30s")
}

func TestTheOnlyPipelineNeedsNoName(t *testing.T) {
	inProject(t, "name: amd64\n"+testStep)
	_, env := compiled(t)
	same(t, "pipeline", env["DRONE_STAGE_NAME"], "amd64")

	saveFile(t, ".drone.yml", pipelineHeader+"name: amd64\n"+testStep+"---\n"+pipelineHeader+"name: arm64\n"+testStep)
	hasWords(t, invoke(t, exitFailure, "compile").err, "amd64", "arm64", "--stage-name")
	hasWords(t, invoke(t, 0, "lint").out, `"amd64" is valid`, `"arm64" is valid`)
	_, env = compiled(t, "--stage-name=arm64")
	same(t, "named pipeline", env["DRONE_STAGE_NAME"], "arm64")
}

func TestACommitIsMadeUpUnlessGitWouldFetchIt(t *testing.T) {
	inProject(t, "steps:\n- name: a\n  image: app:${DRONE_COMMIT_SHA:0:8}\n")
	hasWords(t, invoke(t, 0, "compile").out, "app:abcdef01")

	_, job := loaded(t, "exec", "")
	same(t, "with nothing to clone", []any{job.NoClone, job.Build.After}, []any{true, standInCommit})
	_, job = loaded(t, "exec", "--repo-http=https://git.example.com/a.git")
	same(t, "with a URL", []any{job.NoClone, job.Build.After}, []any{false, ""})
}

func TestABadFlagIsNamedWithoutItsSecret(t *testing.T) {
	inProject(t, testStep)
	hasWords(t, invoke(t, exitFailure, "compile", "--limit-memory=lots").err, "--limit-memory: ", `"lots"`)
	same(t, "error", invoke(t, exitFailure, "compile", "--secrets=hunter2").err, "error: --secrets: write KEY=VALUE\n")
	hasWords(t, invoke(t, exitUsage, "compile", "--limit-disk=1").err, "--limit-disk", "--help")
}

func TestVersionAndHelpPrintAndExit(t *testing.T) {
	for flag, words := range map[string][]string{"--version": {currentVersion()}, "--help": {"compile", "explain", "lint", "DRONE_*"}} {
		var out strings.Builder
		func() {
			defer func() { same(t, "exit code of "+flag, recover(), any(0)) }()
			_, _ = newApp(streams{out: &out, err: io.Discard}).Terminate(func(code int) { panic(code) }).Parse([]string{flag})
		}()
		hasWords(t, out.String(), words...)
	}
}

func TestTheReferenceNamesEveryCommandAndFlag(t *testing.T) {
	reference, err := os.ReadFile("../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, command := range newApp(streams{}).Model().Commands {
		names := []string{"`" + command.Name}
		for _, flag := range command.Flags {
			names = append(names, "`--"+flag.Name)
		}
		for _, name := range names {
			if text := string(reference); !strings.Contains(text, name+"`") && !strings.Contains(text, name+" ") {
				t.Errorf("docs/configuration.md lacks %s` of %s", name, command.Name)
			}
		}
	}
}
