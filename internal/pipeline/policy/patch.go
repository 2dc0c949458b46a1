package policy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// Patch has the patches of a policy and of its bases, the furthest base's first.
type Patch []PatchLayer

// PatchLayer is the patch that one policy has written.
type PatchLayer struct {
	// Place is that of the policy.
	Place yamldoc.Place
	// JSON is a strategic-merge patch of the whole pod.
	JSON []byte
}

// PlaceOf returns the place of the last layer that names a container, else that of the last layer.
func (p Patch) PlaceOf(container string) yamldoc.Place {
	for _, layer := range slices.Backward(p) {
		if bytes.Contains(layer.JSON, fmt.Appendf(nil, `"name":%q`, container)) {
			return layer.Place
		}
	}
	return p[len(p)-1].Place
}

func (p *Policy) decodePatch(n yamldoc.Node) {
	if !n.IsNull() {
		p.Patch = Patch{{p.Place, yamldoc.Patch[corev1.Pod](n)}}
	}
}

// tryPatch finds at start-up what would otherwise fail every build.
func (p *Policy) tryPatch(faults *yamldoc.Problems) {
	if p.Patch == nil {
		return
	}
	sample := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "drone-sample", Namespace: "drone-sample",
			Labels: map[string]string{"io.drone": "true"}, Annotations: map[string]string{"io.drone": "true"},
		},
		Spec: corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "drone-sample"}}},
	}
	if _, err := p.Patch[0].apply(sample); err != nil {
		faults.Add(p.Place.Problem("patch", "patch: %v", err))
	}
}

// PatchPod returns a copy of the pod with the policy's patch applied, or the
// pod itself if the policy has no patch. The pod's containers keep
// their places, and any that the patch adds come after them.
func (p *Policy) PatchPod(pod *corev1.Pod) (*corev1.Pod, error) {
	for _, layer := range p.Patch {
		var err error
		pod, err = layer.apply(pod)
		if err != nil {
			return nil, layer.Place.Problem("patch", "patch: %v", err)
		}
	}
	return pod, nil
}

func (l PatchLayer) apply(pod *corev1.Pod) (*corev1.Pod, error) {
	original, err := json.Marshal(pod)
	if err != nil {
		return nil, err
	}
	merged, err := strategicpatch.StrategicMergePatch(original, l.JSON, corev1.Pod{})
	if err != nil {
		return nil, fmt.Errorf("cannot be applied (%w); write it as for kubectl patch pod", err)
	}
	patched := new(corev1.Pod)
	if err := json.Unmarshal(merged, patched); err != nil {
		return nil, fmt.Errorf("does not give a pod (%w); write it as for kubectl patch pod", err)
	}
	if patched.Name != pod.Name || patched.Namespace != pod.Namespace || patched.Spec.RestartPolicy != pod.Spec.RestartPolicy {
		return nil, errors.New("changes the pod's name, namespace or restartPolicy, which the runner relies on; remove that, and use the policy's metadata.namespace")
	}
	return patched, restoreOrder(pod.Spec.Containers, patched.Spec.Containers)
}

// restoreOrder undoes the merge's habit of putting the patch's entries first.
func restoreOrder(original, patched []corev1.Container) error {
	places := make(map[string]int, len(original))
	for i, c := range original {
		places[c.Name] = i - len(original) // negative, so before those that are new
	}
	slices.SortStableFunc(patched, func(a, b corev1.Container) int { return cmp.Compare(places[a.Name], places[b.Name]) })
	for i, c := range original {
		if i >= len(patched) || patched[i].Name != c.Name {
			return errors.New("removes the container of a step; leave spec.containers in place")
		}
	}
	return nil
}
