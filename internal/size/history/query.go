package history

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/sizing"
)

// Sizes proposes the sizes of a pipeline's pods.
type Sizes interface {
	Propose(Query) Proposal
}

// Query describes a pod that is to be sized.
type Query struct {
	Class Class
	Steps []QueryStep
	// Declared names all of the pipeline's steps, also those that do not run in this build.
	Declared []string
}

// QueryStep is a step that will run.
type QueryStep struct {
	StepID
	// Repeatable leaves the step's rare heavy runs to growth and a rerun.
	Repeatable bool
}

// Proposal answers a Query.
type Proposal struct {
	// Steps has an entry for each of the query's.
	Steps []sizing.Learned
	Disk  sizing.Learned
	// Ceiling is what an earlier pod was cut down to before a node took it. A zero figure is none.
	Ceiling quantity.Amounts
}

// StepID is what a step is recognised by. Image is the image's name as people write it, without a tag.
type StepID struct {
	Name, Image string
	Fingerprint Fingerprint
}

func (id StepID) stored() StepID {
	id.Name, id.Image = shorten(id.Name), shorten(id.Image)
	return id
}

// Fingerprint stands for what a step does, and is 0 where that is not known.
// It only has to tell a few steps apart, and is too short to give a command away.
type Fingerprint int

const maxFingerprint Fingerprint = 1<<14 - 1

// FingerprintOf is never 0.
func FingerprintOf(lines []string) Fingerprint {
	hash := sha256.New()
	for _, line := range lines {
		_, _ = fmt.Fprintf(hash, "%d:%s", len(line), line) // a hash cannot fail
	}
	return 1 + Fingerprint(binary.BigEndian.Uint16(hash.Sum(nil)))%maxFingerprint
}
