package pipeline

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// Drone ignores what it cannot read, and most of that draws only a warning here. This file finds the
// exceptions: mistakes with which a step would run in the wrong builds, out of order, in the wrong kind of pod
// or with the wrong secret, or pass without doing its work. Lint refuses them and the decoder does not, so that
// a runner can still read the file of a stage that an earlier release began.

// findMistakes looks over the document from which p has been decoded. What turns out to be harmless is added to notes.
func (p *Pipeline) findMistakes(root node, notes *yamldoc.Problems) yamldoc.Problems {
	const atOnce = "builds would run at once"
	root, report := root.Reporting()
	consequences := map[string]string{
		"trigger":     "the pipeline would run in builds that it is not meant for",
		"depends_on":  "the pipeline would not wait for the others",
		"concurrency": atOnce,
	}
	if len(p.Steps) == 0 {
		consequences["steps"] = "the pipeline would pass with no step"
	}
	// At this level, unknown keys are the usual place for anchors.
	all := root.Combined()
	entries := slices.DeleteFunc(slices.Clone(all), yamldoc.Entry.HoldsAnchors)
	maps.Copy(consequences, podConsequences(entries))
	refuseMistyped(entries, p.fieldsWithAlias(root), consequences)
	refuseMistyped(root.Get("concurrency").Combined(), fields{"limit": yamldoc.Ignore}, map[string]string{"limit": atOnce})
	refuseMistyped(root.Get("platform").Combined(), platformFields(&p.Platform), map[string]string{"os": otherPlatform, "arch": otherPlatform})
	checkConditions(all, "trigger")
	if hasMisplacedTrigger(root) {
		checkConditions(all, "when")
	}

	isGraph := slices.ContainsFunc(p.allSteps(), func(s *Step) bool { return len(s.DependsOn) > 0 })
	for i, n := range items(root.Get("services")) {
		p.Services[i].findMistakes(n.Called("service", p.Services[i].Name), isGraph)
	}
	for i, n := range items(root.Get("steps")) {
		p.Steps[i].findMistakes(n.Called("step", p.Steps[i].Name), isGraph)
	}
	for _, n := range items(root.Get("volumes")) {
		claim := n.Called("volume", n.Peek("name")).Get("claim")
		refuseMistyped(claim.Combined(), new(ClaimVolume).fields(), map[string]string{"read_only": "steps could write to the claim"})
	}
	for _, note := range report.Notes {
		notes.Add(note)
	}
	return report.Errors
}

const otherPlatform = "the build might be for another platform"

// podConsequences returns the keys that choose the kind of pod, each with what happens if it is mistyped.
// Steps are checked for them too, since a step ignores most of them.
func podConsequences(entries []yamldoc.Entry) map[string]string {
	consequences := map[string]string{"platform": otherPlatform}
	for _, key := range []string{"security_context", "pod_security_context", "runtime_class", "automount_service_account_token"} {
		consequences[key] = "the build would run less confined than it asks"
	}
	// Other sizes change no result: a step that needs more is told so.
	for _, e := range entries[:min(len(entries), maxEntries)] {
		if e.Key != "resources" && yamldoc.Nearest(e.Key, []string{"resources"}) != "" && holdsDevice(e) {
			consequences["resources"] = "the build would run without its device"
		}
	}
	return consequences
}

// stepKeys is only for looking keys up. Its decoders are never called.
var stepKeys = new(Step).fieldsWithAlias()

func (s *Step) findMistakes(step node, isGraph bool) {
	entries := step.Combined()
	if hasUnknownKey(entries, stepKeys) {
		refuseMistyped(entries, stepKeys, s.consequences(entries, isGraph))
	}
	checkConditions(entries, "when")
	if step.Get("trigger").IsMapping() {
		checkConditions(entries, "trigger")
	}
	if len(s.Commands) > 0 && len(s.Entrypoint) > 0 && isBareShell(slices.Concat(s.Entrypoint, s.Command)) {
		step.Get("entrypoint").Errorf("would run in place of commands, and do nothing; remove it, as commands always run in /bin/sh")
	}
	for _, e := range step.Get("environment").Entries() {
		if isMistypedSecret(e.Node) {
			e.Errorf("the variable would be empty; write \"from_secret: NAME\"")
		}
	}
	for _, e := range step.Get("settings").Entries() {
		switch {
		case isMistypedSecret(e.Node):
			e.Errorf("the plugin would get these words and not the secret; write \"from_secret: NAME\"")
		case e.Peek(fromSecret) == "" && holdsSecret(e.Value()):
			e.Errorf("from_secret works only as a setting's whole value, so the plugin would get these words and not the secret; " +
				"make the whole setting a secret, or pass the secret in environment")
		}
	}
}

// consequences says, for each of a step's critical keys, what happens if it is mistyped.
func (s *Step) consequences(entries []yamldoc.Entry, isGraph bool) map[string]string {
	const anyBuild, noWork = "the step would run in builds that it is not meant for", "the step would pass without running anything"
	consequences := podConsequences(entries)
	consequences["when"], consequences["trigger"], consequences["rerun"] = anyBuild, anyBuild, "the step might run twice"
	if isGraph {
		consequences["depends_on"] = "the step would not wait for the others"
	}
	if !s.Detach && len(s.Commands)+len(s.Command)+len(s.Entrypoint)+len(s.Settings) == 0 {
		consequences["commands"], consequences["command"] = noWork, noWork
	}
	return consequences
}

func hasUnknownKey(entries []yamldoc.Entry, known fields) bool {
	return slices.ContainsFunc(entries, func(e yamldoc.Entry) bool { return known[e.Key] == nil })
}

// maxEntries is far more keys than anyone writes in a step or a pipeline. It bounds the time to compare them.
const maxEntries = 64

// refuseMistyped refuses each unknown key that is most likely meant for one that has an entry in consequences.
// An entry that is not among the known keys is one of the pipeline's.
func refuseMistyped(entries []yamldoc.Entry, known fields, consequences map[string]string) {
	if !hasUnknownKey(entries, known) {
		return
	}
	critical, keys := slices.Sorted(maps.Keys(consequences)), known.Keys()
	for _, e := range entries[:min(len(entries), maxEntries)] {
		// The short list comes first, as most unknown keys resemble none of it.
		if known[e.Key] != nil || strings.HasPrefix(e.Key, "x-") || yamldoc.Nearest(e.Key, critical) == "" {
			continue
		}
		switch meant := yamldoc.Nearest(e.Key, slices.Concat(keys, critical)); {
		case consequences[meant] == "":
		case known[meant] == nil:
			e.Errorf("unknown key, so %s; only the whole pipeline has %q, so write it there or remove it", consequences[meant], meant)
		default:
			e.Errorf("unknown key, so %s; %s", consequences[meant], yamldoc.Suggest(e.Key, keys))
		}
	}
}

// isBareShell is true of an entrypoint that is blank, or a shell with nothing to run, as people write for Docker.
func isBareShell(entrypoint []string) bool {
	words := strings.Fields(strings.Join(entrypoint, " "))
	words = slices.DeleteFunc(words, func(word string) bool { return strings.HasPrefix(word, "-") })
	return len(words) == 0 || len(words) == 1 && slices.Contains([]string{"sh", "bash", "ash"}, path.Base(words[0]))
}

// isMistypedSecret is true of a mapping whose only key is nearly from_secret.
func isMistypedSecret(n node) bool {
	if !n.IsMapping() {
		return false
	}
	entries := n.Entries()
	return len(entries) == 1 && entries[0].Key != fromSecret && yamldoc.IsTypo(entries[0].Key, fromSecret)
}

func holdsSecret(value any) bool {
	switch v := value.(type) {
	case []any:
		return slices.ContainsFunc(v, holdsSecret)
	case map[string]any:
		_, named := v[fromSecret]
		return named || slices.ContainsFunc(slices.Collect(maps.Values(v)), holdsSecret)
	}
	return false
}
