package script

import (
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/usage"
)

// MaxPreamble bounds what a container prints before its step begins, such
// as bash's complaint about a locale. Any more is the step's own output.
const MaxPreamble = 4096

// maxErrors bounds the errors of one step's launcher that are passed on.
const maxErrors = 10

// Handlers are told what the launcher reports, each after the output that came before it. Any may be nil.
type Handlers struct {
	// Begun is called once the step is known to run. The log is not whole
	// if its opening line never came, because the node has rotated it away.
	Begun func(whole bool)
	// Used gets what the step has used so far.
	Used func(usage.Sample)
	// Relayed gets what the service with that number has used so far.
	Relayed func(step int, used usage.Sample)
	// Tried is called after each try of a step that has a timeout or retries.
	Tried func(Try)
	// Opened is called if the step has failed and stays open, after Used has had its final figures.
	Opened func(Open)
	// Closed is called last.
	Closed func(Closing)
	// Error gets an error of the launcher's own. Its text may hold a secret.
	Error func(text string)
}

// Closing is what the last line of a step's output says.
type Closing struct {
	ExitCode int
	// Stopped means that the step exited with 0 after SIGTERM, and its container
	// will with 143. The signal may have been the step's own, as from "kill 0".
	Stopped bool
	// Used is nil if the step was not measured.
	Used  *usage.Sample
	Cache Filesystem
}

// progress follows one step through the launcher's lines.
type progress struct {
	on                  Handlers
	begun, open, closed bool
	// preamble counts the bytes that were printed before the step was known to run.
	preamble int
	errors   int
	used     usage.Sample
	tries    tries
}

func newProgress(maxTries int, on Handlers) progress {
	return progress{on: on, used: usage.Unmeasured(), tries: tries{max: maxTries}}
}

// printed takes the length of some output that is not the launcher's.
func (p *progress) printed(bytes int) {
	if p.begun {
		return
	}
	p.preamble += bytes
	if p.preamble >= MaxPreamble {
		p.begin(false)
	}
}

func (p *progress) reported(kind kind, f fields) {
	switch kind {
	case kindBegins:
		p.begin(true)
	case kindUsed:
		p.begin(false)
		tell(p.on.Used, p.addFigures(f))
	case kindRelayed:
		p.relay(f)
	case kindStored:
		p.used.Layers = max(p.used.Layers, f.size("layers_kib", quantity.KiB, maxWorkspace))
		p.used.Filesystems = usage.Filesystems{} // that look is old by now
		tell(p.on.Used, p.used)
	case kindTried:
		p.begin(false)
		try, isNew := p.tries.add(f, p.used)
		if isNew {
			tell(p.on.Tried, try)
		}
	case kindOpen:
		p.begin(false)
		p.stayOpen(f)
	case kindEnded:
		p.begin(false)
		p.close(f)
	case kindError: // It may come from a launcher that is still at the gate.
		p.errors++
		if p.errors <= maxErrors {
			tell(p.on.Error, f["text"])
		}
	}
}

func (p *progress) begin(whole bool) {
	if !p.begun {
		p.begun = true
		tell(p.on.Begun, whole)
	}
}

// addFigures keeps the highest figures of earlier reports, which the launcher loses between tries, and where /dev/shm is full or missing.
func (p *progress) addFigures(f fields) usage.Sample {
	sample := p.tries.sample(f)
	sample.Memory, sample.Workspace = max(sample.Memory, p.used.Memory), max(sample.Workspace, p.used.Workspace)
	sample.Layers = p.used.Layers
	p.used = sample
	return sample
}

func (p *progress) relay(f fields) {
	step, hasStep := f.integer("step")
	if hasStep && p.on.Relayed != nil {
		p.on.Relayed(step, f.sample())
	}
}

func (p *progress) close(f fields) {
	code, hasCode := f.integer("code")
	if !hasCode {
		return
	}
	closing := Closing{ExitCode: code, Stopped: f.isSet("stopped"), Cache: f.filesystem()}
	if hasFigures(f) {
		closing.Used = new(p.addFigures(f))
	}
	p.closed = true
	tell(p.on.Closed, closing)
}

// hasFigures reports whether a closing line has more than its own fields.
func hasFigures(f fields) bool {
	for name := range f {
		if name != "code" && name != "stopped" && !strings.HasPrefix(name, "fs_") {
			return true
		}
	}
	return false
}

func tell[T any](handler func(T), news T) {
	if handler != nil {
		handler(news)
	}
}
