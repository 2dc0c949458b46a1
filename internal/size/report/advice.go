package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// Verdict judges a step's present size by its recent runs.
type Verdict string

// The verdicts, from the most urgent. The first two count as a step at risk.
const (
	Killed     Verdict = "killed"
	AtRisk     Verdict = "at_risk"
	TooLarge   Verdict = "too_large"
	TooSmall   Verdict = "too_small"
	Unknown    Verdict = "unknown"
	Unmeasured Verdict = "unmeasured"
	Fine       Verdict = "fine"
)

var byUrgency = []Verdict{Killed, AtRisk, TooLarge, TooSmall, Unknown, Unmeasured, Fine}

func (v Verdict) urgency() int { return -slices.Index(byUrgency, v) }

func (v Verdict) isRisk() bool { return v == Killed || v == AtRisk }

// Words is the verdict for people to read.
func (v Verdict) Words() string {
	switch v {
	case Unknown:
		return "cannot tell"
	case Unmeasured:
		return "not measured"
	default:
		return strings.ReplaceAll(string(v), "_", " ")
	}
}

// Size is CPU in millicores and memory in bytes. A figure that is not set or not known is 0.
type Size struct {
	CPU    int64 `json:"cpu_millicores,omitempty"`
	Memory int64 `json:"memory_bytes,omitempty"`
}

func sizeOf(a quantity.Amounts) Size { return Size{a.CPU, a.Memory} }

func (s Size) amounts() quantity.Amounts { return quantity.Amounts{CPU: s.CPU, Memory: s.Memory} }

// Advice is the judgement of a step's size.
type Advice struct {
	// Reserves and Limit are its present size.
	Reserves Size     `json:"reserves"`
	Limit    Size     `json:"limit"`
	Needs    Size     `json:"needs"`
	Verdict  Verdict  `json:"verdict"`
	Why      string   `json:"why"`
	Proposal Proposal `json:"write,omitzero"`
}

// Proposal has only the figures that should change.
type Proposal struct {
	Requests Size   `json:"requests"`
	Limits   Size   `json:"limits"`
	YAML     string `json:"yaml"`
}

// Brief gives each change from the old figure to the new.
func (a Advice) Brief() (changes []string) {
	add := func(what string, r quantity.Resource, old, proposed int64) {
		if proposed > 0 {
			changes = append(changes, fmt.Sprintf("%s %s → %s", what, r.Format(old), r.Format(proposed)))
		}
	}
	add("cpu", quantity.CPU, a.Reserves.CPU, a.Proposal.Requests.CPU)
	add("memory", quantity.Memory, a.Reserves.Memory, a.Proposal.Requests.Memory)
	add("limit", quantity.Memory, a.Limit.Memory, a.Proposal.Limits.Memory)
	return changes
}
