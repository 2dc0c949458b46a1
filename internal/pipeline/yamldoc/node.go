package yamldoc

import (
	"fmt"
	"strconv"

	"go.yaml.in/yaml/v3"
)

type document struct {
	file   string
	offset int
	report *Report
}

func (d *document) line(n *yaml.Node) int { return n.Line + d.offset }

// Node is a value of a document. A method that finds it to be of the wrong
// shape adds an error to the report and returns a zero value, so that one pass
// finds every fault. Null is the zero value of every shape.
type Node struct {
	doc   *document
	value *yaml.Node
	// earlier holds the mappings that the same key was given before; see Fields.
	earlier []*yaml.Node
	line    int
	subject string
	path    string
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// Reporting returns the node with a report of its own, so that it can be
// decoded again, or decoded with its faults set aside.
func (n Node) Reporting() (Node, *Report) {
	n.doc = &document{file: n.doc.file, offset: n.doc.offset, report: new(Report)}
	return n, n.doc.report
}

// Called names the node in messages, as in `step "test"`. Paths start afresh from it.
func (n Node) Called(kind, name string) Node {
	n.subject, n.path = kind+" "+Quote(name), ""
	return n
}

// Problem makes a problem that names the node's line and path.
func (n Node) Problem(format string, args ...any) Problem {
	return Problem{n.doc.file, n.line, prefix(n.subject) + prefix(n.path) + fmt.Sprintf(format, args...)}
}

// Errorf reports a fault that makes the document unusable.
func (n Node) Errorf(format string, args ...any) { n.doc.report.Errors.Add(n.Problem(format, args...)) }

// Notef reports something doubtful.
func (n Node) Notef(format string, args ...any) { n.doc.report.Notes.Add(n.Problem(format, args...)) }

// IsMapping reports whether the node has keys.
func (n Node) IsMapping() bool { return n.value != nil && n.value.Kind == yaml.MappingNode }

// IsList reports whether the node is a sequence.
func (n Node) IsList() bool { return n.value != nil && n.value.Kind == yaml.SequenceNode }

// IsScalar reports whether the node is text, a number or a boolean.
func (n Node) IsScalar() bool { return !n.IsMapping() && !n.IsList() && !n.IsNull() }

// IsNull reports whether the node is absent, left empty, or written as null.
func (n Node) IsNull() bool {
	return n.value == nil || n.value.Kind == yaml.ScalarNode && n.value.ShortTag() == "!!null"
}

// shape names what the node is without showing it, as it may be a password.
func (n Node) shape() string {
	switch {
	case n.IsMapping():
		return "a mapping"
	case n.IsList():
		return "a list"
	}
	return "a single value"
}

// Items returns the entries of a list.
func (n Node) Items() []Node {
	if !n.IsList() {
		if !n.IsNull() {
			n.Errorf("must be a list, not %s; put each entry on a line of its own after \"- \"", n.shape())
		}
		return nil
	}
	items := make([]Node, len(n.value.Content))
	for i, item := range n.value.Content {
		items[i] = Node{doc: n.doc, value: resolve(item), line: n.doc.line(item), subject: n.subject, path: n.path + "[" + strconv.Itoa(i) + "]"}
	}
	return items
}

// Len is the number of entries of a list, and zero for anything else.
func (n Node) Len() int {
	if !n.IsList() {
		return 0
	}
	return len(n.value.Content)
}

// Strings reads a list of text.
func (n Node) Strings() []string {
	var list []string
	for _, item := range n.Items() {
		list = append(list, item.Text())
	}
	return list
}

// List decodes each entry of a list.
func List[T any](n Node, decode func(Node) T) []T {
	var list []T
	for _, item := range n.Items() {
		list = append(list, decode(item))
	}
	return list
}

// Into makes a field's decoder that stores what read returns.
func Into[T any](target *T, read func(Node) T) func(Node) {
	return func(n Node) { *target = read(n) }
}

// Optional makes a field's decoder that leaves the target nil for null.
func Optional[T any](target **T, read func(Node) T) func(Node) {
	return func(n Node) {
		if !n.IsNull() {
			*target = new(read(n))
		}
	}
}

// ListInto makes a field's decoder for a list.
func ListInto[T any](target *[]T, read func(Node) T) func(Node) {
	return func(n Node) { *target = List(n, read) }
}

// Ignore is the decoder of a key that is known and has no use.
func Ignore(Node) {}
