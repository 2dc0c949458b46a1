// Package history is what the runner remembers of a pipeline: the needs from
// which it learns sizes, and the totals and recent runs that reports show. It
// touches nothing outside its arguments; package store keeps it in the cluster.
package history

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
)

const (
	// Passed is the Reason of a stage or a step that did not fail.
	Passed = "none"
	// KeptDays is for how many days before the latest there are totals.
	KeptDays = 31
	// KeptRuns is how many of a step's runs are kept one by one.
	KeptRuns = 30
	// Unused is how long the history of a pipeline or a step outlasts its last run.
	Unused = 90 * dayLength

	maxSteps      = 500
	maxNameLength = 200
	maxLinkLength = 1000
	// keptIDs is how many stages may end between a write and its repetition.
	keptIDs = 32
)

// Pipeline is one pipeline's history.
type Pipeline struct {
	Key
	// Updated is when its latest stage ended.
	Updated time.Time
	// Days has the stages' totals, oldest first. It lacks days with no stage.
	Days []Day
	// Steps is in the order in which they first ran.
	Steps []StepHistory
	// Link is the repository's page on the Drone server, or empty.
	Link   string
	Recent summary.List

	// classes has those that have had a build, in order.
	classes []*needs
	// The IDs of the latest stages. Pull requests have a list of their own, so that they cannot push out the others.
	taughtBy, countedFor []int64
}

// StepHistory is what reports show of a step, a service or the clone step.
type StepHistory struct {
	Name string
	// Image is that of its latest run outside a pull request, or else of its first.
	Image string
	Clone bool
	// Days and Runs are oldest first, and include pull requests.
	Days []StepDay
	Runs []Run
}

// Run is a run that is kept. Its fields mean what those of Stage and Step do, but it keeps no storage.
type Run struct {
	need.Run
	Build           int64
	Ended           time.Time
	Reason          string
	Written         quantity.Amounts
	FromPullRequest bool
	Applied         bool
}

// Present gives the run that has the step's present size: its last, and a pull request's only if all are.
// The step must have a run.
func (s *StepHistory) Present() *Run {
	for i := len(s.Runs) - 1; i >= 0; i-- {
		if !s.Runs[i].FromPullRequest {
			return &s.Runs[i]
		}
	}
	return &s.Runs[len(s.Runs)-1]
}

// RunsAtPresentSize gives the step's runs, oldest first, but for pull requests that tried another size.
func (s *StepHistory) RunsAtPresentSize() iter.Seq[*Run] {
	return func(yield func(*Run) bool) {
		if len(s.Runs) == 0 {
			return
		}
		present := s.Present()
		for i := range s.Runs {
			run := &s.Runs[i]
			isTrial := run.FromPullRequest && (run.Written != present.Written || run.Limit != present.Limit)
			if !isTrial && !yield(run) {
				return
			}
		}
	}
}

// New gives an empty history.
func New(key Key) *Pipeline { return &Pipeline{Key: key.Stored()} }

// Stored gives the key with its names as they are stored.
func (k Key) Stored() Key {
	return Key{Repo: shorten(k.Repo), Pipeline: shorten(k.Pipeline), Platform: shorten(k.Platform)}
}

// shorten makes a name valid text of a bounded length. Names that differ still do.
func shorten(name string) string {
	if len(name) <= maxNameLength && strings.ToValidUTF8(name, "") == name {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s~%x", strings.ToValidUTF8(name[:min(len(name), maxNameLength-17)], ""), sum[:8])
}

// Add takes in a stage, and reports false if it has done so before.
func (p *Pipeline) Add(stage Stage) bool {
	ids := &p.countedFor
	if !stage.Class.Kind.IsPullRequest() {
		ids = &p.taughtBy
	}
	if stage.ID != 0 {
		if slices.Contains(*ids, stage.ID) {
			return false
		}
		*ids = last(append(*ids, stage.ID), keptIDs)
	}
	stage = stage.stored()
	if stage.Ended.After(p.Updated) {
		p.Updated = stage.Ended
	}
	if stage.Link != "" && len(stage.Link) <= maxLinkLength {
		p.Link = stage.Link
	}
	if stage.Summary != nil {
		shown := *stage.Summary
		shown.FromFork = stage.Class.Kind == Fork
		p.Recent = p.Recent.With(shown)
	}
	if stage.OnlyShown {
		return true
	}
	p.teach(stage)
	dayFor(&p.Days, stage.Ended).add(stage)
	for _, step := range stage.Steps {
		p.stepFor(step).add(stage, step)
	}
	p.dropOld()
	return true
}

// stored gives the stage with its names, times and sizes as they are stored.
func (s Stage) stored() Stage {
	s.Ended, s.Reason, s.Steps = s.Ended.UTC().Truncate(time.Second), shorten(s.Reason), slices.Clone(s.Steps)
	s.Disk, s.DiskTooSmall = wholeKiB(s.Disk), wholeKiB(s.DiskTooSmall)
	s.Ceiling = quantity.Amounts{CPU: min(max(s.Ceiling.CPU, 0), need.MaxCPU), Memory: max(wholeKiB(s.Ceiling.Memory), 0), Storage: max(wholeKiB(s.Ceiling.Storage), 0)}
	for i := range s.Steps {
		step := &s.Steps[i]
		step.Name, step.Image, step.Reason = shorten(step.Name), shorten(step.Image), shorten(step.Reason)
		step.Elapsed, step.CPU = min(max(step.Elapsed, 0), maxRunTime), min(step.CPU, need.MaxCPU)
		step.Memory, step.TooSmall, step.Limit.Memory = wholeKiB(step.Memory), max(wholeKiB(step.TooSmall), 0), wholeKiB(step.Limit.Memory)
		step.Files = max(wholeKiB(step.Files), 0)
	}
	return s
}

func wholeKiB(size int64) int64 {
	if size < 0 {
		return -1
	}
	return (min(size, need.MaxBytes) + quantity.KiB - 1) / quantity.KiB * quantity.KiB
}

func (p *Pipeline) stepFor(step Step) *StepHistory {
	i := slices.IndexFunc(p.Steps, func(s StepHistory) bool { return s.Name == step.Name })
	if i < 0 {
		i, p.Steps = len(p.Steps), append(p.Steps, StepHistory{Name: step.Name, Image: step.Image, Clone: step.Clone})
	}
	return &p.Steps[i]
}

func (s *StepHistory) add(stage Stage, step Step) {
	if !stage.Class.Kind.IsPullRequest() {
		s.Image, s.Clone = step.Image, step.Clone
	}
	dayFor(&s.Days, stage.Ended).add(step)
	step.Written.Storage, step.Reserved.Storage, step.Limit.Storage = 0, 0, 0
	run := Run{
		Run: step.Run, Build: stage.Build, Ended: stage.Ended, Reason: step.Reason, Written: step.Written,
		FromPullRequest: stage.Class.Kind.IsPullRequest(), Applied: stage.Applied,
	}
	run.CPUAtLeast = run.Reading(quantity.CPU).IsLowerBound()
	run.Quality = run.storedQuality(run.Reason == Passed, run.Quality != need.Exact)
	s.Runs = last(append(s.Runs, run), KeptRuns)
}

func (s StepHistory) lastRan() time.Time {
	if len(s.Runs) == 0 {
		return time.Time{}
	}
	return s.Runs[len(s.Runs)-1].Ended
}

func (p *Pipeline) dropOld() {
	first := (dayOf(p.Updated) - KeptDays).start()
	p.Days = slices.DeleteFunc(p.Days, func(d Day) bool { return d.Date.Before(first) })
	for i := range p.Steps {
		p.Steps[i].Days = slices.DeleteFunc(p.Steps[i].Days, func(d StepDay) bool { return d.Date.Before(first) })
	}
	p.Steps = slices.DeleteFunc(p.Steps, func(s StepHistory) bool { return p.Updated.Sub(s.lastRan()) > Unused })
	p.keepSteps(maxSteps)
}

// keepSteps drops first the steps that only pull requests ran, and then those that ran longest ago.
func (p *Pipeline) keepSteps(count int) {
	if len(p.Steps) <= count {
		return
	}
	taught := map[string]int{}
	for _, n := range p.classesIn(MergedNeeds) {
		for _, step := range n.steps {
			taught[step.id.Name] = 1
		}
	}
	kept := map[string]bool{}
	for _, s := range slices.SortedStableFunc(slices.Values(p.Steps), func(a, b StepHistory) int {
		return cmp.Or(taught[b.Name]-taught[a.Name], b.lastRan().Compare(a.lastRan()))
	})[:count] {
		kept[s.Name] = true
	}
	p.Steps = last(slices.DeleteFunc(p.Steps, func(s StepHistory) bool { return !kept[s.Name] }), count)
}

func last[T any](list []T, count int) []T { return list[max(len(list)-count, 0):] }
