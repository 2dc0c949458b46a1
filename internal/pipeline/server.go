package pipeline

import (
	"regexp"
	"slices"
	"strings"

	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
	"github.com/dronerunnerkube/drone-runner-kube/internal/size/quantity"
)

// maxServerLine is the length of line, with its ending, at which the server stops reading.
const maxServerLine = 64 << 10

// ServerRefusals lists what the Drone server would refuse in the raw text of a
// file, and what to write instead. The server parses every document before any
// substitution, so it refuses some files that the runner reads well.
func ServerRefusals(name string, text []byte) []Problem {
	documents, err := yamldoc.Split(name, text)
	if err != nil || !slices.ContainsFunc(documents, func(t yamldoc.Text) bool { return !t.IsBlank() }) {
		return nil // Read and Lookup report these
	}
	s := serverCheck{pipelines: map[string]bool{}}
	ended := s.checkLines(name, string(text))
	for _, t := range documents {
		if ended == 0 || t.Line < ended {
			s.checkDocument(t)
		}
	}
	return s.refusals.Sorted()
}

type serverCheck struct {
	parser    yamldoc.Parser
	pipelines map[string]bool
	refusals  yamldoc.Problems
}

func (s *serverCheck) refuseLine(file string, line int, text string) {
	s.refusals.Add(Problem{File: file, Line: line, Text: text})
}

// checkLines returns the line of the end marker, or zero if there is none.
func (s *serverCheck) checkLines(file, text string) (ended int) {
	number := 0
	for line := range strings.Lines(text) {
		number++
		if ended > 0 && !(yamldoc.Text{Body: line}).IsBlank() {
			s.refuseLine(file, ended, `the Drone server drops everything after "..."; remove this line`)
			break
		}
		if len(strings.TrimSuffix(line, "\n")) >= maxServerLine {
			s.refuseLine(file, number, "the Drone server stops reading at a line of 64 KiB or more, and drops the rest of the file; break the line up")
		}
		if ended == 0 && strings.HasPrefix(line, "...") {
			ended = number
		}
	}
	return ended
}

func (s *serverCheck) checkDocument(t yamldoc.Text) {
	root, fault := s.parser.Parse(t)
	switch kind := root.Peek("kind"); {
	case fault != nil:
		if !expression.MatchString(t.Body) {
			return
		}
		// If the fault stays once the variables are substituted, the runner's own parser reports it.
		t.Body = expression.ReplaceAllString(t.Body, "x")
		_, remaining := s.parser.Parse(t)
		if remaining == nil {
			s.refuseLine(t.File, fault.Line, "the Drone server parses the file before substitution, when this is not valid YAML; put quotes around the value")
		}
	case root.IsNull() && t.Line == 1:
		s.refuseLine(t.File, 1, "the Drone server refuses a comment or a blank line before a leading ---; start the file with ---, or leave it out")
	case root.IsNull():
		s.refuseLine(t.File, t.Line, "the Drone server refuses an empty document; remove this ---")
	case kind == "":
		s.refusals.Add(root.Problem("the Drone server refuses a document without a kind; add one, such as \"kind: pipeline\""))
	case kind == manifest.KindPipeline:
		root, _ = root.Reporting()
		s.checkOrder(root)
		s.checkPipeline(root)
		if typeOf(root.Peek("type")) == Docker {
			s.checkWord(root.Get("platform").Get("os"), "linux", "windows")
			s.checkWord(root.Get("platform").Get("arch"), "amd64", "arm64", "arm", "ppc64le", "s390x")
		}
	}
}

var expression = regexp.MustCompile(`\$\{[^{}\n]*\}`)

func (s *serverCheck) checkOrder(root node) {
	for _, dependency := range items(root.Get("depends_on")) {
		if !s.pipelines[dependency.Text()] {
			s.refusals.Add(dependency.Problem("the Drone server refuses %s, because no earlier pipeline has that name; correct it, or move that pipeline up",
				yamldoc.Quote(dependency.Text())))
		}
	}
	name := root.Peek("name")
	if s.pipelines[name] {
		s.refusals.Add(root.Place().Problem("name", "the Drone server refuses two pipelines named %s; give each its own name", yamldoc.Quote(name)))
	}
	s.pipelines[name] = true
}

func (s *serverCheck) checkPipeline(root node) {
	s.checkBlocks(root, "clone", "concurrency", "depends_on", "node", "platform", "image_pull_secrets", "services", "steps", "trigger", "volumes", "workspace")
	s.checkBool(root.Get("clone").Get("disable"))
	s.checkBool(root.Get("clone").Get("skip_verify"))
	s.checkNumber(root.Get("clone").Get("depth"), "a plain number, without quotes")
	s.checkNumber(root.Get("concurrency").Get("limit"), "a plain number, without quotes")
	for _, volume := range items(root.Get("volumes")) {
		s.checkSize(volume.Get("temp").Get("size_limit"))
	}
	for _, service := range items(root.Get("services")) {
		s.checkStep(service.Called("service", service.Peek("name")))
	}
	for _, step := range items(root.Get("steps")) {
		s.checkStep(step.Called("step", step.Peek("name")))
	}
}

func (s *serverCheck) checkStep(step node) {
	s.checkBool(step.Get("detach"))
	s.checkBool(step.Get("privileged"))
	for _, key := range []string{"requests", "limits"} {
		amounts := step.Get("resources").Get(key)
		s.checkNumber(amounts.Get("cpu"), plainCPU(amounts.Peek("cpu")))
		s.checkSize(amounts.Get("memory"))
	}
	for _, port := range items(step.Get("ports")) {
		s.checkNumber(port, "a plain number, or remove ports, which has no effect")
	}
	s.checkBlocks(step, "commands", "command", "entrypoint", "depends_on", "environment", "settings", "volumes", "resources", "when",
		"devices", "dns", "dns_search", "extra_hosts")
}

func (s *serverCheck) checkBlocks(parent node, keys ...string) {
	for _, key := range keys {
		if value := parent.Get(key); value.IsScalar() && expression.MatchString(value.Text()) {
			s.refusals.Add(value.Problem("the Drone server parses the file before substitution, and refuses a variable in place of a whole block; write the block out"))
		}
	}
}

func plainCPU(word string) string {
	if milli, _, err := quantity.ParseCPU(word); err == nil && milli > 0 {
		return quantity.CPU.Spell(milli) + ", without quotes"
	}
	return "plain millicores, such as 500"
}

func (s *serverCheck) refuseValue(n node, cure string) {
	s.refusals.Add(n.Problem("the Drone server refuses %s; write %s", yamldoc.Quote(n.Text()), cure))
}

func (s *serverCheck) checkWord(n node, words ...string) {
	if n.IsScalar() && n.Text() != "" && !slices.Contains(words, n.Text()) {
		s.refuseValue(n, "one of "+strings.Join(words, ", "))
	}
}

func (s *serverCheck) checkBool(n node) {
	if n.IsScalar() {
		if _, ok := n.Value().(bool); !ok {
			s.refuseValue(n, "true or false, without quotes")
		}
	}
}

func isNumber(n node) bool {
	switch n.Value().(type) {
	case int64, uint64, float64:
		return true
	}
	return false
}

func (s *serverCheck) checkNumber(n node, cure string) {
	if n.IsScalar() && !isNumber(n) {
		s.refuseValue(n, cure)
	}
}

var serverSize = regexp.MustCompile(`^\d+(\.\d+)? ?[kKmMgGtTpP]?[iI]?[bB]?$`)

func (s *serverCheck) checkSize(n node) {
	if !n.IsScalar() || isNumber(n) || serverSize.MatchString(n.Text()) {
		return
	}
	cure := "a literal size, such as 512MiB"
	if bytes, err := quantity.ParseBytes(n.Text()); err == nil && bytes > 0 {
		cure = quantity.FormatBytes(bytes)
	}
	s.refuseValue(n, cure)
}
