package compiler

import (
	"maps"
	"slices"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/imageref"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/origin"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// estimate gives a step the requests that a policy has for its image.
func (in Input) estimate(s *step, sized *sizing.Step) {
	p := in.policy()
	if !in.Unlearned {
		sized.Default, sized.DefaultFrom = p.Resources.DefaultFor(s.image.Full), sizing.Origin{Kind: sizing.OfPolicy, Name: p.SetsDefault(s.image.Full)}
	}
}

// addHistory adds what the history proposes. It comes last, when sizes has all the steps and its own ceiling.
func (d *draft) addHistory(sizes *sizing.Input) {
	if !d.consultsHistory() {
		return
	}
	query := history.Query{Class: history.Class{Kind: d.buildKind(), ColdCache: d.coldCache}, Declared: namesOf(d.declared)}
	for _, s := range d.steps {
		query.Steps = append(query.Steps, history.QueryStep{
			StepID: history.StepID{Name: s.Name, Image: s.image.Repository, Fingerprint: s.fingerprint()},
			// A step that has just lacked memory is in one of its heavy runs, and advice on a written request has to cover those.
			Repeatable: s.Repeatable && d.TooSmall.Steps[s.Name] == 0 && s.source.Resources.Requests.Memory == 0,
		})
	}
	proposal := d.History.Propose(query)
	for i, learned := range proposal.Steps {
		sizes.Steps[i].Learned = learned
	}
	sizes.Disk = proposal.Disk
	// A ceiling can be well below the largest pod that fits, and a rerun may need that.
	if sizes.Learn == sizing.Apply && d.attempt() == 1 {
		sizes.Ceiling = history.LowerCeiling(sizes.Ceiling, proposal.Ceiling)
	}
}

// compileForCache also plans for a cold cache, as only the claim that the pod gets will tell. A pod that can get none has only that plan.
func compileForCache(in Input) (*plan.Plan, error) {
	warm, err := compile(in)
	if err != nil || warm.Cache == nil || !in.consultsHistory() {
		return warm, err
	}
	in.coldCache = true
	cold, err := compile(in)
	if err != nil || !in.Config.Cache.IsOn() || warm.Cache.Unsupported != "" {
		return cold, err
	}
	warm.Cache.IfCold = cold
	return warm, nil
}

func (in Input) consultsHistory() bool {
	return in.History != nil && !in.Unlearned && in.learn() != sizing.Off
}

// Images names the steps' images, as the history does.
func (in Input) Images() (images []string) {
	var written []string
	for _, s := range in.declareSteps() {
		written = append(written, s.Image)
	}
	for _, image := range distinct(written) {
		images = append(images, imageref.Parse(image).Repository)
	}
	return images
}

// Identify adds to a stage that has ended what the history recognises its build and its steps by.
func (in Input) Identify(stage history.Stage) history.Stage {
	declared, fingerprints := in.declareSteps(), map[string]history.Fingerprint{}
	for _, s := range declared {
		fingerprints[s.Name] = s.fingerprint()
	}
	stage.Class.Kind, stage.Applied, stage.Declared = in.buildKind(), in.learn() == sizing.Apply, namesOf(declared)
	stage.Steps = slices.Clone(stage.Steps)
	for i, step := range stage.Steps {
		stage.Steps[i].Fingerprint = fingerprints[step.Name]
	}
	return stage
}

func (in Input) buildKind() history.Kind {
	switch {
	case in.trustRules().FromFork():
		return history.Fork
	case origin.IsPullRequest(in.Build):
		return history.PullRequest
	case in.Build.Event == drone.EventTag:
		return history.Tag
	case in.Build.Event == drone.EventPromote, in.Build.Event == drone.EventRollback:
		return history.Deployment
	}
	return history.Branch
}

// fingerprint covers the step's commands and settings. Of a secret it has only the name.
func (s *step) fingerprint() history.Fingerprint {
	lines := slices.Concat(s.source.Entrypoint, s.source.Command, s.source.Commands)
	for _, name := range slices.Sorted(maps.Keys(s.source.Settings)) {
		lines = append(lines, name, s.source.Settings[name].Text, s.source.Settings[name].Secret)
	}
	return history.FingerprintOf(lines)
}

func namesOf(steps []*step) []string {
	names := make([]string, len(steps))
	for i, s := range steps {
		names[i] = s.Name
	}
	return names
}
