package history

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// Summary is what has been learned of a pipeline, for people to read.
type Summary struct {
	Key
	Updated time.Time `json:"updated"`
	// Builds counts the stages in its totals, pull requests included.
	Builds int            `json:"builds"`
	Disk   sizing.Learned `json:"disk"`
	Steps  []Size         `json:"steps"`
}

// Summary leaves out the totals and runs, so that thousands take little memory.
func (p *Pipeline) Summary() Summary {
	s := Summary{Key: p.Key, Updated: p.Updated, Disk: p.Disk(), Steps: p.Sizes()}
	for _, d := range p.Days {
		s.Builds += d.Runs
	}
	return s
}

// Compare orders keys by repository, pipeline and platform.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Repo, other.Repo), cmp.Compare(k.Pipeline, other.Pipeline), cmp.Compare(k.Platform, other.Platform))
}

// Describe gives the key as text that cannot steer a terminal. The repository is not shortened, so that it can be copied.
func (k Key) Describe() string {
	return fmt.Sprintf("%s, pipeline %s on %s", text.Escape(k.Repo), text.Quote(k.Pipeline), text.Label(k.Platform))
}

const minuteLayout = "2006-01-02 15:04 UTC"

// List has a line for each pipeline.
func List(summaries []Summary) string {
	rows := [][]string{{"repository", "pipeline", "platform", "steps learned", "recent builds", "last build"}}
	for _, s := range summaries {
		rows = append(rows, []string{
			text.Escape(s.Repo), text.Label(s.Pipeline), text.Label(s.Platform), strconv.Itoa(len(s.Steps)), strconv.Itoa(s.Builds), s.Updated.Format(minuteLayout),
		})
	}
	return text.Table("", rows)
}

// Explain has a table of sizes for each pipeline.
func Explain(summaries []Summary) string {
	parts := make([]string, len(summaries))
	for i, s := range summaries {
		parts[i] = fmt.Sprintf("%s, last built %s\n%s", s.Describe(), s.Updated.Format(minuteLayout), s.sizes())
	}
	return strings.Join(parts, "\n")
}

func (s Summary) sizes() string {
	out := "  No step's size is learned yet. Pull requests do not teach, and nor does a step that is not measured.\n"
	if len(s.Steps) > 0 {
		rows := [][]string{{"step", "image", "cpu", "memory", "from builds"}}
		for _, size := range s.Steps {
			rows = append(rows, []string{
				text.Label(size.Step), text.Label(size.Image),
				figure(quantity.CPU, size.Request.CPU, size.CPUAtLeast), figure(quantity.Memory, size.Request.Memory, size.MemoryAtLeast), strconv.Itoa(size.Builds),
			})
		}
		out = text.Table("  ", rows)
	}
	if s.Disk.Builds > 0 {
		out += fmt.Sprintf("  The stage's disk is %s, %s.\n", quantity.FormatBytes(s.Disk.Request.Storage), s.Disk)
	}
	return out
}

func figure(r quantity.Resource, n int64, atLeast bool) string {
	switch {
	case n == 0:
		return "-"
	case atLeast:
		return r.Format(n) + " or more"
	}
	return r.Format(n)
}
