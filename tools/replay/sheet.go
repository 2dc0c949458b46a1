package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	largestFile   = 256 << 20
	largestNumber = 1e18
	// headerWithin is how many lines a title may take.
	headerWithin = 20
)

// sheet is a CSV file as a spreadsheet saves it.
type sheet struct {
	columns []string
	rows    []row
	// notations has those in which the numbers may be written.
	notations []notation
}

type row struct {
	line  int
	cells []string
}

// readSheet takes for the header the first line that has the required columns, and from it the separator.
func readSheet(file io.Reader, required ...string) (*sheet, error) {
	data, err := io.ReadAll(transform.NewReader(io.LimitReader(file, largestFile+1), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	} else if len(data) > largestFile {
		return nil, fmt.Errorf("it is larger than %d MiB: split it by task", largestFile>>20)
	}
	lines := strings.SplitN(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n", headerWithin+1)
	for i, line := range lines[:min(len(lines), headerWithin)] {
		for _, separator := range ",;\t|" {
			columns := columnsOf(line, separator)
			if !slices.ContainsFunc(required, func(name string) bool { return !slices.Contains(columns, name) }) {
				s := &sheet{columns: columns}
				return s, s.readRows(strings.Repeat("\n", i+1)+strings.Join(lines[i+1:], "\n"), separator)
			}
		}
	}
	return nil, fmt.Errorf("none of its first %d lines is a header with the columns %s: save it as CSV, with such a line", headerWithin, strings.Join(required, " and "))
}

func newReader(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

func columnsOf(line string, separator rune) []string {
	cells, _ := newReader(line, separator).Read() // a line that cannot be read is no header
	for i, cell := range cells {
		cells[i] = columnName(cell)
	}
	return cells
}

func columnName(cell string) string {
	return strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(cell, "-", " "))), "_")
}

func (s *sheet) readRows(text string, separator rune) error {
	for i, name := range s.columns {
		if name != "" && slices.Index(s.columns, name) < i {
			return fmt.Errorf("it has two columns named %.40q: remove one", name)
		}
	}
	s.notations = []notation{decimalPoint, decimalComma}
	if separator == ',' {
		s.notations = s.notations[:1]
	}
	for reader := newReader(text, separator); ; {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		line, _ := reader.FieldPos(0)
		switch {
		case areBlank(cells), slices.EqualFunc(cells, s.columns, func(cell, name string) bool { return columnName(cell) == name }):
		case len(cells) > len(s.columns) && !areBlank(cells[len(s.columns):]):
			return fmt.Errorf("line %d has %d cells, and the header %d: put a cell that has a %q in quotation marks", line, len(cells), len(s.columns), separator)
		default:
			s.rows = append(s.rows, row{line, cells})
		}
	}
}

func areBlank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }

// text is empty for a column that the file or the row lacks.
func (s *sheet) text(r row, column string) string {
	if i := slices.Index(s.columns, column); i >= 0 && i < len(r.cells) {
		return strings.TrimSpace(r.cells[i])
	}
	return ""
}

func isMissing(text string) bool {
	return slices.Contains([]string{"", "-", "na", "n/a", "#n/a", "nan", "null"}, strings.ToLower(text))
}

// notation is a way to write numbers.
type notation struct {
	shape *regexp.Regexp
	plain *strings.Replacer
}

var decimalPoint, decimalComma = newNotation(".", ","), newNotation(",", ".")

func newNotation(mark, group string) notation {
	return notation{
		regexp.MustCompile(`^\+?(\d*|[1-9]\d{0,2}([` + group + ` '’\x{a0}\x{202f}]\d{3})+)([` + mark + `]\d*)?([eE][+-]?\d+)?$`),
		strings.NewReplacer(mark, ".", group, "", " ", "", "'", "", "’", "", "\u00a0", "", "\u202f", ""),
	}
}

func (n notation) read(text string) (number float64, ok bool) {
	number, err := strconv.ParseFloat(n.plain.Replace(text), 64)
	return number, err == nil && number <= largestNumber && n.shape.MatchString(text)
}

// findDecimalMark goes by the first number that only one notation can read.
func (s *sheet) findDecimalMark(columns ...string) {
	for _, r := range s.rows {
		for _, column := range columns {
			text := s.text(r, column)
			if !strings.ContainsAny(text, ".,") {
				continue
			}
			_, point := decimalPoint.read(text)
			switch _, comma := decimalComma.read(text); {
			case point && !comma:
				s.notations = []notation{decimalPoint}
				return
			case comma && !point:
				s.notations = []notation{decimalComma}
				return
			}
		}
	}
}

// number gives 0 for a missing one.
func (s *sheet) number(r row, column string) (float64, error) {
	text := s.text(r, column)
	if isMissing(text) {
		return 0, nil
	}
	number, ok := s.notations[0].read(text)
	if !ok {
		return 0, fmt.Errorf("%s is %.40q: write a number from 0 to 1e18 with no unit, and with the same decimal mark as the others", column, text)
	}
	if other, _ := s.notations[len(s.notations)-1].read(text); other != number {
		return 0, fmt.Errorf("%s is %q, which may be %v or %v: write it with no separator of thousands, or with fewer decimals", column, text, number, other)
	}
	return number, nil
}
