package report

import (
	"math"
	"path/filepath"
	"strings"
	"testing"
)

func TestLossesStayWithinACase(t *testing.T) {
	table := Table{Columns: []Column{{Name: "p99", Format: Count, Better: Lower}}}
	pair := func(ours, peer float64) Table {
		return Table{Lines: []Line{{Name: "us", Ours: true, Values: []float64{ours}}, {Name: "them", Peer: true, Values: []float64{peer}}}}
	}
	table.Append("light", pair(2, 1))
	table.Append("heavy", pair(5, math.Inf(1)))
	if got := Losses([]Result{{Table: table}}); !strings.Contains(got, "p99, light") || strings.Contains(got, "heavy") {
		t.Errorf("got %s", got)
	}
}

func TestCurvesLeaveOutInfiniteValues(t *testing.T) {
	inf := math.Inf(1)
	for _, values := range [][]float64{{1, inf}, {inf, inf}} {
		r := Result{Panels: []Panel{{X: []int{1, 2}, Logarithmic: true, Curves: []Line{{Name: "us", Values: values}}}}}
		if err := r.drawChart(filepath.Join(t.TempDir(), "chart.svg")); err != nil {
			t.Errorf("%v: %v", values, err)
		}
	}
}
