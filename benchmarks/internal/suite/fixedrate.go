package suite

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
)

const (
	nearbyRoundTrip = time.Millisecond
	// maxInProgress is enough for the highest rate at a latency of 4 ms.
	maxInProgress = 1024
	// fixedRateTime is the length of a turn, as a multiple of Config.RoundTime.
	fixedRateTime = 5
)

var arrivalRates = []int{2000, 8000, 16_000, 32_000, 64_000, 128_000, 256_000}

var (
	achieved = report.Column{Name: "achieved/s", Format: report.Count}
	openP50  = report.Column{Name: "p50", Format: latencyOrOverload, Better: report.Lower}
	openP99  = report.Column{Name: "p99", Format: latencyOrOverload, Better: report.Lower}
	openP999 = report.Column{Name: "p99.9", Format: latencyOrOverload, Better: report.Lower}
)

func latencyOrOverload(v float64) string {
	if math.IsInf(v, 1) {
		return "overloaded"
	}
	return report.Nanoseconds(v)
}

func atRate(rate int) string { return "at " + report.Count(float64(rate)) + "/s" }

func fixedRate() Row { return newRow("speed/fixed-rate", twoTiers, runFixedRate) }

func runFixedRate(ctx context.Context, c Config, all contenders) (report.Result, error) {
	p := withoutL1
	p.roundTrip = nearbyRoundTrip
	testbeds := map[string]*testbed{}
	for _, who := range all {
		r, err := openTestbed(ctx, c, who, p)
		if err == nil {
			defer r.close()
			err = r.warm(ctx, c.Keys, p)
		}
		if err != nil {
			return report.Result{}, fmt.Errorf("%s: %w", who.Name, err)
		}
		testbeds[who.Name] = r
	}
	pings, err := timePings(ctx, testbeds[all[0].Name].link.Addr, c.RoundTime)
	if err != nil {
		return report.Result{}, err
	}

	result := report.Result{
		Title: "L2 hit at a fixed rate, 1 ms from Redis",
		Note: fmt.Sprintf("Latency runs from when a call was due. \"Overloaded\" means that a backlog grew. "+
			"With no other load, a `PING` through the proxy took %s at the median, and %s at p99.",
			report.Nanoseconds(pings.quantile(0.5)), report.Nanoseconds(pings.quantile(0.99))),
		Table: report.Table{Columns: []report.Column{achieved, openP50, openP99, openP999}},
	}
	for i, rate := range arrivalRates {
		r, err := alternate(c.part(i, len(arrivalRates)), c.Runs, all, func(who contender.Contender) (measurements, error) {
			return fixedRateTurn(ctx, c, testbeds[who.Name], rate)
		})
		if err != nil {
			return report.Result{}, fmt.Errorf("%s: %w", atRate(rate), err)
		}
		result.Table.Append(atRate(rate), r.table(all, result.Table.Columns...))
	}
	for _, column := range []report.Column{openP50, openP99, openP999} {
		result.Panels = append(result.Panels, latencyPanel(result.Table, all, column))
	}
	return result, nil
}

func fixedRateTurn(ctx context.Context, c Config, r *testbed, rate int) (measurements, error) {
	workers := min(maxInProgress, c.Keys)
	w := l2Work(c, r, workers)
	var stats *openStats
	load, err := r.measureLoad(ctx, func() (err error) {
		stats, err = openLoop{step: w.step, rate: rate, workers: workers}.run(ctx, fixedRateTime*c.RoundTime)
		return err
	})
	if err != nil {
		return nil, err
	}
	if least := time.Duration(stats.latency.quantile(0)); least < nearbyRoundTrip {
		return nil, fmt.Errorf("a call took %v, which is less than the round trip to Redis", least)
	}
	f := measurements{
		achieved.Name: float64(stats.steps) / stats.elapsed.Seconds(),
		openP50.Name:  stats.quantile(0.5),
		openP99.Name:  stats.quantile(0.99),
		openP999.Name: stats.quantile(0.999),
	}
	return f, w.check(ctx, stats.steps, load, f)
}

// timePings measures the round trip that a link really has.
func timePings(ctx context.Context, addr string, d time.Duration) (*histogram, error) {
	client := redis.NewClient(&redis.Options{Addr: addr})
	defer func() { _ = client.Close() }()
	ping := func(ctx context.Context, _, _ int) error { return client.Ping(ctx).Err() }
	if err := ping(ctx, 0, 0); err != nil { // to open the connection
		return nil, err
	}
	generator := loadGenerator{step: ping, timeEvery: 1, awaitWrites: func() {}, next: make([]int, 1)}
	stats, err := generator.run(ctx, fixedRateTime*d)
	return &stats.latency, err
}

func latencyPanel(t report.Table, all contenders, column report.Column) report.Panel {
	panel := report.Panel{Title: column.Name, XLabel: "thousands of calls a second", YLabel: "ms", Logarithmic: true}
	for _, rate := range arrivalRates {
		panel.X = append(panel.X, rate/1000)
	}
	for _, who := range all {
		curve := report.Line{Name: who.Name}
		for _, rate := range arrivalRates {
			line := report.Line{Name: who.Name, Case: atRate(rate)}
			curve.Values = append(curve.Values, t.Value(line.Label(), column.Name)/float64(time.Millisecond))
		}
		panel.Curves = append(panel.Curves, curve)
	}
	return panel
}
