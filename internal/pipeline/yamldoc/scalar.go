package yamldoc

import (
	"encoding/base64"
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Text reads any scalar as it was written: 1.10 stays "1.10", and yes stays "yes".
func (n Node) Text() string {
	switch {
	case n.IsNull():
		return ""
	case n.IsMapping():
		n.Errorf("must be text, but YAML reads it as a mapping; quote text that holds \": \" or starts with {, also after substitution")
		return ""
	case n.IsList():
		n.Errorf("must be text, not a list; give one value, and quote it if it starts with [ or ! [")
		return ""
	case n.value.Tag == unclearTag:
		n.Errorf("starts with a ! that YAML would drop as a tag; put quotes around the whole value, with the ! inside them, or remove the !")
	case n.value.Tag == "!!binary":
		data, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(n.value.Value), ""))
		if err != nil {
			n.Errorf("is tagged !!binary but is not base64; remove the tag")
		}
		return string(data)
	}
	n.noteLookalike()
	return n.value.Value
}

// Bool reads true or false, also as yes, no, on and off, quoted or not.
func (n Node) Bool() bool {
	value, ok := parseBool(n.Text())
	if !ok && n.IsScalar() && n.value.Value != "" {
		n.Errorf("%s is neither true nor false; write one of those", Quote(n.value.Value))
	}
	return value
}

// Int reads a whole number between two bounds, quoted or not.
func (n Node) Int(low, high int64) int64 {
	text := n.Text()
	if text == "" && (low <= 0 || !n.IsScalar() && !n.IsNull()) {
		return 0
	}
	value, ok := ParseInt(text)
	if !ok || value < low || value > high {
		n.Errorf("%s cannot be used; write a whole number from %d to %d", Quote(text), low, high)
		return 0
	}
	return value
}

// Count reads a whole number that is not negative.
func (n Node) Count() int { return int(n.Int(0, math.MaxInt32)) }

// ParseInt reads a YAML 1.1 integer, such as 420, 0644 or 1_000.
func ParseInt(text string) (int64, bool) {
	if text == "" || text[0] == '_' {
		return 0, false
	}
	value, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 0, 64)
	return value, err == nil
}

func parseBool(text string) (value, ok bool) {
	switch text {
	case "y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON":
		return true, true
	case "n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF":
		return false, true
	}
	return false, false
}

// In YAML 1.1 an exponent has a sign, so a commit hash such as 123e456 is text.
var floatPattern = regexp.MustCompile(`^[-+]?[0-9]*\.?[0-9]+([eE][-+][0-9]+)?$`)

// Value returns the node as nil, a bool, an int64, a uint64, a float64, a string,
// a []any or a map[string]any, by the rules of YAML 1.1.
func (n Node) Value() any {
	switch {
	case n.IsNull():
		return nil
	case n.IsList():
		return append([]any{}, List(n, Node.Value)...)
	case n.IsMapping():
		values := map[string]any{}
		for _, e := range n.Entries() {
			values[Format(Node{doc: n.doc, value: e.key}.Value())] = e.Value()
		}
		return values
	case isText(n.value):
		return n.Text()
	}
	return parsePlain(n.value.Value)
}

func isText(n *yaml.Node) bool {
	if n.Style&yaml.TaggedStyle != 0 {
		return n.Tag != "!!int" && n.Tag != "!!float" && n.Tag != "!!bool"
	}
	return n.Style != 0
}

func parsePlain(text string) any {
	if value, ok := parseBool(text); ok {
		return value
	}
	if value, ok := ParseInt(text); ok {
		return value
	}
	if strings.HasPrefix(text, "_") {
		return text
	}
	digits := strings.ReplaceAll(text, "_", "")
	if value, err := strconv.ParseUint(digits, 0, 64); err == nil {
		return value
	}
	if value, err := strconv.ParseFloat(digits, 64); err == nil && floatPattern.MatchString(digits) {
		return value
	}
	return text
}

// Format returns a scalar that Value returned as text, and anything else as "".
func Format(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case bool:
		return strconv.FormatBool(v)
	case int64:
		return strconv.FormatInt(v, 10)
	case uint64:
		return strconv.FormatUint(v, 10)
	case float64:
		return strconv.FormatFloat(v, 'g', -1, 64)
	}
	return ""
}
