package report

import (
	"fmt"
	"math"
	"strings"
)

// Markdown is the result's heading, table and note, with its chart if charts
// names the folder that holds it.
func (r Result) Markdown(charts string) string {
	var b strings.Builder
	fmt.Fprintf(&b, "### %s\n\n", r.Title)
	cells := [][]string{{"`" + r.Row + "`"}}
	for _, c := range r.Table.Columns {
		cells[0] = append(cells[0], c.Name)
	}
	for _, l := range r.Table.Lines {
		line := []string{escape.Replace(l.Label())}
		for i, v := range l.Values {
			if math.IsNaN(v) {
				line = append(line, "")
			} else {
				line = append(line, r.Table.Columns[i].Format(v))
			}
		}
		cells = append(cells, line)
	}
	b.WriteString(grid(cells, 1))
	if r.Note != "" {
		fmt.Fprintf(&b, "\n%s\n", r.Note)
	}
	if charts != "" && r.hasChart() {
		fmt.Fprintf(&b, "\n![%s](%s/%s)\n", r.Title, charts, r.chartFile())
	}
	return b.String()
}

// escape keeps the name of a trace from being read as markup.
var escape = strings.NewReplacer(
	`\`, `\\`, "|", `\|`, "<", `\<`, "[", `\[`, "*", `\*`, "_", `\_`, "`", "\\`", "\n", " ", "\r", " ", "\x1b", " ")

// Targets is a table of every target, each marked as met or missed.
func Targets(results []Result) string {
	cells := [][]string{{"Row", "Measure", "Target", "Measured", "Rounds", ""}}
	for _, r := range results {
		for _, t := range r.Targets {
			bound, spread, verdict := "≥ ", "", "**missed**"
			if t.Better == Lower {
				bound = "≤ "
			}
			if t.Low != t.High {
				spread = t.Format(t.Low) + " to " + t.Format(t.High)
			}
			if t.Met() {
				verdict = "met"
			}
			cells = append(cells, []string{"`" + r.Row + "`", t.What, bound + t.Format(t.Bound), t.Format(t.Got), spread, verdict})
		}
	}
	if len(cells) == 1 {
		return "No target applies to these rows and contenders.\n"
	}
	return grid(cells, 2)
}

// Losses is a table of every ranked measure in which the best peer is ahead of
// the worse of tiercache's lines.
func Losses(results []Result) string {
	cells := [][]string{{"Row", "Measure", "Ours", "Best peer"}}
	for _, r := range results {
		for _, caseName := range r.Table.cases() {
			for i, c := range r.Table.Columns {
				ours, peer := r.Table.loss(caseName, i)
				if ours == nil {
					continue
				}
				if we, they := c.Format(ours.Values[i]), c.Format(peer.Values[i]); we != they {
					cells = append(cells, []string{"`" + r.Row + "`", withCase(c.Name, caseName), ours.Name + ": " + we, peer.Name + ": " + they})
				}
			}
		}
	}
	if len(cells) == 1 {
		return "No peer was ahead in these rows.\n"
	}
	return grid(cells, len(cells[0]))
}

// loss returns the worse of tiercache's lines and the best peer's, or nil unless the
// peer is ahead.
func (t Table) loss(caseName string, column int) (ours, peer *Line) {
	ahead := func(a, b *Line) bool {
		return (a.Values[column]-b.Values[column])*float64(t.Columns[column].Better) > 0
	}
	for _, l := range t.Lines {
		switch {
		case l.Case != caseName || math.IsNaN(l.Values[column]):
		case l.Ours && (ours == nil || ahead(ours, &l)):
			ours = &l
		case l.Peer && (peer == nil || ahead(&l, peer)):
			peer = &l
		}
	}
	if ours == nil || peer == nil || !ahead(peer, ours) {
		return nil, nil
	}
	return ours, peer
}

// grid pads a table so that it also reads well in a terminal. The columns
// after the first textColumns are aligned right.
func grid(cells [][]string, textColumns int) string {
	widths := make([]int, len(cells[0]))
	for _, line := range cells {
		for i, cell := range line {
			widths[i] = max(widths[i], len([]rune(cell)), 2)
		}
	}
	var b strings.Builder
	for n, line := range cells {
		var rule strings.Builder
		for i, cell := range line {
			if i < textColumns {
				fmt.Fprintf(&b, "| %-*s ", widths[i], cell)
				fmt.Fprintf(&rule, "|%s", strings.Repeat("-", widths[i]+2))
			} else {
				fmt.Fprintf(&b, "| %*s ", widths[i], cell)
				fmt.Fprintf(&rule, "|%s:", strings.Repeat("-", widths[i]+1))
			}
		}
		b.WriteString("|\n")
		if n == 0 {
			b.WriteString(rule.String() + "|\n")
		}
	}
	return b.String()
}
