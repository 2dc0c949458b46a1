package intake_test

import (
	"testing"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
)

func TestTheRunnerAdmitsOnlyWhatItsLimitsAllow(t *testing.T) {
	for variable, limit := range map[string]config.Limit{
		"DRONE_LIMIT_REPOS":   {Repos: config.List{"operations/*"}},
		"DRONE_LIMIT_EVENTS":  {Events: config.List{"tag", "promote"}},
		"DRONE_LIMIT_TRUSTED": {Trusted: true},
	} {
		c, j := config.Default(), job(usesToken)
		c.Limit = limit
		_ = refused(t, c, j, variable)

		j.Repo.Slug, j.Repo.Trusted, j.Build.Event = "operations/deploy", true, "promote"
		read(t, c, j)
	}
}

func TestTheLintAndTheRunnersTrustRulesBothApply(t *testing.T) {
	c := config.Default()
	c.Runner.ServiceAccount.Name = "runner"
	for _, body := range []string{"steps: [{name: a, image: x, privileged: true}]", "service_account_name: runner\n" + usesToken} {
		j := job(body)
		j.Repo.Config = "ci/drone.yml"
		_ = refused(t, c, j, "ci/drone.yml:3: ", "untrusted")

		j.Repo.Trusted = true
		read(t, c, j)
	}
}

func TestTheBuildsFactsAreSubstitutedOverTheRunnersVariables(t *testing.T) {
	c, j := config.Default(), job(`steps: [{name: a, image: x, commands: ["${OWN} ${DRONE_BRANCH} ${PARAM} ${DRONE_REPO} $${OWN}"]}]`)
	c.Runner.Environ = config.Map{"OWN": "runner", "DRONE_BRANCH": "runner", "PARAM": "runner"}
	j.Build.Params = map[string]string{"PARAM": "given"}
	equal(t, "commands", read(t, c, j).Pipeline.Steps[0].Commands, []string{"runner main given octocat/hello ${OWN}"})
}

func TestTheStagePicksItsPipeline(t *testing.T) {
	j := job(usesToken + "---\nkind: pipeline\ntype: kubernetes\nname: arm\nsteps: [{name: other, image: x}]\n")
	j.Stage.Name = "arm"
	equal(t, "step", read(t, config.Default(), j).Pipeline.Steps[0].Name, "other")

	j.Stage.Name = "gone"
	_ = refused(t, config.Default(), j, `"gone"`, "arm")
}

func TestAJobThatLacksItsPartsIsAnErrorAndNoCrash(t *testing.T) {
	_ = refused(t, config.Default(), intake.Job{}, ".drone.yml")
}

func TestARunningStageGetsItsMasksEvenIfItWouldNowBeRefused(t *testing.T) {
	c, j := config.Default(), job(usesToken)
	c.Limit.Trusted = true
	j.Secrets = []*drone.Secret{{Name: "token", Data: "t0ken"}, {Name: "other", Data: "unused"}}
	j.Netrc = &drone.Netrc{Login: "oauth2", Password: "netrc"}
	in, err := intake.New(c).ReadUnchecked(t.Context(), j)
	equal(t, "error", err, nil)
	equal(t, "masks", in.Masks(), []string{"netrc", "t0ken"})
}

func TestADockerStageCanBeTakenOverByARunnerThatPollsForNone(t *testing.T) {
	j := job("")
	j.File = []byte("kind: pipeline\nsteps: [{name: a, image: x}]")
	_ = refused(t, config.Default(), j, "Docker pipeline")

	j.Stage.Type = "docker"
	equal(t, "step", read(t, config.Default(), j).Pipeline.Steps[0].Name, "a")
}
