package intake

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/manifest"
	"github.com/drone/runner-go/secret"
	"golang.org/x/sync/errgroup"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
)

const maxLookups = 8

// secrets looks up each secret that the stage names.
func (i *Intake) secrets(ctx context.Context, in compiler.Input, stored []*drone.Secret, file *pipeline.File) (map[string]compiler.Secret, error) {
	names := in.SecretNames()
	found := make([]compiler.Secret, len(names))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(maxLookups)
	for n, name := range names {
		group.Go(func() (err error) {
			request := &secret.Request{Name: name, Repo: in.Repo, Build: in.Build, Conf: file.Secrets}
			found[n], err = i.secret(groupCtx, request, stored)
			if err != nil {
				return extensionError(ctx, fmt.Sprintf("the secret extension failed for %q", name), "DRONE_SECRET_PLUGIN", err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	secrets := make(map[string]compiler.Secret, len(names))
	for n, name := range names {
		secrets[name] = found[n]
	}
	return secrets, nil
}

// secret tries the Drone server's secrets, the file's encrypted ones, the
// runner's and the extension, in that order. Only the last can fail.
func (i *Intake) secret(ctx context.Context, request *secret.Request, stored []*drone.Secret) (compiler.Secret, error) {
	sources := []secret.Provider{secret.Static(stored)}
	if !withholdsEncrypted(request) {
		sources = append(sources, secret.Encrypted())
	}
	for _, source := range append(sources, secret.StaticVars(i.config.Runner.Secrets)) {
		if found, err := source.Find(ctx, request); err == nil && found != nil && found.Data != "" {
			return compiler.Secret{Value: found.Data}, nil
		}
	}
	return retry(ctx, func(ctx context.Context) (compiler.Secret, error) {
		found, err := i.extensions.secret.Find(ctx, request)
		message, denied := denial(err)
		switch {
		case denied:
			return compiler.Secret{Missing: fmt.Sprintf("was not given by the secret extension (%s)", message)}, nil
		case err != nil:
			return compiler.Secret{}, err
		case found != nil:
			return compiler.Secret{Value: found.Data}, nil
		}
		return compiler.Secret{Missing: i.whyMissing(request, stored)}, nil
	})
}

// withholdsEncrypted is true of every pull request to a public repository.
// runner-go would decrypt for one whose source has no name, such as a deleted fork.
func withholdsEncrypted(request *secret.Request) bool {
	return request.Build.Event == drone.EventPullRequest && !request.Repo.Private
}

var denialMessage = regexp.MustCompile(`(?i)not ?found|no such|not exist|can(no|')t find|denied`)

// denial tells "you get no such secret" from a fault. Extensions answer 404 to
// both, so only the message can.
func denial(err error) (message string, ok bool) {
	answer, ok := errors.AsType[*drone.Error](err)
	if !ok || answer.Code != http.StatusNotFound {
		return "", false
	}
	return brief(answer.Message), denialMessage.MatchString(answer.Message) && !strings.Contains(answer.Message, "no such host")
}

func (i *Intake) whyMissing(request *secret.Request, stored []*drone.Secret) string {
	isPull := request.Build.Event == drone.EventPullRequest
	declared := declaration(request.Conf, request.Name)
	switch {
	case isPull && i.hasOnlyForBranches(stored, request.Name):
		return "is withheld from pull requests"
	case declared.Data != "" && withholdsEncrypted(request):
		return "is withheld from pull requests that come from a fork"
	case declared.Data != "":
		return "cannot be decrypted with this repository's key (drone encrypt makes a new one)"
	case declared.Get != manifest.SecretGet{} && i.config.Extensions.SecretEndpoint == "":
		return "needs a secret extension, and this runner has none"
	case isPull:
		// The server leaves out the secrets that pull requests may not have.
		return "does not exist, or is withheld from pull requests"
	}
	return "does not exist"
}

// hasOnlyForBranches reports whether the runner or the server has a secret of that name which pull requests do not get.
func (i *Intake) hasOnlyForBranches(stored []*drone.Secret, name string) bool {
	for own := range i.config.Runner.Secrets {
		if strings.EqualFold(own, name) {
			return true
		}
	}
	return slices.ContainsFunc(stored, func(s *drone.Secret) bool { return strings.EqualFold(s.Name, name) && !s.PullRequest })
}

// declaration is the file's kind: secret document with that name, or an empty one.
func declaration(documents *manifest.Manifest, name string) manifest.Secret {
	for _, resource := range documents.Resources {
		if s, ok := resource.(*manifest.Secret); ok && s.Name == name {
			return *s
		}
	}
	return manifest.Secret{}
}
