package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
	"github.com/tiercache/tiercache/benchmarks/internal/workload"
)

func l1Hit() Row {
	t := l1Row("speed/l1-hit", "L1 hit, 2 goroutines", slices.Concat(twoTiers, bareL1))
	t.targets = l1Targets
	return t.row()
}

// oneOfEach leaves out tiercache's second client, which an L1 hit never reaches.
var oneOfEach = slices.Concat(ours[:1], peers, bareL1)

func l1HitAlone() Row {
	t := l1Row("speed/l1-hit-alone", "L1 hit, 1 goroutine", oneOfEach)
	t.goroutines = 1
	return t.row()
}

func l1HitIntegers() Row {
	t := l1Row("speed/l1-hit-integers", "L1 hit by integer key, 2 goroutines", slices.Concat(twoTiers, bareL1))
	t.targets = func(r rounds) []report.Target { return r.speedupTargets(contender.Otter, 1) }
	t.plan.IntegerKeys = true
	t.note = "ristretto and otter hash the integer itself. The peers take only strings, so each call formats one."
	return t.row()
}

func l1HitTraced() Row {
	t := l1Row("speed/l1-hit-traced", "L1 hit under an unsampled span, 2 goroutines", contenders{contender.OnGoRedis, contender.Ristretto})
	t.note = "OpenTelemetry's SDK is the global provider of traces and metrics."
	t.context, t.targets = unsampledSpan, l1Targets
	return t.row()
}

func l1HitStrict() Row {
	t := l1Row("speed/l1-hit-strict", "L1 hit in a strict cache, 2 goroutines", contenders{contender.OnGoRedis, contender.Strict})
	t.note = "The context holds ten values."
	t.context, t.baseline = deepContext, contender.OnGoRedis
	t.targets = func(r rounds) []report.Target {
		return []report.Target{
			r.of(contender.Strict, allocations).atMost(noAllocations, report.Decimal, contender.Strict.Name+", allocations"),
			r.speedupTarget(contender.Strict, contender.OnGoRedis, 0.9),
		}
	}
	return t.row()
}

func l1HitAudited() Row {
	t := l1Row("speed/l1-hit-audited", "L1 hit with an audit, 2 goroutines", contenders{contender.OnGoRedis, contender.Audited})
	t.note = "One hit in a thousand is sampled. The context holds ten values."
	t.context, t.baseline = deepContext, contender.OnGoRedis
	t.targets = func(r rounds) []report.Target {
		return []report.Target{r.speedupTarget(contender.Audited, contender.OnGoRedis, 0.9)}
	}
	return t.row()
}

func freshRead() Row {
	t := l1Row("speed/fresh", "Fresh read of a key in L1, 64 goroutines", contenders{contender.OnGoRedis, contender.Fresh})
	t.note = "The context holds ten values. Once a process has called `tier.Fresh`, its other reads also look for that mark in their contexts."
	t.context, t.baseline, t.goroutines = deepContext, contender.OnGoRedis, busyGoroutines
	return t.row()
}

// deepContext is like that of a request which has passed through some middleware.
func deepContext(ctx context.Context) (context.Context, func(), error) {
	type key int
	for i := range key(10) {
		ctx = context.WithValue(ctx, i, i)
	}
	return ctx, func() {}, nil
}

func l1Row(name, title string, all contenders) timed {
	return timed{name: name, title: title, contenders: all, goroutines: 2, timeEvery: 128, work: l1Work, baseline: contender.Ristretto}
}

func l1Work(c Config, r *testbed) work {
	node, pick := r.nodes[0], newZipfKeys(c.Keys)
	return work{
		step: func(ctx context.Context, g, i int) error { return read(ctx, node, pick.key(g, i)) },
		check: func(_ context.Context, steps int64, t backendLoad, _ measurements) error {
			// In the heartbeat after the warm-up, tiercache reads a probe key to look for a replica.
			const probeReads = 8
			if t.loads > 0 || t.Commands > min(probeReads, steps/2) {
				return fmt.Errorf("not all were L1 hits: %d went to Redis and %d to the origin", t.Commands, t.loads)
			}
			return nil
		},
	}
}

// noAllocations is the largest count per call that rounds to 0.00. The count
// covers the whole process, so heartbeats keep it above zero.
const noAllocations = 0.0049

func l1Targets(r rounds) (targets []report.Target) {
	for _, who := range ours {
		targets = append(targets,
			r.of(who, allocations).atMost(noAllocations, report.Decimal, who.Name+", allocations"),
			r.speedupTarget(who, contender.Ristretto, 1),
			r.speedupTarget(who, contender.Otter, 1),
			r.speedupTarget(who, contender.Sturdyc, 2),
			r.speedupTarget(who, contender.GoRedisCache, 15),
			r.speedupTarget(who, contender.RueidisAside, 15),
		)
	}
	return targets
}

// unsampledSpan installs the SDK for the rest of the process's life.
func unsampledSpan(ctx context.Context) (context.Context, func(), error) {
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.NeverSample()))))
	otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())))
	ctx, span := otel.Tracer("benchmarks").Start(ctx, "request")
	if span.IsRecording() || !span.SpanContext().IsValid() {
		return nil, nil, errors.New("the SDK did not give an unsampled span")
	}
	return ctx, func() { span.End() }, nil
}

// zipfKeys is a sequence of keys drawn beforehand, because a draw costs more than
// an L1 hit. Each goroutine cycles through it from a different offset.
type zipfKeys struct {
	keys  []contender.Key
	draws *[1 << 16]int32
}

func newZipfKeys(n int) zipfKeys {
	return zipfKeys{keysBelow(n), (*[1 << 16]int32)(workload.Zipf(1, 1<<16, n))}
}

func (z zipfKeys) key(goroutine, i int) contender.Key {
	return z.keys[z.draws[uint16(goroutine*40_503+i)]]
}
