package pipeline

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/drone/envsubst"
	"github.com/drone/envsubst/parse"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

const (
	maxExpression = 64 << 10
	// maxWork is in bytes looked at, and comes to about a second.
	maxWork = 1 << 30
)

var (
	errGrowth = errors.New("substitution makes the file larger than 4 MiB, which is the limit; use $${NAME} to let the shell read the variable")
	errWork   = errors.New("the file's substitutions take too much work; use $${...} to leave them to the shell")
	errRange  = errors.New("the substring of this ${...} ends before it starts; give a length that is not negative, or write $${...} to leave it to the shell")
)

// substituter gives what envsubst.Eval gives. It hands the library one
// expression at a time: that way a fault has a line, growth is stopped before it
// happens, and the library does not copy the whole file for each escape.
type substituter struct {
	vars map[string]string
	// room and work are what is left of the whole file's budgets of output and of time.
	room, work int64
}

func newSubstituter(vars map[string]string) *substituter {
	s := &substituter{vars: make(map[string]string, len(vars)), room: MaxFileSize + 1, work: maxWork} // Split may add a last newline
	for name, value := range vars {
		s.set(name, value)
	}
	return s
}

func (s *substituter) set(name, value string) {
	// All of these end a line in YAML, so a commit message could add keys with them.
	if strings.ContainsAny(value, "\n\r\u0085\u2028\u2029") {
		value = strconv.Quote(value)
	}
	s.vars[name] = value
}

func (s *substituter) apply(t yamldoc.Text) (yamldoc.Text, *Problem) {
	var out strings.Builder
	for at := 0; at < len(t.Body); {
		piece, used, err := s.next(t.Body[at:])
		if err == nil && int64(out.Len()+len(piece)) > s.room {
			err = errGrowth
		}
		if err != nil {
			return t, new(t.ProblemAt(at, err.Error()))
		}
		out.WriteString(piece)
		at += used
	}
	s.room -= int64(out.Len())
	t.Body = out.String()
	return t, nil
}

// next returns the result for the start of the text, and how many bytes it stands for.
func (s *substituter) next(text string) (piece string, used int, err error) {
	switch text[:min(2, len(text))] {
	case `$$`, `\\`, `\/`:
		return text[1:2], 2, nil
	case "${":
		return s.expand(text)
	}
	used = len(text)
	if i := strings.IndexAny(text[1:], `$\`); i >= 0 {
		used = 1 + i
	}
	return text[:used], used, nil
}

// expand evaluates the expression at the start of the text. It ends at the
// first closing brace by which the library can parse it.
func (s *substituter) expand(text string) (piece string, used int, err error) {
	const tries = 100
	text = text[:min(len(text), maxExpression)]
	cause := parse.ErrMissingClosingBrace
	for range tries {
		brace := strings.IndexByte(text[used:], '}')
		if brace < 0 {
			break
		}
		used += brace + 1
		s.work -= parseCost(text[:used])
		if s.work < 0 {
			return "", 0, errWork
		}
		var tree *parse.Tree
		tree, cause = parse.Parse(text[:used])
		if cause == nil {
			piece, err = s.evaluate(text[:used], tree.Root)
			return piece, used, err
		}
		if errors.Is(cause, parse.ErrParseVariableName) || errors.Is(cause, parse.ErrMissingClosingBrace) {
			break // no later brace mends these
		}
	}
	return "", 0, fmt.Errorf("cannot substitute this ${...} (%w); correct it, or write $${...} to leave it to the shell", cause)
}

// parseCost counts a copy of the expression for each possible escape.
func parseCost(expression string) int64 {
	escapes := strings.Count(expression, `\`) + strings.Count(expression, "$$")
	return int64(len(expression)) * int64(16+escapes/16)
}

func (s *substituter) evaluate(expression string, tree parse.Node) (piece string, err error) {
	if s.estimate(tree) > s.room {
		return "", errGrowth
	}
	if s.work < 0 {
		return "", errWork
	}
	// The library panics on ${NAME:2:-1}.
	defer func() {
		if recover() != nil {
			err = errRange
		}
	}()
	return envsubst.Eval(expression, func(name string) string { return s.vars[name] })
}

// estimate returns the most bytes that a node can expand to, and subtracts the cost of that from the file's work.
func (s *substituter) estimate(node parse.Node) int64 {
	call, ok := node.(*parse.FuncNode)
	if !ok {
		return int64(len(literal(node)))
	}
	value := s.vars[call.Param]
	length := int64(len(value))
	var all, last int64
	for _, arg := range call.Args {
		last = s.estimate(arg)
		all += last
	}
	size := length + all
	switch call.Name {
	case "//":
		// A pattern that is no literal counts as "", which matches most often.
		size += int64(strings.Count(value, literal(call.Args[0]))) * last
	case "#", "##", "%", "%%":
		if len(call.Args) > 0 {
			s.work -= min(maxWork, length*length/2) * (min(all, maxWork) + 1)
		}
	}
	size = min(size, MaxFileSize+2)
	s.work = max(s.work-size, -1)
	return size
}

func literal(node parse.Node) string {
	if text, ok := node.(*parse.TextNode); ok {
		return text.Value
	}
	return ""
}
