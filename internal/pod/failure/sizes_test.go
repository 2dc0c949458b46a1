package failure

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// These are the messages of a pod whose sizes are known.

var byPolicy = sizing.Origins{
	CPU: sizing.Origin{Kind: sizing.OfPolicy, Name: "small"}, Memory: sizing.Origin{Kind: sizing.OfPolicy, Name: "small"},
	Storage: sizing.Origin{Kind: sizing.OfPolicy, Name: "small"},
}

func policyLimit(limit quantity.Amounts) mark {
	return sizedAs(func(in *sizing.Input, _ *sizing.Step) { in.Limit, in.From.Limit = limit, byPolicy })
}

func inRange(item corev1.LimitRangeItem) mark {
	return sizedAs(func(in *sizing.Input, test *sizing.Step) {
		*test = sizing.Step{Name: test.Name}
		in.LimitRanges = []corev1.LimitRange{{ObjectMeta: metav1.ObjectMeta{Name: "box"}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{item}}}}
	})
}

var (
	silent  = sizedAs(func(_ *sizing.Input, test *sizing.Step) { *test = sizing.Step{Name: test.Name} })
	learned = sizedAs(func(in *sizing.Input, test *sizing.Step) {
		in.Learn, *test = sizing.Apply, sizing.Step{Name: test.Name, Learned: sizing.Learned{Request: quantity.Amounts{Memory: 300 * mib}, Builds: 4}}
	})
	noYAML = words("resources: {")
)

func memoryMessages() map[string]message {
	killed := func(has, lacks []string, marks ...mark) message {
		return message{podWith(marks...).OutOfMemory(testStep), OutOfMemory, "ran out of memory", has, lacks}
	}
	return map[string]message{
		"its own limit": killed(words(`step "Unit tests" was killed: it ran out of memory at its limit of 256MiB, which the step itself sets.
It needs more than that. To try 512MiB, replace the resources of "Unit tests" with:
  resources: {requests: {cpu: 2000, memory: 384MiB, ephemeral-storage: 5MiB}, limits: {memory: 512MiB, ephemeral-storage: 10MiB}}`), words("operator"), asWritten),
		"a policy's limit": killed(words(`200MiB, which the policy "small" sets`, "Ask the runner's operator for a limit of 400MiB"), noYAML,
			policyLimit(quantity.Amounts{Memory: 200 * mib})),
		"its own limit, at a policy's": killed(words("which the step itself sets", `No more is allowed by the policy "small"`), noYAML,
			policyLimit(quantity.Amounts{Memory: 256 * mib})),
		"its own limit, just below a policy's": killed(words(`300MiB, the most that the policy "small" allows`, "limits: {memory: 300MiB"), words("512"),
			policyLimit(quantity.Amounts{Memory: 300 * mib})),
		"a variable's limit": killed(words("which the runner's DRONE_RESOURCE_LIMIT_MEMORY sets", "operator"), noYAML,
			sizedAs(func(in *sizing.Input, _ *sizing.Step) { in.Limit.Memory = 200 * mib })),
		"a maximum request": killed(words("memory: 300MiB, ephemeral-storage: 5MiB}, limits: {memory: 512MiB"), nil,
			sizedAs(func(in *sizing.Input, _ *sizing.Step) { in.Maximum.Memory = 300 * mib })),
		"a LimitRange's default limit": killed(words(`which the LimitRange "box" sets`, "add to", "limits: {memory: 256MiB}"), nil,
			inRange(corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Default: amounts("memory=128Mi")})),
		"a LimitRange's highest limit": killed(words(`which the LimitRange "box" sets`, "operator for a limit of 256MiB"), noYAML,
			inRange(corev1.LimitRangeItem{Type: corev1.LimitTypeContainer, Max: amounts("memory=128Mi")})),
		"a limit that admission added": killed(words("a LimitRange or a webhook", "if the cluster allows it", "limits: {memory: 128MiB}"), nil,
			silent, func(p *Pod) { p.Spec.Containers[1].Resources.Limits = amounts("memory=64Mi") }),
		"a limit beside a learned request": killed(words("  resources: {limits: {memory: 512MiB}}"), nil, sizedAs(func(in *sizing.Input, test *sizing.Step) {
			in.Learn, *test = sizing.Apply, sizing.Step{Name: test.Name, Limit: quantity.Amounts{Memory: 256 * mib}}
		})),
		"a node's memory":              killed(words("6MiB from the runner's DRONE_RESOURCE_MIN_REQUEST_MEMORY", "  resources: {requests: {memory: 240MiB}}"), nil, silent),
		"a node's memory, and learned": killed(words("300MiB from the history", "is learned"), noYAML, learned),
		"a service's process": {
			podWith(asWritten).LostProcess(plan.Step{Name: testStep.Name, Container: testStep.Container, Detached: true}), OutOfMemory, "lost a process",
			words(`service "Unit tests"`, "limit of 256MiB, which the service itself sets", "limits: {memory: 512MiB"), nil,
		},
	}
}

func evictionMessages() map[string]message {
	const ownDisk = `Container unit-tests exceeded its local ephemeral storage limit "10Mi". `
	evicted := func(kubelet string, sized mark, has, lacks []string) message {
		return message{podWith(sized, failedWith("Evicted", kubelet)).Classify(), Evicted, "the pod was evicted", has, lacks}
	}
	roomy := sizedAs(func(_ *sizing.Input, test *sizing.Step) { test.Limit.Memory = 1024 * mib })
	return map[string]message{
		"its own disk limit":    evicted(ownDisk, asWritten, words(`step "Unit tests"`, "the step itself sets", "ephemeral-storage: 20MiB}}"), nil),
		"a policy's disk limit": evicted(ownDisk, policyLimit(quantity.Amounts{Storage: 8 * mib}), words(`the policy "small" sets`, "operator for a limit of 16MiB"), noYAML),
		"the sum of disk limits": evicted("Pod ephemeral local storage usage exceeds the total limit of containers 15Mi. ",
			sizedAs(func(in *sizing.Input, _ *sizing.Step) { in.Steps[0].Limit.Storage = 5 * mib }),
			words(`step "Unit tests"`, "the step itself sets", "ephemeral-storage: 25MiB}}"), nil),
		"a written request": evicted(lowOnMemory, roomy, words(`"Unit tests" used 888MiB, with a request of 250MiB from the step itself`, "limits: {memory: 1333MiB"), nil),
		"a limit that admission added, below the cure": evicted(lowOnMemory, func(p *Pod) {
			silent(p)
			p.Spec.Containers[1].Resources.Limits = amounts("memory=1000Mi")
		}, words("resources: {requests: {memory: 1333MiB}, limits: {memory: 1333MiB}}"), nil),
		"a learned request":    evicted(lowOnMemory, learned, words("from the history", "is learned"), noYAML),
		"no step's fault":      evicted("The node was low on resource: memory. ", asWritten, words("no step is known", "Restart"), noYAML),
		"no request for disk":  evicted(lowOnDisk, silent, words("no disk", `step "Unit tests" has no request set`, "  resources: {requests: {ephemeral-storage: 768MiB}}"), nil),
		"a learned disk":       evicted(lowOnDisk, learned, words("is learned"), noYAML),
		"the maximum, reached": evicted(lowOnMemory, sizedAs(func(in *sizing.Input, _ *sizing.Step) { in.Maximum.Memory, in.From.Maximum = 250*mib, byPolicy }), words(`allowed by the policy "small"`), noYAML),
	}
}

func quotaMessages() map[string]message {
	const cpu = "exceeded quota: q, requested: requests.cpu=2100m, used: requests.cpu=0, limited: requests.cpu=150m"
	refused := func(quota string, sized mark) *Failure { return refusal(quota).WithSizes(podWith(sized).Sizes) }
	inARow := func(from sizing.Origin) mark {
		return sizedAs(func(in *sizing.Input, _ *sizing.Step) {
			in.Reserve, in.ReserveFrom, in.Steps[0].Request.CPU = sizing.Sum, from, 1000
		})
	}
	return map[string]message{
		"a sum that the pipeline can change": {refused(cpu, inARow(sizing.Origin{})), Quota, "can never fit", words("With resources: {reserve: peak}", "cpu 2000m"), nil},
		"a policy's sum":                     {refused(cpu, inARow(byPolicy.CPU)), Quota, "can never fit", words(`operator set reserve: peak in the policy "small"`), noYAML},
		"a count of pods": {
			refused("exceeded quota: q, requested: pods=1, used: pods=0, limited: pods=0", inARow(sizing.Origin{})), Quota, "can never fit", words("larger quota"), words("peak"),
		},
		"a request that an eviction raised": {
			refused("exceeded quota: q, requested: requests.memory=1Gi, used: requests.memory=0, limited: requests.memory=100Mi", sizedAs(func(in *sizing.Input, test *sizing.Step) {
				*test, in.TooSmall.Steps = sizing.Step{Name: test.Name}, map[string]int64{test.Name: 600 * mib}
			})), Quota, "can never fit", words(`The largest step is "Unit tests"`), words("from ."),
		},
		"a step's request": {refused(cpu, asWritten), Quota, "can never fit", words(`"Unit tests", with 2000m from the step itself`, "Lower resources.requests"), nil},
		"the minimum": {
			refused(cpu, silent), Quota, "can never fit", words("100m from the runner's DRONE_RESOURCE_MIN_REQUEST_CPU", "operator to lower that"), words("Lower resources"),
		},
		"a policy's limits": {
			refused("exceeded quota: q, requested: limits.memory=400Mi, used: limits.memory=0, limited: limits.memory=300Mi", policyLimit(quantity.Amounts{Memory: 200 * mib})),
			Quota, "can never fit", words(`200MiB from the policy "small"`, "lower resources.limits"), words("peak"),
		},
		"a wait for a step's request": {refused(fullQuota, asWritten), Quota, "is full", words(`"Unit tests", with 2000m from the step itself`), nil},
	}
}
