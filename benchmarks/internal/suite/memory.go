package suite

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
)

const (
	maxRedisOverhead = 64  // bytes beyond the payload
	maxHeapOverhead  = 120 // bytes above ristretto

	// How much the cost per entry may rise with ten times the entries. Hash tables
	// grow in steps, and a larger heap misses the processor's caches more often.
	maxBytesGrowth = 1.25
	maxTimeGrowth  = 1.5
)

func redisBytes() Row {
	beyond := report.Column{Name: "beyond the payload", Format: report.Bytes, Better: report.Lower}
	usage := report.Column{Name: "MEMORY USAGE", Format: report.Bytes, Better: report.Lower}
	measure := func(ctx context.Context, c Config, who contender.Contender) (measurements, error) {
		r, err := openTestbed(ctx, c, who, withoutL1)
		if err != nil {
			return nil, err
		}
		defer r.close()
		if err := r.warm(ctx, 1, withoutL1); err != nil {
			return nil, err
		}
		keys, err := r.redis.Admin.Keys(ctx, "*"+contender.KeyOf(0).Name).Result()
		if err != nil {
			return nil, err
		}
		if len(keys) != 1 {
			return nil, fmt.Errorf("one entry is in Redis as %q", keys)
		}
		length, err := r.redis.Admin.StrLen(ctx, keys[0]).Result()
		if err != nil {
			return nil, err
		}
		used, err := r.redis.Admin.MemoryUsage(ctx, keys[0]).Result()
		return measurements{beyond.Name: float64(length - contender.PayloadBytes), usage.Name: float64(used)}, err
	}
	return newRow("memory/redis", slices.Concat(ours[:1], peers), func(ctx context.Context, c Config, all contenders) (report.Result, error) {
		r, err := alternate(c, 1, all, func(who contender.Contender) (measurements, error) { return measure(ctx, c, who) })
		return report.Result{
			Title:   "An untagged entry in Redis",
			Note:    "The payload is the 230 bytes of msgpack. sturdyc stores JSON in its place.",
			Table:   r.table(all, beyond, usage),
			Targets: []report.Target{r.of(ours[0], beyond).atMost(maxRedisOverhead, report.Bytes, "bytes beyond the payload")},
		}, err
	})
}

func heapBytes() Row {
	perEntry := report.Column{Name: "heap per entry", Format: report.Bytes, Better: report.Lower}
	return newRow("memory/l1", slices.Concat(twoTiers, bareL1), func(ctx context.Context, c Config, all contenders) (report.Result, error) {
		r, err := alternate(c, 1, all, func(who contender.Contender) (measurements, error) {
			// The difference between two sizes leaves out the client's buffers.
			few := c.Entries / 50
			small, err := heapThroughRedis(ctx, c, who, few)
			if err != nil {
				return nil, err
			}
			large, err := heapThroughRedis(ctx, c, who, c.Entries)
			return measurements{perEntry.Name: (large - small) / float64(c.Entries-few)}, err
		})
		var targets []report.Target
		for _, who := range ours {
			above := r.of(who, perEntry).minus(r.of(contender.Ristretto, perEntry))
			targets = append(targets, above.atMost(maxHeapOverhead, report.Bytes, who.Name+", bytes above ristretto"))
		}
		return report.Result{
			Title: "L1 with " + report.Count(float64(c.Entries)) + " entries",
			Note: "Keys and values are included, though ristretto keeps only a hash of the key. " +
				"go-redis/cache, rueidisaside and go-redis/csc keep the value encoded, and decode it on each hit.",
			Table:   r.table(all, perEntry),
			Targets: targets,
		}, err
	})
}

func heapThroughRedis(ctx context.Context, c Config, who contender.Contender, entries int) (float64, error) {
	before := liveHeap()
	p := plan{Setup: contender.Setup{Entries: capacityFor(entries)}}
	r, err := openTestbed(ctx, c, who, p)
	if err != nil {
		return 0, err
	}
	defer r.close()
	err = r.warm(ctx, entries, p)
	return liveHeap() - before, err
}

// capacityFor adds a quarter to entries, and more for a small cache, so that a
// sharded cache evicts nothing.
func capacityFor(entries int) int { return entries + max(entries/4, 500) }

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // The contents of a sync.Pool survive one collection.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// fillColumns are the columns for a cache filled with a given number of entries.
type fillColumns struct {
	entries          int
	bytes, miss, hit report.Column
}

func newFillColumns(entries int) fillColumns {
	at := " at " + report.Count(float64(entries))
	return fillColumns{
		entries: entries,
		bytes:   report.Column{Name: "heap" + at, Format: report.Bytes, Better: report.Lower},
		miss:    report.Column{Name: "fill" + at, Format: report.Nanoseconds, Better: report.Lower},
		hit:     report.Column{Name: "hit" + at, Format: report.Nanoseconds, Better: report.Lower},
	}
}

func growth() Row {
	bothSizes := slices.Concat(contenders{contender.WithDefault}, bareL1)
	engines := contenders{contender.WithLRU, contender.WithLFU, contender.WithOtter}
	return newRow("memory/growth", slices.Insert(slices.Clone(bothSizes), 1, engines...), func(ctx context.Context, c Config, all contenders) (report.Result, error) {
		small, large := newFillColumns(c.Entries), newFillColumns(10*c.Entries)
		r, err := alternate(c, c.Runs, all, func(who contender.Contender) (measurements, error) {
			f := measurements{}
			err := fill(ctx, who, small, f)
			if err == nil && slices.ContainsFunc(bothSizes, func(both contender.Contender) bool { return both.Name == who.Name }) {
				err = fill(ctx, who, large, f)
			}
			return f, err
		})
		us := func(column report.Column) series { return r.of(contender.WithDefault, column) }
		return report.Result{
			Title: "L1 as it grows, per entry",
			Note: "Two goroutines read each key once to fill the cache, and once more to hit it. " +
				"tiercache has no Redis here. Its fill includes a flight, and encoding and decoding the value.",
			Table: r.table(all, small.bytes, large.bytes, small.miss, large.miss, small.hit, large.hit),
			Targets: []report.Target{
				us(large.bytes).minus(r.of(contender.Ristretto, large.bytes)).atMost(maxHeapOverhead, report.Bytes, large.bytes.Name+", above ristretto"),
				us(large.bytes).over(us(small.bytes)).atMost(maxBytesGrowth, report.Ratio, large.bytes.Name+" over "+small.bytes.Name),
				us(large.miss).over(us(small.miss)).atMost(maxTimeGrowth, report.Ratio, large.miss.Name+" over "+small.miss.Name),
			},
		}, err
	})
}

func fill(ctx context.Context, who contender.Contender, columns fillColumns, f measurements) error {
	before, origin, entries := liveHeap(), contender.NewOrigin(0), float64(columns.entries)
	node, err := who.Open(ctx, contender.Setup{Origin: origin, Entries: capacityFor(columns.entries)})
	if err != nil {
		return err
	}
	defer node.Close()
	for _, pass := range []report.Column{columns.miss, columns.hit} {
		start := time.Now()
		if err := readAll(ctx, node, columns.entries, 2); err != nil {
			return err
		}
		f[pass.Name] = float64(time.Since(start)) / entries
		f[columns.bytes.Name] = (liveHeap() - before) / entries
	}
	if loads := origin.Loads(); loads != int64(columns.entries) {
		return fmt.Errorf("not all of %d entries were kept: reading each twice made %d loads", columns.entries, loads)
	}
	return nil
}
