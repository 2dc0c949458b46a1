package worktree

import (
	"bytes"
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Git converts line ends when it checks a file out, by the user's settings. The clone step has none of those: it
// gives a text file LF, unless the repository's own attributes say CRLF. The workspace gets what it would give.

const lf, crlf = "\n", "\r\n"

// findLineEnds marks the files that a clone would give other line ends. Git reads every file for it.
func (l *listing) findLineEnds(ctx context.Context, scratch string) error {
	ends := map[string]string{}
	for _, s := range l.sources {
		texts, err := convertedFiles(ctx, s.git)
		if err != nil {
			return err
		}
		wantCRLF, err := crlfInClone(ctx, s.git, scratch, texts)
		if err != nil {
			return err
		}
		for _, text := range texts {
			if wantCRLF[text.name] && text.onDisk != "crlf" {
				ends[path.Join(s.prefix, text.name)] = crlf
			} else if !wantCRLF[text.name] && text.onDisk != "lf" {
				ends[path.Join(s.prefix, text.name)] = lf
			}
		}
	}
	for i, e := range l.entries {
		l.entries[i].lineEnd = ends[e.name]
	}
	return nil
}

// textFile is a line of ls-files --eol: "i/INDEX w/DISK attr/ATTRIBUTES\tNAME". The first two are lf, crlf, mixed, none, -text or empty.
type textFile struct{ inIndex, onDisk, attributes, name string }

// convertedFiles lists the files that have lines, and that Git would store with LF.
func convertedFiles(ctx context.Context, g git) ([]textFile, error) {
	g.env = append(slices.Clone(g.env), "GIT_NO_LAZY_FETCH=1") // a partial clone would fetch the files that it has not checked out
	rows, _, err := g.run(ctx, "ls-files", "-z", "--eol", "--cached", "--others", "--exclude-standard")
	if err != nil {
		return nil, err
	}
	autoCRLF := g.ask(ctx, "config", "--bool", "core.autocrlf") == "true" || strings.EqualFold(g.ask(ctx, "config", "core.autocrlf"), "input")
	var texts []textFile
	for row := range strings.SplitSeq(rows, "\x00") {
		var f textFile
		row, f.name, _ = strings.Cut(strings.TrimPrefix(row, "i/"), "\t")
		f.inIndex, row, _ = strings.Cut(row, "w/")
		f.onDisk, row, _ = strings.Cut(row, "attr/")
		f.inIndex, f.onDisk, f.attributes = strings.TrimSpace(f.inIndex), strings.TrimSpace(f.onDisk), strings.TrimSpace(row)
		if f.isConverted(autoCRLF) {
			texts = append(texts, f)
		}
	}
	return texts, nil
}

// isConverted is false of a file that was committed with CRLF, which a clone has too.
func (f textFile) isConverted(autoCRLF bool) bool {
	isText := strings.HasPrefix(f.attributes, "text") || f.attributes == "" && autoCRLF
	return isText && slices.Contains([]string{"lf", "crlf", "mixed"}, f.onDisk) && slices.Contains([]string{"", "none", "lf"}, f.inIndex)
}

// crlfInClone asks an empty repository, which sees the attributes in the working tree and not the user's own.
func crlfInClone(ctx context.Context, g git, scratch string, texts []textFile) (map[string]bool, error) {
	var names strings.Builder
	for _, text := range texts {
		if strings.HasSuffix(text.attributes, "eol=crlf") {
			names.WriteString(text.name + "\x00")
		}
	}
	if names.Len() == 0 {
		return nil, nil
	}
	empty, err := newRepository(ctx, filepath.Join(scratch, "attributes.git"), "sha1")
	if err != nil {
		return nil, err
	}
	g.env, g.input = append(empty.env, "GIT_WORK_TREE="+g.ask(ctx, "rev-parse", "--show-toplevel"), "GIT_ATTR_NOSYSTEM=1"), names.String()
	answers, _, err := g.run(ctx, "-c", "core.attributesFile="+os.DevNull, "check-attr", "-z", "--stdin", "eol")
	wanted := map[string]bool{}
	for answer := range slices.Chunk(strings.Split(answers, "\x00"), 3) { // the name, "eol" and its value
		wanted[answer[0]] = answer[len(answer)-1] == "crlf"
	}
	return wanted, err
}

func withLineEnd(text []byte, end string) []byte {
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte(crlf), []byte(lf)), []byte(lf), []byte(end))
}
