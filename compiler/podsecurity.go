package compiler

import (
	"fmt"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	securityapi "k8s.io/pod-security-admission/api"
	securitypolicy "k8s.io/pod-security-admission/policy"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/trust"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

var podSecurity = sync.OnceValues(func() (securitypolicy.Evaluator, error) {
	return securitypolicy.NewEvaluator(securitypolicy.DefaultChecks(), nil)
})

// checkRestricted applies the API server's own checks of the restricted level.
// It tries the pod's parts one by one, so as to name the step that is at fault.
func checkRestricted(d *draft) error {
	if !d.restricted() {
		return nil
	}
	evaluator, err := podSecurity()
	if err != nil {
		return err
	}
	violations := func(containers, initContainers []corev1.Container) string {
		spec := d.pod.Spec
		spec.Containers, spec.InitContainers = containers, initContainers
		level := securityapi.LevelVersion{Level: securityapi.LevelRestricted, Version: securityapi.LatestVersion()}
		result := securitypolicy.AggregateCheckResults(evaluator.EvaluatePod(level, &d.pod.ObjectMeta, &spec))
		return result.ForbiddenDetail()
	}
	all := violations(d.pod.Spec.Containers, d.pod.Spec.InitContainers)
	if all == "" {
		return nil
	}
	if ofPod := violations(nil, nil); ofPod != "" {
		return podViolates(d.pod, ofPod)
	}
	for i, s := range d.steps {
		container := d.pod.Spec.Containers[i]
		if plan.IsPrivileged(container) {
			return s.errorf("image", "%s runs privileged here, which %s forbids: use an image that needs no privileges, or another runner", s.image.Repository, restrictedSetting)
		}
		if s.privileges == trust.Confined {
			return s.errorf("image", "%s needs capabilities, even in a user namespace, which %s forbids: use an image that needs none, or another runner", s.image.Repository, restrictedSetting)
		}
		if ofStep := violations([]corev1.Container{container}, nil); ofStep != "" {
			return s.errorf("", "%s forbids its container: %s; change that in the security context", restrictedSetting, ofStep)
		}
	}
	return podViolates(d.pod, all)
}

// podViolates adds each host volume's path to its name, which the runner made up.
func podViolates(pod *corev1.Pod, violations string) error {
	for _, v := range pod.Spec.Volumes {
		if v.HostPath != nil {
			violations = strings.Replace(violations, strconv.Quote(v.Name), fmt.Sprintf("%q, the host volume for %s,", v.Name, v.HostPath.Path), 1)
		}
	}
	return fmt.Errorf("%s forbids the pod: %s; remove that from the pipeline, the policy or the runner's settings", restrictedSetting, violations)
}
