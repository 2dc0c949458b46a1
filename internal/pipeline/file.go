package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// The stated limits.
const (
	MaxFileSize = yamldoc.MaxSize // bytes, before and after substitution
	MaxSteps    = 500             // steps and services of one pipeline
)

const defaultName = "default"

// Problem is an error or a warning at a line of a file.
type Problem = yamldoc.Problem

// Place is where a pipeline, a step, a volume or a policy stands in its file.
// Its Problem method makes an error at the line of one of its keys.
type Place = yamldoc.Place

// File is a .drone.yml that has been split into its documents.
type File struct {
	// Secrets holds the kind: secret documents, for runner-go's providers. It is never nil.
	Secrets *manifest.Manifest

	name      string
	documents []document
}

type document struct {
	kind, runner, name string
	line               int
	root               yamldoc.Node
	// fault is set if the document could not be parsed.
	fault *Problem
}

// Read substitutes vars into the text as Drone does (multi-line values are
// quoted here), and splits it into documents. The name is used in messages.
// It fails only for a fault that concerns every pipeline; a fault in one of
// them is reported by Lookup.
func Read(name string, text []byte, vars map[string]string) (*File, error) {
	texts, err := yamldoc.Split(name, text)
	if err != nil {
		return nil, err
	}
	f := &File{Secrets: new(manifest.Manifest), name: name}
	r := reader{substituter: newSubstituter(vars)}
	for _, t := range slices.DeleteFunc(texts, yamldoc.Text.IsBlank) {
		doc := r.read(t)
		if doc.kind != manifest.KindSecret {
			f.documents = append(f.documents, doc)
		} else if err := f.addSecret(doc); err != nil {
			return nil, err
		}
	}
	return f, nil
}

type reader struct {
	substituter *substituter
	parser      yamldoc.Parser
}

func (r *reader) read(raw yamldoc.Text) document {
	text, fault := r.substituter.apply(raw)
	if fault != nil {
		return brokenDocument(raw, fault)
	}
	root, fault := r.parser.Parse(text)
	if fault != nil {
		if hasExpression(raw, fault.Line) {
			fault.Text += ". A variable on this line may be empty or hold such a sign"
		}
		return brokenDocument(text, fault)
	}
	return document{
		kind: root.Peek("kind"), runner: root.Peek("type"), name: cmp.Or(root.Peek("name"), defaultName),
		line: root.Place().Line, root: root,
	}
}

func hasExpression(t yamldoc.Text, line int) bool {
	lines := strings.Split(t.Body, "\n")
	i := line - t.Line
	return i >= 0 && i < len(lines) && strings.Contains(lines[i], "${")
}

var headerLine = regexp.MustCompile(`(?m)^(kind|type|name) *: +["']?(.*?)["']?(?: +#.*)?$`)

// brokenDocument reads the header from the bare lines, so that the fault can be
// laid at the door of the right pipeline.
func brokenDocument(t yamldoc.Text, fault *Problem) document {
	header := map[string]string{}
	for _, m := range headerLine.FindAllStringSubmatch(t.Body, 10) {
		header[m[1]] = m[2]
	}
	return document{kind: header["kind"], runner: header["type"], name: cmp.Or(header["name"], defaultName), line: t.Line, fault: fault}
}

func (d document) isOurs() bool { return d.kind == manifest.KindPipeline && d.runner == "kubernetes" }

func (f *File) addSecret(d document) error {
	if d.fault != nil {
		return *d.fault
	}
	secret := new(manifest.Secret)
	root, report := d.root.Called("secret", d.name).Reporting()
	root.Fields(secretFields(secret))
	f.Secrets.Resources = append(f.Secrets.Resources, secret)
	return report.Errors.Err()
}

func secretFields(s *manifest.Secret) fields {
	return fields{
		"version": text(&s.Version), "kind": text(&s.Kind), "type": text(&s.Type), "name": text(&s.Name), "data": text(&s.Data),
		"get": nested(fields{"path": text(&s.Get.Path), "name": text(&s.Get.Name), "key": text(&s.Get.Key)}),
	}
}

// Names lists the file's Kubernetes pipelines in order.
func (f *File) Names() []string {
	var names []string
	for _, d := range f.documents {
		if d.isOurs() && !slices.Contains(names, d.name) {
			names = append(names, d.name)
		}
	}
	return names
}

// Faults lists the documents that could not be read at all, for lint. It leaves
// out those of the pipelines in Names, which Lookup reports.
func (f *File) Faults() []Problem {
	var faults []Problem
	for _, d := range f.documents {
		if d.fault != nil && !d.isOurs() {
			faults = append(faults, *d.fault)
		}
	}
	return faults
}

// Lookup parses the Kubernetes pipeline with that name; "" and "default" are
// the same name. If there is none, the error lists the names that there are.
func (f *File) Lookup(name string) (*Pipeline, error) {
	name = cmp.Or(name, defaultName)
	i := slices.IndexFunc(f.documents, func(d document) bool { return d.isOurs() && d.name == name })
	if i < 0 {
		return nil, errors.Join(yamldoc.Problems(f.Faults()).Err(), f.notFound(name))
	}
	if fault := f.documents[i].fault; fault != nil {
		return nil, *fault
	}
	return decodePipeline(f.documents[i].root)
}

func (f *File) notFound(name string) Problem {
	const header = `"kind: pipeline" and "type: kubernetes"`
	for _, d := range f.documents {
		if d.fault == nil && d.name == name && (d.kind == manifest.KindPipeline || d.kind == "" && len(f.Names()) == 0) {
			return Problem{File: f.name, Line: d.line, Text: fmt.Sprintf(
				"pipeline %s is not for this runner: it needs %s%s", yamldoc.Quote(name), header, f.listNames())}
		}
	}
	if len(f.Names()) == 0 {
		return Problem{File: f.name, Text: "there is no Kubernetes pipeline; one starts with " + header}
	}
	return Problem{File: f.name, Text: "there is no Kubernetes pipeline named " + yamldoc.Quote(name) + f.listNames()}
}

func (f *File) listNames() string {
	names := f.Names()
	if len(names) == 0 {
		return ""
	}
	for i, name := range names {
		names[i] = yamldoc.Quote(name)
	}
	return "; the file has " + strings.Join(names, ", ")
}
