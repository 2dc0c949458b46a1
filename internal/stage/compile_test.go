package stage

import (
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/compiler"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/record"
)

func TestAPodFromBeforeSizesWereRecordedIsNotTakenToHaveGuesses(t *testing.T) {
	pod := &record.PodName{Name: "drone-a"}
	for name, c := range map[string]struct {
		state record.State
		want  bool
	}{
		"a pod without sizes": {record.State{Pod: pod}, true},
		"a pod with sizes":    {record.State{Pod: pod, Sizes: &record.Sizes{Learn: sizing.Apply}}, false},
		"no pod yet":          {record.State{}, false},
	} {
		if got := asRecorded(compiler.Input{}, c.state).Unlearned; got != c.want {
			t.Errorf("%s: Unlearned is %t", name, got)
		}
	}
}
