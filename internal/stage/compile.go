package stage

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/history"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/schedule"
)

// This file gives the compiler what only the cluster knows, and the schedule what it needs of a plan.

// WithHistory adds what can be read at once of the pipeline's history, and of its images', if one is kept.
func (r *Runner) WithHistory(ctx context.Context, in compiler.Input) compiler.Input {
	key, kept := in.HistoryKey()
	if kept {
		r.UsesHistory()
		in.History = r.History.Evidence(ctx, key, in.Images())
	}
	in.Unrecorded = !kept || r.History.IsOff()
	return in
}

// withLatestHistory keeps what the input has if the pipeline's history cannot be read now.
func (r *Runner) withLatestHistory(ctx context.Context, in compiler.Input) compiler.Input {
	key, kept := in.HistoryKey()
	if !kept {
		return in
	}
	latest := r.History.Evidence(ctx, key, in.Images())
	had, wasRead := in.History.(history.Evidence)
	if latest.Pipeline != nil || wasRead && had.Pipeline == nil && len(latest.Images) > 0 {
		in.History = latest
	}
	return in
}

// WithLimitRanges adds those of the pod's namespace.
func (r *Runner) WithLimitRanges(ctx context.Context, in compiler.Input) compiler.Input {
	if namespace := in.Namespace(); namespace != "" {
		in.LimitRanges = r.Engine.LimitRanges(ctx, namespace)
	}
	return in
}

// asRecorded gives the input from which a stage's pod was made, whatever the history says by now.
func asRecorded(in compiler.Input, state record.State) compiler.Input {
	in = withFallbacks(in, state.Fallbacks)
	if state.Sizes != nil {
		in.History, in.Learn = state.Sizes, state.Sizes.Learn
	} else if state.Pod != nil {
		in.Unlearned = true // a runner that recorded no sizes neither learned nor guessed any
	}
	return in
}

func withFallbacks(in compiler.Input, taken record.Fallbacks) compiler.Input {
	in.Peak, in.Unlearned = taken.Has(record.Peak), taken.Has(record.Unlearned)
	in.Ceiling, in.DefaultLimit = taken.Ceiling(), taken.DefaultLimit()
	return in
}

// compile makes the plan for a pod, under a fresh name unless it is given one.
func (r *Runner) compile(ctx context.Context, in compiler.Input, name string) (*plan.Plan, error) {
	in.Name, in.Now = cmp.Or(name, "drone-"+strings.ToLower(rand.Text()[:20])), r.clock.Now()
	return compiler.Compile(r.WithLimitRanges(ctx, in))
}

func (r *Runner) outline(in compiler.Input, p *plan.Plan) *schedule.Outline {
	outline := &schedule.Outline{
		Secrets: p.SecretNames(), Masks: r.Leases.Keeper.Masks(in.Stage.ID, secretsInPod(p)), Timeout: int64(p.Timeout / time.Second), BuildStatus: p.BuildStatus,
		CanShrink: !in.Peak && p.Sizes.Reserve == sizing.Auto && p.Sizes.PeakIsSmaller(),
		Learned:   !in.Unlearned && p.Sizes.IsEstimated(), Sizes: record.SizesOf(p),
		Reruns: p.Reruns,
	}
	_, outline.ReserveIsSet = p.Sizes.ReserveFrom()
	for _, r := range quantity.Resources() {
		if ceiling, ok := p.Sizes.Smaller(r); ok {
			outline.Smaller.Set(r, ceiling.Get(r))
		}
		followsRequest := func(step sizing.Sized) bool { return step.LimitRules.Get(r) == sizing.RangeRatio }
		outline.LimitsFollowRequests = outline.LimitsFollowRequests || slices.ContainsFunc(p.Sizes.Steps, followsRequest)
	}
	if p.Cache != nil {
		outline.Cache = cacheNeed(p)
	}
	if p.AwaitsCache() {
		outline.Cache.IfCold = r.outline(in, p.Cache.IfCold)
	}
	for i, step := range p.Steps {
		recorded := record.StepOf(step, record.Result{Status: drone.StatusPending}, record.Receipt{})
		recorded.Reserved, recorded.Limit = p.Sizes.Steps[i].Unscaled, p.Sizes.Steps[i].Limit
		outline.Namespace, outline.Steps = p.Pod.Namespace, append(outline.Steps, recorded)
	}
	return outline
}
