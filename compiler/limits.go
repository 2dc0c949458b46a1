package compiler

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

const (
	// maxObjectSize is the largest request that etcd takes by default.
	maxObjectSize = 1536 << 10
	// containerGrowth is what defaults and status add for each container.
	containerGrowth = 1200
)

// checkObjectSizes refuses what the API server would, now or once the pod has a status.
func checkObjectSizes(d *draft) error {
	for _, secret := range d.plan.Secrets {
		if err := checkSecretSize(d, secret.Object); err != nil {
			return err
		}
	}
	if size, largest := dataSize(d.pod.Annotations); size > plan.MaxAnnotations {
		return d.Pipeline.Place.Problem("metadata.annotations", "the pod's annotations have %s, and the limit is %s: shorten %q", kib(size), kib(plan.MaxAnnotations), largest)
	}
	room := maxObjectSize - validation.TotalAnnotationSizeLimitB - containerGrowth*len(d.pod.Spec.Containers)
	if size := d.pod.Size(); size > room {
		s, own := largestStep(d)
		return d.Pipeline.Place.Problem("steps",
			"the pod is too large for Kubernetes: it has %s, and with %d steps there is room for %s. The largest step is %q, with %s: "+
				"move variables that steps share to the pipeline's environment, or split the pipeline",
			kib(size), len(d.steps), kib(room), s.Name, kib(own))
	}
	return nil
}

func checkSecretSize(d *draft, secret *corev1.Secret) error {
	size, largest := dataSize(secret.Data)
	if size <= corev1.MaxSecretSize {
		return nil
	}
	what, cure := "secrets", "use fewer in one pipeline"
	switch secret.Name {
	case d.secretName("env"):
		what, cure = "shared variables", "keep long values in files"
	case d.secretName("scripts"):
		what, cure = "commands", "move long scripts to files in the repository"
	}
	return d.Pipeline.Place.Problem("", "the pipeline's %s have %s, and a Kubernetes Secret holds 1 MiB; the largest is %s, with %s: %s",
		what, kib(size), largest, kib(len(secret.Data[largest])), cure)
}

// dataSize returns the bytes of all entries, and the key of the largest.
func dataSize[T string | []byte](entries map[string]T) (size int, largest string) {
	maxLength := -1
	for key, value := range entries {
		size += len(key) + len(value)
		if len(value) > maxLength || (len(value) == maxLength && key < largest) {
			maxLength, largest = len(value), key
		}
	}
	return size, largest
}

func largestStep(d *draft) (largest *step, size int) {
	for _, s := range d.steps {
		if own := s.container.Size(); own > size {
			largest, size = s, own
		}
	}
	return largest, size
}

func kib(size int) string { return fmt.Sprintf("%d KiB", (size+1023)/1024) }
