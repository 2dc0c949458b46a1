package policy

import (
	"strings"
	"testing"
)

func TestACacheThatWouldBreakEveryStepIsRefused(t *testing.T) {
	for cache, words := range map[string]string{
		"paths: [node_modules]":                      `"node_modules" is not a directory that can be cached`,
		"paths: ['~/..']":                            "is not a directory that can be cached",
		"paths: [/]":                                 "is not a directory that can be cached",
		"paths: [/run/drone/x]":                      "belongs to the system or the runner",
		"size: 10, paths: [/go/pkg]":                 "write a size with its unit",
		"paths: [" + strings.Repeat("/a,", 17) + "]": "the most is 16",
	} {
		if _, err := Parse("p.yml", []byte("name: default\ncache: {"+cache+"}")); err == nil || !strings.Contains(err.Error(), "p.yml:2") || !strings.Contains(err.Error(), words) {
			t.Errorf("%s: the error is %v, want %q", cache, err, words)
		}
	}
}

func TestAnHeirCanDoWithoutItsBasesCache(t *testing.T) {
	policies := mustParse(t, "name: plain\nextends: default\nmatch: {repo: [a/b]}\ncache: null\n---\nname: default\ncache: {paths: [/go/pkg]}")
	wantEqual(t, []Cache{{}, {Paths: []string{"/go/pkg"}}}, []Cache{policies[0].Cache, policies[1].Cache})
}
