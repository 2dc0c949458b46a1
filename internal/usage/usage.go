// Package usage puts what a step used beside what it reserved, and advises on
// what to request. It only turns figures into text; others gather them.
package usage

import (
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/sizing"
)

// Sample is what one step's container used. A negative figure was not measured.
type Sample struct {
	Elapsed, CPU, Throttled time.Duration
	// PeakMemory includes page cache. Cache is the page cache at the step's end.
	PeakMemory, Cache int64
	// Workspace is the size of the workspace at the step's end.
	Workspace int64
}

// Step is a step that has ended.
type Step struct {
	Name   string
	Sized  sizing.Sized
	Sample Sample
	Passed bool
}

// MeanCPU returns the millicores that the step kept busy on average, if both
// times were measured.
func (s Sample) MeanCPU() (milli int64, ok bool) {
	if s.CPU < 0 || s.Elapsed <= 0 {
		return 0, false
	}
	return int64(min(float64(s.CPU)/float64(s.Elapsed)*1000, mostBelievable)), true
}

// A step can write its own figures, so the arithmetic on them has a bound.
const mostBelievable = 1 << 48
