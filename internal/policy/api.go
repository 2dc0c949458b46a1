package policy

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
)

var errPending = errors.New("policy: the parser is not built yet")

// Parse reads a policy file. The name is used in messages.
func Parse(name string, text []byte) ([]*Policy, error) { return nil, errPending }

// PatchPod returns a copy of the pod with the policy's patch applied, or the
// pod itself if the policy is nil or has no patch.
func (p *Policy) PatchPod(pod *corev1.Pod) (*corev1.Pod, error) { return pod, errPending }
