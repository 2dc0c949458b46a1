package pipeline

import (
	"fmt"
	"slices"
	"strings"
)

// Type is the value of a pipeline's type key, which says for which runner it was written.
type Type string

// The types that can be read. Drone takes a pipeline with no type for Docker's.
const (
	Kubernetes Type = "kubernetes"
	Docker     Type = "docker"
)

// Types are the types of pipeline that a runner takes, as DRONE_RUNNER_TYPES lists them.
type Types []Type

// Decode reads a list whose entries are parted by commas.
func (t *Types) Decode(text string) error {
	var types Types
	for word := range strings.SplitSeq(text, ",") {
		entry := Type(strings.ToLower(strings.TrimSpace(word)))
		switch {
		case entry == "", types.Has(entry):
		case entry.isKnown():
			types = append(types, entry)
		default:
			return fmt.Errorf("%q is not a type of pipeline that this runner can run; write kubernetes, docker or both", strings.TrimSpace(word))
		}
	}
	if len(types) == 0 {
		return fmt.Errorf("%q names no type of pipeline; write kubernetes, docker or both", text)
	}
	*t = types
	return nil
}

// Has reports whether the type is in the list.
func (t *Types) Has(want Type) bool { return slices.Contains(*t, want) }

func (t Type) isKnown() bool { return t == Kubernetes || t == Docker }

// title is the type's name in a sentence.
func (t Type) title() string { return strings.ToUpper(string(t[:1])) + string(t[1:]) }
