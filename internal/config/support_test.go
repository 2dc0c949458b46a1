package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// setEnvironment leaves the given NAME=value entries as the runner's only variables.
func setEnvironment(t *testing.T, entries ...string) {
	t.Helper()
	for _, name := range Variables() {
		t.Setenv(name, "")
	}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

func load(t *testing.T, entries ...string) *Config {
	t.Helper()
	setEnvironment(t, entries...)
	c, err := Load()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func refusal(t *testing.T, entries ...string) string {
	t.Helper()
	setEnvironment(t, entries...)
	_, err := Load()
	if err == nil {
		t.Fatalf("%q was accepted", entries)
	}
	return err.Error()
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// asSaved returns a text in each of the forms that editors leave it in.
func asSaved(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + crlf)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	return map[string]string{
		"clean":            text,
		"CRLF":             crlf,
		"byte-order mark":  "\ufeff" + text,
		"UTF-16":           string(wide),
		"trailing blanks":  strings.ReplaceAll(text, "\n", "  \n"),
		"no final newline": strings.TrimSuffix(text, "\n"),
		"comment first":    "# Ask the platform team.\n\n" + text,
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mentions(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q lacks %q", text, word)
		}
	}
}
