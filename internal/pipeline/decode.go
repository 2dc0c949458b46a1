package pipeline

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// Short names for the tables of keys, which are most of this package.
type (
	node   = yamldoc.Node
	fields = yamldoc.Fields
)

func text(target *string) func(node)               { return yamldoc.Into(target, node.Text) }
func texts(target *[]string) func(node)            { return yamldoc.Into(target, node.Strings) }
func textMap(target *map[string]string) func(node) { return yamldoc.Into(target, node.StringMap) }
func boolean(target *bool) func(node)              { return yamldoc.Into(target, node.Bool) }
func nested(f fields) func(node)                   { return func(n node) { n.Fields(f) } }

// count reads a negative number as zero, as Drone does.
func count(target *int) func(node) {
	return func(n node) { *target = int(max(0, n.Int(-maxInt32, maxInt32))) }
}

const maxInt32 = 1<<31 - 1

func decodePipeline(root node) (*Pipeline, error) {
	root, report := root.Reporting()
	p := &Pipeline{Place: root.Place(), Type: typeOf(root.Peek("type"))}
	if steps := root.Get("steps").Len() + root.Get("services").Len(); steps > MaxSteps {
		return nil, p.Place.Problem("steps", "the pipeline has %d steps and services, and the limit is %d; split it into several pipelines", steps, MaxSteps)
	}
	root.Fields(p.fieldsWithAlias(root))
	if err := report.Errors.Err(); err != nil {
		return nil, err
	}
	if err := p.checkPatternSize(); err != nil {
		return nil, err
	}
	p.Name = cmp.Or(p.Name, defaultName)
	p.defaultPlatform()
	p.dedupeVolumes(&report.Notes)
	p.UnreadTrigger, p.Mistakes = unreadTrigger(root), p.findMistakes(root, &report.Notes)
	p.Warnings = slices.DeleteFunc(slices.Concat(report.Notes, p.Warnings).Sorted(), func(note Problem) bool {
		return slices.ContainsFunc(p.Mistakes, func(mistake Problem) bool { return mistake.Line == note.Line })
	})
	return p, nil
}

func (p *Pipeline) fieldsWithAlias(root node) fields {
	known := p.fields()
	if p.Type == Docker {
		maps.Copy(known, newDialect(root).pipelineFields(p))
	}
	if hasMisplacedTrigger(root) {
		known["when"] = misplaced("trigger", &p.Trigger)
	}
	return known
}

func (p *Pipeline) fields() fields {
	return p.Controls.Fields(fields{
		"kind":                 yamldoc.Ignore,
		"type":                 yamldoc.Ignore,
		"version":              yamldoc.Ignore,
		"name":                 text(&p.Name),
		"depends_on":           texts(&p.DependsOn),
		"concurrency":          nested(fields{"limit": count(&p.Concurrency)}),
		"node":                 textMap(&p.Node),
		"rerun":                yamldoc.Into(&p.Reruns, DecodeReruns),
		"trigger":              conditions(&p.Trigger),
		"clone":                nested(p.Clone.fields()),
		"platform":             nested(platformFields(&p.Platform)),
		"resources":            p.decodeResources,
		"environment":          yamldoc.Into(&p.Environment, decodeSharedEnvironment),
		"services":             yamldoc.ListInto(&p.Services, decodeService),
		"steps":                yamldoc.ListInto(&p.Steps, decodeStep),
		"volumes":              yamldoc.ListInto(&p.Volumes, decodeVolume),
		"image_pull_secrets":   texts(&p.PullSecrets),
		"workspace":            nested(fields{"path": text(&p.Workspace)}),
		"metadata":             yamldoc.Into(&p.Metadata, DecodeMetadata),
		"node_name":            text(&p.NodeName),
		"node_selector":        textMap(&p.NodeSelector),
		"service_account_name": text(&p.ServiceAccount),
		"tolerations":          yamldoc.ListInto(&p.Tolerations, DecodeToleration),
		"dns_config":           yamldoc.Into(&p.DNSConfig, decodeDNSConfig),
		"host_aliases":         yamldoc.ListInto(&p.HostAliases, decodeHostAlias),
	})
}

func (c *Clone) fields() fields {
	return fields{
		"disable":     boolean(&c.Disable),
		"depth":       count(&c.Depth),
		"retries":     count(&c.Retries),
		"skip_verify": boolean(&c.SkipVerify),
		"trace":       boolean(&c.Trace),
		"resources":   c.decodeResources,
	}
}

func platformFields(p *manifest.Platform) fields {
	return fields{"os": text(&p.OS), "arch": text(&p.Arch), "variant": text(&p.Variant), "version": text(&p.Version)}
}

// choose reads one of a few words, in any letter case. Another word is noted
// and has no effect, as files with such words have always run.
func choose[T any](n node, choices map[string]T, cure string) T {
	word := n.Text()
	choice, known := choices[strings.ToLower(word)]
	if !known && word != "" {
		n.Notef("%s has no effect; write %s", yamldoc.Quote(word), cure)
	}
	return choice
}

// AllWarnings returns the warnings of the stage and its steps in the order of their lines, for lint.
func (p *Pipeline) AllWarnings() []Problem {
	all := slices.Concat(p.Warnings, p.Clone.Warnings)
	for _, s := range p.allSteps() {
		all = append(all, s.Warnings...)
	}
	return yamldoc.Problems(all).Sorted()
}

func (p *Pipeline) allSteps() []*Step { return slices.Concat(p.Services, p.Steps) }

func items(n node) []node {
	if !n.IsList() {
		return nil
	}
	return n.Items()
}
