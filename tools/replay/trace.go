package main

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/dronerunnerkube/drone-runner-kube/internal/text"
)

// The columns of a trace.
const (
	columnWorkflow, columnTask = "workflow", "task"
	columnPeak, columnRequest  = "peak_memory_bytes", "request_memory_bytes"
	columnOrder, columnStart   = "order", "start_unix"
	columnSeconds              = "seconds"
)

const (
	maxNumber = 1e18
	// maxStart is in the year 2223. A later start must be in milliseconds.
	maxStart = 8e9
)

// run is one run of a task. A missing figure is 0, except seconds, which is then 1.
type run struct{ peak, configured, seconds, order, start float64 }

// task has the runs of one workflow's task, in the order of their starts.
type task []run

// row has a line's cells by the names of their columns.
type row map[string]string

func readTrace(data []byte) ([]task, error) {
	reader := csv.NewReader(bytes.NewReader(text.Decode(data)))
	columns, err := readHeader(reader)
	if err != nil {
		return nil, err
	}
	var tasks []task
	index := map[[2]string]int{}
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, fmt.Errorf("%w: write one cell for each column, and put a cell that has a comma in quotation marks", err)
		}
		row := row{}
		for i, cell := range cells {
			row[columns[i]] = strings.TrimSpace(cell)
		}
		run, err := row.run()
		if err != nil {
			line, _ := reader.FieldPos(0)
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		name := [2]string{row[columnWorkflow], row[columnTask]}
		if _, seen := index[name]; !seen {
			index[name], tasks = len(tasks), append(tasks, nil)
		}
		tasks[index[name]] = append(tasks[index[name]], run)
	}
	for _, task := range tasks {
		task.sort()
	}
	return tasks, nil
}

func readHeader(reader *csv.Reader) ([]string, error) {
	columns, err := reader.Read()
	for i, cell := range columns {
		if strings.Contains(cell, "\r") {
			return nil, errors.New("its lines end with a carriage return alone: save it with LF or CRLF")
		}
		columns[i] = strings.ToLower(strings.TrimSpace(cell))
		if columns[i] != "" && slices.Contains(columns[:i], columns[i]) {
			return nil, fmt.Errorf("it has two columns named %.40q: remove one", columns[i])
		}
	}
	if err != nil || !slices.Contains(columns, columnTask) || !slices.Contains(columns, columnPeak) {
		return nil, fmt.Errorf("its first line is not a header with the columns %s and %s: save it as plain CSV, with commas between the cells and no title", columnTask, columnPeak)
	}
	return columns, nil
}

func (row row) run() (run, error) {
	r := run{seconds: 1}
	for _, field := range []struct {
		column string
		to     *float64
	}{{columnPeak, &r.peak}, {columnRequest, &r.configured}, {columnSeconds, &r.seconds}, {columnOrder, &r.order}, {columnStart, &r.start}} {
		cell := row[field.column]
		if cell == "" {
			continue
		}
		number, err := strconv.ParseFloat(cell, 64)
		inRange := number >= 0 && number <= maxNumber // false of NaN too
		if err != nil || !inRange {
			return run{}, fmt.Errorf("%s is %.40q: write a number from 0 to 1e18, such as 1048576 or 1.5, or leave the cell empty", field.column, cell)
		}
		*field.to = number
	}
	switch {
	case row[columnTask] == "":
		return run{}, errors.New("task is empty: name the task, or remove the row")
	case r.peak < 1:
		return run{}, errors.New(columnPeak + " is empty or 0: remove the runs that were not measured")
	case r.start > maxStart:
		return run{}, errors.New(columnStart + " is too late: write seconds since 1970, not milliseconds")
	}
	return r, nil
}

// sort orders the runs by order, or else by start. It uses a column only if every run has it.
func (t task) sort() {
	for _, key := range []func(run) float64{func(r run) float64 { return r.order }, func(r run) float64 { return r.start }} {
		if !slices.ContainsFunc(t, func(r run) bool { return key(r) == 0 }) {
			slices.SortStableFunc(t, func(a, b run) int { return cmp.Compare(key(a), key(b)) })
			return
		}
	}
}
