package pipeline

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// header takes lines 1 and 2.
const header = "kind: pipeline\ntype: kubernetes\n"

// withStep returns a pipeline whose step "test" has the keys, from line 6 on.
func withStep(keys ...string) string {
	return header + "steps:\n- name: test\n  image: alpine\n  " + strings.Join(keys, "\n  ") + "\n"
}

func load(text string) (*Pipeline, error) {
	f, err := Read("f.yml", []byte(text), nil)
	if err != nil {
		return nil, err
	}
	return f.Lookup("")
}

func mustLoad(t *testing.T, text string) *Pipeline {
	t.Helper()
	p, err := load(text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func check(text string) error {
	p, err := load(text)
	if err != nil {
		return err
	}
	return p.Lint()
}

// wantOne demands a single problem that holds each of the parts.
func wantOne(t *testing.T, got any, parts ...string) {
	t.Helper()
	text := fmt.Sprint(got)
	if n := strings.Count(text, "f.yml:"); n != 1 {
		t.Errorf("got %d problems, want one: %s", n, text)
	}
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("got %s\nwant it to hold %s", text, part)
		}
	}
}

func wantEqual[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(Place{}), cmpopts.EquateComparable(netip.Addr{}), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
