package script

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

// startWithCaches starts a step whose home is the box, and whose cache lasts from one call to the next.
func (b *box) startWithCaches(caches Caches, commands []string, environment ...string) {
	b.put(CacheDir+"/.keep", "")
	b.put("proc/self/cgroup", "")
	for _, variable := range caches.Variables() {
		environment = append(environment, variable.Name+"="+variable.Value)
	}
	b.start(Step{Commands: commands}, environment...)
}

// lastLine runs such a step, which has to pass, and gives the last line that it prints.
func (b *box) lastLine(caches Caches, command string, environment ...string) string {
	b.t.Helper()
	b.startWithCaches(caches, []string{command}, environment...)
	output, _, code := b.end()
	if code != 0 || len(b.errors) > 0 {
		b.t.Fatalf("it exited with %d, and the errors %q:\n%s", code, b.errors, output)
	}
	return output[strings.LastIndex(strings.TrimSpace(output), "\n")+1 : len(output)-1]
}

func TestACacheIsLinkedOnlyWhereItHidesNothing(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.put("preloaded/.jar", "")
		b.put("file", "")
		b.must(os.Mkdir(filepath.Join(b.root, "empty"), 0o750))
		caches := Caches{Volumes: []string{b.root + "/work"}, Links: []Link{
			{"~/new/deep dir", "a", AnyTool}, {"~/empty", "b", "sh"}, {"$GOPATH/pkg", "c", AnyTool}, {"~/preloaded", "d", AnyTool},
			{"~/file", "e", AnyTool}, {"~/work/inside", "f", AnyTool}, {"~/lacks", "g", "no-such-tool"}, {"~/empty/nested", "h", AnyTool},
		}}
		const list = `cd; for d in 'new/deep dir' empty first/pkg preloaded file work/inside lacks empty/nested; do [ ! -L "$d" ] || printf '%s,' "$d"; done; echo "$(env | grep -c __cache)"`
		if got := b.lastLine(caches, list, "GOPATH="+b.root+"/first:/second"); got != "new/deep dir,empty,first/pkg,0" {
			t.Errorf("linked are %s", got)
		}
		if target, _ := os.Readlink(filepath.Join(b.root, "empty")); !strings.HasPrefix(filepath.Base(target), strconv.Itoa(os.Getuid())+"-") {
			t.Errorf("%s is not the user's own", target)
		}
	})
}

func TestGoIsToldToTakeNoTestResultFromACache(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.put("volume/named in a command/README", "This directory holds cached build artifacts from the Go build system.\n")
		b.put("volume/named in a command/ff/.keep", "")
		b.put("volume/other/README", "Not Go's\n")
		b.put("volume/other/ff/.keep", "")
		caches := Caches{Mounts: []string{b.root + "/volume"}, Links: []Link{{"~/.cache/go-build", "a", AnyTool}}}
		const far = "9000000000000000000"
		if got := b.lastLine(caches, "echo $(cat ~/.cache/go-build/testexpire.txt ~/volume/*/testexpire.txt)"); got != far+" "+far {
			t.Errorf("the results expire at %s", got)
		}
	})
}

func TestMavenKeepsOnlyReleasesThatEarlierBuildsHaveDownloaded(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		for name, text := range map[string]string{
			"a/1.0/a.jar": "", "a/1.0/_remote.repositories": "a.jar>central=\n", "a/maven-metadata-central.xml": "", "a/2.0/a.jar.lastUpdated": "",
			"b/1.0/b.jar": "", "b/1.0/_remote.repositories": "#NOTE\nb.jar>=\n",
			"c/1-SNAPSHOT/c.jar": "", "c/1-SNAPSHOT/_remote.repositories": "c.jar>nexus=\n",
			"d/1.0/d.jar": "", "d/1.0/_remote.repositories": "d.jar>=\n",
		} {
			b.put(".m2/repository/"+name, text)
			at := time.Now().Add(-time.Hour)
			if name[0] == 'd' { // another step of this stage has installed it
				at = time.Now().Add(time.Hour)
			}
			b.must(os.Chtimes(filepath.Join(b.root, ".m2/repository", name), at, at))
		}
		got := b.lastLine(Caches{Mounts: []string{b.root + "/.m2"}}, "cd ~/.m2/repository; echo $(find * -type f ! -name '_*' | sort)")
		if got != "a/1.0/a.jar d/1.0/d.jar" {
			t.Errorf("it keeps %s", got)
		}
	})
}

func TestACopyHasWholeDirectoriesWithinItsBound(t *testing.T) {
	inEachShell(t, func(t *testing.T, b *box) {
		b.put(CopyFrom+"/linked/large/file", strings.Repeat("x", 1<<20))
		b.put(CopyFrom+"/linked/small/deep/.file", "x")
		b.put(CopyFrom+"/volume/file", "x")
		b.put(CopyFrom+"/unasked/file", "x")
		b.must(os.Symlink("../unasked", filepath.Join(b.root, CopyFrom, "linked/link")))
		b.must(os.Mkdir(filepath.Join(b.root, CopyTo), 0o750))
		command := CopyCache([]string{"absent", "linked/*", "volume"})
		for i, word := range command {
			command[i] = strings.NewReplacer("/bin/sh", b.shell, "/run/drone", b.root+"/run/drone").Replace(word)
		}
		copier := exec.CommandContext(t.Context(), command[0], command[1:]...)
		copier.Env = append(os.Environ(), CopyLimit+"=2500")
		output, err := copier.CombinedOutput()
		copied := b.lastLine(Caches{}, "cd ~"+CopyTo+"; echo $(find * -type f | sort)")
		if err != nil || len(output) > 0 || copied != "linked/small/deep/.file volume/file" {
			t.Errorf("it copied %s (%v): %s", copied, err, output)
		}
	})
}
