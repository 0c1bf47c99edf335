package suite

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
	"github.com/tiercache/tiercache/benchmarks/internal/workload"
)

func traces() Row {
	return hitsRow("hits/traces", func(c Config) (string, []workload.Workload) {
		if len(c.Traces) == 0 {
			return "Generated workloads, in place of traces", workload.Popular(c.Reads)
		}
		return "Traces", c.Traces
	})
}

func loopsAndScans() Row {
	return hitsRow("hits/loops-and-scans", func(c Config) (string, []workload.Workload) {
		return "Generated loops and scans", workload.LoopsAndScans(c.Reads)
	})
}

func hitsRow(name string, set func(Config) (title string, _ []workload.Workload)) Row {
	row := Row{Name: name, run: func(ctx context.Context, c Config) (report.Result, error) {
		title, workloads := set(c)
		return compareEngines(ctx, c, title, workloads)
	}}
	for _, engine := range contender.Engines {
		row.Contenders = append(row.Contenders, engine.Name)
	}
	return row
}

// A trial is one engine on one workload at one size.
type trial struct{ workload, size, engine int }

func compareEngines(ctx context.Context, c Config, title string, workloads []workload.Workload) (report.Result, error) {
	engines := slices.DeleteFunc(slices.Clone(contender.Engines), func(e contender.Engine) bool { return c.skips(e.Name) })
	workloads = slices.Clone(workloads)
	if c.Sizes != nil {
		for w := range workloads {
			workloads[w].Sizes = c.Sizes
		}
	}
	ratios, err := replayAll(ctx, c, engines, workloads)
	if err != nil {
		return report.Result{}, err
	}

	result := report.Result{Title: title}
	byEngine := make([]series, len(engines))
	for w, load := range workloads {
		panel := report.Panel{Title: load.Name, XLabel: "entries", YLabel: "hits, %", X: load.Sizes, Curves: make([]report.Line, len(engines))}
		for _, size := range load.Sizes {
			line := report.Line{Name: load.Name + " / " + report.Count(float64(size))}
			for e, engine := range engines {
				ratio := ratios[trial{w, size, e}].mean()
				line.Values, byEngine[e] = append(line.Values, ratio), append(byEngine[e], ratio)
				panel.Curves[e] = report.Line{Name: engine.Name, Values: append(panel.Curves[e].Values, ratio)}
			}
			result.Table.Lines = append(result.Table.Lines, line)
		}
		result.Panels, result.Note = append(result.Panels, panel), cmp.Or(result.Note, load.Credit)
	}

	mean := report.Line{Name: "mean"}
	for e, engine := range engines {
		result.Table.Columns = append(result.Table.Columns, report.Column{Name: engine.Name, Format: report.Percent})
		mean.Values = append(mean.Values, byEngine[e].mean())
	}
	result.Table.Lines = append(result.Table.Lines, mean)
	lead := result.Table.Value(mean.Name, contender.WithDefault.Name) - result.Table.Value(mean.Name, contender.Otter.Name)
	result.Targets = []report.Target{{What: "mean of the default engine, above otter", Format: report.Points, Better: report.Higher, Bound: -1, Got: lead}}
	return result, nil
}

// replayAll returns each trial's hit ratios. There are several, because most
// engines hash with a random seed. Nothing is timed, so each core takes a replay.
func replayAll(ctx context.Context, c Config, engines []contender.Engine, workloads []workload.Workload) (map[trial]series, error) {
	var replays []trial
	for w, load := range workloads {
		for _, size := range load.Sizes {
			for e, engine := range engines {
				runs := c.Runs
				if engine.Exact {
					runs = 1
				}
				replays = append(replays, slices.Repeat([]trial{{w, size, e}}, runs)...)
			}
		}
	}

	hits := make([]int, len(replays))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, t := range replays {
		c.Progress(i, len(replays))
		group.Go(func() (err error) {
			engine, load := engines[t.engine], workloads[t.workload]
			if hits[i], err = engine.Replay(ctx, load.Keys, t.size); err != nil {
				return fmt.Errorf("%s on %q: %w", engine.Name, load.Name, err)
			}
			return nil
		})
	}
	err := group.Wait()
	ratios := map[trial]series{}
	for i, t := range replays {
		ratios[t] = append(ratios[t], 100*float64(hits[i])/float64(len(workloads[t.workload].Keys)))
	}
	return ratios, err
}
