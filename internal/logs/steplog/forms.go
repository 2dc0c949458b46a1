package steplog

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	// minSecret keeps a lone brace or digit from being masked throughout a log.
	minSecret = 2
	// minEncoded does the same for encoded forms, which occur by chance in hashes.
	minEncoded = 6
	// minJSONValue leaves unmasked the ordinary words inside a JSON secret, such as "production".
	minJSONValue = 12
	// encodedBudget bounds the bytes of a stage's encoded forms. Each costs the automaton 24.
	encodedBudget = 1 << 20
)

// patterns lists every text that stands for one of the secrets.
func patterns(secrets []string) []string {
	var values, found []string
	for _, secret := range secrets {
		secret = strings.TrimSpace(secret)
		values = append(append(values, secret), valuesInJSON(secret)...)
	}
	slices.SortFunc(values, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	values = slices.Compact(values)
	for _, value := range values {
		found = append(found, plainForms(value)...)
	}
	return append(found, encodedForms(values)...)
}

// plainForms gives a secret's lines, except those that any log is full of, such as a lone brace. It
// gives the whole secret only if they do not cover it: a pattern of several
// lines can hold a line of the log back.
func plainForms(secret string) (found []string) {
	covered := true
	for line := range strings.Lines(secret) {
		line = strings.TrimSpace(line)
		if len(line) >= minSecret && strings.ContainsFunc(line, isLetterOrDigit) {
			found = append(found, line)
		} else if line != "" {
			covered = false
		}
	}
	if !covered && len(secret) >= minSecret {
		found = append(found, secret)
	}
	return found
}

func isLetterOrDigit(r rune) bool {
	return r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r)
}

// encodedForms spends the budget on the likeliest encodings first, and for each
// on the values in their order, which is from the shortest to the longest.
func encodedForms(values []string) (found []string) {
	budget := encodedBudget
	for _, encode := range []func(string) []string{asBase64(base64.StdEncoding), asCompactJSON, inURL, inJSONString, asBase64(base64.URLEncoding), asWholeBase64} {
		for _, value := range values {
			if len(value) < minEncoded || len(value) > budget {
				continue
			}
			for _, form := range slices.Compact(encode(value)) {
				if form != value && len(form) <= budget {
					found, budget = append(found, form), budget-len(form)
				}
			}
		}
	}
	return found
}

// asBase64 gives, for each of the three places that a value can have in a group
// of bytes, the characters that depend on the value alone.
func asBase64(encoding *base64.Encoding) func(string) []string {
	return func(value string) (forms []string) {
		for before := range 3 {
			text := encoding.EncodeToString(append(make([]byte, before), value...))
			forms = append(forms, text[(before*8+5)/6:(before+len(value))*8/6])
		}
		return forms
	}
}

// asWholeBase64 adds the last characters and the padding, for printf and for echo.
func asWholeBase64(value string) []string {
	return []string{base64.StdEncoding.EncodeToString([]byte(value)), base64.StdEncoding.EncodeToString([]byte(value + "\n"))}
}

// inURL gives the forms of the common URL encoders, which differ in the characters that they escape.
func inURL(value string) []string {
	form := url.QueryEscape(value)
	strict := strings.ReplaceAll(form, "+", "%20")
	return []string{
		form,
		strict,
		strings.ReplaceAll(strict, "%2F", "/"),
		strings.NewReplacer("%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*").Replace(strict),
		url.PathEscape(value),
		url.User(value).String(),
	}
}

// inJSONString gives the value as it stands between quotes, with and without Go's escapes for HTML.
func inJSONString(value string) (forms []string) {
	for _, forHTML := range []bool{false, true} {
		var quoted strings.Builder
		encoder := json.NewEncoder(&quoted)
		encoder.SetEscapeHTML(forHTML)
		if encoder.Encode(value) == nil {
			forms = append(forms, quoted.String()[1:quoted.Len()-len("\"\n")])
		}
	}
	return forms
}

// asCompactJSON gives a document as jq -c, tr -d and an unquoted echo leave it.
func asCompactJSON(value string) []string {
	var compact bytes.Buffer
	if !isDocument(value) || json.Compact(&compact, []byte(value)) != nil {
		return nil
	}
	words := strings.Fields(value)
	return []string{compact.String(), strings.Join(words, ""), strings.Join(words, " ")}
}

func isDocument(text string) bool {
	return strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[")
}

var namesCredential = regexp.MustCompile(`(?i)pass|pwd|secret|token|key|auth|credential`)

// valuesInJSON lists a document's long strings, and the shorter ones whose key names a credential.
func valuesInJSON(secret string) (values []string) {
	var document any
	if !isDocument(secret) || json.Unmarshal([]byte(secret), &document) != nil {
		return nil
	}
	var walk func(node any, minLength int)
	walk = func(node any, minLength int) {
		switch node := node.(type) {
		case string:
			if value := strings.TrimSpace(node); len(value) >= minLength {
				values = append(values, value)
			}
		case []any:
			for _, item := range node {
				walk(item, minLength)
			}
		case map[string]any:
			for key, item := range node {
				if namesCredential.MatchString(key) {
					walk(item, minEncoded)
				} else {
					walk(item, minJSONValue)
				}
			}
		}
	}
	walk(document, minJSONValue)
	return values
}
