package report

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// sections are the parts of a page. Those past the summaries hold the rows
// whose names start with theirs.
var sections = []struct{ name, heading string }{
	{"machine", "Machine"}, {"targets", "Targets"}, {"losses", "Where tiercache loses"},
	{"speed", "Speed"}, {"memory", "Memory"}, {"hits", "Hit ratio"}, {"behaviour", "Behaviour"}, {"load", "Load"},
	{"bus", "The bus"},
}

// A Page is a Markdown file whose results lie between marks. Its charts are in
// a folder of the same name.
type Page struct{ path, text string }

// NewPage returns a page that has nothing but headings and marks.
func NewPage(path string) Page {
	var text strings.Builder
	text.WriteString("# Benchmark results\n")
	for _, s := range sections {
		begin, end := marks(s.name)
		fmt.Fprintf(&text, "\n## %s\n\n%s\n%s\n", s.heading, begin, end)
	}
	return Page{path, text.String()}
}

// ReadPage fails unless the file has every mark.
func ReadPage(path string) (Page, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Page{}, err
	}
	for _, s := range sections {
		begin, end := marks(s.name)
		if _, rest, _ := strings.Cut(string(text), begin); !strings.Contains(rest, end) {
			return Page{}, fmt.Errorf("%s lacks %s and, after it, %s", path, begin, end)
		}
	}
	return Page{path, string(text)}, nil
}

func marks(section string) (begin, end string) {
	return "<!-- results: " + section + " -->", "<!-- end: " + section + " -->"
}

// Write replaces what lies between the marks, and draws the charts.
func (p Page) Write(machine string, results []Result) error {
	charts := strings.TrimSuffix(p.path, filepath.Ext(p.path))
	if err := os.MkdirAll(charts, 0o755); err != nil {
		return err
	}
	bodies := map[string][]string{"machine": {machine}, "targets": {Targets(results)}, "losses": {Losses(results)}}
	for _, r := range results {
		section, _, _ := strings.Cut(r.Row, "/")
		bodies[section] = append(bodies[section], r.Markdown(filepath.Base(charts)))
		if r.hasChart() {
			if err := r.drawChart(filepath.Join(charts, r.chartFile())); err != nil {
				return fmt.Errorf("chart of %s: %w", r.Row, err)
			}
		}
	}
	for _, s := range sections {
		begin, end := marks(s.name)
		before, rest, _ := strings.Cut(p.text, begin)
		_, after, _ := strings.Cut(rest, end)
		p.text = before + begin + "\n\n" + strings.Join(bodies[s.name], "\n") + "\n" + end + after
	}
	return os.WriteFile(p.path, []byte(p.text), 0o644)
}
