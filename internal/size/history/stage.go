package history

import (
	"cmp"
	"time"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/need"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/summary"
	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// Key names a pipeline's history. Platform is as in linux/amd64.
type Key struct {
	Repo     string `json:"repo"`
	Pipeline string `json:"pipeline"`
	Platform string `json:"platform"`
}

// KeyOf fills in the defaults that the Drone server does.
func KeyOf(repo, pipeline, os, arch string) Key {
	return Key{Repo: repo, Pipeline: cmp.Or(pipeline, "default"), Platform: cmp.Or(os, "linux") + "/" + cmp.Or(arch, "amd64")}
}

// Stage is a stage that has ended, as the history takes it in.
type Stage struct {
	Key
	// ID is the stage's on the Drone server, and Build its build's number. Both are 0 for exec.
	ID, Build int64
	Ended     time.Time
	Class     Class
	// Applied means that the steps which write no request got theirs from the history, or from a guess.
	Applied bool
	// Declared names all of the pipeline's steps, also those that did not run.
	Declared []string
	// Reason is the name of the stage's failure: "none" if it passed, and "cancelled" if it was.
	Reason string

	// Reserved is what the pod held from when it had a node, and Used the sum of the steps' Used.
	Reserved, Used quantity.OverTime
	// IfApplied is what the pod would have held under learn: apply, IfUnwritten under that with
	// no request written in the pipeline, and IfPeak under reserve: peak.
	IfApplied, IfUnwritten, IfPeak quantity.OverTime

	// Disk is the workspace's highest size, or negative if no step has measured it.
	Disk int64
	// DiskTooSmall, if not 0, is the disk that the pod had when it was evicted for using more.
	DiskTooSmall int64
	// Ceiling, in the figures that are not 0, is what the pod was cut down to before a node took it.
	Ceiling quantity.Amounts
	// Spent is where the time on its critical path went.
	Spent timeline.Totals
	// Steps has those that ran.
	Steps []Step

	// Link is the repository's page on the Drone server. It is empty for exec, whose Summary is nil.
	Link    string
	Summary *summary.Stage
	// OnlyShown keeps the stage out of the needs, the totals and the runs.
	OnlyShown bool
}

// Step is a run, with what names it and what the totals take from it.
type Step struct {
	need.Run
	Name string
	// Image is the image's name as people write it, without a tag.
	Image       string
	Fingerprint Fingerprint
	Clone       bool
	// Reason is "none" if the step ran to its end and passed, and otherwise the name of its failure.
	Reason string
	// Written is the step's own request.
	Written quantity.Amounts
	// Used is the CPU time, and Memory multiplied by Elapsed. What was not measured is 0.
	Used quantity.OverTime
	// Spent is where its time went from when it was due until it ended, or for a service until it was ready.
	Spent timeline.Totals
	// Critical is the part of that for which the stage's end has waited.
	Critical time.Duration
}

func (s Step) id() StepID { return StepID{Name: s.Name, Image: s.Image, Fingerprint: s.Fingerprint} }
