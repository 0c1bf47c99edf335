package suite

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
	"github.com/tiercache/tiercache/benchmarks/internal/server"
)

const (
	moderateRate = 200 // invalidations a second

	// The lengths of a turn's two phases, as multiples of Config.RoundTime.
	moderateTime  = 10
	saturatedTime = 4

	saturated = "saturated"
)

var (
	invalidationRate   = report.Column{Name: "invalidations/s", Format: report.Count}
	lagP50             = report.Column{Name: "lag p50", Format: latencyOrOverload}
	lagP99             = report.Column{Name: "lag p99", Format: latencyOrOverload}
	messagesEach       = report.Column{Name: "messages each", Format: report.Count}
	cpuPerInvalidation = report.Column{Name: "Redis CPU each", Format: report.Nanoseconds}
	cpuPerMessage      = report.Column{Name: "CPU per message", Format: report.Nanoseconds}
	bytesPerMessage    = report.Column{Name: "bytes per message", Format: report.Bytes}
)

// A busRow measures invalidations as one dimension of the deployment grows.
type busRow struct {
	title string
	unit  string // of the sizes
	sizes []int
	start func(ctx context.Context, size int) (_ *server.Deployment, nodes int, _ error)
}

func busNodes() Row {
	return newRow("bus/nodes", ours, func(ctx context.Context, c Config, all contenders) (report.Result, error) {
		return busRow{
			title: "Invalidations on one Redis, as nodes are added",
			unit:  "nodes", sizes: []int{max(c.Nodes/100, 2), max(c.Nodes/10, 2), c.Nodes},
			start: func(ctx context.Context, nodes int) (*server.Deployment, int, error) {
				redis, err := c.Redis.StartStandalone(ctx)
				return redis, nodes, err
			},
		}.run(ctx, c, all)
	})
}

func busShards() Row {
	return newRow("bus/shards", ours, func(ctx context.Context, c Config, all contenders) (report.Result, error) {
		nodes := max(c.Nodes/10, 2)
		return busRow{
			title: fmt.Sprintf("Invalidations among %d nodes on Cluster, as shards are added", nodes),
			unit:  "shards", sizes: []int{1, max(c.Shards/2, 1), c.Shards},
			start: func(ctx context.Context, shards int) (*server.Deployment, int, error) {
				redis, err := c.Redis.StartCluster(ctx, shards)
				return redis, nodes, err
			},
		}.run(ctx, c, all)
	})
}

func (b busRow) run(ctx context.Context, c Config, all contenders) (report.Result, error) {
	b.sizes = slices.Compact(b.sizes)
	result := report.Result{
		Title: b.title,
		Note: "Lag runs from the call of `Delete` until another node has applied it. \"Each\" is for one invalidation. " +
			"Redis's CPU is that of all its servers, and includes the nodes' heartbeats. Every node received every invalidation.",
		Table: report.Table{Columns: []report.Column{
			invalidationRate, lagP50, lagP99, messagesEach, cpuPerInvalidation, cpuPerMessage, bytesPerMessage,
		}},
	}
	for i, size := range b.sizes {
		moderate, full, err := b.measure(ctx, c.part(i, len(b.sizes)), all, size)
		if err != nil {
			return report.Result{}, fmt.Errorf("%d %s: %w", size, b.unit, err)
		}
		result.Table.Append(b.caseName(size, atRate(moderateRate)), moderate.table(all, result.Table.Columns...))
		result.Table.Append(b.caseName(size, saturated), full.table(all, result.Table.Columns...))
	}
	result.Panels = []report.Panel{
		b.panel(result.Table, all, saturated, invalidationRate, "a second", 1),
		b.panel(result.Table, all, atRate(moderateRate), lagP99, "ms", float64(time.Millisecond)),
	}
	return result, nil
}

func (b busRow) caseName(size int, load string) string {
	return fmt.Sprintf("%s: %d, %s", b.unit, size, load)
}

// measure opens a fleet for each turn, so that Redis serves no idle contender's heartbeats.
func (b busRow) measure(ctx context.Context, c Config, all contenders, size int) (moderate, full rounds, _ error) {
	redis, nodes, err := b.start(ctx, size)
	if err != nil {
		return nil, nil, err
	}
	defer redis.Stop()
	moderate = rounds{}
	full, err = alternate(c, c.Runs, all, func(who contender.Contender) (measurements, error) {
		f, err := openFleet(ctx, c, who, redis, nodes)
		if err != nil {
			return nil, err
		}
		defer f.close()
		if err := f.checkArrivalEvicts(ctx); err != nil {
			return nil, err
		}
		if _, err := saturate(ctx, f, c.RoundTime); err != nil { // to open connections and load scripts
			return nil, err
		}
		m, err := sendModerately(ctx, f, moderateTime*c.RoundTime)
		if err != nil {
			return nil, err
		}
		moderate[who.Name] = append(moderate[who.Name], m)
		return saturate(ctx, f, saturatedTime*c.RoundTime)
	})
	return moderate, full, err
}

func sendModerately(ctx context.Context, f *fleet, d time.Duration) (measurements, error) {
	var keptUp bool
	m, err := measureBus(ctx, f, func() (int64, time.Duration, error) {
		stats, err := openLoop{step: f.deleteNext, rate: moderateRate, workers: busyGoroutines}.run(ctx, d)
		if err != nil {
			return 0, 0, err
		}
		// A few late arrivals belong in the lag. Only a full backlog stops the schedule.
		keptUp = stats.steps == stats.due
		return stats.steps, stats.elapsed, nil
	})
	if err == nil && !keptUp {
		m[lagP50.Name], m[lagP99.Name] = math.Inf(1), math.Inf(1)
	}
	return m, err
}

func saturate(ctx context.Context, f *fleet, d time.Duration) (measurements, error) {
	return measureBus(ctx, f, func() (int64, time.Duration, error) {
		generator := loadGenerator{step: f.deleteNext, timeEvery: 1, awaitWrites: func() {}, next: make([]int, busyGoroutines)}
		stats, err := generator.run(ctx, d)
		return stats.steps, stats.elapsed, err
	})
}

func measureBus(ctx context.Context, f *fleet, send func() (invalidations int64, _ time.Duration, _ error)) (measurements, error) {
	f.takeCounts()
	before, err := f.redis.CPU(ctx)
	if err != nil {
		return nil, err
	}
	invalidations, elapsed, err := send()
	if err != nil {
		return nil, err
	}
	after, err := f.redis.CPU(ctx)
	if err != nil {
		return nil, err
	}
	counts := f.takeCounts()
	sent, messages, cpu := float64(invalidations), float64(counts.messages), float64(after-before)
	return measurements{
		invalidationRate.Name:   sent / elapsed.Seconds(),
		lagP50.Name:             counts.lag.quantile(0.5),
		lagP99.Name:             counts.lag.quantile(0.99),
		messagesEach.Name:       messages / sent,
		cpuPerInvalidation.Name: cpu / sent,
		cpuPerMessage.Name:      cpu / messages,
		bytesPerMessage.Name:    float64(counts.bytes) / messages,
	}, nil
}

func (b busRow) panel(t report.Table, all contenders, load string, column report.Column, unit string, perUnit float64) report.Panel {
	panel := report.Panel{Title: column.Name + ", " + load, XLabel: b.unit, YLabel: unit, X: b.sizes, Logarithmic: true}
	for _, who := range all {
		curve := report.Line{Name: who.Name}
		for _, size := range b.sizes {
			line := report.Line{Name: who.Name, Case: b.caseName(size, load)}
			curve.Values = append(curve.Values, t.Value(line.Label(), column.Name)/perUnit)
		}
		panel.Curves = append(panel.Curves, curve)
	}
	return panel
}
