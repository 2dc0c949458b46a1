package pipeline

import (
	"cmp"
	"errors"
	"fmt"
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
	types     Types
	documents []document
	// asStage reads documents a second time, within the same limits as the first.
	asStage *reader
}

// Read substitutes vars into the text as Drone does (multi-line values are
// quoted here), and splits it into documents. The name is used in messages.
// It fails only for a fault that concerns every pipeline; a fault in one of
// them is reported by Lookup. The file then has the pipelines of the given
// types, which are by default those for Kubernetes.
func Read(name string, text []byte, vars map[string]string, types ...Type) (*File, error) {
	texts, err := yamldoc.Split(name, text)
	if err != nil {
		return nil, err
	}
	if len(types) == 0 {
		types = Types{Kubernetes}
	}
	f := &File{Secrets: new(manifest.Manifest), name: name, types: types, asStage: &reader{substituter: newSubstituter(vars)}}
	r := reader{substituter: newSubstituter(vars)}
	for _, t := range slices.DeleteFunc(texts, yamldoc.Text.IsBlank) {
		doc := r.read(t)
		if doc.kind != manifest.KindSecret {
			f.documents = append(f.documents, doc)
			continue
		}
		secret, err := decode(doc, decodeSecret)
		if err != nil {
			return nil, err
		}
		f.Secrets.Resources = append(f.Secrets.Resources, secret)
	}
	return f, nil
}

func decodeSecret(root node) (*manifest.Secret, error) {
	secret := new(manifest.Secret)
	root, report := root.Called("secret", cmp.Or(root.Peek("name"), defaultName)).Reporting()
	root.Fields(secretFields(secret))
	return secret, report.Errors.Err()
}

func secretFields(s *manifest.Secret) fields {
	return fields{
		"version": text(&s.Version), "kind": text(&s.Kind), "type": text(&s.Type), "name": text(&s.Name), "data": text(&s.Data),
		"get": nested(fields{"path": text(&s.Get.Path), "name": text(&s.Get.Name), "key": text(&s.Get.Key)}),
	}
}

func (f *File) takes(d document) bool { return f.types.Has(d.pipelineType()) }

// Names lists the file's pipelines in order.
func (f *File) Names() []string {
	var names []string
	for _, d := range f.documents {
		if f.takes(d) && !slices.Contains(names, d.name) {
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
		if d.fault != nil && !f.takes(d) {
			faults = append(faults, *d.fault)
		}
	}
	return faults
}

// Lookup parses the pipeline with that name; "" and "default" are
// the same name. If there is none, the error lists the names that there are.
func (f *File) Lookup(name string) (*Pipeline, error) {
	doc, err := f.find(name)
	if err != nil {
		return nil, err
	}
	return decode(doc, decodePipeline)
}

// LookupAsStage is Lookup with the pipeline's own name for DRONE_STAGE_NAME, for
// lint, which reads a file once and then asks for each of its pipelines once.
func (f *File) LookupAsStage(name string) (*Pipeline, error) {
	const variable = "DRONE_STAGE_NAME"
	doc, err := f.find(name)
	if err != nil {
		return nil, err
	}
	if strings.Contains(doc.raw.Body, variable) {
		f.asStage.substituter.set(variable, name)
		doc = f.asStage.read(doc.raw)
	}
	return decode(doc, decodePipeline)
}

func (f *File) find(name string) (document, error) {
	name = cmp.Or(name, defaultName)
	i := slices.IndexFunc(f.documents, func(d document) bool { return f.takes(d) && d.name == name })
	if i >= 0 {
		return f.documents[i], nil
	}
	faults := yamldoc.Problems(f.Faults()).Err()
	if faults != nil && len(f.Names()) == 0 {
		return document{}, faults // the pipeline is most likely among them
	}
	return document{}, errors.Join(faults, f.notFound(name))
}

// Untaken names the pipelines that the file would have with other types.
func (f *File) Untaken() []Problem {
	var found []Problem
	for _, d := range f.documents {
		if d.pipelineType().isKnown() && !f.takes(d) {
			found = append(found, f.untaken(d))
		}
	}
	return found
}

func (f *File) untaken(d document) Problem {
	what := "a " + d.pipelineType().title() + " pipeline"
	if d.runner == "" {
		what += ", as it has no type"
	}
	return Problem{File: f.name, Line: d.line, Text: fmt.Sprintf(
		"pipeline %s is %s; this runner takes it only with DRONE_RUNNER_TYPES=kubernetes,docker", yamldoc.Quote(d.name), what)}
}

func (f *File) notFound(name string) error {
	hasNone, untaken := len(f.Names()) == 0, f.Untaken()
	if hasNone && len(untaken) > 0 {
		return yamldoc.Problems(untaken).Err()
	}
	if i := slices.IndexFunc(f.documents, func(d document) bool { return d.name == name && d.pipelineType().isKnown() }); i >= 0 {
		return f.untaken(f.documents[i])
	}
	var types, titles []string
	for _, t := range f.types {
		types, titles = append(types, yamldoc.Quote("type: "+string(t))), append(titles, t.title())
	}
	header, title := `"kind: pipeline" and `+strings.Join(types, " or "), strings.Join(titles, " or ")
	for _, d := range f.documents {
		if d.fault == nil && (d.name == name && d.kind == manifest.KindPipeline || hasNone && d.kind != manifest.KindSignature) {
			return Problem{File: f.name, Line: d.line, Text: fmt.Sprintf(
				"pipeline %s is not for this runner: it needs %s, and has %s and %s%s",
				yamldoc.Quote(d.name), header, yamldoc.Quote("kind: "+d.kind), yamldoc.Quote("type: "+d.runner), f.listNames())}
		}
	}
	if hasNone {
		return Problem{File: f.name, Text: "there is no " + title + " pipeline; one starts with " + header}
	}
	return Problem{File: f.name, Text: "there is no " + title + " pipeline named " + yamldoc.Quote(name) + f.listNames()}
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
