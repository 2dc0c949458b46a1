package compiler

import "github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"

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
	for i, s := range d.steps {
		sizes.Steps[i].Learned = d.History.Step(s.Name, s.image.Repository)
	}
	sizes.Disk = d.History.Disk()
}

func (in Input) consultsHistory() bool {
	return in.History != nil && !in.Unlearned && in.learn() != sizing.Off
}
