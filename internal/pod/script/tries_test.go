package script

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

func TestTheTimesAreOfTheLastTryAndTheSizesOfAll(t *testing.T) {
	lines := strings.ReplaceAll(`@used start_uptime=0 start_cpu_us=0 uptime=600 cpu_us=1000000 peak=9000 held=300 spare=8700
@tried number=1 code=124 timed_out=1 decision=retry
@tried number=1 code=1 timed_out=0 decision=retry
@tried number=3 code=1 timed_out=0 decision=retry
@tried number=2 code=0 timed_out=0 decision=end
@ended code=0 start_uptime=605 start_cpu_us=1000000 uptime=615 cpu_us=21000000 peak=9000 held=200 spare=10 read=0 written=0
`, "@", string(markOf("tok")))
	var out bytes.Buffer
	var tries []Try
	var used usage.Sample
	scanner := NewScanner(&out, "tok", 2, Handlers{Closed: func(c Closing) { used = *c.Used }, Tried: func(try Try) { tries = append(tries, try) }})
	if _, err := scanner.Write([]byte(lines)); err != nil || out.Len() > 0 || !slices.Equal(tries, []Try{{1, 124, true, Retry}, {2, 0, false, "end"}}) {
		t.Errorf("passed on %q, %v, and told of %v", out.String(), err, tries)
	}
	if used.CPU != 2*used.Elapsed || used.Elapsed <= 0 || used.Memory != 300 || used.Earlier != (usage.Spent{Elapsed: 10 * time.Minute, CPU: time.Second}) {
		t.Errorf("the step used %+v", used)
	}
}
