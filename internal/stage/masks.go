package stage

import (
	"bytes"
	"maps"
	"slices"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/logs/steplog"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// secretsInPod gives the masked values that reach a step. A registry's password
// reaches only the kubelet, and some registries give a new one at each lookup.
func secretsInPod(p *plan.Plan) []string {
	return slices.DeleteFunc(slices.Clone(p.Masks), func(mask string) bool {
		for _, secret := range p.Secrets {
			for _, key := range secret.Hidden {
				if secret.Object.Type == corev1.SecretTypeOpaque && bytes.Contains(secret.Object.Data[key], []byte(mask)) {
					return false
				}
			}
		}
		return true
	})
}

const unknownSecrets = "Another runner began the build, and this one cannot be sure to mask the secrets that it was given.\n" +
	"The step runs as usual, and its result is true. To see its output, restart the build."

// withFingerprinted adds those of the server's secrets that the pod was given and this runner has not
// looked up. A later release may leave out a step that the pod has, or be unable to read its file.
func (l loader) withFingerprinted(in compiler.Input, stored []*drone.Secret) compiler.Input {
	if l.record.Masks == nil {
		return in
	}
	fingerprint, named := l.runner.Leases.Keeper.Fingerprinter(l.record.Stage.ID), map[string]compiler.Secret{}
	maps.Copy(named, in.Secrets)
	for _, secret := range stored {
		if named[secret.Name].Value == "" && slices.Contains(l.record.Masks.Fingerprints, fingerprint([]byte(secret.Data))) {
			named[secret.Name] = compiler.Secret{Value: secret.Data}
		}
	}
	in.Secrets = named
	return in
}

// proveMasks withholds the output of a pod that was taken over, unless each of its secrets is known or can be found.
// It seals what it has learned for a pod that has no seal, so that the next successor needs no read.
func (l loader) proveMasks(in compiler.Input, out *loaded) {
	keeper, stage := l.runner.Leases.Keeper, l.record.Stage.ID
	var lost string
	switch unknown := l.record.Masks.Without(keeper.Masks(stage, out.masks)); {
	case len(unknown) == 0:
	case len(unknown) == 1 && l.isLostToken(in, unknown[0]):
		lost = unknown[0]
		fingerprint := keeper.Fingerprinter(stage)
		out.lostToken = &steplog.LostToken{Like: oauthToken(in.Netrc), Is: func(guess []byte) bool { return fingerprint(guess) == lost }}
	default:
		out.withheld = unknownSecrets
	}
	if l.sealed.Secrets == nil && out.input != nil {
		secrets := secretsOf(in)
		secrets.LostToken = lost
		out.seal = new(keeper.Seal(stage, &l.found.Pod.ObjectMeta, detailsOf(in, out.job.File), secrets))
	}
}

// mayHaveSecrets is for format 1, which has no fingerprints. Its pod had one from from_secret, from the clone's credentials, or from the environment extension.
func (l loader) mayHaveSecrets(in compiler.Input) bool {
	return slices.Contains(l.record.Secrets, l.found.Pod.Name+"-secrets") ||
		in.Netrc != nil && in.Netrc.Login+in.Netrc.Password != "" || l.runner.Config.Extensions.EnvEndpoint != ""
}

// isLostToken reports whether the one secret of the pod that is not known is its clone token.
// That is so if the pod had a token, the token has been renewed, and nothing else has changed.
func (l loader) isLostToken(in compiler.Input, unknown string) bool {
	if l.sealed.Secrets != nil {
		return unknown == l.sealed.Secrets.LostToken
	}
	keeper, stage, token := l.runner.Leases.Keeper, l.record.Stage.ID, oauthToken(in.Netrc)
	hadToken := !l.runner.Config.Runner.NetrcCloneOnly || slices.Contains(l.record.Secrets, l.found.Pod.Name+"-clone")
	changed := keeper.Masks(stage, secretsOfSteps(in)).Without(l.record.Masks)
	return hadToken && steplog.LostToken{Like: token}.CanBeFound() && slices.Equal(changed, keeper.Masks(stage, []string{token}).Fingerprints)
}

// secretsOfSteps leaves out the masks that are only for pulling images.
func secretsOfSteps(in compiler.Input) []string {
	in.Secrets, in.Registries = maps.Clone(in.Secrets), nil
	for _, name := range in.Pipeline.PullSecrets {
		delete(in.Secrets, name)
	}
	return in.Masks()
}

// oauthToken gives the token in credentials that the Drone server has made from one, and otherwise "".
func oauthToken(netrc *drone.Netrc) string {
	switch {
	case netrc == nil:
		return ""
	case netrc.Password == "x-oauth-basic": // Gitea
		return netrc.Login
	case netrc.Login == "oauth2", netrc.Login == "x-token-auth": // GitLab and Gitee, and Bitbucket
		return netrc.Password
	}
	return ""
}
