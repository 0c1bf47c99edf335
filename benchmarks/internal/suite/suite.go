// Package suite holds the rows of the comparison. Each checks that it measured
// what it claims, and fails if it did not.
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
	"github.com/tiercache/tiercache/benchmarks/internal/workload"
)

// Config sizes a run.
type Config struct {
	Redis server.Program

	Rounds    int           // of each timed row
	RoundTime time.Duration // for each contender
	Runs      int           // of each replay, each fill and each fixed rate
	Watch     time.Duration // how long a fault is watched

	Keys    int // in the timed rows; they all fit in L1
	Entries int // in the smaller fill; the larger has ten times as many
	Reads   int // in a generated workload
	Nodes   int // in the largest fleet on the bus
	Shards  int // in the largest Cluster

	Traces []workload.Workload // generated if there are none
	Sizes  []int               // for every workload, in place of its own

	// Only names the one contender to run. Empty means all.
	Only string
	// Progress is called as each step of a row starts, counting from 0. The first
	// call comes once the row is set up.
	Progress func(step, steps int)
}

// A Row is one comparison.
type Row struct {
	Name       string
	Contenders []string
	run        func(context.Context, Config) (report.Result, error)
}

// Rows returns every row in the order in which they must run.
func Rows() []Row {
	return []Row{
		l1Hit(), l1HitAlone(), l1HitIntegers(), l1HitStrict(), l1HitAudited(), l2Hit(), l2HitAlone(), coldMiss(), getMany(), mix(), fixedRate(), httpHit(),
		redisBytes(), heapBytes(), growth(), traces(), loopsAndScans(),
		stampede(), batchWindow(), deleteDuringLoad(), lostInvalidation(), silentRedis(), overload(), sharedKey(),
		busNodes(), busShards(),
		// These come last. OpenTelemetry's globals cannot be unset, and after tier.Fresh every hit costs more.
		l1HitTraced(), freshRead(),
	}
}

// Run measures the row, and stops every server that it started.
func (r Row) Run(ctx context.Context, c Config) (report.Result, error) {
	result, err := r.run(ctx, c)
	if err != nil {
		return report.Result{}, fmt.Errorf("%s: %w", r.Name, err)
	}
	result.Row = r.Name
	// A target has no figure if one of its contenders was left out.
	result.Targets = slices.DeleteFunc(result.Targets, func(t report.Target) bool { return math.IsNaN(t.Got) })
	return result, nil
}

type contenders = []contender.Contender

var (
	ours     = contenders{contender.OnGoRedis, contender.OnRueidis}
	peers    = contenders{contender.GoRedisCache, contender.RueidisAside, contender.Sturdyc, contender.GoRedisCSC}
	twoTiers = slices.Concat(ours, peers)
	bareL1   = contenders{contender.Ristretto, contender.Otter}
	bareL2   = contenders{contender.GoRedis, contender.AutoPipelined, contender.Rueidis}
)

// newRow passes run the contenders that were asked for.
func newRow(name string, all contenders, run func(context.Context, Config, contenders) (report.Result, error)) Row {
	row := Row{Name: name, run: func(ctx context.Context, c Config) (report.Result, error) {
		return run(ctx, c, slices.DeleteFunc(slices.Clone(all), func(who contender.Contender) bool { return c.skips(who.Name) }))
	}}
	for _, who := range all {
		row.Contenders = append(row.Contenders, who.Name)
	}
	return row
}

// part returns the Config for the i-th of a row's n equal parts, whose steps count
// towards the progress of the whole row.
func (c Config) part(i, n int) Config {
	whole := c.Progress
	c.Progress = func(step, steps int) { whole(i*steps+step, n*steps) }
	return c
}

func (c Config) skips(name string) bool { return c.Only != "" && c.Only != name }
