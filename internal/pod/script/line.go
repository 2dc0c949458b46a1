package script

import (
	"strconv"
	"strings"
)

// Everything that the launcher reports is a line in the step's output, in one format:
//
//	\x1edrone:TOKEN KIND NAME=VALUE NAME=VALUE ...
//
// A value has no spaces, except that of the field "text", which takes the rest of the line.
// A reader skips the kinds and fields that it does not know, so a later launcher may add some.
// Running pods outlive an upgrade, so what changes in any other way needs an entry in legacy.go.
//
// A step can print these lines too. No value may be trusted further than the step itself.

// kind says what a line reports.
type kind string

const (
	// kindBegins is the opening line. It has no fields.
	kindBegins kind = "begins"
	// kindUsed has the figures so far. figures.go lists them.
	kindUsed kind = "used"
	// kindRelayed has the figures of a service, whose number is in step.
	kindRelayed kind = "relayed"
	// kindStored has layers_kib, the most that a Docker daemon has had on the node's disk.
	kindStored kind = "stored"
	// kindTried ends a try, and has number, code, timed_out and decision.
	kindTried kind = "tried"
	// kindOpen comes when a step has failed and stays open. It has code, seconds, and the final figures.
	kindOpen kind = "open"
	// kindEnded is the closing line. It has code, and may have stopped, the final figures and the cache's fs_ fields.
	kindEnded kind = "ended"
	// kindError has an error of the launcher's own as its text.
	kindError kind = "error"
)

// markByte begins each line. The launcher makes it with printf, so no
// listing of a script, a command line or the environment holds it.
const markByte = '\x1e'

// maxLine bounds a line after its mark. A longer one is the step's own output.
const maxLine = 1024

// markOf gives all that comes before a line's kind.
func markOf(token string) []byte { return []byte(string(markByte) + "drone:" + token + " ") }

// fields are a line's values by their names.
type fields map[string]string

// parseLine reads a line without its mark and its newline. A field that comes twice has no value.
func parseLine(line string) (kind, fields) {
	line, text, hasText := strings.Cut(fromLegacy(line), " text=")
	word, pairs, _ := strings.Cut(line, " ")
	parsed := fields{}
	for pair := range strings.FieldsSeq(pairs) {
		name, value, _ := strings.Cut(pair, "=")
		if _, repeated := parsed[name]; repeated {
			value = ""
		}
		parsed[name] = value
	}
	if hasText {
		parsed["text"] = text
	}
	return kind(word), parsed
}

// integer gives a field's whole number, if it has one.
func (f fields) integer(name string) (int, bool) {
	number, err := strconv.Atoi(f[name])
	return number, err == nil
}

// number gives a field's number, if it has one from 0 to limit.
func (f fields) number(name string, limit float64) (float64, bool) {
	number, err := strconv.ParseFloat(f[name], 64)
	return number, err == nil && number >= 0 && number <= limit
}

func (f fields) isSet(name string) bool { return f[name] == "1" }
