package config

import (
	"reflect"
	"slices"
)

// Variables lists the names of all variables that the runner reads.
func Variables() []string {
	names := variableNames(reflect.TypeFor[Config]())
	slices.Sort(names)
	return names
}

func variableNames(t reflect.Type) []string {
	var names []string
	for field := range t.Fields() {
		if name := field.Tag.Get("envconfig"); name != "" {
			names = append(names, name)
		} else if field.Type.Kind() == reflect.Struct && field.Tag.Get("ignored") == "" {
			names = append(names, variableNames(field.Type)...)
		}
	}
	return names
}
