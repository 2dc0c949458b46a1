package script

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

func describe(s usage.Sample) string {
	return fmt.Sprintf("elapsed %v, CPU %v, throttled %v, waited %v, memory %d, peak %d, cache %d, workspace %d, kills %d, earlier tries %v and %v",
		s.Elapsed, s.CPU, s.Throttled, s.Waited, s.Memory, s.PeakMemory, s.Cache, s.Workspace, s.Kills, s.Earlier.Elapsed, s.Earlier.CPU)
}

// transcript gives what a Scanner passes on of a log, with all that it tells in angle brackets.
func transcript(log, token string) string {
	var out strings.Builder
	scanner := NewScanner(&out, token, 3, Handlers{
		Begun: func(whole bool) { fmt.Fprintf(&out, "<begun: whole %t>\n", whole) },
		Used:  func(s usage.Sample) { fmt.Fprintf(&out, "<used: %s>\n", describe(s)) },
		Tried: func(try Try) { fmt.Fprintf(&out, "<tried: %v>\n", try) },
		Error: func(text string) { fmt.Fprintf(&out, "<error: %s>\n", text) },
		Closed: func(c Closing) {
			fmt.Fprintf(&out, "<closed: code %d, stopped %t, cache {%.0f %.0f %.0f %.0f}>\n", c.ExitCode, c.Stopped, c.Cache.Bytes, c.Cache.FreeBytes, c.Cache.Files, c.Cache.FreeFiles)
			if c.Used != nil {
				fmt.Fprintf(&out, "<in all: %s>\n", describe(*c.Used))
			}
		},
	})
	_, _ = scanner.Write([]byte(log))
	return out.String()
}

// Each sample is the output of a release's launcher over the cgroup files of these tests, and what 0.4.0 read in it.
func TestTheLinesOfEarlierReleasesMeanWhatTheyDid(t *testing.T) {
	for _, release := range []string{"0.3.0", "0.4.0"} {
		for _, name := range []string{"cached", "retried", "stopped", "killed"} {
			sample, err := os.ReadFile(filepath.Join("testdata", release, name+".txt"))
			if err != nil {
				t.Fatal(err)
			}
			log, want, _ := strings.Cut(string(sample), "-- read as --\n")
			if diff := cmp.Diff(want, transcript(log, "0123456789abcdef")); diff != "" {
				t.Errorf("%s of %s (-want +got):\n%s", name, release, diff)
			}
		}
	}
}
