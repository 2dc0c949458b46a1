// Package sizing decides what each container of a stage's pod requests and is
// limited to, and says which rule made each figure. It is pure arithmetic: it
// touches no cluster, file or clock. docs/sizing-reference.md has the rules.
package sizing

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Reserve says how much CPU and memory a pod reserves.
type Reserve string

const (
	// Sum reserves every step's request for the whole stage.
	Sum Reserve = "sum"
	// Peak reserves the most that can be in use at one moment.
	Peak Reserve = "peak"
	// Auto is sized as Sum. The caller sizes again with Peak if the pod finds no room.
	Auto Reserve = "auto"
)

// ParseReserve reads sum, peak or auto in any letter case. An empty text stays
// empty, which means not set and is sized as Auto.
func ParseReserve(text string) (Reserve, error) {
	switch reserve := Reserve(strings.ToLower(strings.TrimSpace(text))); reserve {
	case "", Sum, Peak, Auto:
		return reserve, nil
	}
	return "", fmt.Errorf("%.64q is not a way to reserve: write sum, peak or auto", text)
}

// Step is a step, a service or the clone step that gets a container.
type Step struct {
	Name           string
	Request, Limit quantity.Amounts
	Extended       map[corev1.ResourceName]int64
	// After holds the indexes of the steps that this one waits for.
	After []int
	// Detached marks a service or detached step, which runs until the stage ends.
	Detached bool
	// Clone marks the runner's own clone step, whose resources are set under "clone:".
	Clone bool
	// Privileged means that the step may start containers that are not measured.
	Privileged bool
	// Image, which has no tag, changes no figure. It is passed on for whoever judges the step's use.
	Image string
	Kind  Kind
	// Repeatable means that the stage would run again if the step were killed.
	Repeatable bool
	// Learned counts under Apply. Default, which a policy gives the step's image, counts where that does not.
	Learned     Learned
	Default     quantity.Amounts
	DefaultFrom Origin
}

// Input is all that decides a pod's size.
type Input struct {
	Steps []Step
	// Minimum and Maximum bound each container's request.
	Minimum, Maximum quantity.Amounts
	// Total is the stage total: a floor for the pod.
	Total quantity.Amounts
	// Limit is the runner's limit for each container.
	Limit   quantity.Amounts
	Reserve Reserve
	// ReserveFrom is zero unless a policy sets Reserve, which leaves the pipeline no say.
	ReserveFrom Origin
	// LimitRanges are those of the pod's namespace.
	LimitRanges []corev1.LimitRange
	// Chosen has those figures of Minimum and Total that somebody has set, and not the runner's defaults. They replace a guess.
	Chosen struct{ Minimum, Total quantity.Amounts }
	// From says who set the figures above. Where it is silent, a variable did.
	From  struct{ Minimum, Maximum, Total, Limit Origins }
	Learn Learn
	// Unrecorded means that the stage is added to no history, so nothing corrects a guess.
	Unrecorded bool
	// Disk is what the stage's workspace and its image builds have needed.
	Disk Learned
	// WorkspaceOnClaim means that the workspace takes none of the pod's ephemeral storage.
	WorkspaceOnClaim bool
	// Fork means that the build runs a stranger's code, so its pod grows less.
	Fork bool
	// TooSmall is zero unless the stage runs again after its node ran out of memory or disk.
	TooSmall TooSmall
	// Ceiling is the most that the pod should reserve, where a larger one has fitted no node or quota. A zero figure is none.
	// It takes from what is learned or guessed, and never from what is written.
	Ceiling quantity.Amounts
}
