// Package docs checks that the manual's links, and the links to it, lead somewhere.
package docs

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

var (
	codeBlock    = regexp.MustCompile("(?ms)^```.*?^```")
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation  = regexp.MustCompile(`[^\pL\pN _-]`)
	markdownLink = regexp.MustCompile(`\]\(([^):\s]+)\)`) // a target with a colon is a URL
	pageMention  = regexp.MustCompile(`\b(docs/[\w-]+\.md(?:#[\w-]+)?)`)
)

// anchors gives the anchors that GitHub makes for a page's headings.
func anchors(page []byte) (all []string) {
	for _, match := range heading.FindAllSubmatch(codeBlock.ReplaceAll(page, nil), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(string(match[1])), "")
		all = append(all, strings.ReplaceAll(words, " ", "-"))
	}
	return all
}

// links gives a Markdown file's relative links, or the pages of the manual that any other
// file names. Each is a path from the top of the repository, with its anchor if it has one.
func links(name string, content []byte) (all []string) {
	if path.Ext(name) != ".md" {
		return pageMention.FindAllString(string(content), -1)
	}
	for _, match := range markdownLink.FindAllSubmatch(codeBlock.ReplaceAll(content, nil), -1) {
		target := string(match[1])
		if strings.HasPrefix(target, "#") {
			target = path.Base(name) + target
		}
		all = append(all, path.Join(path.Dir(name), target))
	}
	return all
}

func resolves(repo fs.FS, link string) bool {
	name, anchor, hasAnchor := strings.Cut(link, "#")
	if !hasAnchor {
		_, err := fs.Stat(repo, name)
		return err == nil
	}
	page, err := fs.ReadFile(repo, name)
	return err == nil && slices.Contains(anchors(page), anchor)
}

// linksByFile reads every file but this one, whose samples are broken on purpose.
func linksByFile(t *testing.T, repo fs.FS) map[string][]string {
	t.Helper()
	all := map[string][]string{}
	err := fs.WalkDir(repo, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == ".git" || name == "dist"):
			return fs.SkipDir
		case !entry.Type().IsRegular() || name == "docs/links_test.go":
			return nil
		}
		content, err := fs.ReadFile(repo, name)
		if !slices.Contains(content, 0) { // a built program is no text
			all[name] = links(name, content)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func brokenLinks(t *testing.T, repo fs.FS) (broken []string) {
	t.Helper()
	for name, targets := range linksByFile(t, repo) {
		for _, target := range targets {
			if !resolves(repo, target) {
				broken = append(broken, fmt.Sprintf("%s: %s", name, target))
			}
		}
	}
	slices.Sort(broken)
	return broken
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	for _, link := range brokenLinks(t, os.DirFS("..")) {
		t.Errorf("%s does not exist", link)
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	repo := os.DirFS("..")
	readme, err := fs.ReadFile(repo, "README.md")
	pages, _ := fs.Glob(repo, "docs/*.md")
	if err != nil || len(pages) == 0 {
		t.Fatalf("found %d pages: %v", len(pages), err)
	}
	linked := links("README.md", readme)
	for _, page := range pages {
		if !slices.Contains(linked, page) {
			t.Errorf("README.md has no link to %s", page)
		}
	}
}

func TestAMissingPageOrAnchorIsFound(t *testing.T) {
	got := brokenLinks(t, fstest.MapFS{
		"docs/a.md": {Data: []byte("# A step's `turn`\n```sh\n# comment\n```\n" +
			"[good](#a-steps-turn) [good](../main.go) [good](https://example.com) [bad](#comment) [bad](b.md)")},
		"main.go": {Data: []byte(`"See docs/a.md#a-steps-turn, docs/a.md#gone and docs/c.md."`)},
	})
	want := []string{"docs/a.md: docs/a.md#comment", "docs/a.md: docs/b.md", "main.go: docs/a.md#gone", "main.go: docs/c.md"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
