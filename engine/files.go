package engine

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pod/plan"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// Inherit tells an adopted pod what a step used that has ended already. Call it in the order of their ends. Use may be nil.
func (p *Pod) Inherit(step plan.Step, use *need.Use) {
	p.files.mu.Lock()
	defer p.files.mu.Unlock()
	p.files.account.Restore(step.Number-1, use)
}

// memoryFiles is the account of a pod's files in memory, which all of its steps write to.
type memoryFiles struct {
	mu      sync.Mutex
	account *usage.MemoryFiles
}

func newMemoryFiles(p *plan.Plan) *memoryFiles {
	spec, filesystems := &p.Pod.Spec, map[string]bool{}
	steps := make([]usage.FileAccess, len(p.Steps))
	for i, step := range p.Steps {
		access := &steps[i]
		access.Detached, access.HasLauncher = step.Detached, step.Token != ""
		for _, number := range step.After {
			access.After = append(access.After, number-1)
		}
		container := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == step.Container })
		if container < 0 {
			continue
		}
		for _, mount := range plan.MemoryMounts(spec, &spec.Containers[container]) {
			isVolume := mount.Name != ""
			access.Filesystems++
			access.HasVolume = access.HasVolume || isVolume
			// Where all scripts have a volume at /dev/shm, the clone step's own must not keep them from a full look.
			if isVolume || access.HasLauncher {
				filesystems[mount.Name] = true
			}
		}
	}
	return &memoryFiles{account: usage.NewMemoryFiles(steps, len(filesystems))}
}

// left gives what the steps that have ended have left in memory volumes and /dev/shm. No running step's Memory has it,
// though its learned request does. It is not whole while a volume may have more, from a step that was not measured.
func (f *memoryFiles) left() (bytes int64, isWhole bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.account.Left()
}

func (f *memoryFiles) begin(step plan.Step) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.account.Begin(step.Number - 1)
}

func (f *memoryFiles) report(step plan.Step, sample *usage.Sample) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.account.Report(step.Number-1, sample)
}

func (f *memoryFiles) end(step plan.Step, sample *usage.Sample) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.account.End(step.Number-1, sample)
}
