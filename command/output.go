package command

import (
	"encoding/json"
	"fmt"
	"io"
)

// streams are a command's standard input, output and error.
type streams struct {
	in       io.Reader
	out, err io.Writer
}

// report writes messages to standard error, where a failure to write has no better place to go.
func (s streams) report(level string, messages ...string) {
	for _, message := range messages {
		_, _ = fmt.Fprintf(s.err, "%s: %s\n", level, message)
	}
}

func (s streams) warn(messages ...string) { s.report("warning", messages...) }

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
