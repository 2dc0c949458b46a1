package stage

import (
	"maps"
	"slices"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/drone/intake"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

// This file turns the compiler's input into what is sealed on its pod, and back.

func detailsOf(in compiler.Input, file []byte) record.Details {
	return record.Details{Repo: *in.Repo, Build: *in.Build, System: in.System, File: file}
}

// sealedJob gives nil unless the pod has the stage's details.
func (l loader) sealedJob() *intake.Job {
	details := l.sealed.Details
	if details == nil {
		return nil
	}
	return &intake.Job{Repo: &details.Repo, Build: &details.Build, System: details.System, File: details.File, Stage: new(l.record.Stage)}
}

func secretsOf(in compiler.Input) record.Secrets {
	var list []record.Secret
	if netrc := in.Netrc; netrc != nil {
		list = append(list, record.Secret{Kind: record.CloneLogin, Name: netrc.Machine, User: record.Padded(netrc.Login), Value: record.Padded(netrc.Password)})
	}
	for _, name := range slices.Sorted(maps.Keys(in.Secrets)) {
		secret := in.Secrets[name]
		list = append(list, record.Secret{Kind: record.NamedSecret, Name: name, Value: record.Padded(secret.Value), Missing: secret.Missing})
	}
	for _, variable := range in.Variables {
		kind := record.Variable
		if variable.Masked {
			kind = record.MaskedVariable
		}
		list = append(list, record.Secret{Kind: kind, Name: variable.Name, Value: record.Padded(variable.Value)})
	}
	for _, registry := range in.Registries {
		list = append(list, record.Secret{Kind: record.RegistryLogin, Name: registry.Address, User: record.Padded(registry.Username), Value: record.Padded(registry.Password)})
	}
	return record.Secrets{List: list}
}

// withSecrets lets a pod's own secrets, which may be nil, win over any that were looked up since.
func withSecrets(in compiler.Input, secrets *record.Secrets) compiler.Input {
	if secrets == nil {
		return in
	}
	named := map[string]compiler.Secret{}
	maps.Copy(named, in.Secrets)
	in.Secrets, in.Variables, in.Registries = named, slices.Clip(in.Variables), slices.Clip(in.Registries)
	for _, secret := range secrets.List {
		user, value := string(secret.User), string(secret.Value)
		switch secret.Kind {
		case record.CloneLogin:
			in.Netrc = &drone.Netrc{Machine: secret.Name, Login: user, Password: value}
		case record.NamedSecret:
			named[secret.Name] = compiler.Secret{Value: value, Missing: secret.Missing}
		case record.Variable, record.MaskedVariable:
			in.Variables = append(in.Variables, compiler.Variable{Name: secret.Name, Value: value, Masked: secret.Kind == record.MaskedVariable})
		case record.RegistryLogin:
			in.Registries = append(in.Registries, &drone.Registry{Address: secret.Name, Username: user, Password: value})
		}
	}
	return in
}
