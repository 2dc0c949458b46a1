package script

import (
	"cmp"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A command that is longer or more deeply nested is not looked into, as it would take too much memory.
const (
	maxParsed      = 64 << 10
	maxStackFrames = 1000
)

// goesOn follows a list such as "make && make test". Pipelines rely on the shell's going on
// after such a line, so the step does too, but the log says so.
const goesOn = `case $?:$- in 0:*) ;; *e*) printf '\033[38;5;245m[runner] %s\033[0m\n' ` +
	`'the step goes on after this failure, as sh ignores one before &&. To stop here, make each part a command of its own.' ;; esac` + "\n"

// command is one of a step's commands, as its script runs it.
type command struct {
	text string
	// hidesFailure means that it ends in a list of which a part can fail without ending the step.
	hidesFailure bool
}

// prepare leaves a command as it is unless it can be parsed. It may be a mere part of one, such as "if make; then".
func prepare(text string, enclosed enclosure) command {
	if enclosed == inHereDocument || !strings.ContainsAny(text, "!&") {
		return command{text: text}
	}
	statements := parse(text)
	var edits insertions
	for _, statement := range statements {
		// The parser takes "!(make)" for one of Bash's patterns.
		if _, isCall := statement.Cmd.(*syntax.CallExpr); isCall && strings.HasPrefix(text[statement.Pos().Offset():], "!(") {
			statement.Negated = true
		}
		edits.enforceNegations(statement)
		if statement.Background && enclosed == notEnclosed {
			edits.add(statement.Semicolon.Offset()+1, " "+nextFunction+";")
		}
	}
	edited := edits.apply(text)
	if len(parse(edited)) == 0 {
		return command{text: text}
	}
	return command{text: edited, hidesFailure: hidesFailure(statements[len(statements)-1])}
}

// parse reads Bash's language, as /bin/sh may be Bash. It gives nothing for a text that it cannot read.
func parse(text string) []*syntax.Stmt {
	if len(text) > maxParsed {
		return nil
	}
	file, err := syntax.NewParser().Parse(shallowReader{strings.NewReader(text + "\n")}, "")
	if err != nil {
		return nil
	}
	return file.Stmts
}

// shallowReader stops the parser, which has no limit of its own and takes kilobytes of stack for each open bracket.
type shallowReader struct{ io.Reader }

func (r shallowReader) Read(p []byte) (int, error) {
	if runtime.Callers(maxStackFrames, make([]uintptr, 1)) > 0 {
		return 0, errors.New("nested too deeply")
	}
	return r.Reader.Read(p)
}

// hidesFailure is false of a guard such as "[ -f x ] && make", which is meant to fail at times.
func hidesFailure(statement *syntax.Stmt) bool {
	list, isList := statement.Cmd.(*syntax.BinaryCmd)
	return isList && list.Op == syntax.AndStmt && !statement.Background && !hasTest(list.X)
}

func hasTest(statement *syntax.Stmt) bool {
	switch cmd := statement.Cmd.(type) {
	case *syntax.BinaryCmd:
		return statement.Negated || hasTest(cmd.X) || hasTest(cmd.Y)
	case *syntax.CallExpr:
		return statement.Negated || len(cmd.Args) > 0 && slices.Contains([]string{"[", "test"}, cmd.Args[0].Lit())
	case *syntax.TestClause, *syntax.ArithmCmd:
		return true
	}
	return statement.Negated
}

type insertion struct {
	offset uint
	text   string
}

type insertions []insertion

func (i *insertions) add(offset uint, text string) { *i = append(*i, insertion{offset, text}) }

func (i insertions) apply(text string) string {
	slices.SortStableFunc(i, func(a, b insertion) int { return cmp.Compare(a.offset, b.offset) })
	var edited strings.Builder
	var copied uint
	for _, next := range i {
		offset := min(next.offset, uint(len(text)))
		edited.WriteString(text[copied:offset] + next.text)
		copied = offset
	}
	return edited.String() + text[copied:]
}

// enforceNegations turns "! cmd", whose failure set -e ignores, into "{ ! cmd || false; }". That has the
// same exit status, and ends the step just where any other command's failure would: not in a condition, nor after set +e.
func (i *insertions) enforceNegations(root *syntax.Stmt) {
	syntax.Walk(root, func(node syntax.Node) bool {
		if statement, ok := node.(*syntax.Stmt); ok && statement.Negated && !statement.Background {
			i.add(statement.Pos().Offset(), "{ ")
			i.add(endOf(statement), " || false; }")
		}
		// A word's commands are there for their output, and a here-document may be for another shell.
		_, isWord := node.(*syntax.Word)
		return !isWord
	})
}

// endOf gives the offset after a statement's last word, which is before its semicolon and its here-documents.
func endOf(statement *syntax.Stmt) (end uint) {
	if pipeline, ok := statement.Cmd.(*syntax.BinaryCmd); ok {
		end = endOf(pipeline.Y)
	} else if statement.Cmd != nil {
		end = statement.Cmd.End().Offset()
	}
	for _, redirect := range statement.Redirs {
		end = max(end, redirect.Word.End().Offset())
	}
	return end
}
