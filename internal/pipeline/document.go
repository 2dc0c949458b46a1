package pipeline

import (
	"cmp"
	"regexp"
	"strings"
	"sync"

	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

type document struct {
	kind, runner, name string
	line               int
	raw, substituted   yamldoc.Text
	// root is null if the document was too large to keep parsed.
	root yamldoc.Node
	// fault is set if the document could not be parsed, or has a header that is nearly right.
	fault *Problem
}

type reader struct {
	substituter *substituter
	parser      yamldoc.Parser
	// entries counts those of the documents that it has parsed.
	entries int
}

// A parsed document can take a hundred times the size of its text. So the process
// parses one at a time, and a File keeps no more than maxKeptEntries parsed.
var parsing sync.Mutex

const maxKeptEntries = 20_000

func (r *reader) read(raw yamldoc.Text) document {
	text, fault := r.substituter.apply(raw)
	if fault != nil {
		return brokenDocument(raw, fault)
	}
	parsing.Lock()
	defer parsing.Unlock()
	root, fault := r.parser.Parse(text)
	if fault != nil {
		if hasExpression(raw, fault.Line) {
			fault.Text += ". A variable on this line may be empty or hold such a sign"
		}
		return brokenDocument(text, fault)
	}
	doc := document{
		kind: root.Peek("kind"), runner: root.Peek("type"), name: cmp.Or(root.Peek("name"), defaultName),
		line: root.Place().Line, raw: raw, substituted: text, fault: checkHeader(root),
	}
	r.entries += text.Entries()
	if r.entries <= maxKeptEntries {
		doc.root = root
	}
	return doc
}

// checkHeader finds a kind or a type that is nearly right. The Drone server takes both letter for letter, and would find no runner for the stage.
func checkHeader(root node) *Problem {
	for _, want := range []struct{ key, word string }{
		{"kind", manifest.KindPipeline}, {"kind", manifest.KindSecret}, {"type", string(Kubernetes)}, {"type", string(Docker)},
	} {
		if written := root.Peek(want.key); yamldoc.Resembles(written, want.word) {
			return new(root.Get(want.key).Problem("Drone does not know %s; write %s", yamldoc.Quote(written), want.word))
		}
	}
	return nil
}

// decode reads a document into a value that keeps no node of it.
func decode[T any](d document, read func(root node) (*T, error)) (*T, error) {
	if d.fault != nil {
		return nil, *d.fault
	}
	parsing.Lock()
	defer parsing.Unlock()
	if !d.root.IsNull() {
		return read(d.root)
	}
	root, fault := new(yamldoc.Parser).Parse(d.substituted)
	if fault != nil {
		return nil, *fault
	}
	return read(root)
}

func hasExpression(t yamldoc.Text, line int) bool {
	lines := strings.Split(t.Body, "\n")
	i := line - t.Line
	return i >= 0 && i < len(lines) && strings.Contains(lines[i], "${")
}

var headerLine = regexp.MustCompile(`(?m)^(kind|type|name) *: +["']?(.*?)["']?(?: +#.*)?$`)

// brokenDocument reads the header from the bare lines, so that the fault is
// reported for the right pipeline.
func brokenDocument(t yamldoc.Text, fault *Problem) document {
	header := map[string]string{}
	for _, m := range headerLine.FindAllStringSubmatch(t.Body, 10) {
		header[m[1]] = m[2]
	}
	return document{kind: header["kind"], runner: header["type"], name: cmp.Or(header["name"], defaultName), line: t.Line, fault: fault}
}

// pipelineType is "" for a document that is no pipeline.
func (d document) pipelineType() Type {
	if d.kind != manifest.KindPipeline {
		return ""
	}
	return typeOf(d.runner)
}

func typeOf(written string) Type { return cmp.Or(Type(written), Docker) }
