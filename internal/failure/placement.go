package failure

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// SchedulerWords gives the scheduler's reason for not placing the pod, if it has one.
func (p Pod) SchedulerWords() string {
	mark := p.condition(corev1.PodScheduled)
	if p.Spec.NodeName != "" || mark.Status != corev1.ConditionFalse {
		return ""
	}
	// What follows says only that the scheduler's other plugins could not help.
	words := mark.Message
	for _, rest := range []string{" no new claims to deallocate", " preemption:"} {
		words, _, _ = strings.Cut(words, rest)
	}
	return strings.TrimRight(words, "., ")
}

// Wait says what a pod that has started no container waits for. Event is its
// latest warning or pull, where events may be read.
func (p Pod) Wait(event string) string {
	switch {
	case p.SchedulerWords() != "":
		return "waiting for a node: " + p.SchedulerWords()
	case p.Spec.NodeName == "":
		return "waiting for the scheduler"
	case len(p.Status.ContainerStatuses) == 0:
		return fmt.Sprintf("waiting for node %s to take the pod", p.Spec.NodeName)
	case event != "":
		return fmt.Sprintf("waiting on node %s: %s", p.Spec.NodeName, event)
	}
	wait := fmt.Sprintf("waiting on node %s for image %s", p.Spec.NodeName, strings.Join(p.images(), ", "))
	if volumes := p.outsideVolumes(); len(volumes) > 0 {
		wait += ", or for " + strings.Join(volumes, ", ")
	}
	return wait
}

func (p Pod) images() (images []string) {
	for _, container := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if !slices.Contains(images, container.Image) {
			images = append(images, container.Image)
		}
	}
	return images
}

// outsideVolumes lists the volumes that need an object which someone else makes.
func (p Pod) outsideVolumes() (volumes []string) {
	required := func(optional *bool) bool { return optional == nil || !*optional }
	for _, v := range p.Spec.Volumes {
		switch {
		case v.PersistentVolumeClaim != nil:
			volumes = append(volumes, fmt.Sprintf("volume %q (claim %q)", v.Name, v.PersistentVolumeClaim.ClaimName))
		case v.ConfigMap != nil && required(v.ConfigMap.Optional):
			volumes = append(volumes, fmt.Sprintf("volume %q (ConfigMap %q)", v.Name, v.ConfigMap.Name))
		case v.Secret != nil && required(v.Secret.Optional) && !strings.HasPrefix(v.Secret.SecretName, p.Name):
			volumes = append(volumes, fmt.Sprintf("volume %q (Secret %q)", v.Name, v.Secret.SecretName))
		}
	}
	return volumes
}

// Slow explains a pod that has started no container within limit.
func (p Pod) Slow(event string, limit time.Duration) *Failure {
	words := p.SchedulerWords()
	cause := sentence("the pod did not start within %s, %s", limit, p.Wait(event))
	volumeCure := fmt.Sprintf("Check that what it needs exists in namespace %s: %s.", p.Namespace, strings.Join(p.suspectVolumes(words+event), ", "))
	switch {
	case len(p.outsideVolumes()) == 0:
	case containsAny(words, "persistentvolumeclaim"), strings.Contains(event, "Volume"):
		return New(VolumeMissing, cause, volumeCure)
	case event == "" && len(p.Status.ContainerStatuses) > 0:
		return New(VolumeMissing, cause, volumeCure)
	}
	if p.Spec.NodeName == "" {
		return New(Unschedulable, sentence("no node took the pod within %s: %s", limit, strings.TrimPrefix(p.Wait(""), "waiting for a node: ")), p.schedulingCure(words))
	}
	return New(StartTimeout, cause, startTimeoutCure)
}

// suspectVolumes narrows the outside volumes to those whose object Kubernetes' words name.
func (p Pod) suspectVolumes(words string) []string {
	named := slices.DeleteFunc(p.outsideVolumes(), func(volume string) bool {
		object := strings.TrimSuffix(volume[strings.LastIndex(volume, " ")+1:], ")")
		return !strings.Contains(words, object)
	})
	if len(named) > 0 {
		return named
	}
	return p.outsideVolumes()
}

func (p Pod) schedulingCure(words string) string {
	scarce, cure := corev1.ResourceCPU, "Check node_selector, platform and tolerations."
	for _, name := range p.resourceNames() {
		if strings.Contains(words, "Insufficient "+string(name)) {
			scarce, cure = name, "Lower resources.requests."
			break
		}
	}
	return fmt.Sprintf("The pod asks for %s in total; most %s for %s. %s", p.total(), scarce, p.largest(scarce), cure)
}
