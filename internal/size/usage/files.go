package usage

import (
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/graph"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// minFiles is more than a launcher's own files in /dev/shm.
const minFiles = quantity.MiB

// MemoryFiles follows the files that steps leave in memory volumes and /dev/shm. They stay charged
// to the pod after their step, but no later step's cgroup shows them, so they are added to that step's need.
//
// A step's cgroup tells what it has added. The filesystems tell what is there, whoever wrote or deleted it.
type MemoryFiles struct {
	steps     []filesOfStep
	ancestors []graph.Set
	// filesystems is how many the pod has.
	filesystems int
	left        int64
	// hasGap means that a step has had a volume since the last full look, and has not told what it left.
	hasGap bool
}

// FileAccess is a step's place in its pod. Steps count from 0.
type FileAccess struct {
	After                 []int
	Detached, HasLauncher bool
	// Filesystems is how many of the pod's it mounts, and HasVolume means that one of them is a volume.
	Filesystems int
	HasVolume   bool
}

type filesOfStep struct {
	FileAccess
	isRunning, hasEnded bool
	// own is its cgroup's shared memory. found is what others had left, and counted the part of that in its need.
	own, found, counted int64
	leftAtEnd           int64
}

// NewMemoryFiles is for a pod with so many filesystems in memory, all empty.
func NewMemoryFiles(steps []FileAccess, filesystems int) *MemoryFiles {
	m, after := &MemoryFiles{filesystems: filesystems}, make(graph.Graph, len(steps))
	for i, step := range steps {
		m.steps, after[i] = append(m.steps, filesOfStep{FileAccess: step}), step.After
	}
	m.ancestors = after.Ancestors()
	return m
}

// Left gives what the steps that have ended have left. It is not whole
// while a volume has files of a step that could not tell of them, such as a plugin.
func (m *MemoryFiles) Left() (bytes int64, isWhole bool) { return notable(m.left), !m.hasGap }

// Begin notes a step's start.
func (m *MemoryFiles) Begin(i int) {
	if step := &m.steps[i]; !step.hasEnded {
		step.isRunning, step.found = true, m.left
		m.count(i)
	}
}

// Report takes a running step's figures, and sets their Files.
func (m *MemoryFiles) Report(i int, sample *Sample) {
	step := &m.steps[i]
	if step.isRunning {
		step.own = sample.Shared
		if m.hasLooked(i, sample) {
			m.look(i, sample.Filesystems.Used)
		}
		m.count(i)
	}
	sample.Files = step.counted
}

// End takes a step's final figures, which are nil if it has none, and sets their Files and Left.
func (m *MemoryFiles) End(i int, sample *Sample) {
	if sample == nil {
		sample = new(Unmeasured())
	}
	m.Report(i, sample)
	step := &m.steps[i]
	if step.isRunning {
		switch seen := sample.Filesystems.Used; {
		case !m.hasLooked(i, sample):
			m.left, m.hasGap = m.left+step.own, m.hasGap || step.HasVolume
		case m.seesAll(i):
			m.left = min(m.left+step.own, seen)
		default: // shared memory that is no file ends with the step
			m.left += min(step.own, seen)
		}
		m.left = min(m.left, need.MaxBytes)
		step.isRunning, step.hasEnded, step.leftAtEnd = false, true, notable(m.left)
	}
	sample.Left = step.leftAtEnd
}

// Restore takes a step that ended under an earlier runner. Call it in the order of their ends. Use is nil if there is none.
func (m *MemoryFiles) Restore(i int, use *need.Use) {
	step := &m.steps[i]
	step.hasEnded = true
	if use == nil || !step.HasLauncher || use.Memory < 0 {
		m.hasGap = m.hasGap || step.HasVolume
	}
	if use != nil {
		step.counted, step.leftAtEnd, m.left = use.Files, use.Left, use.Left
	}
}

// hasLooked is false of a launcher that knows other filesystems than its container has, as after a policy's patch.
func (m *MemoryFiles) hasLooked(i int, sample *Sample) bool {
	return sample.Filesystems.Count > 0 && sample.Filesystems.Count == m.steps[i].Filesystems
}

func (m *MemoryFiles) seesAll(i int) bool { return m.steps[i].Filesystems == m.filesystems }

// look corrects the total by what a step has seen in its filesystems. Files that no report accounts for are
// a plugin's, unless another step runs, whose last report may be older than its files.
func (m *MemoryFiles) look(i int, used int64) {
	unexplained, isAlone := used-m.left, true
	for other, step := range m.steps {
		if step.isRunning {
			unexplained -= step.own
			isAlone = isAlone && (other == i || step.Detached || !step.HasLauncher)
		}
	}
	if isAlone && unexplained > 0 {
		m.left = min(m.left+unexplained, need.MaxBytes)
		m.steps[i].found = min(m.steps[i].found+unexplained, need.MaxBytes)
	}
	if m.seesAll(i) {
		m.left, m.hasGap = min(m.left, used), m.hasGap && !isAlone
	}
}

// count gives the files to only one of the steps that can run together, since the pod reserves their sum.
// That is the first in the pipeline, so that the same step learns them in each build. A service runs beside all.
func (m *MemoryFiles) count(i int) {
	if m.steps[i].Detached {
		return
	}
	var taken int64
	for other, step := range m.steps {
		isBeside := !m.ancestors[i].Has(other) && !m.ancestors[other].Has(i)
		if isBeside && step.HasLauncher && (step.hasEnded || other < i) {
			taken = max(taken, step.counted)
		}
	}
	m.steps[i].counted = notable(m.steps[i].found - taken)
}

func notable(bytes int64) int64 {
	if bytes < minFiles {
		return 0
	}
	return bytes
}
