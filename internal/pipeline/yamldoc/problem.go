package yamldoc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Problem is an error or a warning at a line of a file. It prints as
// `.drone.yml:12: step "test": ...`.
type Problem struct {
	File string
	// Line is zero for a problem of the whole file.
	Line int
	Text string
}

func (p Problem) String() string {
	switch {
	case p.File == "" && p.Line == 0:
		return p.Text
	case p.File == "":
		return fmt.Sprintf("line %d: %s", p.Line, p.Text)
	case p.Line == 0:
		return p.File + ": " + p.Text
	}
	return fmt.Sprintf("%s:%d: %s", p.File, p.Line, p.Text)
}

func (p Problem) Error() string { return p.String() }

// maxProblems bounds a list, since nobody reads more and each costs time.
const maxProblems = 100

// Problems is a bounded list of problems without repeats.
type Problems []Problem

// Add appends a problem, unless the list has it or is full.
func (ps *Problems) Add(p Problem) {
	if !ps.Full() && !slices.Contains(*ps, p) {
		*ps = append(*ps, p)
	}
}

// Full reports whether Add drops what it is given.
func (ps Problems) Full() bool { return len(ps) >= maxProblems }

// Sorted returns a copy in the order of lines.
func (ps Problems) Sorted() []Problem {
	return slices.SortedStableFunc(slices.Values(ps), func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
}

// Err joins the problems into one error, one a line, or returns nil.
func (ps Problems) Err() error {
	var errs []error
	for _, p := range ps.Sorted() {
		errs = append(errs, p)
	}
	return errors.Join(errs...)
}

// Report collects what is found while a document is decoded.
type Report struct {
	// Errors make the document unusable.
	Errors Problems
	// Notes are warnings: of what is ignored, or read otherwise than it seems.
	Notes Problems
	// Strict makes an error of a key that is unknown.
	Strict bool
}

func prefix(label string) string {
	if label == "" {
		return ""
	}
	return label + ": "
}

// KeyLabel returns a key as messages show it: short, on one line, and without
// what follows an equals sign, which in NAME=value may be a password.
func KeyLabel(key string) string {
	if name, _, found := strings.Cut(key, "="); found {
		key = name + "=…"
	}
	quoted := Quote(key)
	return quoted[1 : len(quoted)-1]
}

// Quote returns a name or a value as messages show it: quoted, and cut if long.
func Quote(text string) string {
	const maxRunes = 100
	count := 0
	for i := range text {
		count++
		if count > maxRunes {
			return strconv.Quote(text[:i] + "…")
		}
	}
	return strconv.Quote(text)
}
