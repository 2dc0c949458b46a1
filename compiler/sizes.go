package compiler

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/trust"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// sizeContainers sets each container's requests and limits.
func sizeContainers(d *draft) error {
	in := d.sizingInput()
	in.Fork = d.trustRules().FromFork()
	in.WorkspaceOnClaim = d.controls.WorkspaceVolume != nil
	for _, s := range d.steps {
		extended, err := allowedExtended(s, d.Config.Resources.Extended)
		if err != nil {
			return err
		}
		after := make([]int, len(s.After))
		for i, number := range s.After {
			after[i] = number - 1
		}
		next := sizing.Step{
			Image:      s.image.Repository,
			Name:       s.Name,
			Request:    s.source.Resources.Requests,
			Limit:      s.source.Resources.Limits.Or(d.limitFromCluster(s, in)),
			Extended:   extended,
			After:      after,
			Detached:   s.Detached,
			Clone:      s.isClone,
			Privileged: s.privileges == trust.Privileged,
			Kind:       s.kind(),
			Repeatable: s.Repeatable,
		}
		d.estimate(s, &next)
		in.Steps = append(in.Steps, next)
	}
	d.addHistory(&in)
	sizes, err := sizing.Size(in)
	if err != nil {
		return err
	}
	d.plan.Sizes = sizes
	for i, s := range d.steps {
		s.container.Resources = sizes.Steps[i].Requirements()
		// The refusal may have been of one container's limit, as from a patch, which the others must not get.
		maps.DeleteFunc(s.container.Resources.Limits, func(name corev1.ResourceName, _ resource.Quantity) bool {
			r := quantity.Resource(name)
			return slices.Contains(quantity.Resources(), r) && d.limitFromCluster(s, in).Get(r) > 0
		})
		s.Warnings = append(s.Warnings, sizes.Steps[i].Warnings...)
	}
	return nil
}

// limitFromCluster is what the API server would fill in, which bounds what is guessed, learned or raised.
// A written request or a minimum above it is not lowered, so the pod is refused with the setting to change.
func (in Input) limitFromCluster(s *step, sizes sizing.Input) (limit quantity.Amounts) {
	own := s.source.Resources
	for _, r := range quantity.Resources() {
		if own.Limits.Get(r) == 0 && sizes.Limit.Get(r) == 0 && max(own.Requests.Get(r), sizes.Minimum.Get(r)) <= in.DefaultLimit.Get(r) {
			limit.Set(r, in.DefaultLimit.Get(r))
		}
	}
	return limit
}

func (s *step) kind() sizing.Kind {
	switch {
	case s.isClone:
		return sizing.Checkout
	case s.When == plan.OnFailure:
		return sizing.OnFailure
	case s.buildsImages():
		return sizing.ImageBuilder
	case !s.hasCommands():
		return sizing.Entrypoint
	case s.Detached:
		return sizing.ScriptedService
	}
	return sizing.Commands
}

// buildsImages knows Docker by its privileges, and the builders that need none by their names.
func (s *step) buildsImages() bool {
	named := func(builder string) bool { return strings.Contains(s.image.Repository, builder) }
	return !s.hasScript() && (s.privileges != trust.Unprivileged || slices.ContainsFunc([]string{"kaniko", "buildah", "buildkit"}, named))
}

func (in Input) learn() sizing.Learn {
	return cmp.Or(in.Learn, in.policy().Resources.Learn, in.Pipeline.Learn, in.Config.Resources.Learn)
}

// sizingInput takes each figure from the policy, else the pipeline, else the runner.
func (in Input) sizingInput() sizing.Input {
	policy, own, runner := in.policy().Resources, in.Pipeline.Resources.Requests, in.Config.Resources
	sizes := sizing.Input{
		Minimum:     config.FirstSet(policy.MinRequest, runner.Minimum()),
		Maximum:     config.FirstSet(policy.MaxRequest, runner.Maximum()),
		Total:       config.FirstSet(policy.Request, own, runner.Total()),
		Limit:       config.FirstSet(policy.Limit, runner.Limit()),
		Reserve:     cmp.Or(onlyIf(in.Peak, sizing.Peak), policy.Reserve, in.Pipeline.Reserve, runner.Reserve),
		LimitRanges: in.LimitRanges,
		Learn:       in.learn(),
		TooSmall:    in.TooSmall,
		Unrecorded:  in.Unrecorded,
		Ceiling:     in.Ceiling,
	}
	if in.Unlearned && sizes.Learn == sizing.Apply {
		sizes.Learn = sizing.Show
	}
	sizes.Chosen.Minimum = config.FirstSet(policy.MinRequest, runner.ChosenMinimum())
	sizes.Chosen.Total = config.FirstSet(policy.Request, own, runner.ChosenTotal())
	in.nameOrigins(&sizes)
	return sizes
}

// nameOrigins says which figures a policy or the pipeline sets.
func (in Input) nameOrigins(sizes *sizing.Input) {
	p := in.policy()
	sizes.ReserveFrom = onlyIf(p.Resources.Reserve != "", sizing.Origin{Kind: sizing.OfPolicy, Name: p.SetsReserve()})
	for _, r := range quantity.Resources() {
		byPolicy := func(key policy.Figures, set quantity.Amounts) sizing.Origin {
			return onlyIf(set.Get(r) > 0, sizing.Origin{Kind: sizing.OfPolicy, Name: p.Sets(key, r)})
		}
		byPipeline := onlyIf(in.Pipeline.Resources.Requests.Get(r) > 0, sizing.Origin{Kind: sizing.OfPipeline})
		sizes.From.Minimum.Set(r, byPolicy(policy.MinRequest, p.Resources.MinRequest))
		sizes.From.Maximum.Set(r, byPolicy(policy.MaxRequest, p.Resources.MaxRequest))
		sizes.From.Limit.Set(r, byPolicy(policy.Limit, p.Resources.Limit))
		sizes.From.Total.Set(r, cmp.Or(byPolicy(policy.Request, p.Resources.Request), byPipeline))
	}
}

// allowedExtended refuses a name that the operator's list lacks. Without its device, a step would fail later, or crawl.
func allowedExtended(s *step, allowed config.List) (map[corev1.ResourceName]int64, error) {
	wanted := s.source.Resources.Extended
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if !slices.Contains(allowed, "*") && !allowed.Matches(string(name)) {
			return nil, s.errorf("resources", "this runner does not offer %s: remove it, or ask the runner's operator to add it to DRONE_RESOURCE_EXTENDED, which allows %s",
				name, cmp.Or(strings.Join(allowed, ", "), "nothing"))
		}
	}
	return maps.Clone(wanted), nil
}
