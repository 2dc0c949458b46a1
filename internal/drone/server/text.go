package server

import (
	"cmp"
	"context"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/drone/drone-go/drone"
)

// This file keeps a text that the server refuses from holding a report up.

// wording is a way to write a report's texts. Each is plainer than the one before.
type wording int

const (
	// anyCharacter lacks only what PostgreSQL never takes: NUL, and more than a column holds.
	anyCharacter wording = iota
	// threeBytes is for MySQL, to which the server talks in a UTF-8 that has no emoji.
	threeBytes
	// asciiOnly is for a database in another encoding.
	asciiOnly
	// noText is for whatever else is refused, as by a firewall. It keeps only the names.
	noText
)

var wordings = []wording{anyCharacter, threeBytes, asciiOnly, noText}

// The sizes of the server's columns. They count characters, but the server itself cuts an error at so many bytes, even inside a character.
const (
	maxError   = 500
	maxMachine = 500
	maxName    = 100
	maxImage   = 1000
	maxSchema  = 2000
)

const refusedError = "the Drone server refused the text of this error. The runner's log has it."

func (w wording) text(text string, maxCharacters int) string {
	characters := []rune(text)
	characters = characters[:min(len(characters), maxCharacters)]
	for i, c := range characters {
		switch {
		case w >= asciiOnly && (c == 0 || c > unicode.MaxASCII):
			characters[i] = '?'
		case c == 0, w >= threeBytes && utf8.RuneLen(c) > 3:
			characters[i] = utf8.RuneError
		}
	}
	return string(characters)
}

func (w wording) errorText(text string) string {
	if w == noText && text != "" {
		return refusedError
	}
	text = w.text(text, maxError)
	return strings.ToValidUTF8(text[:min(len(text), maxError)], "")
}

func (w wording) step(step drone.Step) drone.Step {
	if w == noText {
		step.Image, step.Schema, step.DependsOn = "", "", nil
	}
	step.Name, step.Error = w.text(step.Name, maxName), w.errorText(step.Error)
	step.Image, step.Schema = w.text(step.Image, maxImage), w.text(step.Schema, maxSchema)
	step.DependsOn = slices.Clone(step.DependsOn)
	for i, name := range step.DependsOn {
		step.DependsOn[i] = w.text(name, maxName)
	}
	return step
}

func (w wording) stage(stage drone.Stage) drone.Stage {
	stage.Error, stage.Machine, stage.Steps = w.errorText(stage.Error), w.text(stage.Machine, maxMachine), slices.Clone(stage.Steps)
	for i, step := range stage.Steps {
		stage.Steps[i] = new(w.step(*step))
	}
	return stage
}

// isStoredName reports whether stored is the name in one of its wordings.
func isStoredName(stored, name string) bool {
	return slices.ContainsFunc(wordings, func(w wording) bool { return w.text(name, maxName) == stored })
}

// refusedTextMessage matches the errors of MySQL and PostgreSQL.
var refusedTextMessage = regexp.MustCompile(`(?i)incorrect string value|invalid byte sequence|has no equivalent in encoding|value too long`)

// isRefusedText reports whether the server's database says that it cannot store a text.
func isRefusedText(err error) bool {
	return answerOf(err).Status == http.StatusInternalServerError && refusedTextMessage.MatchString(answerOf(err).Message)
}

// isPermanentRefusal reports whether the same request would be refused again, and one with other texts might not.
func isPermanentRefusal(err error) bool {
	return answerOf(err).Status >= http.StatusBadRequest && !isTransient(err) && !isStale(err) && !isDuplicate(err) && !IsGone(err)
}

// rewordTimer decides when to try a plainer wording for a failure that does not name the text as its cause:
// each time that the report has failed for longRetry on a healthy server.
type rewordTimer struct {
	probe func(context.Context) error
	since time.Time
}

// nextTry is called before each try. It gives the test for errors after which that try uses a plainer wording.
func (t *rewordTimer) nextTry(ctx context.Context) func(error) bool {
	if t.since.IsZero() {
		t.since = time.Now()
	}
	if time.Since(t.since) < longRetry {
		return isPermanentRefusal
	}
	t.since = time.Now()
	if isTransient(t.probe(ctx)) {
		return isPermanentRefusal
	}
	return func(err error) bool { return isPermanentRefusal(err) || isTransient(err) }
}

// sendReworded sends a report in ever plainer wordings, for as long as it is refused. It gives the last that it tried.
func sendReworded[R drone.Stage | drone.Step](report R, reword func(wording, R) R, isRefused func(error) bool, send func(R) error) (tried wording, err error) {
	var last R
	for _, w := range wordings {
		if next := reword(w, report); w == anyCharacter || !reflect.DeepEqual(next, last) {
			last, tried, err = next, w, send(next)
		}
		if !isRefused(err) {
			break
		}
	}
	return tried, err
}

// logRefusedError puts an error in the runner's log if the server has taken its report only without it.
func (s *remoteStage) logRefusedError(tried wording, err error, text string) {
	if err == nil && tried == noText && text != "" {
		s.logger().WithField("text", text).Warn("the Drone server refused the text of an error")
	}
}

// wordingFor finds the wording in which the server takes the texts of a stage's steps. Their announcement cannot be tried twice: the server stores
// the steps before the one that it refuses, and their IDs are lost. So their characters go first as the stage's error, which the announcement clears.
// The caller holds versionLock.
func (s *remoteStage) wordingFor(ctx context.Context, stage drone.Stage) (wording, error) {
	var characters []rune
	for _, step := range stage.Steps {
		characters = append(characters, []rune(step.Name+step.Image)...)
	}
	characters = slices.DeleteFunc(characters, func(c rune) bool { return c <= unicode.MaxASCII })
	if len(characters) == 0 {
		return anyCharacter, nil
	}
	slices.Sort(characters)
	slices.Reverse(characters) // if the text is cut, it keeps the high ones, which are most often refused
	stage.Status, stage.Error, stage.Steps = cmp.Or(s.view().status, drone.StatusPending), string(slices.Compact(characters)), nil
	return s.sendStageReworded(ctx, stage, isRefusedText)
}

// sendStageReworded is sendReworded for a stage. The caller holds versionLock.
func (s *remoteStage) sendStageReworded(ctx context.Context, stage drone.Stage, isRefused func(error) bool) (wording, error) {
	return sendReworded(stage, wording.stage, isRefused, func(stage drone.Stage) error { _, err := s.update(ctx, stage); return err })
}
