package pipeline

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/drone/runner-go/manifest"
)

func TestAFileAsPeopleSaveItGivesTheSamePipeline(t *testing.T) {
	clean := fullText(t)
	for name, text := range map[string]string{
		"CRLF":                 strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                   strings.ReplaceAll(clean, "\n", "\r"),
		"byte-order mark":      "\ufeff---\n" + clean,
		"trailing blanks":      strings.ReplaceAll("---\n"+clean, "\n", " \t \r\n"),
		"no last newline":      strings.TrimSpace(clean),
		"comments before ---":  "# build\n\n--- # main\n" + clean,
		"directive":            "%YAML 1.2\n---\n" + clean + "...\n",
		"empty documents":      "---\n---\n" + clean + "---\n# end\n",
		"a line over 64 KiB":   "# " + strings.Repeat("x", 100<<10) + "\n" + clean,
		"anchors":              "x: &image golang\n" + strings.Replace(clean, "image: golang", "image: *image", 1),
		"other kinds and type": "kind: pipeline\nname: default\nsteps: 1\n---\n" + clean + "---\nkind: signature\nhmac: 1\n",
	} {
		t.Run(name, func(t *testing.T) { wantEqual(t, mustLoad(t, clean), mustLoad(t, text)) })
	}
}

func TestBrokenYAMLIsReportedAtItsLineOfTheFile(t *testing.T) {
	const before = "# comment\r\n---\r\nkind: signature\r\n---\r\n"
	for written, want := range map[string]string{
		"working_dir: a: b":     "mapping values",
		"commands: [a, b":       "not valid YAML",
		`working_dir: "open`:    "close the quotation mark",
		`working_dir: "\d"`:     "use single quotes",
		"working_dir: *nowhere": "an alias names no anchor",
		"working_dir: \x01":     "plain UTF-8",
		"working_dir: \xe9x":    "plain UTF-8",
		"working_dir: @x":       "quote a value that starts with @",
		"- misplaced":           "check the indentation",
		"working_dir: a:${X}":   "A variable on this line may be empty",
		"working_dir: ${a.b}":   "write $${...}",
		"working_dir: &a [*a]":  "inside its own anchor",
	} {
		_, err := load(before + withStep(written, "shell: sh", "user: 1"))
		wantOne(t, err, "f.yml:10: ", want)
	}
}

func TestBrokenYAMLInAHugeFileHasItsLineToo(t *testing.T) {
	for _, written := range []string{"a: b: c", "a: *nowhere", "a: \x01", "a: \xe9x"} {
		_, err := load(padded(300<<10) + "\n" + written + "\nb: c\n")
		wantOne(t, err, "f.yml:4: this is not valid YAML")
	}
}

func TestTextIndentedLessThanTheFirstLineIsNotDropped(t *testing.T) {
	_, err := load("  kind: pipeline\n  type: kubernetes\nsteps: []\n")
	if err == nil || !strings.HasPrefix(err.Error(), "f.yml:3: ") {
		t.Errorf("got %v, want an error on line 3", err)
	}
}

func TestAFaultInOnePipelineSparesTheOthers(t *testing.T) {
	for _, fault := range []string{"a: [", "a: ${b.c}", "steps: 1", "a: &a [*a]", aliasBomb()} {
		f, err := Read("f.yml", []byte(header+"name: 'bad one' # broken\n"+fault+"\n---\n"+header+"name: good\n"), nil)
		if err != nil {
			t.Fatal(err)
		}
		wantEqual(t, []string{"bad one", "good"}, f.Names())
		wantEqual(t, nil, f.Faults())
		_, err = f.Lookup("good")
		wantEqual(t, nil, err)
		_, err = f.Lookup("bad one")
		wantOne(t, err)
	}
}

func TestLookupSaysWhatTheFileHas(t *testing.T) {
	for text, want := range map[string]string{
		header + "name: a\n---\n" + header + "name: b\n": `f.yml: there is no Kubernetes pipeline named "default"; the file has "a", "b"`,
		"kind: pipeline\ntype: exec\n":                   `f.yml:1: pipeline "default" is not for this runner: it needs "kind: pipeline" and "type: kubernetes"`,
		"kind: pipeline\ntype: docker\nname: b\n":        `f.yml:1: pipeline "b" is a Docker pipeline; this runner takes it only with DRONE_RUNNER_TYPES=kubernetes,docker`,
		header + "name: a\n---\nkind: pipeline\n":        `f.yml:5: pipeline "default" is a Docker pipeline, as it has no type;`,
		"":              "f.yml: there is no Kubernetes pipeline; one starts with",
		"\xff\xfek\x00": "save it as UTF-8",
	} {
		_, err := load(text)
		wantOne(t, err, want)
	}
}

func TestSecretDocumentsAreHandedBack(t *testing.T) {
	f, err := Read("f.yml", []byte(header+"---\nkind: secret\nname: a\ndata: xyz\n---\nkind: secret\nname: b\nget:\n  path: ${P}\n  name: n\n"), map[string]string{"P": "ci"})
	if err != nil {
		t.Fatal(err)
	}
	wantEqual(t, []manifest.Resource{
		&manifest.Secret{Kind: "secret", Name: "a", Data: "xyz"},
		&manifest.Secret{Kind: "secret", Name: "b", Get: manifest.SecretGet{Path: "ci", Name: "n"}},
	}, f.Secrets.Resources)
}

func TestABrokenSecretDocumentIsNotTakenForAMissingSecret(t *testing.T) {
	_, err := load(header + "---\nkind: secret\nname: a\nget: path\n")
	wantOne(t, err, `f.yml:6: secret "a": get: must be a mapping`)
}

func aliasBomb() string { return aliases(70) }

// aliases doubles a list at each level, which comes to some 3 << levels values.
func aliases(levels int) string {
	text := "a0: &a0 [x]\n"
	for i := 1; i < levels; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	return text
}

// mebibytes comes to a little more than n MiB.
func mebibytes(n int) string {
	return "a: &a " + strings.Repeat("x", 64<<10) + "\nb: [" + strings.Repeat("*a,", 16*n) + "]\n"
}

func manySteps(n int) string {
	var text strings.Builder
	text.WriteString(header + "steps:\n")
	for i := range n {
		fmt.Fprintf(&text, "- {name: s%d, image: alpine, depends_on: [clone, s%d]}\n", i, i+1)
	}
	return strings.Replace(text.String(), fmt.Sprintf(", s%d]", n), "]", 1)
}

func padded(size int) string { return header + "#" + strings.Repeat("x", size-len(header)-1) }

func TestInputPastALimitIsRefused(t *testing.T) {
	for want, text := range map[string]string{
		"larger than 4 MiB": padded(MaxFileSize + 1),
		"the limit is 500":  manySteps(MaxSteps) + "services: [{name: db, image: db}]",
		"expanded the document passes the limit of 250,000 values": header + aliasBomb(),
		"each comma and opening bracket":                           header + "a: {" + strings.Repeat("a,", 2_000_000) + "}",
		"1,000,000 values":                                         strings.Repeat("kind: other\n"+aliases(16)+"---\n", 5) + header + aliases(16),
		"the limit of 256 KiB":                                     header + "x: &x " + strings.Repeat("a*", 500) + "\nsteps: [{when: {ref: [" + strings.Repeat("*x,", 300) + "]}}]",
		"or 5 MiB":                                                 header + mebibytes(6),
		"or 16 MiB":                                                strings.Repeat("kind: other\n"+mebibytes(4)+"---\n", 3) + header + mebibytes(4),
		"more than 100 deep":                                       header + "a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200),
		"than 2000 documents":                                      strings.Repeat("---\n", 2001),
	} {
		_, err := load(text)
		wantOne(t, err, want)
	}
}

func TestInputAtALimitIsRead(t *testing.T) {
	wantEqual(t, nil, check(padded(MaxFileSize)))
	wantEqual(t, nil, check(manySteps(MaxSteps)))
}

func liveHeap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A stage keeps its pipeline for as long as it runs, and its file while its secrets are looked up.
func TestNeitherAFileNorAPipelineKeepsALargeDocumentParsed(t *testing.T) {
	text := []byte(withStep("commands: [ls]") + "x-data: [" + strings.Repeat("a,", 100_000) + "]\n")
	before := liveHeap()
	f, err := Read("f.yml", text, nil)
	if err != nil {
		t.Fatal(err)
	}
	p, err := f.Lookup("")
	if err != nil {
		t.Fatal(err)
	}
	if kept := liveHeap() - before; kept > 10*int64(len(text)) {
		t.Errorf("%d bytes are kept for a file of %d", kept, len(text))
	}
	wantEqual(t, []string{"default"}, f.Names())
	wantEqual(t, 6, p.Steps[0].Place.Problem("commands", "").Line)
}

func TestEachPipelineOfAFileThatIsReadOnceSeesItsOwnStageName(t *testing.T) {
	pipeline := func(name string) string { return header + "name: " + name + "\nnode_name: ${DRONE_STAGE_NAME}\n" }
	f, err := Read("f.yml", []byte(pipeline("a")+"---\n"+pipeline("b")), map[string]string{"DRONE_STAGE_NAME": "default"})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a", "b"} {
		p, err := f.LookupAsStage(name)
		if err != nil {
			t.Fatal(err)
		}
		wantEqual(t, name, p.NodeName)
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{
		fullText(f), header + aliasBomb(), header + "a: &a {<<: *a}", header + "<<: [1, {steps: [{<<: ~}]}]",
		withStep("settings: {a: {[b]: .nan, ~: !!binary x}}"), withStep("working_dir: ${A:2:-1}${A//a/${A}}${"),
		header + "affinity: {nodeAffinity: [~]}\nworkspace_volume: {size: []}", "\ufeff--- {kind: secret}\r...\r? \n",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		problems := ServerRefusals("f.yml", []byte(text))
		file, err := Read("f.yml", []byte(text), map[string]string{"A": "banana"})
		if err != nil {
			wantLocated(t, err)
			return
		}
		for _, name := range file.Names() {
			p, err := file.Lookup(name)
			if err == nil {
				problems, err = append(problems, p.AllWarnings()...), p.Lint()
			}
			wantLocated(t, err)
		}
		for _, problem := range append(problems, file.Faults()...) {
			wantLocated(t, problem)
		}
	})
}

func wantLocated(t *testing.T, err error) {
	t.Helper()
	if err == nil {
		return
	}
	for line := range strings.Lines(err.Error()) {
		var number int
		if _, scanErr := fmt.Sscanf(line, "f.yml:%d:", &number); scanErr != nil || number < 1 {
			t.Errorf("no line number in %q", line)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	for name, text := range map[string]string{
		"500 steps":        manySteps(MaxSteps),
		"4 MiB of escapes": header + "#" + strings.Repeat("$$", MaxFileSize/2-100),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := check(text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
