package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// column says which of the two runners a sample is of.
type column int

const (
	ours column = iota
	theirs
)

// figure is one row of the table.
type figure struct {
	label, unit  string
	moreIsBetter bool
	// target, if not zero, is how many times better than the old runner this one aims to be.
	target float64
	// containers says which floor stands beside the figure, if any.
	containers int
}

type results struct {
	// besideOldRunner shows the targets, which mean nothing beside another build of this runner.
	besideOldRunner bool

	order   []figure
	samples map[figure]*[2]samples
	floors  map[int]samples
}

func (r *results) add(f figure, c column, value float64) {
	if r.samples == nil {
		r.samples = map[figure]*[2]samples{}
	}
	if r.samples[f] == nil {
		r.order, r.samples[f] = append(r.order, f), &[2]samples{}
	}
	r.samples[f][c] = append(r.samples[f][c], value)
}

func (r *results) addFloor(containers int, seconds float64) {
	if r.floors == nil {
		r.floors = map[int]samples{}
	}
	r.floors[containers] = append(r.floors[containers], seconds)
}

// table is Markdown. A cell has the median, and in brackets the lowest and the highest value.
func (r *results) table() string {
	var rows [][]string
	for _, f := range r.order {
		own, other := r.samples[f][ours], r.samples[f][theirs]
		ratios, target := f.ratios(own, other), ""
		if r.besideOldRunner {
			target = f.verdict(ratios)
		}
		rows = append(rows, []string{
			f.label, own.describe(f.unit), other.describe(f.unit), ratios.describe(""), target, r.floors[f.containers].describe("s"), strconv.Itoa(len(own)),
		})
	}
	return markdown([]string{"figure", "this runner", "the other", "times better", "target", "floor", "runs"}, rows)
}

// ratios says, for each round, how many times better this runner was. It is empty if a sample is not above zero.
func (f figure) ratios(own, other samples) (ratios samples) {
	if f.moreIsBetter {
		own, other = other, own
	}
	for i := range min(len(own), len(other)) {
		if own[i] <= 0 || other[i] <= 0 {
			return nil
		}
		ratios = append(ratios, other[i]/own[i])
	}
	return ratios
}

func (f figure) verdict(ratios samples) string {
	switch {
	case f.target == 0 || len(ratios) == 0:
		return ""
	case ratios.median() < f.target:
		return fmt.Sprintf("%g, missed", f.target)
	}
	return fmt.Sprintf("%g", f.target)
}

// markdown leaves out the columns that are empty in every row.
func markdown(header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var filled []int
	for i := range header {
		if slices.ContainsFunc(rows, func(row []string) bool { return row[i] != "" }) {
			filled = append(filled, i)
		}
	}
	var table strings.Builder
	for _, row := range slices.Concat([][]string{header, slices.Repeat([]string{"---"}, len(header))}, rows) {
		for _, i := range filled {
			table.WriteString("| " + row[i] + " ")
		}
		table.WriteString("|\n")
	}
	return "\n" + table.String()
}

type samples []float64

func (s samples) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s samples) describe(unit string) string {
	if len(s) == 0 {
		return ""
	}
	text := strings.TrimSpace(number(s.median()) + " " + unit)
	low, high := number(slices.Min(s)), number(slices.Max(s))
	if low != high {
		text += fmt.Sprintf(" (%s to %s)", low, high)
	}
	return text
}

// number keeps three digits, or all of a whole part that has more.
func number(x float64) string {
	if x >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}
