// Package failure names the ways in which a stage can go wrong, and words each
// for the pipeline's author: what happened, where, and what to change. It reads
// Kubernetes objects and touches nothing.
package failure

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Reason is the name of a kind of failure. Metrics use it as a label.
type Reason string

// Every reason.
const (
	None            Reason = "none"
	StepFailed      Reason = "step_failed"
	StepTimeout     Reason = "step_timeout"
	OutOfMemory     Reason = "out_of_memory"
	Evicted         Reason = "evicted"
	Deleted         Reason = "deleted"
	Drained         Reason = "drained"
	Preempted       Reason = "preempted"
	NodeLost        Reason = "node_lost"
	Unschedulable   Reason = "unschedulable"
	Rejected        Reason = "rejected"
	Quota           Reason = "quota"
	Refused         Reason = "refused"
	Unconfinable    Reason = "unconfinable"
	ImagePull       Reason = "image_pull"
	StartFailed     Reason = "start_failed"
	StartTimeout    Reason = "start_timeout"
	VolumeMissing   Reason = "volume_missing"
	Cache           Reason = "cache"
	CacheFull       Reason = "cache_full"
	NotReady        Reason = "not_ready"
	Timeout         Reason = "timeout"
	Cancelled       Reason = "cancelled"
	EndedByServer   Reason = "ended_by_server"
	InvalidPipeline Reason = "invalid_pipeline"
	InvalidPolicy   Reason = "invalid_policy"
	Extension       Reason = "extension"
	Cluster         Reason = "cluster"
	Server          Reason = "server"
	Orphaned        Reason = "orphaned"
	Shutdown        Reason = "shutdown"
	Internal        Reason = "internal"
)

// IsServersOrder reports whether the Drone server has stopped the stage, so that any runner which held it would do the same.
func (r Reason) IsServersOrder() bool { return r == Cancelled || r == EndedByServer }

// Failure is a named cause with its cure.
type Failure struct {
	Reason Reason
	// Cause says what happened. It may quote Kubernetes at length.
	Cause string
	// Cure says what to change.
	Cure string
	// OfPod means that no further step can run in this pod.
	OfPod bool
	// QuotaFull means that a quota refused a pod which would fit once others end, and HeldByBuilds that some of those are builds.
	QuotaFull, HeldByBuilds bool
	// TakenAway means that the cluster took the pod, that a full node killed a process in it, or that its cache was full. Nothing else leads to a rerun.
	TakenAway bool
	// Outgrown means that a step has passed its request in an earlier attempt too, and could not be given more.
	Outgrown bool
	// AboveLimit means that the API server refused a request for being above a limit that the cluster added.
	AboveLimit bool
	// DefaultLimit has those limits, as far as the refusal names them.
	DefaultLimit quantity.Amounts
	// ExceedsNode means that a node refused a pod which is larger than itself.
	ExceedsNode bool
	// Scarce is set where a quota, a node or the scheduler refused the pod for its size.
	Scarce Scarce
}

// New makes a failure that ends the whole stage.
func New(reason Reason, cause, cure string) *Failure {
	return &Failure{Reason: reason, Cause: cause, Cure: cure, OfPod: true}
}

// From finds the Failure in err, or makes one with the given reason.
func From(err error, otherwise Reason) *Failure {
	if found, ok := errors.AsType[*Failure](err); ok {
		return found
	}
	return New(otherwise, err.Error(), "")
}

func (f *Failure) Error() string { return strings.TrimSpace(f.Cause + "\n" + f.Cure) }

const (
	// maxError is what the Drone server keeps of an error, in bytes.
	maxError = 500
	// minCause is what a long cure has to leave of a long cause.
	minCause = 170
)

// Brief gives the failure as the Drone server can keep it. It shortens the
// cause before the cure. Hide is applied first, so that a cut cannot leave
// half of a secret.
func (f *Failure) Brief(hide func(string) string) string {
	cause := shorten(hide(f.Cause), maxError)
	if f.Cure == "" {
		return cause
	}
	cure := shorten(hide(f.Cure), maxError-min(len(cause), minCause)-1)
	return shorten(cause, maxError-len(cure)-1) + "\n" + cure
}

func shorten(text string, size int) string {
	const ellipsis = "…"
	text = strings.ToValidUTF8(text, "?")
	if len(text) <= size {
		return text
	}
	end := size - len(ellipsis)
	for !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + ellipsis
}

// sentence ends Kubernetes' words with one full stop.
func sentence(format string, args ...any) string {
	return strings.TrimRight(fmt.Sprintf(format, args...), ". \n") + "."
}
