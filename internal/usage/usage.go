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
