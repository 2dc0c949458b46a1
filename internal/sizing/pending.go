package sizing

import "errors"

// Size sizes a pod.
func Size(Input) (Result, error) { return Result{}, errors.New("sizing is not written yet") }

// Summary is the short table that opens a build's log. It ends with a newline.
func (r Result) Summary() string { return "" }

// Explain is the full table. It ends with a newline.
func (r Result) Explain() string { return "" }
