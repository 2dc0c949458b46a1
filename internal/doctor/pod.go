package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func (c checkup) checkPods(ctx context.Context) {
	nodes := sync.OnceValue(func() []corev1.Node { return c.listNodes(ctx) })
	for _, s := range samples(*c.settings) {
		pod := c.checkSample(ctx, s)
		if pod == nil {
			continue
		}
		if nodes() != nil {
			checkFit(c.report, s.subject, pod, nodes(), cureForNoFit)
		}
		checkPlatforms(c.report, s, nodes())
		c.checkConfinement(ctx, s, nodes())
	}
}

// checkSample returns the sample's pod, or nil if the settings allow none.
func (c checkup) checkSample(ctx context.Context, s sample) *corev1.Pod {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	in, p, err := c.compile(ctx, s)
	if err != nil && failure.From(err, failure.None).Reason == failure.InvalidPolicy && len(compiler.CheckPolicies(&s.settings)) > 0 {
		c.add(unchecked, s.subject, "correct the policy first")
		return nil
	} else if err != nil {
		c.add(fault, s.subject, err.Error())
		return nil
	}
	pod, admitted := c.checkAdmission(ctx, s.subject, p)
	if admitted && p.Namespace == nil {
		c.checkQuotas(ctx, s.subject, pod, len(p.Secrets))
		c.checkFirstGuess(ctx, s.subject, in)
	}
	return pod
}

// checkFirstGuess takes the input of the smallest pod, which builds fall back to where the cluster refuses a guess.
func (c checkup) checkFirstGuess(ctx context.Context, subject string, in compiler.Input) {
	in.Unlearned = false
	p, err := compiler.Compile(in)
	if err != nil || !p.Sizes.IsEstimated() {
		return
	}
	size := "a first build requests " + amounts(p.Sizes.Total)
	if _, err := c.cluster.Try(ctx, p); err != nil {
		_, words := judgeRefusal(err, p)
		c.add(warning, subject, size+", but "+words, "Until that is mended, builds may run with less than they need.")
		return
	}
	c.add(ok, subject, size+", and would be admitted too")
}

// compile gives the smallest pod, and says what the namespace's LimitRanges do to its sizes.
func (c checkup) compile(ctx context.Context, s sample) (compiler.Input, *plan.Plan, error) {
	in, err := s.input()
	if err != nil {
		return in, nil, err
	}
	in.Unlearned = true
	configured, err := compiler.Compile(in)
	if err != nil || in.Namespace() == "" {
		return in, configured, err
	}
	in.LimitRanges, err = c.cluster.LimitRanges(ctx, in.Namespace())
	if err != nil {
		c.add(unchecked, s.subject, "not compared with LimitRanges: "+whyUnread(err, "limitranges", "rbac.limitRanges"))
		return in, configured, nil
	}
	fitted, err := compiler.Compile(in)
	if err == nil {
		checkRanges(c.report, s.subject, configured.Sizes, fitted.Sizes)
	}
	return in, fitted, err
}

// checkAdmission needs only the right to make pods, so it finds what a
// LimitRange, quota or webhook refuses also where those cannot be read.
func (c checkup) checkAdmission(ctx context.Context, subject string, p *plan.Plan) (_ *corev1.Pod, admitted bool) {
	pod, err := c.cluster.Try(ctx, p)
	switch {
	case err != nil:
		v, words := judgeRefusal(err, p)
		c.add(v, subject, words)
		return p.Pod, v != fault
	case p.Namespace != nil:
		c.add(ok, subject, "requests at least "+amounts(p.Sizes.Total)+", and a namespace for it would be admitted")
		c.add(unchecked, subject, "not tried against LimitRanges, quotas and admission, as its namespace does not exist yet")
	default:
		c.add(ok, subject, fmt.Sprintf("requests at least %s, and would be admitted to %s", amounts(p.Sizes.Total), pod.Namespace))
		checkMutations(c.report, subject, p.Pod, pod)
		if c.settings.Pod.AssignedIDs {
			checkAssignedUser(c.report, subject, pod)
		}
	}
	return pod, true
}

func judgeRefusal(err error, p *plan.Plan) (verdict, string) {
	if _, answered := errors.AsType[*apierrors.StatusError](err); !answered {
		return fault, fmt.Sprintf("the API server does not answer a dry run: %v", err)
	}
	refusal := failure.Refusal(err, "it", p.Pod.Namespace, len(p.Secrets))
	if refusal.QuotaFull {
		return warning, refusal.Error() + "\nBuilds wait their turn until it has room."
	}
	return fault, refusal.Error()
}

func whyUnread(err error, resource, value string) string {
	if apierrors.IsForbidden(err) {
		return fmt.Sprintf("the runner may not list %s (in the chart: %s)", resource, value)
	}
	return err.Error()
}

// amounts leaves out the figures that are not set.
func amounts(a quantity.Amounts) string {
	var parts []string
	for _, r := range quantity.Resources() {
		if a.Get(r) > 0 {
			parts = append(parts, fmt.Sprint(r, " ", r.Format(a.Get(r))))
		}
	}
	return strings.Join(parts, ", ")
}
