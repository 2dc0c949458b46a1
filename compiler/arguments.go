package compiler

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/validity"
)

// checkVariable never quotes the value, which may be a secret.
func checkVariable(name, value string) error {
	if !validity.IsVariableName(name) {
		if before, _, ok := strings.Cut(name, "="); ok {
			name = before + "=..."
		}
		return fmt.Errorf("Kubernetes refuses the variable name %q: use letters, digits, '_', '-' and '.', and no digit first", name) //nolint:staticcheck // A proper noun.
	}
	return checkValue(name, value)
}

func checkValue(name, value string) error {
	if err := checkArgument(len(name)+len("="), value); err != nil {
		return fmt.Errorf("the value of %s %w", name, err)
	}
	return nil
}

// checkArgument says what keeps Linux from handing a text to a program.
func checkArgument(prefix int, text string) error {
	const limit = 128 << 10
	if prefix+len(text) >= limit {
		return fmt.Errorf("has %d bytes, and no program starts with one of 128 KiB or more: keep it in a file", len(text))
	}
	if strings.Contains(text, "\x00") {
		return errors.New("holds a NUL byte, which no program can be given: encode it, with base64 for example")
	}
	return nil
}

// escape keeps Kubernetes from expanding $(NAME) and $$.
func escape(text string) string { return strings.ReplaceAll(text, "$", "$$") }
