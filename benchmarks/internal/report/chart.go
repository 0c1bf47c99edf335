package report

import (
	"bytes"
	"image/color"
	"math"
	"os"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// A Panel is a line chart of one measure, with a curve for each contender.
type Panel struct {
	Title, XLabel, YLabel string
	// X holds the steps of the horizontal axis, which are drawn evenly spaced.
	X []int
	// Curves have a value for each step. An infinite one is left out.
	Curves []Line
	// Logarithmic is for the vertical axis.
	Logarithmic bool
}

const chartWidth = 560

var (
	oursColour  = color.RGBA{0x00, 0x72, 0xb2, 0xff}
	peerColour  = color.RGBA{0xe6, 0x9f, 0x00, 0xff}
	limitColour = color.RGBA{0x99, 0x99, 0x99, 0xff}

	curveColours = []color.Color{
		oursColour, peerColour, color.RGBA{0x00, 0x9e, 0x73, 0xff}, color.RGBA{0xcc, 0x79, 0xa7, 0xff}, color.Black, limitColour,
	}
)

func init() { plot.DefaultFont.Variant, plotter.DefaultFont.Variant = "Sans", "Sans" }

func (r Result) chartFile() string { return strings.ReplaceAll(r.Row, "/", "-") + ".svg" }

// hasChart is false if a bar would be infinite or the only one, or if the table is not
// a comparison of contenders.
func (r Result) hasChart() bool {
	unfit := func(l Line) bool { return math.IsInf(l.Values[0], 0) || math.IsNaN(l.Values[0]) }
	return len(r.Panels) > 0 || len(r.Table.Lines) > 1 && r.Table.Columns[0].Better != 0 && !slices.ContainsFunc(r.Table.Lines, unfit)
}

func (r Result) drawChart(path string) error {
	chart := r.bars
	if len(r.Panels) > 0 {
		chart = r.curves
	}
	canvas, err := chart()
	if err != nil {
		return err
	}
	var svg bytes.Buffer
	if _, err := canvas.WriteTo(&svg); err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o644)
}

// newCanvas is white, so that a chart can be read on a dark page.
func newCanvas(height int) (*vgsvg.Canvas, draw.Canvas) {
	canvas := vgsvg.New(chartWidth, vg.Length(height))
	area := draw.New(canvas)
	area.SetColor(color.White)
	area.Fill(area.Path())
	return canvas, draw.Crop(area, 8, -8, 8, -8)
}

func (r Result) bars() (*vgsvg.Canvas, error) {
	column := r.Table.Columns[0]
	p := plot.New()
	p.Title.Text = r.Title + ": " + column.Name + map[Direction]string{Higher: " (more is better)", Lower: " (less is better)"}[column.Better]
	p.Title.Padding = 8

	var names []string
	var figures plotter.XYLabels
	for _, l := range slices.Backward(r.Table.Lines) {
		bar, err := plotter.NewBarChart(plotter.Values{l.Values[0]}, 14)
		if err != nil {
			return nil, err
		}
		bar.Horizontal, bar.XMin, bar.LineStyle.Width, bar.Color = true, float64(len(names)), 0, limitColour
		if l.Ours {
			bar.Color = oursColour
		} else if l.Peer {
			bar.Color = peerColour
		}
		p.Add(bar)
		names = append(names, l.Name)
		figures.XYs = append(figures.XYs, plotter.XY{X: l.Values[0], Y: bar.XMin})
		figures.Labels = append(figures.Labels, column.Format(l.Values[0]))
	}
	labels, err := plotter.NewLabels(figures)
	if err != nil {
		return nil, err
	}
	labels.Offset = vg.Point{X: 4, Y: -3}
	p.Add(labels)
	p.NominalY(names...)
	p.Y.Padding = 14 // a viewer may have only a wider font
	p.HideX()
	p.X.Max *= 1.05

	canvas, area := newCanvas(50 + 20*len(names))
	p.Draw(area)
	return canvas, nil
}

func (r Result) curves() (*vgsvg.Canvas, error) {
	const legendWidth, panelHeight = 110, 190
	tiles := draw.Tiles{Cols: 2, Rows: (len(r.Panels) + 1) / 2, PadX: 12, PadY: 12}
	canvas, area := newCanvas(panelHeight * tiles.Rows)
	legend := plot.NewLegend()
	legend.Top, legend.TextStyle.Font.Size = true, 9

	for n, panel := range r.Panels {
		p := plot.New()
		p.Title.Text, p.X.Label.Text, p.Y.Label.Text = panel.Title, panel.XLabel, panel.YLabel
		var ticks plot.ConstantTicks
		for i, x := range panel.X {
			ticks = append(ticks, plot.Tick{Value: float64(i), Label: Count(float64(x))})
		}
		p.X.Tick.Marker = ticks
		for i, curve := range panel.Curves {
			var points plotter.XYs
			for x, y := range curve.Values {
				if !math.IsInf(y, 0) {
					points = append(points, plotter.XY{X: float64(x), Y: y})
				}
			}
			line, dots, err := plotter.NewLinePoints(points)
			if err != nil {
				return nil, err
			}
			line.Color = curveColours[i%len(curveColours)]
			dots.Color, dots.Shape = line.Color, plotutil.Shape(i)
			p.Add(line, dots)
			if n == 0 {
				legend.Add(curve.Name, line, dots)
			}
		}
		p.X.Min, p.X.Max = 0, float64(len(panel.X)-1)
		if panel.Logarithmic {
			makeLogarithmic(&p.Y)
		}
		p.Draw(tiles.At(draw.Crop(area, 0, -legendWidth, 0, 0), n%2, n/2))
	}
	legend.Draw(area)
	return canvas, nil
}

// makeLogarithmic widens the axis to powers of ten, which are its only labels. It
// leaves an axis that has no data as it is.
func makeLogarithmic(axis *plot.Axis) {
	if axis.Min > axis.Max {
		return
	}
	axis.Min = math.Pow(10, math.Floor(math.Log10(axis.Min)))
	axis.Max = math.Pow(10, math.Floor(math.Log10(axis.Max))+1)
	axis.Scale, axis.Tick.Marker = plot.LogScale{}, plot.LogTicks{Prec: -1}
}
