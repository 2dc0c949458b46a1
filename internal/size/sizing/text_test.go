package sizing

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

func showcase() Input {
	return Input{Minimum: amounts(100, 200), Limit: amounts(0, 2048), Steps: []Step{
		{Name: "clone"},
		{Name: "db", Request: amounts(50, 250), Detached: true, After: []int{0}},
		{Name: "train", Request: amounts(1500, 3072), After: []int{1}, Extended: map[corev1.ResourceName]int64{"nvidia.com/gpu": 1}},
	}}
}

func TestTheSummaryHasARowForEachStep(t *testing.T) {
	same(t, mustSize(t, showcase()).Summary(), `Reserved for this stage (request / limit):
  STEP   CPU    MEMORY         OTHER             RULE
  clone  100m   200MiB / 2GiB                    no request set
  db     100m   250MiB / 2GiB                    raised to the minimum (cpu), own request (memory)
  train  1500m  2GiB / 2GiB    nvidia.com/gpu=1  own request (cpu), lowered to the limit (memory)
  (pod)  1700m  2498MiB        nvidia.com/gpu=1  the sum; the peak is 1611m, 2313MiB
`)
}

func TestTheSummaryIsOneLineWhereEachStepGetsWhatItWrites(t *testing.T) {
	in := showcase()
	in.Limit = amounts(0, 4096)
	same(t, mustSize(t, in).Summary(), "Reserved for this stage: 1700m of CPU, 3522MiB of memory, nvidia.com/gpu=1.\n")
	in.Reserve = Peak
	mentions(t, mustSize(t, in).Summary(), "gpu=1 (the peak; the sum is 1700m, 3522MiB).\n")
}

func TestTheSummaryShowsALearnedDiskOnlyWhereItMatters(t *testing.T) {
	for disk, want := range map[int64]bool{1: false, 900: true} {
		in := Input{Steps: make([]Step, 1), Learn: Show, Disk: Learned{Request: quantity.Amounts{Storage: disk * quantity.MiB}, Builds: 12}}
		same(t, strings.Contains(mustSize(t, in).Summary(), "of disk (learned from 12 builds)"), want)
	}
}

func TestExplainGivesEachFigureItsRule(t *testing.T) {
	same(t, mustSize(t, showcase()).Explain(), `STEP   RESOURCE        REQUEST  RULE                                   LIMIT  RULE
clone  cpu             100m     no request set                         -
       memory          200MiB   no request set                         2GiB   runner limit
db     cpu             100m     raised to the minimum (asked for 50m)  -
       memory          250MiB   own request                            2GiB   runner limit
train  cpu             1500m    own request                            -
       memory          2GiB     lowered to the limit (asked for 3GiB)  2GiB   runner limit
       nvidia.com/gpu  1        own request                            1      equal to the request

POD             RESERVES  SUM      PEAK     STEPS AT THE PEAK
cpu             1700m     1700m    1611m    "db", "train"
memory          2498MiB   2498MiB  2313MiB  "db", "train"
nvidia.com/gpu  1         1        1        (always the sum)

Reserve is auto: the pod reserves the sum, and the peak if the sum finds no room.

Warning: step "train": its memory request of 3GiB was lowered to 2GiB, the limit that the runner's DRONE_RESOURCE_LIMIT_MEMORY sets. Ask for less, or ask the runner's operator to raise it.
`)
}

func TestTheSummaryOfManyOddStepsIsShortAndPlain(t *testing.T) {
	in := Input{Steps: make([]Step, 500), Minimum: amounts(1, 4), Total: amounts(5000, 0)}
	for i := range in.Steps {
		in.Steps[i].Name = fmt.Sprintf("\x1b[31m🚀\n%s%d", strings.Repeat("x", 500), i)
	}
	in.Steps[321].Default = amounts(8000, 0)
	result := mustSize(t, in)
	summary := result.Summary()
	if strings.Count(summary, "\n") > 16 || len(summary) > 2000 || strings.Contains(summary+result.Explain(), "\x1b") {
		t.Errorf("too long, or not plain:\n%s", summary)
	}
	mentions(t, summary, "x321  8000m", "(489 more)", "489m", "8499m")
}

func TestTheJSONFormHasEveryKeyAndNoNull(t *testing.T) {
	got, err := json.Marshal(mustSize(t, Input{Steps: []Step{{Name: "a", Request: amounts(5, 0)}}}))
	same(t, err, nil)
	const five = `{"cpu_millicores":5,"memory_bytes":0,"ephemeral_storage_bytes":0}`
	const nothing = `{"request":{"cpu_millicores":0,"memory_bytes":0,"ephemeral_storage_bytes":0},"builds":0}`
	same(t, string(got), `{"reserve":"auto","steps":[{"name":"a","request":`+five+
		`,"request_rules":{"cpu":"own request","memory":"","ephemeral_storage":""},`+
		`"limit":{"cpu_millicores":0,"memory_bytes":0,"ephemeral_storage_bytes":0},`+
		`"limit_rules":{"cpu":"","memory":"","ephemeral_storage":""},"extended":{},"warnings":[],"learned":`+nothing+
		`,"reserved":`+five+`,"reserved_rules":{"cpu":"own request","memory":"","ephemeral_storage":""}}],`+
		`"total":`+five+`,"sum":`+five+`,"peak":`+five+
		`,"peak_steps":{"cpu":["a"],"memory":[]},"extended":{},"limit_ranges":[],"warnings":[],"learn":"off","learned_disk":`+nothing+`,"if_applied":`+five+
		`,"ceiling":{"cpu_millicores":0,"memory_bytes":0,"ephemeral_storage_bytes":0}}`)
}

func TestNoStepsReserveNothing(t *testing.T) {
	result := mustSize(t, Input{Total: amounts(100, 100), LimitRanges: ranges(t, "type: Pod, min: {cpu: 1}")})
	same(t, result.Total, amounts(0, 0))
	same(t, result.Summary(), "")
	mentions(t, result.Explain(), "No step would run")
}
