package shell

import (
	"errors"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/exec"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/script"
)

func TestAStepThatCannotBeEnteredSaysWhy(t *testing.T) {
	exited := func(code int) error { return exec.CodeExitError{Err: errors.New("command terminated"), Code: code} }
	for _, c := range []struct {
		err  error
		want string
	}{
		{exited(script.ExitNotOpen), "opens once it has failed"},
		{exited(2), "Debug button"},
		{apierrors.NewUnauthorized(""), "log in"},
		{apierrors.NewBadRequest("container tset is not valid for pod drone-a"), "Kubernetes says: container tset is not valid"},
		{errors.New(`Internal error occurred: unable to upgrade connection: container not found ("test")`), "may have closed"},
		{errors.New("connection refused"), "cannot reach the cluster at https://k8s.example.test: connection refused"},
	} {
		got := explain(c.err, plan.Shell{Namespace: "ci", Pod: "drone-a", Container: "test"}, "https://k8s.example.test")
		if !strings.Contains(got.Error(), c.want) {
			t.Errorf("%v gives %q, want %q in it", c.err, got, c.want)
		}
	}
}
