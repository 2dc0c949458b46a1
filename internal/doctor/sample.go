package doctor

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// samplePipeline asks for nothing, so the settings alone shape its pod.
const samplePipeline = `kind: pipeline
type: kubernetes
name: default
steps:
- {name: build, image: alpine, commands: ["true"]}
`

// sample is the smallest possible build under one policy, or under none.
type sample struct {
	subject  string
	settings config.Config
	pipeline string
}

// samples has one for each policy that a build can get, and one for builds that get none.
func samples(settings config.Config) (all []sample) {
	policies, covered := policy.Reachable(settings.Policies)
	for _, p := range policies {
		settings.Policies = []*policy.Policy{p.Unconditional()}
		all = append(all, sample{"pod of policy " + text.Quote(p.Name), settings, samplePipeline})
	}
	settings.Policies = nil
	if !covered {
		all = append(all, sample{"default pod", settings, samplePipeline})
	}
	return all
}

func (s sample) input() (compiler.Input, error) {
	trusted := s.settings.Limit.Trusted
	s.settings.Limit = config.Limit{}
	in, err := intake.New(&s.settings).Check(intake.Job{
		File:  []byte(s.pipeline),
		Repo:  &drone.Repo{Namespace: "drone", Name: "doctor", Slug: "drone/doctor", Trusted: trusted},
		Build: &drone.Build{Number: 1, Event: drone.EventPush},
		Stage: &drone.Stage{Number: 1, Name: "default"},
	})
	in.Name, in.Now = "drone-"+strings.ToLower(rand.Text()[:20]), time.Now()
	return in, err
}
