package dronetest

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/drone/drone-go/drone"
)

// column is a text that is to be stored, with its column's size in characters.
type column struct {
	name, text string
	size       int
}

func stageColumns(stage *drone.Stage) []column {
	return []column{{"stage_error", stage.Error, 500}, {"stage_machine", stage.Machine, 500}}
}

func stepColumns(step *drone.Step) []column {
	return []column{{"step_name", step.Name, 100}, {"step_error", step.Error, 500}, {"step_image", step.Image, 1000}, {"step_schema", step.Schema, 2000}}
}

// refusal gives the database's error for the first text that it cannot store. The server talks to MySQL in three-byte UTF-8.
//
//nolint:staticcheck // the errors are as the databases spell them
func (d Database) refusal(columns []column) error {
	for _, c := range columns {
		valid, tooLong := utf8.ValidString(c.text), utf8.RuneCountInString(c.text) > c.size
		switch {
		case d == PostgreSQL && (!valid || strings.ContainsRune(c.text, 0)):
			return fmt.Errorf("pq: invalid byte sequence for encoding %q", "UTF8")
		case d == PostgreSQL && tooLong:
			return fmt.Errorf("pq: value too long for type character varying(%d)", c.size)
		case d == MySQL && (!valid || strings.ContainsFunc(c.text, func(r rune) bool { return utf8.RuneLen(r) > 3 })):
			return fmt.Errorf("Error 1366: Incorrect string value for column '%s' at row 1", c.name)
		case d == MySQL && tooLong:
			return fmt.Errorf("Error 1406: Data too long for column '%s' at row 1", c.name)
		}
	}
	return nil
}

// takesCard is false beyond MySQL's BLOB.
func (d Database) takesCard(data []byte) bool { return d != MySQL || len(data) < 64<<10 }
