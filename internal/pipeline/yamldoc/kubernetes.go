package yamldoc

import (
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
)

// Object decodes a Kubernetes type, written as in a manifest. An unknown key is
// an error, because a dropped security setting must not go unseen.
func Object[T any](n Node) T {
	var object T
	before := len(n.doc.report.Errors)
	data := encode(n, shaper{}.shape(n, reflect.TypeFor[T]()))
	if len(n.doc.report.Errors) == before {
		if err := json.Unmarshal(data, &object); err != nil {
			n.Errorf("%v", err)
		}
	}
	return object
}

// Patch checks a strategic-merge patch of a Kubernetes type, and gives it as JSON.
func Patch[T any](n Node) []byte {
	return encode(n, shaper{patch: true}.shape(n, reflect.TypeFor[T]()))
}

func encode(n Node, value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		n.Errorf("%v", err)
	}
	return data
}

// shaper turns nodes into JSON values, led by a Go type. Going by way of the
// JSON decoder alone would lose the lines, and take a label of 1 for a number.
type shaper struct {
	// patch allows directives such as $patch, and demands merge keys.
	patch bool
}

func (s shaper) shape(n Node, t reflect.Type) any {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if n.IsNull() {
		return nil
	}
	if custom, ok := reflect.New(t).Interface().(json.Unmarshaler); ok {
		value := n.Value()
		if err := custom.UnmarshalJSON(encode(n, value)); err != nil {
			n.Errorf("%v", err)
		}
		return value
	}
	switch t.Kind() {
	case reflect.Struct:
		return s.object(n, jsonFields(t))
	case reflect.Map:
		return s.dictionary(n, t.Elem())
	case reflect.Slice:
		return append([]any{}, List(n, func(item Node) any { return s.item(item, t.Elem()) })...)
	case reflect.Bool:
		return n.Bool()
	case reflect.Int32, reflect.Int64:
		return n.Int(0, math.MaxInt32)
	default:
		return n.Text()
	}
}

func (s shaper) item(n Node, t reflect.Type) any {
	if n.IsNull() {
		n.Errorf("the entry is empty; fill it in or remove it")
	}
	return s.shape(n, t)
}

func (s shaper) dictionary(n Node, t reflect.Type) map[string]any {
	values := map[string]any{}
	for _, e := range n.Entries() {
		if s.isDirective(e.Key) {
			values[e.Key] = e.Value()
		} else {
			values[e.Key] = s.shape(e.Node, t)
		}
	}
	return values
}

func (s shaper) object(n Node, fields map[string]reflect.StructField) map[string]any {
	values := map[string]any{}
	for _, e := range n.Entries() {
		field, known := fields[e.Key]
		switch {
		case known:
			values[e.Key] = s.shape(e.Node, field.Type)
			s.checkMergeKeys(e.Node, field.Tag.Get("patchMergeKey"))
		case s.isDirective(e.Key):
			values[e.Key] = e.Value()
		case !n.doc.report.Errors.Full():
			e.Errorf("Kubernetes has no such key; %s", Suggest(e.Key, slices.Sorted(maps.Keys(fields))))
		}
	}
	return values
}

func (s shaper) isDirective(key string) bool {
	name, _, _ := strings.Cut(key, "/")
	return s.patch && slices.Contains([]string{"$patch", "$retainKeys", "$setElementOrder", "$deleteFromPrimitiveList"}, name)
}

func (s shaper) checkMergeKeys(list Node, key string) {
	if !s.patch || key == "" || !list.IsList() {
		return
	}
	for _, item := range list.Items() {
		if item.IsMapping() && item.Get(key).IsNull() && item.Peek("$patch") != "replace" {
			item.Errorf("entries of this list are merged by %q; add that key", key)
		}
	}
}

func jsonFields(t reflect.Type) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" && field.Anonymous {
			maps.Copy(fields, jsonFields(field.Type))
		} else if name != "" && name != "-" {
			fields[name] = field
		}
	}
	return fields
}
