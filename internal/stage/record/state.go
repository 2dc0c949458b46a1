package record

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/drone/drone-go/drone"

	"github.com/dronerunnerkube/drone-runner-kube/internal/stage/timeline"
)

// State is what a successor needs to know of a stage.
type State struct {
	// Stage has no steps. A report replaces the server's whole row, so all of it is kept.
	Stage drone.Stage `json:"stage"`
	Steps []Step      `json:"steps"`
	// Secrets names the pod's Kubernetes Secrets, which the old Role cannot list.
	Secrets []string `json:"secrets"`
	// Timeout is in seconds from the stage's start.
	Timeout int64 `json:"timeout"`
	// BuildStatus is DRONE_BUILD_STATUS as the earlier stages left it.
	BuildStatus string `json:"build_status"`
	// Stop, if not nil, is the result of a stage that has been cut short.
	Stop *Result `json:"stop,omitempty"`

	// These are new in format 2.

	// Pod is nil until the pod exists. No step can begin before a Lease has it, as the pod gets its Secrets only then.
	Pod *PodName `json:"pod,omitempty"`
	// Masks proves which secrets the pod's output may hold. It is nil where that is not known.
	Masks *Masks `json:"masks,omitempty"`
	// Arrived is when the stage was accepted, in Unix milliseconds.
	Arrived int64 `json:"arrived,omitempty"`
	// Queue is the namespace whose quota the stage waits for, if it does.
	Queue string `json:"queue,omitempty"`
	// Crashes counts the holders that have died since one last caught up with the stage.
	Crashes int `json:"crashes,omitempty"`

	// These are new in format 3.

	// Sizes is what the pod was sized with, or nil.
	Sizes *Sizes `json:"sizes,omitempty"`
	// Rerun is zero in a stage that never runs again. All but Stage, Timeout and Arrived are about its present attempt.
	Rerun Rerun `json:"rerun,omitzero"`

	// This is new in format 4.

	// ExactVersion means that no runner has raised the server's version of the stage beyond Stage.Version, except to end the stage.
	ExactVersion bool `json:"exact_version,omitempty"`

	// These are new in format 5.

	// Fallbacks has what was done about each pod that did not start, in order. It is true of the pod that the record names.
	Fallbacks Fallbacks `json:"fallbacks,omitempty"`
	// ColdCache means that the latest pod mounts a cache, and was made with a new claim or none.
	ColdCache bool `json:"cold_cache,omitempty"`

	// These are new in format 6.

	// Times is where the stage's time has gone, over all its pods and attempts. Timeline reads it.
	Times timeline.Log `json:"times,omitzero"`
	// Cache is about the latest pod.
	Cache Cache `json:"cache,omitzero"`
	// Build is zero until the stage's details have been read.
	Build Build `json:"build,omitzero"`
}

// PodName names a pod.
type PodName struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// Result is how far a step has come, as its runner knows.
type Result struct {
	Status   string `json:"status"`
	ExitCode int    `json:"exit_code,omitempty"`
	// Error has its secrets masked. Reason is the name of its failure.
	Error   string `json:"error,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Ignored bool   `json:"ignored,omitempty"`
	Started int64  `json:"started,omitempty"`
	Stopped int64  `json:"stopped,omitempty"`
}

// IsOver reports whether the step has its final result.
func (r Result) IsOver() bool {
	return r.Status != drone.StatusPending && r.Status != drone.StatusRunning
}

// Receipt is what the Drone server has confirmed of a step. It may lag.
type Receipt struct {
	ID      int64 `json:"id"`
	Version int64 `json:"version"`
	// Closed means that the server has the step's log and its result.
	Closed bool `json:"closed,omitempty"`
}

// Packed is a State as an annotation holds it: JSON, gzip, base64.
type Packed string

// A compressor takes about a megabyte, and each write of a pod needs one.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// compress adds a gzip member to a writer in memory, which cannot fail.
func compress(to io.Writer, text []byte) {
	compressor := compressors.Get().(*gzip.Writer)
	defer compressors.Put(compressor)
	compressor.Reset(to)
	_, _ = compressor.Write(text)
	_ = compressor.Close()
}

// Pack makes the state small enough for an annotation, also with 500 steps.
func (s State) Pack() Packed {
	var compressed bytes.Buffer
	text, _ := json.Marshal(s) // plain data cannot fail
	compress(&compressed, text)
	return Packed(base64.StdEncoding.EncodeToString(compressed.Bytes()))
}

// Unpack reads a state. It passes over fields that a later format has added.
func (p Packed) Unpack() (State, error) {
	var stored struct {
		State
		earlyFallbacks
	}
	text, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(string(p))))
	if err == nil {
		err = errors.Join(json.NewDecoder(text).Decode(&stored), stored.check())
	}
	if err != nil {
		return State{}, fmt.Errorf("its record cannot be read: %w", err)
	}
	stored.Fallbacks = append(stored.list(), stored.Fallbacks...)
	return stored.State, nil
}

func (s *State) check() error {
	for _, step := range s.Steps {
		for _, number := range step.After {
			if number < 1 || number > len(s.Steps) {
				return fmt.Errorf("step %q comes after step %d of %d", step.Name, number, len(s.Steps))
			}
		}
	}
	return nil
}
