package intake

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/environ/provider"
	"github.com/drone/runner-go/registry"
	"github.com/drone/runner-go/registry/auths"
	"github.com/drone/runner-go/secret"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
)

// extensions are the operator's sources. One that is not set up answers with nothing.
type extensions struct {
	secret       secret.Provider
	registry     registry.Provider
	environment  provider.Provider
	dockerConfig string
}

func newExtensions(x config.Extensions) extensions {
	return extensions{
		secret:       secret.External(x.SecretEndpoint, x.SecretToken, x.SecretSkipVerify),
		registry:     registry.External(x.RegistryEndpoint, x.RegistryToken, x.RegistrySkipVerify),
		environment:  provider.External(x.EnvEndpoint, x.EnvToken, x.EnvSkipVerify),
		dockerConfig: x.DockerConfig,
	}
}

func (x extensions) variables(ctx context.Context, in compiler.Input) ([]compiler.Variable, error) {
	listed, err := retry(ctx, func(ctx context.Context) ([]*provider.Variable, error) {
		return x.environment.List(ctx, &provider.Request{Repo: in.Repo, Build: in.Build})
	})
	if err != nil {
		return nil, extensionError(ctx, "the environment extension failed", "DRONE_ENV_PLUGIN", err)
	}
	var variables []compiler.Variable
	for _, v := range listed {
		variables = append(variables, compiler.Variable{Name: v.Name, Value: v.Data, Masked: v.Mask})
	}
	return variables, nil
}

func (x extensions) registries(ctx context.Context, in compiler.Input) ([]*drone.Registry, error) {
	fromFile, err := x.readDockerConfig()
	if err != nil {
		return nil, err
	}
	listed, err := retry(ctx, func(ctx context.Context) ([]*drone.Registry, error) {
		return x.registry.List(ctx, &registry.Request{Repo: in.Repo, Build: in.Build})
	})
	if err != nil {
		return nil, extensionError(ctx, "the registry extension failed", "DRONE_REGISTRY_PLUGIN", err)
	}
	return slices.Concat(fromFile, listed), nil
}

// readDockerConfig reads the file for each stage, as its credentials may be rotated.
func (x extensions) readDockerConfig() ([]*drone.Registry, error) {
	if x.dockerConfig == "" {
		return nil, nil
	}
	text, err := config.ReadText(x.dockerConfig)
	if err != nil {
		return nil, fmt.Errorf("DRONE_DOCKER_CONFIG: %w", err)
	}
	registries, err := auths.ParseBytes(text)
	if err != nil {
		return nil, fmt.Errorf("DRONE_DOCKER_CONFIG: %s is not a Docker config.json: %w", x.dockerConfig, err)
	}
	return registries, nil
}

// retry calls an extension up to three times, and for a minute at most.
func retry[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	answer, err := callRecovering(ctx, call)
	for _, pause := range []time.Duration{200 * time.Millisecond, 800 * time.Millisecond} {
		if err == nil || !isTransient(err) {
			break
		}
		select {
		case <-ctx.Done():
			return answer, err
		case <-time.After(pause):
			answer, err = callRecovering(ctx, call)
		}
	}
	return answer, err
}

// callRecovering keeps the daemon alive where runner-go panics, as it does on a list that holds null.
func callRecovering[T any](ctx context.Context, call func(context.Context) (T, error)) (answer T, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("its answer is malformed")
		}
	}()
	return call(ctx)
}

// isTransient reports whether a call may succeed if it is made again. Extensions built
// on drone-go answer 404 to any error of their own, so that counts too.
func isTransient(err error) bool {
	answer, ok := errors.AsType[*drone.Error](err)
	return !ok || answer.Code >= http.StatusInternalServerError ||
		slices.Contains([]int{http.StatusNotFound, http.StatusRequestTimeout, http.StatusTooManyRequests}, answer.Code)
}

func extensionError(ctx context.Context, what, variables string, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if answer, ok := errors.AsType[*drone.Error](err); ok {
		err = fmt.Errorf("it answered %d: %s", answer.Code, brief(answer.Message))
	}
	return extensionFault{fmt.Errorf("%s: %w. Restart the build, or ask the runner's operator to check %s_ENDPOINT and its token", what, err, variables)}
}

// ErrExtension matches the error of an extension that failed.
var ErrExtension = errors.New("an extension failed")

type extensionFault struct{ error }

func (extensionFault) Is(target error) bool { return target == ErrExtension }

// brief makes an answer, which may be a whole web page, fit in a stage's error.
func brief(text string) string {
	const limit = 200
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "..."
	}
	return text
}
