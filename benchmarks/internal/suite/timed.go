package suite

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
)

var (
	perSecond   = report.Column{Name: "calls/s", Format: report.Count, Better: report.Higher}
	p99         = report.Column{Name: "p99", Format: report.Nanoseconds, Better: report.Lower}
	allocations = report.Column{Name: "allocations", Format: report.Decimal, Better: report.Lower}
	redisCPU    = report.Column{Name: "Redis CPU", Format: report.Nanoseconds, Better: report.Lower}
)

// timed is a row that counts calls in a fixed time.
type timed struct {
	name, title, note string
	contenders        contenders
	plan              plan
	goroutines        int
	timeEvery         int
	// cold gives each turn a new, empty testbed. Otherwise all turns share one,
	// with its keys cached.
	cold bool
	// context, if set, gives the context of every call.
	context func(context.Context) (_ context.Context, end func(), _ error)
	work    func(Config, *testbed) work

	// baseline is the contender that the table's ratios compare with.
	baseline contender.Contender
	columns  []report.Column // added to the standard columns
	targets  func(rounds) []report.Target
	// external, if set, runs in another process, where its allocations cannot be counted.
	external contender.Contender
}

// work is what a timed row does on one testbed.
type work struct {
	step step
	// check fails unless a turn did what the row claims. It may add measurements to
	// f.
	check func(ctx context.Context, steps int64, t backendLoad, f measurements) error
}

func (t timed) row() Row { return newRow(t.name, t.contenders, t.run) }

func (t timed) run(ctx context.Context, c Config, all contenders) (report.Result, error) {
	if t.context != nil {
		inner, end, err := t.context(ctx)
		if err != nil {
			return report.Result{}, err
		}
		defer end()
		ctx = inner
	}

	// All stay open together, so that each runs beside the same live heap and
	// pays the same for garbage collection.
	reused := map[string]*prepared{}
	if !t.cold {
		for _, who := range all {
			e, err := t.prepare(ctx, c, who)
			if err != nil {
				return report.Result{}, fmt.Errorf("%s: %w", who.Name, err)
			}
			defer e.close()
			reused[who.Name] = e
		}
	}
	r, err := alternate(c, c.Rounds, all, func(who contender.Contender) (_ measurements, err error) {
		e := reused[who.Name]
		if t.cold {
			if e, err = t.prepare(ctx, c, who); err != nil {
				return nil, err
			}
			defer e.close()
		}
		return e.turn(ctx, c.RoundTime)
	})
	if err != nil {
		return report.Result{}, err
	}

	for _, f := range r[t.external.Name] {
		delete(f, allocations.Name)
	}
	ratio := report.Column{Name: "over " + t.baseline.Name, Format: report.Ratio}
	for _, who := range all {
		for round, v := range r.of(who, perSecond).over(r.of(t.baseline, perSecond)) {
			r[who.Name][round][ratio.Name] = v
		}
	}
	columns := slices.Concat([]report.Column{perSecond, ratio, p99, allocations}, t.columns)
	result := report.Result{Title: t.title, Note: t.note, Table: r.table(all, columns...)}
	if t.targets != nil {
		result.Targets = t.targets(r)
	}
	return result, nil
}

// prepared is a contender that is open and warmed up.
type prepared struct {
	*testbed
	work      work
	generator loadGenerator
}

func (t timed) prepare(ctx context.Context, c Config, who contender.Contender) (*prepared, error) {
	r, err := openTestbed(ctx, c, who, t.plan)
	if err != nil {
		return nil, err
	}
	e := &prepared{testbed: r, work: t.work(c, r)}
	e.generator = loadGenerator{step: e.work.step, timeEvery: t.timeEvery, awaitWrites: r.awaitWrites, next: make([]int, t.goroutines)}
	if !t.cold {
		err = r.warm(ctx, c.Keys, t.plan)
	}
	if err == nil {
		// This opens connections, loads scripts and grows stacks.
		_, err = e.turn(ctx, c.RoundTime/5)
	}
	if err != nil {
		r.close()
		return nil, err
	}
	return e, nil
}

func (e *prepared) turn(ctx context.Context, d time.Duration) (measurements, error) {
	var l *runStats
	t, err := e.measureLoad(ctx, func() (err error) {
		l, err = e.generator.run(ctx, d)
		return err
	})
	if err != nil {
		return nil, err
	}
	f := measurements{
		perSecond.Name:   float64(l.steps) / l.elapsed.Seconds(),
		p99.Name:         l.latency.quantile(0.99),
		allocations.Name: float64(l.allocations) / float64(l.steps),
		redisCPU.Name:    float64(t.CPU) / float64(l.steps),
	}
	return f, e.work.check(ctx, l.steps, t, f)
}
