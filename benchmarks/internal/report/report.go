// Package report turns results into Markdown and SVG.
package report

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

// A Result is what one row of the comparison found.
type Result struct {
	// Row is the name that -run matches, such as "speed/l1-hit".
	Row     string
	Title   string
	Note    string
	Table   Table
	Targets []Target
	// Panels, if any, are drawn in place of a bar chart of the first column.
	Panels []Panel
}

// A Table has a line for each contender or workload.
type Table struct {
	Columns []Column
	Lines   []Line
}

// A Column is one measure.
type Column struct {
	Name   string
	Format Format
	Better Direction
}

// Direction says which way a measure is better.
type Direction int

// The directions. The zero value is for a measure that is not ranked.
const (
	Higher Direction = 1
	Lower  Direction = -1
)

// A Line has a value for each column, or NaN where there is none.
type Line struct {
	Name string
	// Case names the conditions, in a table that has several. Lines are compared only
	// within one case.
	Case       string
	Ours, Peer bool
	Values     []float64
}

// Label is the line's name, followed by its case if it has one.
func (l Line) Label() string { return withCase(l.Name, l.Case) }

func withCase(name, caseName string) string {
	if caseName == "" {
		return name
	}
	return name + ", " + caseName
}

// Append adds the lines of a table with the same columns, as one case.
func (t *Table) Append(caseName string, other Table) {
	for _, l := range other.Lines {
		l.Case = caseName
		t.Lines = append(t.Lines, l)
	}
}

// cases returns the table's cases in order. The lines of a case are adjacent.
func (t Table) cases() (names []string) {
	for _, l := range t.Lines {
		names = append(names, l.Case)
	}
	return slices.Compact(names)
}

// Value finds a line by its label. It returns NaN if there is no such line or column.
func (t Table) Value(line, column string) float64 {
	for _, l := range t.Lines {
		for i, c := range t.Columns {
			if l.Label() == line && c.Name == column {
				return l.Values[i]
			}
		}
	}
	return math.NaN()
}

// A Target is a bound that a measure should reach.
type Target struct {
	What   string
	Format Format
	Better Direction
	Bound  float64
	Got    float64
	// Low and High are the extremes of the rounds, if they differ.
	Low, High float64
}

// Met reports whether the target was reached, with no allowance for noise.
func (t Target) Met() bool { return (t.Got-t.Bound)*float64(t.Better) >= 0 }

// A Format writes a value with its unit.
type Format func(float64) string

// Count formats a whole number.
func Count(v float64) string { return humanize.Comma(int64(math.Round(v))) }

// Decimal formats a number with two decimal places.
func Decimal(v float64) string { return fmt.Sprintf("%.2f", v) }

// Ratio formats a multiple.
func Ratio(v float64) string { return fmt.Sprintf("%.2f×", v) }

// Percent formats a number from 0 to 100.
func Percent(v float64) string { return fmt.Sprintf("%.1f%%", v) }

// Points formats a difference between percentages.
func Points(v float64) string { return fmt.Sprintf("%+.2f points", v) }

// Bytes formats a whole number of bytes.
func Bytes(v float64) string { return Count(v) + " B" }

// Nanoseconds formats a duration with three significant digits. Infinity stands
// for an event that did not happen in the time allowed.
func Nanoseconds(v float64) string {
	if math.IsInf(v, 1) {
		return "never"
	}
	step := math.Pow(10, max(math.Floor(math.Log10(v))-2, 0))
	return time.Duration(math.Round(v/step) * step).String()
}
