package compiler

import "github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/trust"

// CheckTrust refuses what the repository may not do. Compile calls it too.
func (in Input) CheckTrust() error { return in.trustRules().Check() }

func (in Input) trustRules() trust.Rules {
	return trust.Rules{
		Config: in.Config, Policy: in.policy(),
		Repo: in.Repo, Build: in.Build, Netrc: in.Netrc,
		Pipeline: in.Pipeline, Params: in.Build.Params,
		Namespace: in.Namespace(), ServiceAccount: in.serviceAccount(),
	}
}
