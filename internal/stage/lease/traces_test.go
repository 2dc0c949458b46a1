package lease

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

func TestAPodThatLingersFromAnEarlierAttemptDoesNotSpeakForItsStage(t *testing.T) {
	second := record.State{Pod: &record.PodName{Name: "second"}, Rerun: record.Rerun{Max: 2, ForbiddenBy: "deploy", Earlier: make([]record.Loss, 1)}}
	first := record.State{Rerun: record.Rerun{Max: 2}}
	claim := Traces{
		{Store: Object, Name: "lease", State: second.Pack()},
		{Store: Pod, Name: "first", Lease: record.Lease{Object: "lease"}, State: first.Pack()},
	}.Claim()
	if claim.Pod != nil || claim.State.Rerun.ForbiddenBy != "deploy" {
		t.Errorf("the claim has the pod %+v, and %+v", claim.Pod, claim.State.Rerun)
	}
}
