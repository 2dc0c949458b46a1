package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drone/drone-go/drone"
	corev1 "k8s.io/api/core/v1"
	securityapi "k8s.io/pod-security-admission/api"
	securitypolicy "k8s.io/pod-security-admission/policy"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/config"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/policy"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

func policiesTrustingForks(c *config.Config) (findings []string) {
	for _, p := range policy.ReachableByForks(c.Policies) {
		if p.TrustForks {
			findings = append(findings, fmt.Sprintf("the policy %s has trust_forks, so whoever can open a pull request gets the clone credentials and all else that the repository has\n"+
				"Match only repositories whose every reader may have that.", text.Quote(p.Name)))
		}
	}
	return findings
}

// grantedToForks judges the pods that forks would get, so it finds what a control or a patch gives alike.
func grantedToForks(c *config.Config) (findings []string, err error) {
	ofRunner, err := excessUnder(*c, &policy.Policy{})
	if len(ofRunner) > 0 {
		findings = append(findings, fmt.Sprintf("the runner's security contexts give a fork's pull request %s\n"+
			"Move that from DRONE_POD_SECURITY_CONTEXT or DRONE_POD_CONTAINER_SECURITY_CONTEXT to a policy with \"fork: false\".", strings.Join(ofRunner, "; ")))
	}
	for _, p := range policy.ReachableByForks(c.Policies) {
		excess, policyErr := excessUnder(*c, p)
		err = cmp.Or(err, policyErr)
		excess = slices.DeleteFunc(excess, func(what string) bool { return slices.Contains(ofRunner, what) })
		if len(excess) > 0 && !p.TrustForks {
			findings = append(findings, fmt.Sprintf("the policy %s gives a fork's pull request %s\n"+
				"Give forks a policy of their own before it, with \"match: {fork: true}\".", text.Quote(p.Name), strings.Join(excess, "; ")))
		}
	}
	return findings, err
}

// excessUnder lists what a fork's pod has under a policy, beyond what it has by default.
func excessUnder(c config.Config, p *policy.Policy) (excess []string, err error) {
	pod, err := podUnder(c, p, true)
	if err != nil {
		return nil, err
	}
	if account := pod.Spec.ServiceAccountName; account != "" && account != cmp.Or(c.Pod.ServiceAccount, "default") {
		excess = append(excess, fmt.Sprintf("the service account %q", account))
	}
	if automount := pod.Spec.AutomountServiceAccountToken; automount == nil || *automount || slices.ContainsFunc(pod.Spec.Volumes, projectsToken) {
		excess = append(excess, "a service-account token")
	}
	forbidden, err := aboveBaseline(pod)
	return append(excess, forbidden...), err
}

// podUnder is the most that an untrusted repository, or a fork of it, gets under a policy.
func podUnder(c config.Config, p *policy.Policy, fromFork bool) (*corev1.Pod, error) {
	c.Policies, c.Runner.Volumes = []*policy.Policy{p.Unconditional()}, nil // the volumes are judged by themselves
	in, err := sample{settings: c, pipeline: samplePipeline}.input()
	if err != nil {
		return nil, err
	}
	if fromFork {
		in.Build.Event, in.Build.Fork = drone.EventPullRequest, "visitor/doctor"
	}
	compiled, err := compiler.Compile(in)
	if err != nil {
		return nil, err
	}
	// The compiler has dropped the patch's containers for steps that the sample lacks. A pipeline can name its steps so.
	return p.PatchPod(compiled.Pod)
}

func projectsToken(v corev1.Volume) bool {
	return v.Projected != nil && slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool { return s.ServiceAccountToken != nil })
}

// aboveBaseline names what the baseline Pod Security level forbids, which is the known ways out of a container.
func aboveBaseline(pod *corev1.Pod) (found []string, err error) {
	evaluator, err := securitypolicy.NewEvaluator(securitypolicy.DefaultChecks(), nil)
	if err != nil {
		return nil, err
	}
	level := securityapi.LevelVersion{Level: securityapi.LevelBaseline, Version: securityapi.LatestVersion()}
	for _, result := range evaluator.EvaluatePod(level, &pod.ObjectMeta, &pod.Spec) {
		if !result.Allowed {
			found = append(found, "what the baseline Pod Security level forbids: "+result.ForbiddenReason)
		}
	}
	return found, nil
}
