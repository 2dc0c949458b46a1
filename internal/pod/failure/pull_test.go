package failure

import (
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

func TestAnImageThatANodeHidesFromAPodWithoutItsCredentialsNamesThem(t *testing.T) {
	fault := Pull(plan.Step{Name: "test", Image: "acme/tool:1"}, `Container image "acme/tool:1" is not present with pull policy of Never`)
	if !strings.Contains(fault.Cure, "image_pull_secrets") {
		t.Errorf("the cure is %q", fault.Cure)
	}
}
