package config

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Variables lists the names of all variables that the runner reads.
func Variables() []string {
	names := tagged(reflect.TypeFor[Config]())
	slices.Sort(names)
	return names
}

func tagged(t reflect.Type) []string {
	var names []string
	for field := range t.Fields() {
		if name := field.Tag.Get("envconfig"); name != "" {
			names = append(names, name)
		} else if field.Type.Kind() == reflect.Struct && field.Tag.Get("ignored") == "" {
			names = append(names, tagged(field.Type)...)
		}
	}
	return names
}

// serviceLink matches what Kubernetes sets for a Service whose name begins with drone.
var serviceLink = regexp.MustCompile(`_SERVICE_(HOST|PORT(_\w+)?)$|_PORT_\d+_(TCP|UDP|SCTP)(_\w+)?$|_PORT=(tcp|udp|sctp)://`)

// Mistyped has a message for each DRONE_* variable that the runner does not
// read. The entries of environ are NAME=value.
func Mistyped(environ []string) []string {
	known := Variables()
	var messages []string
	for _, name := range unknownVariables(environ) {
		message := name + " is not a setting of this runner"
		if near := nearest(strings.ToUpper(name), known); near != "" {
			message += fmt.Sprintf("; did you mean %s?", near)
		}
		messages = append(messages, message)
	}
	return messages
}

func unknownVariables(environ []string) []string {
	known := Variables()
	var names []string
	for _, entry := range environ {
		name, _, _ := strings.Cut(entry, "=")
		isLink := serviceLink.MatchString(name) || serviceLink.MatchString(entry)
		if strings.HasPrefix(strings.ToUpper(name), "DRONE_") && !slices.Contains(known, name) && !isLink {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// nearest returns "" if more than a third of the name would have to change.
func nearest(name string, known []string) string {
	best, least := "", len(name)/3+1
	for _, candidate := range known {
		if d := levenshtein.ComputeDistance(name, candidate); d < least {
			best, least = candidate, d
		}
	}
	return best
}
