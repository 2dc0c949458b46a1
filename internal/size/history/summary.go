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
	Builds int `json:"builds"`
	// Lessons are those of the zero Class.
	Lessons
	Others []ClassLessons `json:"other_builds"`
}

// ClassLessons are the lessons of one class.
type ClassLessons struct {
	Class Class `json:"class"`
	Lessons
}

// Lessons are the sizes that some builds have taught.
type Lessons struct {
	Disk  sizing.Learned `json:"disk"`
	Steps []Size         `json:"steps"`
	// Ceiling is what a pod was last cut down to. It holds until CeilingEnds.
	Ceiling     quantity.Amounts `json:"ceiling,omitzero"`
	CeilingEnds time.Time        `json:"ceiling_ends,omitzero"`
}

// Size is what has been learned of a step with one image.
type Size struct {
	Step  string `json:"step"`
	Image string `json:"image"`
	sizing.Learned
	// UsualMemory is what a repeatable step gets, if that is less for leaving out rare heavy runs.
	UsualMemory int64 `json:"usual_memory_bytes,omitempty"`
}

// Summary leaves out the totals and runs, so that thousands take little memory.
func (p *Pipeline) Summary() Summary {
	s := Summary{Key: p.Key, Updated: p.Updated, Lessons: Lessons{Steps: []Size{}}, Others: []ClassLessons{}}
	for _, d := range p.Days {
		s.Builds += d.Runs
	}
	for _, n := range p.classes {
		if n.class == (Class{}) {
			s.Lessons = n.lessons()
		} else {
			s.Others = append(s.Others, ClassLessons{Class: n.class, Lessons: n.lessons()})
		}
	}
	return s
}

func (n *needs) lessons() Lessons {
	l := Lessons{Disk: n.learnedDisk(), Steps: make([]Size, len(n.steps)), Ceiling: n.ceiling.Amounts}
	if l.Ceiling != (quantity.Amounts{}) {
		l.CeilingEnds = (n.ceiling.found + ceilingDays + 1).start()
	}
	for i := range n.steps {
		step := &n.steps[i]
		l.Steps[i] = Size{Step: step.id.Name, Image: step.id.Image, Learned: step.learned(false)}
		if usual := step.memoryNeed(true).Request; usual < l.Steps[i].Request.Memory {
			l.Steps[i].UsualMemory = usual
		}
	}
	return l
}

// countSteps counts a step that several classes have as one.
func (s Summary) countSteps() int {
	if len(s.Others) == 0 {
		return len(s.Steps)
	}
	steps := map[StepID]bool{}
	for _, class := range append([]ClassLessons{{Lessons: s.Lessons}}, s.Others...) {
		for _, size := range class.Steps {
			steps[StepID{Name: size.Step, Image: size.Image}] = true
		}
	}
	return len(steps)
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
			text.Escape(s.Repo), text.Label(s.Pipeline), text.Label(s.Platform), strconv.Itoa(s.countSteps()), strconv.Itoa(s.Builds), s.Updated.Format(minuteLayout),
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
	out := s.explain("  ")
	if s.countSteps() == 0 {
		out = "  No step's size is learned yet, as none has been measured.\n" + out
	}
	for _, other := range s.Others {
		if lessons := other.explain("    "); lessons != "" {
			out += fmt.Sprintf("  In builds of %s:\n%s", other.Class, lessons)
		}
	}
	return out
}

func (l Lessons) explain(indent string) (out string) {
	if len(l.Steps) > 0 {
		rows := [][]string{{"step", "image", "cpu", "memory", "from builds"}}
		for _, size := range l.Steps {
			memory := figure(quantity.Memory, size.Request.Memory, size.MemoryAtLeast)
			if size.UsualMemory > 0 {
				memory += ", or " + quantity.FormatBytes(size.UsualMemory) + " if it can run again"
			}
			rows = append(rows, []string{
				text.Label(size.Step), text.Label(size.Image), figure(quantity.CPU, size.Request.CPU, size.CPUAtLeast), memory, strconv.Itoa(size.Builds),
			})
		}
		out = text.Table(indent, rows)
	}
	if l.Disk.Builds > 0 {
		out += fmt.Sprintf("%sThe stage's disk is %s, %s.\n", indent, quantity.FormatBytes(l.Disk.Request.Storage), l.Disk)
	}
	var ceilings []string
	for _, r := range quantity.Resources() {
		if most := l.Ceiling.Get(r); most > 0 {
			ceilings = append(ceilings, r.Format(most)+" of "+r.Noun())
		}
	}
	if len(ceilings) > 0 {
		out += fmt.Sprintf("%sA larger pod fitted no node or quota, so until %s it is cut down to %s.\n", indent, l.CeilingEnds.Format(time.DateOnly), strings.Join(ceilings, ", "))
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
