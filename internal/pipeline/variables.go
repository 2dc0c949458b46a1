package pipeline

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/pipeline/yamldoc"
)

// No message of this file may show a value, nor a key under a variable: YAML
// takes a password such as {abc} for a mapping.

const (
	fromSecret    = "from_secret"
	settingPrefix = "PLUGIN_"
)

func decodeSharedEnvironment(n node) map[string]string {
	values := map[string]string{}
	for _, e := range n.Entries() {
		if e.Peek(fromSecret) != "" {
			e.Errorf("from_secret works only in a step; move the variable to the environment of the steps that need it")
			continue
		}
		values[e.Key] = e.Text()
	}
	return values
}

func decodeEnvironment(n node) map[string]Value {
	values := map[string]Value{}
	for _, e := range n.Entries() {
		switch {
		case e.IsMapping():
			values[e.Key] = decodeReference(e.Node)
		case !e.IsNull():
			values[e.Key] = Value{Text: e.Text()}
		case strings.Contains(e.Key, "="):
			e.Notef("sets nothing; write \"NAME: value\"")
		}
	}
	return values
}

func decodeReference(n node) Value {
	if secret := n.Get(fromSecret).Text(); strings.TrimSpace(secret) != "" {
		return Value{Secret: secret}
	}
	if n.Get("value").IsNull() {
		n.Notef("the variable is empty, because its mapping names no secret; write \"from_secret: NAME\", or quote the value")
	}
	return Value{Text: n.Get("value").Text()}
}

func decodeSettings(n node) map[string]Value {
	values := map[string]Value{}
	for _, e := range n.Entries() {
		if secret := e.Peek(fromSecret); secret != "" {
			values[settingName(e.Key)] = Value{Secret: secret}
		} else if !e.IsNull() {
			values[settingName(e.Key)] = Value{Text: encodeSetting(e.Node)}
		}
	}
	return values
}

func settingName(key string) string { return settingPrefix + strings.ToUpper(key) }

// encodeSetting writes a value as plugins read it: a list of scalars joined by
// commas, and anything deeper as JSON.
func encodeSetting(n node) string {
	quiet, report := n.Reporting()
	value := quiet.Value()
	if len(report.Errors) > 0 {
		n.Errorf("the value cannot be passed to a plugin; quote text that starts with {, and merge (<<) only mappings")
	}
	if list, ok := value.([]any); ok && !slices.ContainsFunc(list, isCollection) {
		words := make([]string, len(list))
		for i, item := range list {
			words[i] = yamldoc.Format(item)
		}
		return strings.Join(words, ",")
	}
	if !isCollection(value) {
		return yamldoc.Format(value)
	}
	data, err := json.Marshal(value)
	if err != nil {
		n.Errorf("the value cannot be written as JSON; quote it")
	}
	return string(data)
}

func isCollection(value any) bool {
	switch value.(type) {
	case []any, map[string]any:
		return true
	}
	return false
}
