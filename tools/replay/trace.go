package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
)

// The columns of a trace.
const (
	columnWorkflow, columnTask = "workflow", "task"
	columnPeak, columnRequest  = "peak_memory_bytes", "request_memory_bytes"
	columnOrder, columnStart   = "order", "start_unix"
	columnSeconds, columnCores = "seconds", "mean_cores"

	// latestStart is in the year 2223. A later one is in milliseconds.
	latestStart = 8e9
)

// run is one row. A figure that it lacks is 0, but for its seconds, which are then 1.
type run struct{ peak, configured, seconds, order, start float64 }

// task has the runs of one workflow's task, in the order of their starts.
type task []run

func readTrace(file io.Reader) ([]task, error) {
	sheet, err := readSheet(file, columnTask, columnPeak)
	if err != nil {
		return nil, err
	}
	sheet.findDecimalMark(columnPeak, columnRequest, columnSeconds, columnCores, columnStart)
	var tasks []task
	index := map[[2]string]int{}
	for _, row := range sheet.rows {
		run, err := readRun(sheet, row)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", row.line, err)
		}
		name := [2]string{sheet.text(row, columnWorkflow), sheet.text(row, columnTask)}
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

func readRun(s *sheet, row row) (r run, err error) {
	for _, cell := range []struct {
		column string
		to     *float64
	}{{columnPeak, &r.peak}, {columnRequest, &r.configured}, {columnSeconds, &r.seconds}, {columnOrder, &r.order}, {columnStart, &r.start}} {
		*cell.to, err = s.number(row, cell.column)
		if err != nil {
			return run{}, err
		}
	}
	if isMissing(s.text(row, columnSeconds)) {
		r.seconds = 1
	}
	switch {
	case s.text(row, columnTask) == "":
		return run{}, errors.New("task is empty: name the task, or remove the row")
	case r.peak < 1:
		return run{}, errors.New(columnPeak + " is empty or 0: remove the runs that were not measured")
	case r.start > latestStart:
		return run{}, errors.New(columnStart + " is too late: write seconds since 1970, not milliseconds")
	}
	return r, nil
}

// sort undoes a spreadsheet's sorting, by the first of order and start that every run has.
func (t task) sort() {
	for _, key := range []func(run) float64{func(r run) float64 { return r.order }, func(r run) float64 { return r.start }} {
		if !slices.ContainsFunc(t, func(r run) bool { return key(r) == 0 }) {
			slices.SortStableFunc(t, func(a, b run) int { return cmp.Compare(key(a), key(b)) })
			return
		}
	}
}
