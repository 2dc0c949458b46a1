package failure

import (
	"errors"
	"strings"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

func TestARefusalOfTheLimitThatStandsForNoneSaysToLimitAllSteps(t *testing.T) {
	limited := sizing.Step{Name: "limited", Limit: quantity.Amounts{Storage: quantity.GiB}}
	for _, refusal := range []string{
		"maximum ephemeral-storage usage per Container is 10Gi, but limit is 1Pi",
		"exceeded quota: disk, requested: limits.ephemeral-storage=1048577Gi, used: limits.ephemeral-storage=0, limited: limits.ephemeral-storage=100Gi",
	} {
		for other, want := range map[*sizing.Step]bool{{Name: "free"}: true, &limited: false} {
			sizes, err := sizing.Size(sizing.Input{Steps: []sizing.Step{limited, *other}})
			if err != nil {
				t.Fatal(err)
			}
			if cure := Refusal(errors.New(refusal), "the pod", "ci", 1).WithSizes(sizes).Cure; strings.Contains(cure, "every step and service") != want {
				t.Errorf("beside the step %s, %q has the cure %q", other.Name, refusal, cure)
			}
		}
	}
}
