package dronetest

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/drone/drone-go/drone"
	"go.yaml.in/yaml/v3"
)

// document is what the server reads of a pipeline, before any substitution.
type document struct {
	Kind, Type, Name string
	DependsOn        []string `yaml:"depends_on"`
	Node             map[string]string
	Platform         struct{ OS, Arch, Variant, Version string }
	Concurrency      struct{ Limit int }
	Trigger          struct{ Status, Branch, Event condition }
	Steps, Services  []struct {
		Resources struct{ Requests, Limits amounts }
	}
}

// amounts is read only for what it refuses, such as "cpu: 500m".
type amounts struct {
	CPU    float64
	Memory size
}

type size struct{}

var (
	sizeShape = regexp.MustCompile(`^\d+(\.\d+)* ?[kKmMgGtTpP]?[iI]?[bB]?$`)
	// The server takes whatever stands before the first "---" for a document, and misses its kind.
	emptyOpening = regexp.MustCompile(`^(\s*#.*\n|\s*\n)+---`)
)

func (*size) UnmarshalYAML(node *yaml.Node) error {
	if !sizeShape.MatchString(node.Value) {
		return fmt.Errorf("invalid size: '%s'", node.Value)
	}
	return nil
}

// condition knows exact names only, and no globs.
type condition struct{ Include, Exclude []string }

func (c *condition) UnmarshalYAML(node *yaml.Node) error {
	type plain condition
	switch node.Kind {
	case yaml.ScalarNode:
		c.Include = []string{node.Value}
		return nil
	case yaml.SequenceNode:
		return node.Decode(&c.Include)
	}
	return node.Decode((*plain)(c))
}

func (c condition) isSet() bool { return len(c.Include)+len(c.Exclude) > 0 }

func (c condition) matches(value string) bool {
	return !slices.Contains(c.Exclude, value) && (len(c.Include) == 0 || slices.Contains(c.Include, value))
}

// readStages returns the stages that a push of file to main starts.
func readStages(file string) (stages []*drone.Stage, err error) {
	if emptyOpening.MatchString(file) {
		return nil, errors.New("yaml: missing kind attribute")
	}
	for decoder := yaml.NewDecoder(strings.NewReader(beforeLongLine(file))); ; {
		var doc document
		if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
			return stages, nil
		} else if err != nil {
			return nil, err
		}
		if err := doc.checkPlatform(); err != nil {
			return nil, err
		}
		if doc.Kind == "pipeline" && doc.Trigger.Branch.matches("main") && doc.Trigger.Event.matches(drone.EventPush) {
			stages = append(stages, doc.stage(len(stages)+1))
		}
	}
}

// checkPlatform is all that the server checks more in a Docker pipeline than in others. Trust is left to the runner.
func (d document) checkPlatform() error {
	switch {
	case d.Kind != "pipeline" || cmp.Or(d.Type, "docker") != "docker":
	case !slices.Contains([]string{"", "linux", "windows"}, d.Platform.OS):
		return errors.New("linter: unsupported os: " + d.Platform.OS)
	case !slices.Contains([]string{"", "amd64", "arm64", "arm", "ppc64le", "s390x"}, d.Platform.Arch):
		return errors.New("linter: unsupported architecture: " + d.Platform.Arch)
	}
	return nil
}

// beforeLongLine drops all from the first line over 64 KiB on, as the server does without a word.
func beforeLongLine(file string) string {
	var kept strings.Builder
	for lines := bufio.NewScanner(strings.NewReader(file)); lines.Scan(); {
		kept.WriteString(lines.Text() + "\n")
	}
	return kept.String()
}

func (d document) stage(number int) *drone.Stage {
	status := drone.StatusPending
	if len(d.DependsOn) > 0 {
		status = drone.StatusWaiting
	}
	return &drone.Stage{
		Number: number, Name: cmp.Or(d.Name, "default"), Kind: d.Kind, Type: cmp.Or(d.Type, "docker"), Status: status,
		OS: cmp.Or(d.Platform.OS, "linux"), Arch: cmp.Or(d.Platform.Arch, "amd64"), Variant: d.Platform.Variant, Kernel: d.Platform.Version,
		Labels: d.Node, Limit: d.Concurrency.Limit, DependsOn: d.DependsOn,
		OnSuccess: d.Trigger.Status.matches(drone.StatusPassing),
		OnFailure: d.Trigger.Status.isSet() && d.Trigger.Status.matches(drone.StatusFailing),
	}
}
