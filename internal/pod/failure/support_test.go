package failure

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

var (
	cloneStep = plan.Step{Name: "clone", Container: "clone", Image: "drone/git", Clone: true}
	testStep  = plan.Step{Name: "Unit tests", Container: "unit-tests", Image: "golang:1", Token: "token"}
)

// A mark is something that Kubernetes shows on a pod.
type mark func(*Pod)

// podWith gives a running pod of two steps, of which the second has limits.
func podWith(marks ...mark) Pod {
	pod := Pod{Steps: []plan.Step{cloneStep, testStep}, Pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "drone-abc", Namespace: "ci"},
		Spec: corev1.PodSpec{NodeName: "node7", Containers: []corev1.Container{
			{Name: "clone", Image: "drone/git", Resources: corev1.ResourceRequirements{Requests: amounts("cpu=100m memory=6Mi")}},
			{Name: "unit-tests", Image: "golang:1", Resources: corev1.ResourceRequirements{
				Requests: amounts("cpu=2 memory=250Mi ephemeral-storage=5Mi"), Limits: amounts("memory=256Mi ephemeral-storage=10Mi"),
			}},
		}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}}
	for _, apply := range marks {
		apply(&pod)
	}
	return pod
}

const mib = quantity.MiB

// sizedAs sizes the pod as the compiler would. Unless change says otherwise, the steps write the figures that podWith gives.
func sizedAs(change func(in *sizing.Input, test *sizing.Step)) mark {
	return func(p *Pod) {
		in := sizing.Input{Minimum: quantity.Amounts{CPU: 100, Memory: 6 * mib}, Steps: []sizing.Step{{Name: "clone", Clone: true}, {
			Name: testStep.Name, After: []int{0},
			Request: quantity.Amounts{CPU: 2000, Memory: 250 * mib, Storage: 5 * mib}, Limit: quantity.Amounts{Memory: 256 * mib, Storage: 10 * mib},
		}}}
		change(&in, &in.Steps[1])
		sizes, err := sizing.Size(in)
		if err != nil {
			panic(err)
		}
		p.Sizes = sizes
		for i, step := range sizes.Steps {
			p.Spec.Containers[i].Resources = step.Requirements()
		}
	}
}

var asWritten = sizedAs(func(*sizing.Input, *sizing.Step) {})

func amounts(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for _, pair := range strings.Fields(text) {
		name, value, _ := strings.Cut(pair, "=")
		list[corev1.ResourceName(name)] = resource.MustParse(value)
	}
	return list
}

func failedWith(reason, message string) mark {
	return func(p *Pod) { p.Status.Phase, p.Status.Reason, p.Status.Message = corev1.PodFailed, reason, message }
}

func withCondition(kind corev1.PodConditionType, status corev1.ConditionStatus, reason, message string) mark {
	return func(p *Pod) {
		p.Status.Conditions = append(p.Status.Conditions, corev1.PodCondition{Type: kind, Status: status, Reason: reason, Message: message})
	}
}

func disruptedBy(reason, message string) mark {
	return withCondition(corev1.DisruptionTarget, corev1.ConditionTrue, reason, message)
}

func unschedulable(message string) mark {
	return func(p *Pod) {
		unassigned(p)
		withCondition(corev1.PodScheduled, corev1.ConditionFalse, corev1.PodReasonUnschedulable, message)(p)
	}
}

func unassigned(p *Pod) { p.Spec.NodeName, p.Status.Phase = "", corev1.PodPending }
func succeeded(p *Pod)  { p.Status.Phase = corev1.PodSucceeded }
func deleting(p *Pod)   { p.DeletionTimestamp = &metav1.Time{} }
func gone(p *Pod)       { p.Gone = true }

func creating(p *Pod) {
	p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "clone", State: corev1.ContainerState{Waiting: waitingFor("ContainerCreating", "")}}}
}

func exit(code int32, reason, message string) *corev1.ContainerStateTerminated {
	return &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, Message: message}
}

func waitingFor(reason, message string) *corev1.ContainerStateWaiting {
	return &corev1.ContainerStateWaiting{Reason: reason, Message: message}
}

func containerEnded(name string, end *corev1.ContainerStateTerminated) mark {
	return func(p *Pod) {
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, corev1.ContainerStatus{Name: name, State: corev1.ContainerState{Terminated: end}})
	}
}

func initContainerFailed(restart *corev1.ContainerRestartPolicy) mark {
	return func(p *Pod) {
		p.Status.Phase = corev1.PodFailed
		p.Spec.InitContainers = []corev1.Container{{Name: "mesh", RestartPolicy: restart}}
		p.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: "mesh", State: corev1.ContainerState{Terminated: exit(3, "Error", "")}}}
	}
}

func withVolume(name string, source corev1.VolumeSource) mark {
	return func(p *Pod) { p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source}) }
}

var (
	tempVolume      = withVolume("volume-cache", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{SizeLimit: new(resource.MustParse("10Mi"))}})
	claimVolume     = withVolume("volume-data", corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "disk"}})
	secretVolume    = withVolume("volume-keys", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "signing"}})
	ownSecretVolume = withVolume("scripts", corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "drone-abc-scripts"}})
	workspaceClaim  = withVolume("workspace", corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{}})
	configVolume    = withVolume("volume-conf", corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
		LocalObjectReference: corev1.LocalObjectReference{Name: "settings"},
	}})
)

func expectReason(t *testing.T, what string, got *Failure, want Reason) {
	t.Helper()
	if got == nil {
		got = &Failure{Reason: None}
	}
	if got.Reason != want {
		t.Errorf("%s: got %s (%v), want %s", what, got.Reason, got, want)
	}
}
