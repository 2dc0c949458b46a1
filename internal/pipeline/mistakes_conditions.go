package pipeline

import (
	"slices"
	"strings"

	"github.com/drone/drone-go/drone"
	"github.com/drone/runner-go/manifest"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/glob"
	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

var (
	listKeys = []string{"exclude", "include"}
	// pluginKeys are conditions that are also common settings of plugins, which Drone 0.8 had directly in the step.
	pluginKeys = []string{"action", "instance", "repo", "target"}
)

// conditionKeys is only for looking keys up. Its decoders are never called.
var conditionKeys = conditionFields(new(manifest.Conditions))

// droppedConditions says what happens if a condition's key is mistyped.
var droppedConditions = func() map[string]string {
	consequences := map[string]string{}
	for key := range conditionKeys {
		consequences[key] = "the condition would be dropped"
	}
	delete(consequences, "paths")
	return consequences
}()

// checkConditions looks at one key among the entries of a step or a pipeline. It leaves alone paths,
// and keys that resemble no condition: conversion extensions have their own.
func checkConditions(siblings []yamldoc.Entry, key string) {
	i := slices.IndexFunc(siblings, func(e yamldoc.Entry) bool { return e.Key == key })
	if i < 0 {
		return
	}
	conditions := siblings[i].Combined()
	refuseMistyped(conditions, conditionKeys, droppedConditions)
	for _, e := range conditions {
		switch {
		case droppedConditions[e.Key] != "":
			checkCondition(e.Node, knownValues[e.Key])
		case slices.Contains(listKeys, e.Key):
			e.Errorf("is outside a condition, so it would be dropped; write it under one, as in \"branch: {%s: [main]}\"", e.Key)
		}
	}
	for _, e := range siblings {
		mayBeSetting := len(conditions) > 0 && slices.Contains(pluginKeys, e.Key)
		if droppedConditions[e.Key] != "" && !mayBeSetting && !e.HoldsAnchors() {
			e.Errorf("this condition is outside %s, so it would be dropped; indent it further, or remove it", key)
		}
	}
}

// knownValues has all the values of the conditions that have only a few.
var knownValues = map[string][]string{"event": Events, "status": {drone.StatusPassing, drone.StatusFailing}}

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
			reportUnknownValue(item, values, missing, excludes)
		}
	}
}

// reportUnknownValue handles a value that Drone never sends. It is an error if it looks like a typo of a value that the list lacks,
// or is an unknown word under exclude. Otherwise it is harmless, like Drone 0.8's "changed" or a "never" that turns a step off.
func reportUnknownValue(item node, values, missing []string, excludes bool) {
	word, sent := yamldoc.Quote(item.Text()), strings.Join(values, ", ")
	if meant := yamldoc.Nearest(item.Text(), values); slices.Contains(missing, meant) || meant == "" && excludes {
		item.Errorf("Drone never sends %s, so the condition would select the wrong builds; write one or a list of %s", word, sent)
	} else {
		item.Notef("Drone never sends %s, only %s", word, sent)
	}
}
