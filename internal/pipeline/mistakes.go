package pipeline

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/glob"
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
	harms := map[string]string{
		"trigger":     "the pipeline would run in builds that it is not meant for",
		"depends_on":  "the pipeline would not wait for the others",
		"concurrency": atOnce,
	}
	if len(p.Steps) == 0 {
		harms["steps"] = "the pipeline would pass with no step"
	}
	// At this level, unknown keys are the usual place for anchors.
	entries := slices.DeleteFunc(root.Combined(), yamldoc.Entry.HoldsAnchors)
	maps.Copy(harms, podHarms(entries))
	refuseMistyped(entries, p.fieldsWithAlias(root), harms)
	refuseMistyped(root.Get("concurrency").Combined(), fields{"limit": yamldoc.Ignore}, map[string]string{"limit": atOnce})
	refuseMistyped(root.Get("platform").Combined(), platformFields(&p.Platform), map[string]string{"os": otherPlatform, "arch": otherPlatform})
	checkConditions(root, "trigger")
	if hasMisplacedTrigger(root) {
		checkConditions(root, "when")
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

// podHarms has the keys that say what kind of pod the build needs. They are lost in a step too, where most have no place.
func podHarms(entries []yamldoc.Entry) map[string]string {
	harms := map[string]string{"platform": otherPlatform}
	for _, key := range []string{"security_context", "pod_security_context", "runtime_class", "automount_service_account_token"} {
		harms[key] = "the build would run less confined than it asks"
	}
	// Other sizes change no result: a step that needs more is told so.
	for _, e := range entries[:min(len(entries), maxEntries)] {
		if e.Key != "resources" && yamldoc.Nearest(e.Key, []string{"resources"}) != "" && holdsDevice(e) {
			harms["resources"] = "the build would run without its device"
		}
	}
	return harms
}

func (s *Step) findMistakes(step node, isGraph bool) {
	const anyBuild, noWork = "the step would run in builds that it is not meant for", "the step would pass without running anything"
	entries := step.Combined()
	harms := podHarms(entries)
	harms["when"], harms["trigger"], harms["rerun"] = anyBuild, anyBuild, "the step might run twice"
	if isGraph {
		harms["depends_on"] = "the step would not wait for the others"
	}
	if !s.Detach && len(s.Commands)+len(s.Command)+len(s.Entrypoint)+len(s.Settings) == 0 {
		harms["commands"], harms["command"] = noWork, noWork
	}
	refuseMistyped(entries, s.fieldsWithAlias(), harms)
	checkConditions(step, "when")
	if step.Get("trigger").IsMapping() {
		checkConditions(step, "trigger")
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

// maxEntries is far more keys than anyone writes in a step or a pipeline. It bounds the time to compare them.
const maxEntries = 64

// refuseMistyped refuses each unknown key that is most likely meant for one that has an entry in harms.
// An entry that is not among the known keys is one of the pipeline's.
func refuseMistyped(entries []yamldoc.Entry, known fields, harms map[string]string) {
	vital, keys := slices.Sorted(maps.Keys(harms)), known.Keys()
	for _, e := range entries[:min(len(entries), maxEntries)] {
		// The short list comes first, as most unknown keys resemble none of it.
		if known[e.Key] != nil || strings.HasPrefix(e.Key, "x-") || yamldoc.Nearest(e.Key, vital) == "" {
			continue
		}
		switch meant := yamldoc.Nearest(e.Key, slices.Concat(keys, vital)); {
		case harms[meant] == "":
		case known[meant] == nil:
			e.Errorf("unknown key, so %s; only the whole pipeline has %q, so write it there or remove it", harms[meant], meant)
		default:
			e.Errorf("unknown key, so %s; %s", harms[meant], yamldoc.Suggest(e.Key, keys))
		}
	}
}

var (
	listKeys = []string{"exclude", "include"}
	// pluginKeys are conditions that are also common settings of plugins, which Drone 0.8 had directly in the step.
	pluginKeys = []string{"action", "instance", "repo", "target"}
)

// checkConditions looks at one key of a step or a pipeline. It leaves alone paths,
// and keys that resemble no condition: conversion extensions have their own.
func checkConditions(owner node, key string) {
	known, harms := conditionFields(new(manifest.Conditions)), map[string]string{}
	for name := range known {
		harms[name] = "the condition would be dropped"
	}
	delete(harms, "paths")
	conditions := owner.Get(key).Combined()
	refuseMistyped(conditions, known, harms)
	for _, e := range conditions {
		switch {
		case harms[e.Key] != "":
			checkCondition(e.Node, sentValues[e.Key])
		case slices.Contains(listKeys, e.Key):
			e.Errorf("is outside a condition, so it would be dropped; write it under one, as in \"branch: {%s: [main]}\"", e.Key)
		}
	}
	siblings := owner.Combined()
	if !slices.ContainsFunc(siblings, func(e yamldoc.Entry) bool { return e.Key == key }) {
		return
	}
	for _, e := range siblings {
		mayBeSetting := len(conditions) > 0 && slices.Contains(pluginKeys, e.Key)
		if harms[e.Key] != "" && !mayBeSetting && !e.HoldsAnchors() {
			e.Errorf("this condition is outside %s, so it would be dropped; indent it further, or remove it", key)
		}
	}
}

// sentValues has all the values of the conditions that have only a few.
var sentValues = map[string][]string{"event": Events, "status": {drone.StatusPassing, drone.StatusFailing}}

func checkCondition(n node, values []string) {
	if !n.IsMapping() {
		checkPatterns(n, values, false)
		return
	}
	for _, e := range n.Alone().Combined() {
		if slices.Contains(listKeys, e.Key) {
			checkPatterns(e.Node, values, e.Key == "exclude")
		} else {
			e.Errorf("unknown key, so the condition would be dropped; %s", yamldoc.Suggest(e.Key, listKeys))
		}
	}
}

func checkPatterns(n node, values []string, excludes bool) {
	listed := manifest.Condition{Include: decodePatterns(n)}
	missing := slices.DeleteFunc(slices.Clone(values), func(value string) bool { return Allows(listed, value) })
	if !excludes && slices.Contains(missing, drone.StatusFailing) {
		missing = []string{drone.StatusFailing} // a step that no failure runs is run by a success
	}
	for _, item := range patternNodes(n) {
		switch {
		case item.IsMapping(), item.IsList():
			item.Errorf("is not a pattern, so it would be dropped; write a list of patterns, and include or exclude without a dash")
		case strings.HasPrefix(item.Text(), "!"):
			item.Errorf("%s is not a negation in Drone; write it under exclude, without the !", yamldoc.Quote(item.Text()))
		case !glob.IsValid(item.Text()):
			item.Errorf("%s is not a valid pattern; close each [ and { before the next /, and do not nest braces", yamldoc.Quote(item.Text()))
		case len(values) > 0 && !slices.ContainsFunc(values, func(value string) bool { return glob.Match(item.Text(), value) }):
			reportNeverSent(item, values, missing, excludes)
		}
	}
}

// reportNeverSent refuses a word that stands for a value which its list is missing. Any other is harmless in
// a list of what to include, as are Drone 0.8's "changed" and a "never" that turns a step off.
func reportNeverSent(item node, values, missing []string, excludes bool) {
	word, sent := yamldoc.Quote(item.Text()), strings.Join(values, ", ")
	if meant := yamldoc.Nearest(item.Text(), values); slices.Contains(missing, meant) || meant == "" && excludes {
		item.Errorf("Drone never sends %s, so the condition would select the wrong builds; write one or a list of %s", word, sent)
	} else {
		item.Notef("Drone never sends %s, only %s", word, sent)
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
