// Package record is what a runner keeps on a stage's Lease and on its pod, so that
// another can carry the stage on or end it: a lease, the stage's state, and a
// signature over both. A pod also has what it was compiled from, sealed. The package
// reads and writes annotations in memory, and touches nothing.
//
// Steps can read all of it, so no secret is there in clear.
package record

import (
	"net/url"
	"strconv"
	"time"
)

// Format is the version of the state that this runner writes. The lease, the
// signature and the state's present fields keep their meaning in all versions,
// so that any runner can at least end any other's stage.
const Format = 6

// Lease says who answers for a pod, and until when.
type Lease struct {
	Format int
	// Server names the Drone server. It is empty for a pod of the exec command.
	Server string
	Stage  int64
	// Holder is empty once the stage has been handed over.
	Holder string
	Until  time.Time
	// Ended means that the stage needs the pod no more. It only has to be removed.
	Ended bool
	// Object names the stage's Kubernetes Lease, if it has one.
	Object string
	// Queue is the namespace whose quota the stage waits for, and Arrived its place in that queue.
	Queue   string
	Arrived int64
}

// Lapsed reports whether the lease's time is up.
func (l Lease) Lapsed(now time.Time) bool { return !now.Before(l.Until) }

// HandedOver reports whether the stage waits for any runner to take it.
func (l Lease) HandedOver() bool { return l.Holder == "" && !l.Ended }

func (l Lease) encode() string {
	fields := url.Values{
		"format": {strconv.Itoa(l.Format)},
		"server": {l.Server},
		"stage":  {strconv.FormatInt(l.Stage, 10)},
		"holder": {l.Holder},
		"until":  {strconv.FormatInt(l.Until.UnixMilli(), 10)},
	}
	if l.Ended {
		fields.Set("ended", "true")
	}
	if l.Object != "" {
		fields.Set("object", l.Object)
	}
	if l.Queue != "" {
		fields.Set("queue", l.Queue)
		fields.Set("arrived", strconv.FormatInt(l.Arrived, 10))
	}
	return fields.Encode()
}

func decodeLease(text string) (Lease, bool) {
	fields, errFields := url.ParseQuery(text)
	format, errFormat := strconv.Atoi(fields.Get("format"))
	stage, errStage := strconv.ParseInt(fields.Get("stage"), 10, 64)
	until, errUntil := strconv.ParseInt(fields.Get("until"), 10, 64)
	arrived, _ := strconv.ParseInt(fields.Get("arrived"), 10, 64) // only a stage that waits has it
	return Lease{
		Format: format, Server: fields.Get("server"), Stage: stage,
		Holder: fields.Get("holder"), Until: time.UnixMilli(until), Ended: fields.Has("ended"),
		Object: fields.Get("object"), Queue: fields.Get("queue"), Arrived: arrived,
	}, errFields == nil && errFormat == nil && errStage == nil && errUntil == nil
}
