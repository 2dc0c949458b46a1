package script

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// enclosure is what an earlier command has opened around this one. What is enclosed may
// run in another shell, which has none of this script's functions.
type enclosure int

const (
	notEnclosed enclosure = iota
	// inFunction is for the body of a function, which "export -f" passes on.
	inFunction
	// inHereDocument is for the commands after one such as "ssh host <<END".
	inHereDocument
)

// mayEnclose spares most scripts the parser, which would take a third of the time to compile them.
var mayEnclose = regexp.MustCompile(`<<|\(\s*\)|function`)

// enclosures gives each command's enclosure.
func enclosures(commands []string) []enclosure {
	enclosed := make([]enclosure, len(commands))
	whole := strings.Join(commands, commandEnd)
	if !mayEnclose.MatchString(whole) {
		return enclosed
	}
	statements := parse(whole)
	if len(statements) == 0 {
		// Shells need no closing delimiter, and the parser does. So one that may be open lasts to the end.
		var current enclosure
		for i, text := range commands {
			enclosed[i] = current
			if len(text) <= maxParsed && strings.Contains(text, "<<") && len(parse(text)) == 0 {
				current = inHereDocument
			}
		}
	}
	mark := func(node syntax.Node, kind enclosure) {
		var start uint
		for i, text := range commands {
			if node.Pos().Offset() < start && start <= node.End().Offset() {
				enclosed[i] = max(enclosed[i], kind)
			}
			start += uint(len(text) + len(commandEnd))
		}
	}
	syntax.Walk(&syntax.File{Stmts: statements}, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.FuncDecl:
			mark(node, inFunction)
		case *syntax.Redirect:
			if node.Hdoc != nil {
				mark(node.Hdoc, inHereDocument)
			}
		}
		return true
	})
	return enclosed
}
