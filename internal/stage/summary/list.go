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

// Outcome sorts the stages that have ended. A List keeps so many of each, so that no run of passes pushes a failure out, nor a run of failed tests a kill.
type Outcome uint8

// The outcomes. Their numbers are stored.
const (
	// Passed includes a stage that was cancelled.
	Passed Outcome = iota
	// CommandFailed has only an exit code for its cause.
	CommandFailed
	// Failed is every other failure.
	Failed
	outcomes
)

var kept = [outcomes]int{Passed: 20, CommandFailed: 10, Failed: 10}

const (
	maxAge = 31 * 24 * time.Hour
	// maxText bounds the time and the memory that it takes to read a List.
	maxText = 512 << 10
)

// Outcome is that of a stage that has ended.
func (s Stage) Outcome() Outcome {
	switch reason := failure.Reason(s.Reason); {
	case s.Status == drone.StatusPassing, reason.IsServersOrder():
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
	for textSize(items) > maxText {
		items = shrunk(items)
	}
	return listOf(items)
}

// Within gives as much of the list as fits so many bytes.
func (l List) Within(room int) List {
	for len(l) > room {
		items := l.items()
		// Compressing after each step would take long where stages are large.
		for goal := textSize(items) * room / len(l); textSize(items) > goal; {
			items = shrunk(items)
		}
		l = listOf(items)
	}
	return l
}

// shrunk drops the oldest stage of the commonest outcome. The last of each outcome first lose their steps, which keeps their cause.
func shrunk(items []item) []item {
	commonest := Passed
	for outcome := range outcomes {
		if count(items, outcome) > count(items, commonest) {
			commonest = outcome
		}
	}
	if count(items, commonest) == 1 {
		for i := range items {
			if stage, ok := items[i].stage(); ok && stage.HasDetails() {
				items[i] = itemOf(stage.withoutDetails())
				return items
			}
		}
	}
	return withoutOldest(items, commonest)
}

func count(items []item, outcome Outcome) (n int) {
	for _, i := range items {
		if i.Outcome == outcome {
			n++
		}
	}
	return n
}

func withoutOldest(items []item, outcome Outcome) []item {
	oldest := slices.IndexFunc(items, func(i item) bool { return i.Outcome == outcome })
	return slices.Delete(items, oldest, oldest+1)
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
