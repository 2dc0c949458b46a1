package summary

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"time"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/failure"
)

// Outcome sorts the stages that have ended. A List keeps so many of each, so that no run of passes pushes a failure out,
// nor a run of failed tests a kill, nor a fork any of those.
type Outcome uint8

// The outcomes. Their numbers are stored.
const (
	// Passed includes a stage that was cancelled.
	Passed Outcome = iota
	// CommandFailed has only an exit code for its cause.
	CommandFailed
	// Failed is every other failure.
	Failed
	ForkPassed
	ForkFailed
	outcomes
)

var kept = [outcomes]int{Passed: 20, CommandFailed: 10, Failed: 10, ForkPassed: 10, ForkFailed: 10}

// IsFailure reports whether such a stage has neither passed nor been cancelled.
func (o Outcome) IsFailure() bool { return o != Passed && o != ForkPassed }

const (
	maxAge = 31 * 24 * time.Hour
	// maxText bounds the time and the memory that it takes to read a List.
	maxText = 512 << 10
)

// Outcome is that of a stage that has ended.
func (s Stage) Outcome() Outcome {
	reason := failure.Reason(s.Reason)
	switch passed := s.Status == drone.StatusPassing || reason.IsServersOrder(); {
	case s.FromFork && passed:
		return ForkPassed
	case s.FromFork:
		return ForkFailed
	case passed:
		return Passed
	case reason == failure.StepFailed:
		return CommandFailed
	}
	return Failed
}

// Mark is what it takes to choose among the stages of all pipelines without reading any.
type Mark struct {
	ID int64
	// Ended is in Unix seconds.
	Ended   uint32
	Outcome Outcome
}

// Mark is that of a stage that has ended.
func (s Stage) Mark() Mark { return Mark{s.ID, uint32(s.Ended.Unix()), s.Outcome()} }

// Compare puts the stage that ended last first.
func (m Mark) Compare(other Mark) int {
	return cmp.Or(cmp.Compare(other.Ended, m.Ended), cmp.Compare(other.ID, m.ID))
}

// LatestFirst orders stages that have ended.
func LatestFirst(a, b Stage) int { return a.Mark().Compare(b.Mark()) }

// List is the latest stages of a pipeline, as they are stored: a byte with their number, their Marks, and a
// gzipped line of JSON for each, the oldest first. A damaged List counts as empty. No method changes one.
type List []byte

// item is a stage of a List. It stays JSON, which is most often only passed on.
type item struct {
	Mark
	line []byte
}

func (l List) split() (marks []Mark, compressed []byte) {
	if len(l) == 0 {
		return nil, nil
	}
	marks = make([]Mark, l[0])
	length, err := binary.Decode(l[1:], binary.BigEndian, marks)
	if err != nil || slices.ContainsFunc(marks, func(m Mark) bool { return m.Outcome >= outcomes }) {
		return nil, nil
	}
	return marks, l[1+length:]
}

// Marks is cheap, and does not show all damage.
func (l List) Marks() []Mark {
	marks, _ := l.split()
	return marks
}

func (l List) items() (items []item) {
	marks, compressed := l.split()
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil
	}
	text, err := io.ReadAll(io.LimitReader(reader, maxText+1))
	lines := slices.Collect(bytes.Lines(text))
	if err != nil || len(text) > maxText || len(lines) != len(marks) {
		return nil
	}
	for i, mark := range marks {
		items = append(items, item{mark, lines[i]})
	}
	return items
}

// Stages reads those that are wanted.
func (l List) Stages(wanted func(Mark) bool) (stages []Stage) {
	for _, stored := range l.items() {
		if !wanted(stored.Mark) {
			continue
		}
		if stage, ok := stored.stage(); ok {
			stages = append(stages, stage)
		}
	}
	return stages
}

func (i item) stage() (stage Stage, ok bool) {
	stage.FromFork = i.Outcome == ForkPassed || i.Outcome == ForkFailed
	err := json.Unmarshal(i.line, &stage)
	return stage, err == nil && stage.Mark() == i.Mark
}

func itemOf(stage Stage) item {
	line, _ := json.Marshal(stage) // plain data cannot fail
	return item{stage.Mark(), append(line, '\n')}
}

// With gives the list with a stage that has ended, and without those that this outdates.
func (l List) With(stage Stage) List {
	older := slices.DeleteFunc(l.items(), func(i item) bool {
		return i.ID == stage.ID || stage.Ended.Sub(time.Unix(int64(i.Ended), 0)) > maxAge
	})
	items := append(older, itemOf(stage))
	for outcome := stage.Outcome(); count(items, outcome) > kept[outcome]; {
		items = withoutOldest(items, outcome)
	}
	return listOf(shrunk(items, maxText))
}

// Within gives as much of the list as fits so many bytes.
func (l List) Within(room int) List {
	for len(l) > room {
		items := l.items()
		// Compressing after each step would take long where stages are large.
		l = listOf(shrunk(items, textSize(items)*room/len(l)))
	}
	return l
}

// shrunk fits the items to a size of text. A stage that would not fit even alone displaces none, and loses its steps.
// Then the outcome that takes the most gives up its oldest stage. Its last first loses its steps, which keeps its cause.
func shrunk(items []item, size int) []item {
	for i := range items {
		if len(items[i].line) > size {
			items[i].dropDetails()
		}
	}
	items = slices.DeleteFunc(items, func(i item) bool { return len(i.line) > size })
	for textSize(items) > size {
		largest := largestOutcome(items)
		if count(items, largest) > 1 || !items[oldest(items, largest)].dropDetails() {
			items = withoutOldest(items, largest)
		}
	}
	return items
}

// dropDetails reports whether there were any.
func (i *item) dropDetails() bool {
	stage, ok := i.stage()
	if !ok || !stage.HasDetails() {
		return false
	}
	*i = itemOf(stage.withoutDetails())
	return true
}

func largestOutcome(items []item) Outcome {
	sizes := make([]int, outcomes)
	for _, i := range items {
		sizes[i.Outcome] += len(i.line)
	}
	return Outcome(slices.Index(sizes, slices.Max(sizes)))
}

func count(items []item, outcome Outcome) (n int) {
	for _, i := range items {
		if i.Outcome == outcome {
			n++
		}
	}
	return n
}

func oldest(items []item, outcome Outcome) int {
	return slices.IndexFunc(items, func(i item) bool { return i.Outcome == outcome })
}

func withoutOldest(items []item, outcome Outcome) []item {
	at := oldest(items, outcome)
	return slices.Delete(items, at, at+1)
}

func textSize(items []item) (size int) {
	for _, i := range items {
		size += len(i.line)
	}
	return size
}

// listOf writes to memory, which cannot fail.
func listOf(items []item) List {
	if len(items) == 0 {
		return nil
	}
	list := bytes.NewBuffer([]byte{byte(len(items))})
	for _, i := range items {
		_ = binary.Write(list, binary.BigEndian, i.Mark)
	}
	text := gzip.NewWriter(list)
	for _, i := range items {
		_, _ = text.Write(i.line)
	}
	_ = text.Close()
	return list.Bytes()
}
