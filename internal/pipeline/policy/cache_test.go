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

func TestAnHeirCanDoWithoutItsBasesCacheAndItsOwnHeirHaveOneAgain(t *testing.T) {
	policies := mustParse(t, `
{name: plain, extends: default, match: {repo: [a/b]}, cache: null}
---
{name: also plain, extends: plain, match: {repo: [a/c]}}
---
{name: again, extends: plain, match: {repo: [a/d]}, cache: {}}
---
{name: alone, match: {repo: [a/e]}, cache: null}
---
{name: default, cache: {paths: [/go/pkg]}}`)
	var caches []Cache
	for _, p := range policies {
		caches = append(caches, p.Cache)
	}
	wantEqual(t, []Cache{{Off: true}, {Off: true}, {}, {Off: true}, {Paths: []string{"/go/pkg"}}}, caches)
}
