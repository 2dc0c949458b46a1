package engine

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/kube"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// podAPI is the API server, as far as it concerns one pod.
type podAPI struct {
	client          *kube.Client
	namespace, name string
}

func (a podAPI) pods() coreclient.PodInterface { return a.client.Core.Pods(a.namespace) }

func (a podAPI) lacks(permission kube.Permission) bool {
	return a.client.Permissions.Lacks(permission, a.namespace)
}

func (a podAPI) note(permission kube.Permission, err error) {
	a.client.Permissions.Note(permission, a.namespace, err)
}

// refusal explains why what was not made or changed. The pod needs so many Secrets at once.
func (a podAPI) refusal(err error, what string, secrets int) *failure.Failure {
	if answer, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return failure.Refusal(answer, what, a.namespace, secrets)
	}
	return failure.Unreachable(a.client.Config.Host, errors.New(kube.WithoutURL(err)))
}
