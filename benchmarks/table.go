package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// table words the results as Markdown that also reads well in a terminal.
func (r *results) table() string {
	var text strings.Builder
	fmt.Fprintf(&text, "# Benchmarks\n\n%s; %s.\nFigures are medians, with the number of samples in brackets. A ratio above 1 favours weft.\n",
		r.Machine, r.Date.Format("2 January 2006"))
	for _, m := range metrics {
		var rows [][]string
		for _, e := range r.Entries {
			if e.isOurs() {
				rows = append(rows, r.rows(m, e)...)
			}
		}
		if len(rows) > 0 {
			fmt.Fprintf(&text, "\n## %s\n\n", m.title)
			writeRows(&text, rows)
		}
	}
	heading := "\n## Notes\n\n"
	for _, e := range r.Entries {
		for _, note := range e.Notes {
			fmt.Fprintf(&text, "%s- %s on %s: %s\n", heading, e.Program, e.place(), note)
			heading = ""
		}
	}
	return text.String()
}

func (e *entry) place() string {
	if e.Setting == onIbsim {
		return e.Fabric
	}
	return e.Fabric + ", " + e.Setting
}

var columns = []string{"Fabric", "Hosts", "Program", "Part", "Figure", "Beside", "Its figure", "Ratio"}

func (r *results) rows(m metric, e *entry) (rows [][]string) {
	for _, name := range slices.Sorted(maps.Keys(e.Figures)) {
		whole, part, _ := strings.Cut(name, "/")
		if whole != m.name {
			continue
		}
		ours, before := e.Figures[name], len(rows)
		start := []string{e.place(), number(float64(e.Hosts)), e.Program, part, ours.String()}
		for _, rival := range r.rivalsOf(e) {
			if theirs := rival.Figures[name]; theirs != nil {
				rows = append(rows, slices.Concat(start, []string{rival.Program, theirs.String(), m.ratio(ours.Median, theirs.Median)}))
			}
		}
		if len(rows) == before {
			rows = append(rows, append(start, "", "", ""))
		}
	}
	return rows
}

func (m metric) ratio(ours, theirs float64) string {
	if ours <= 0 || theirs <= 0 {
		return ""
	}
	if m.higher {
		return number(ours / theirs)
	}
	return number(theirs / ours)
}

// writeRows leaves out the columns that are empty.
func writeRows(text *strings.Builder, rows [][]string) {
	w := tabwriter.NewWriter(text, 0, 0, 1, ' ', 0)
	for _, row := range slices.Concat([][]string{columns, slices.Repeat([]string{"---"}, len(columns))}, rows) {
		for i, cell := range row {
			if slices.ContainsFunc(rows, func(other []string) bool { return other[i] != "" }) {
				fmt.Fprintf(w, "| %s\t", strings.ReplaceAll(cell, "|", `\|`))
			}
		}
		fmt.Fprintln(w, "|")
	}
	_ = w.Flush() // a strings.Builder does not fail
}

func (f *figure) String() string { return fmt.Sprintf("%s (%d)", number(f.Median), len(f.Samples)) }

// number keeps three significant digits, and every whole one.
func number(value float64) string {
	decimals := 0
	if value != math.Trunc(value) {
		decimals = max(0, 2-int(math.Floor(math.Log10(math.Abs(value)))))
	}
	return message.NewPrinter(language.English).Sprintf(fmt.Sprintf("%%.%df", decimals), value)
}
