package usage

import (
	"slices"
	"testing"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// filesPod has /dev/shm and one volume. Its sizes are in MiB.
type filesPod struct {
	*MemoryFiles
	t    *testing.T
	uses map[int]*need.Use
}

func withVolume(after ...int) FileAccess {
	return FileAccess{After: after, HasLauncher: true, Filesystems: 2, HasVolume: true}
}

func withoutVolume(after ...int) FileAccess {
	return FileAccess{After: after, HasLauncher: true, Filesystems: 1}
}

func newFilesPod(t *testing.T, steps ...FileAccess) filesPod {
	return filesPod{NewMemoryFiles(steps, 2), t, map[int]*need.Use{}}
}

// sample has a step's own files, and all that it sees. It has not looked if that is negative.
func (p filesPod) sample(i int, own, seen int64) *Sample {
	sample := &Sample{Shared: own * quantity.MiB}
	if seen >= 0 {
		sample.Filesystems = Filesystems{Count: p.steps[i].Filesystems, Used: seen * quantity.MiB}
	}
	return sample
}

func (p filesPod) end(i int, own, seen int64) {
	sample := p.sample(i, own, seen)
	p.End(i, sample)
	p.uses[i] = new(sample.Use())
}

func (p filesPod) run(i int, own, seen int64) {
	p.Begin(i)
	p.end(i, own, seen)
}

func (p filesPod) expect(wantLeft int64, wantFiles ...int64) {
	p.t.Helper()
	files := make([]int64, len(p.steps))
	for i, use := range p.uses {
		files[i] = use.Files / quantity.MiB
	}
	if left, isWhole := p.Left(); left != wantLeft*quantity.MiB || !isWhole || !slices.Equal(files, wantFiles) {
		p.t.Errorf("%d MiB are left (whole: %t) and the steps count %v, want %d and %v", left/quantity.MiB, isWhole, files, wantLeft, wantFiles)
	}
}

func TestFilesCountForEachLaterStepUntilOneDeletesThem(t *testing.T) {
	p := newFilesPod(t, withVolume(), withoutVolume(0), withVolume(1), withVolume(2), withVolume(3))
	p.run(0, 300, 300)
	p.run(1, 20, 20)
	p.expect(320, 0, 300, 0, 0, 0)
	p.run(2, 0, 320)
	p.run(3, 5, 25)
	p.run(4, 0, 25)
	p.expect(25, 0, 300, 320, 320, 25)
}

func TestSharedMemoryThatIsNoFileEndsWithItsStep(t *testing.T) {
	p := newFilesPod(t, withVolume(), withoutVolume(0), withVolume(1))
	p.run(0, 128, 0)
	p.run(1, 128, 0)
	p.run(2, 0, 0)
	p.expect(0, 0, 0, 0)
}

func TestAStepThatCannotLookLeavesWhatItsCgroupShows(t *testing.T) {
	p := newFilesPod(t, withVolume(), withVolume(0))
	p.run(0, 300, -1)
	p.run(1, 0, 300)
	p.expect(300, 0, 300)
}

func TestAPluginsFilesAreFoundByTheNextStepEvenIfThatDeletesThem(t *testing.T) {
	p := newFilesPod(t, FileAccess{Filesystems: 2, HasVolume: true}, withVolume(0))
	p.Begin(0)
	p.End(0, nil)
	if _, isWhole := p.Left(); isWhole {
		t.Error("what the plugin has left counts as known")
	}
	p.Begin(1)
	p.Report(1, p.sample(1, 10, 310))
	p.expect(300, 0, 0)
	p.end(1, 0, 0)
	p.expect(0, 0, 300)
}

func TestStepsThatRunTogetherCountFilesOnce(t *testing.T) {
	for _, order := range [][]int{{1, 2}, {2, 1}} {
		p := newFilesPod(t, withVolume(), withVolume(0), withVolume(0), withVolume(1, 2))
		p.run(0, 300, 300)
		p.Begin(order[0])
		p.Begin(order[1])
		// The other has written 50MiB that it has yet to report.
		p.end(order[0], 0, 350)
		p.end(order[1], 50, 350)
		p.run(3, 0, 350)
		p.expect(350, 0, 300, 0, 350)
	}
}

func TestAServiceCountsItsOwnFilesAndNoOthers(t *testing.T) {
	service := withVolume(0)
	service.Detached = true
	p := newFilesPod(t, withVolume(), service, withVolume(1))
	p.run(0, 100, 100)
	p.Begin(1)
	p.Report(1, p.sample(1, 200, -1))
	p.run(2, 0, 300)
	p.expect(100, 0, 0, 100)
	p.end(1, 200, -1)
	if p.uses[1].Files != 0 {
		t.Errorf("the service has %+v", p.uses[1])
	}
}

func TestASuccessorGoesOnFromTheRecordThoughItReadsALogAgain(t *testing.T) {
	steps := []FileAccess{withVolume(), withoutVolume(0), withoutVolume(1)}
	first, successor := newFilesPod(t, steps...), newFilesPod(t, steps...)
	first.run(0, 300, 300)
	first.run(1, 20, 20)
	successor.Restore(0, first.uses[0])
	successor.Restore(1, first.uses[1])
	successor.run(1, 20, 20)
	successor.run(2, 0, 20)
	successor.expect(320, 0, 300, 320)
}

func TestForgedFilesAreBounded(t *testing.T) {
	p := newFilesPod(t, withVolume(), withVolume(0))
	p.run(0, 1<<24, -1)
	p.run(1, 1<<24, 1<<24)
	p.expect(need.MaxBytes/quantity.MiB, 0, need.MaxBytes/quantity.MiB)
}
