package compiler

import (
	"cmp"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/manifest"
	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Input is all that decides a plan.
type Input struct {
	Config   *config.Config
	Pipeline *pipeline.Pipeline

	Build  *drone.Build
	Stage  *drone.Stage
	Repo   *drone.Repo
	System *drone.System
	// Netrc holds the credentials for cloning, and may be nil.
	Netrc *drone.Netrc

	// Include, if it has any names, and Exclude choose among the steps.
	Include, Exclude []string
	Implied          Implied
	// AnyBuild compiles every step, whatever its when, as lint does.
	AnyBuild bool
	// NoClone leaves the clone step out.
	NoClone bool
	// Tree, if not nil, takes the place of the clone, also where the pipeline disables that or has a step of that name.
	Tree *plan.Tree
	// Shell has failed steps stay open, as in a debug build.
	Shell bool

	// Secrets has the outcome of looking up each of SecretNames.
	Secrets map[string]Secret
	// Variables come from the environment extension.
	Variables []Variable
	// Registries are the operator's credentials for pulling images.
	Registries []*drone.Registry

	// Name is the pod's. Its Secrets and a per-stage namespace are named after it.
	Name string
	Now  time.Time
	// Peak reserves the peak, whatever the settings say.
	Peak bool
	// LimitRanges are those of the pod's namespace.
	LimitRanges []corev1.LimitRange
	// DefaultLimit is that of a LimitRange which the runner may not read, as a refusal has named it.
	DefaultLimit quantity.Amounts
	// coldCache asks the history for the sizes of a pod whose cache is empty.
	coldCache bool
	// History may be nil. Learn, if it is set, says what becomes of it whatever the settings say.
	History history.Sizes
	Learn   sizing.Learn
	// Unlearned leaves out the history, the guesses, and the requests that a policy gives to images.
	Unlearned bool
	// Unrecorded means that the stage is added to no history.
	Unrecorded bool
	// Attempt is above 1 in a rerun, and TooSmall has the sizes at which earlier attempts were evicted.
	Attempt  int
	TooSmall sizing.TooSmall
	// Ceiling cuts down what is learned or guessed, after a larger pod has fitted no node or quota.
	Ceiling quantity.Amounts
}

// Secret is the outcome of looking a secret up.
type Secret struct {
	// Value is empty if the build does not get the secret.
	Value string
	// Missing then says why, as the rest of a sentence that begins with the secret's name, such as "does not exist".
	Missing string
}

// Variable is a variable that every step gets.
type Variable struct {
	Name, Value string
	// Masked keeps the value out of logs.
	Masked bool
}

// Namespace names the pod's namespace, or is "" if the stage gets one of its own.
func (in Input) Namespace() string {
	name := cmp.Or(in.policy().Metadata.Namespace, in.Pipeline.Metadata.Namespace, in.Config.Namespace.Default)
	if name == config.PerStage {
		return ""
	}
	return name
}

// HistoryKey names the pipeline's history, unless none is kept.
func (in Input) HistoryKey() (key history.Key, kept bool) {
	return history.KeyOf(in.Repo.Slug, in.Pipeline.Name, in.Pipeline.Platform.OS, in.Pipeline.Platform.Arch), in.Repo.Slug != "" && in.learn() != sizing.Off
}

// MaxStages returns how many stages of the repository may run at once, or 0 for any number, and the name of the policy that says so.
func (in Input) MaxStages() (limit int, setBy string) {
	p := in.policy()
	return p.MaxStages, p.SetsMaxStages()
}

// SecretNames lists the secrets that the steps which can run need.
func (in Input) SecretNames() []string {
	names := slices.Clone(in.Pipeline.PullSecrets)
	for _, s := range in.declareSteps() {
		if !s.runs {
			continue
		}
		for _, value := range s.variables {
			names = append(names, value.Secret)
		}
	}
	return distinct(names)
}

// policy is the build's policy, or one that sets nothing.
func (in Input) policy() *policy.Policy {
	if p := in.selectPolicy(); p != nil {
		return p
	}
	return &policy.Policy{}
}

func (in Input) match() manifest.Match {
	return manifest.Match{
		Action:   in.Build.Action,
		Branch:   in.Build.Target,
		Cron:     in.Build.Cron,
		Event:    in.Build.Event,
		Instance: in.System.Host,
		Ref:      in.Build.Ref,
		Repo:     in.Repo.Slug,
		Target:   in.Build.Deploy,
	}
}

// timeout is the repository's, or else Drone's default.
func (in Input) timeout() time.Duration {
	const year = 365 * 24 * 60
	if in.Repo.Timeout <= 0 {
		return time.Hour
	}
	return time.Duration(min(in.Repo.Timeout, year)) * time.Minute
}

// podDeadline is how long the pod may live: long enough for the runner to notice
// the timeout first, and to say so.
func (in Input) podDeadline() time.Duration { return in.timeout() + time.Minute }

func (in Input) onWindows() bool { return in.Pipeline.Platform.OS == "windows" }

func (in Input) restricted() bool { return in.Config.Pod.Security == config.Restricted }

// usesTmate is true of a debug build whose operator has a tmate server, which then takes the place of the runner's own shell.
func (in Input) usesTmate() bool {
	return in.Build.Debug && !in.Shell && in.Config.Tmate.Enabled && in.Config.Tmate.Host != "" && !in.onWindows()
}
