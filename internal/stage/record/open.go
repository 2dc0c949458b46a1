package record

import "slices"

// Open is the failure of a step that has stayed open for a shell. It is new in format 6.
type Open struct {
	// Since is when the step failed, in Unix seconds.
	Since int64 `json:"since"`
	// Result becomes the step's when it closes, for whatever reason.
	Result Result `json:"result"`
}

// Outcome is the step's result, or the one that it is going to get if it is open.
func (s Step) Outcome() Result {
	if s.Open != nil && !s.Result.IsOver() {
		return s.Open.Result
	}
	return s.Result
}

// HasStayedOpen reports whether a person may have worked in the stage's pod.
func (s State) HasStayedOpen() bool {
	return slices.ContainsFunc(s.Steps, func(step Step) bool { return step.Open != nil })
}
