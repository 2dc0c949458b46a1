package lease

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

func TestAPodThatLingersFromAnEarlierAttemptDoesNotSpeakForItsStage(t *testing.T) {
	second := record.State{Pod: &record.PodName{Name: "second"}, Rerun: record.Rerun{Max: 2, ForbiddenBy: "deploy", Earlier: make([]record.Loss, 1)}}
	first := record.State{Rerun: record.Rerun{Max: 2}}
	latest := Traces{
		{Store: Object, Name: "lease", State: second.Pack()},
		{Store: Pod, Name: "first", Lease: record.Lease{Object: "lease"}, State: first.Pack()},
	}.Latest()
	if latest.Pod != nil || latest.State.Rerun.ForbiddenBy != "deploy" {
		t.Errorf("the successor finds the pod %+v, and %+v", latest.Pod, latest.State.Rerun)
	}
}
