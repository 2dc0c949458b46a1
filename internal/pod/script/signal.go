package script

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
)

// StartSignal starts gated steps. It is one line, the same in the
// pod's annotation and on a container's standard input.
type StartSignal struct {
	// Open has the numbers of the steps whose turn has come.
	Open []int
	// Next has those that should look for their turn more often.
	Next   []int
	Status plan.Status
}

func (s StartSignal) String() string {
	return fmt.Sprintf("go %s %s %s %s %d %s .", numberList(s.Open), numberList(s.Next),
		s.Status.Build, s.Status.Stage, s.Status.Finished, oneField(s.Status.FailedSteps))
}

// Opened gives the steps that a start signal starts.
func Opened(signal string) []int {
	fields := strings.Fields(signal)
	if len(fields) < 2 {
		return nil
	}
	var numbers []int
	for text := range strings.SplitSeq(fields[1], ",") {
		if number, err := strconv.Atoi(text); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

func numberList(numbers []int) string {
	list := []byte{','}
	for _, number := range numbers {
		list = append(strconv.AppendInt(list, int64(number), 10), ',')
	}
	return string(list)
}

// oneField writes text for printf's %b, with nothing in it at which read would split.
func oneField(text string) string {
	if text == "" {
		return "-"
	}
	var field strings.Builder
	for _, b := range []byte(text) {
		if b > ' ' && b < 0x7f && b != '\\' && b != '-' {
			field.WriteByte(b)
		} else {
			fmt.Fprintf(&field, `\0%03o`, b)
		}
	}
	return field.String()
}
