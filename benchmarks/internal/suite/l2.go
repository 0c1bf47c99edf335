package suite

import (
	"context"
	"fmt"
	"slices"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
)

var withoutL1 = plan{Setup: contender.Setup{NoL1: true}}

func l2Hit() Row {
	return l2Row("speed/l2-hit", "L2 hit, 64 goroutines", busyGoroutines, func(r rounds) []report.Target {
		return r.speedupTargets(contender.GoRedisCache, 2.5)
	})
}

func l2HitAlone() Row {
	return l2Row("speed/l2-hit-alone", "L2 hit, 1 goroutine", 1, func(r rounds) []report.Target {
		targets := r.speedupTargets(r.fastestPeer(), 0.9)
		for i := range targets {
			targets[i].What += ", the best peer"
		}
		return append(targets, r.allocationTargets(25)...)
	})
}

func l2Row(name, title string, goroutines int, targets func(rounds) []report.Target) Row {
	return timed{
		name: name, title: title, contenders: slices.Concat(twoTiers, bareL2),
		plan: withoutL1, goroutines: goroutines, timeEvery: 1,
		baseline: contender.GoRedisCache, columns: []report.Column{redisCPU}, targets: targets,
		work: func(c Config, r *testbed) work { return l2Work(c, r, goroutines) },
	}.row()
}

// l2Work gives each goroutine keys of its own, so that none can share another's read.
func l2Work(c Config, r *testbed, goroutines int) work {
	keys, share := keysBelow(c.Keys), c.Keys/goroutines
	return work{
		step:  func(ctx context.Context, g, i int) error { return read(ctx, r.nodes[0], keys[g*share+i%share]) },
		check: allFromRedis(1),
	}
}

func allFromRedis(keysPerStep int64) func(context.Context, int64, backendLoad, measurements) error {
	return func(_ context.Context, steps int64, t backendLoad, _ measurements) error {
		if keys := steps * keysPerStep; t.loads > 0 || t.Found < keys {
			return fmt.Errorf("not all were L2 hits: of %d keys, Redis served %d and the origin %d", keys, t.Found, t.loads)
		}
		return nil
	}
}

func coldMiss() Row {
	return timed{
		name: "speed/cold-miss", title: "Cold miss, 64 goroutines", contenders: slices.Concat(twoTiers, bareL2),
		note: "Only tiercache and rueidisaside take a lease. sturdyc writes to Redis after it has answered: " +
			"that counts in its calls a second, and not in its p99.",
		cold: true, goroutines: busyGoroutines, timeEvery: 1, work: coldWork,
		baseline: contender.RueidisAside, columns: []report.Column{redisCPU},
		targets: func(r rounds) []report.Target {
			return append(r.speedupTargets(contender.RueidisAside, 1.25), r.allocationTargets(45)...)
		},
	}.row()
}

func coldWork(_ Config, r *testbed) work {
	return work{
		step: func(ctx context.Context, g, i int) error {
			return read(ctx, r.nodes[0], contender.KeyOf(int64(i*busyGoroutines+g)))
		},
		// Every key is new and was answered, so equal counts mean one load per key.
		check: func(ctx context.Context, steps int64, t backendLoad, _ measurements) error {
			stored, err := r.redis.Admin.DBSize(ctx).Result()
			if err == nil && (t.loads != steps || stored < r.origin.Loads()) {
				err = fmt.Errorf("%d new keys made %d loads, and Redis holds %d of all %d", steps, t.loads, stored, r.origin.Loads())
			}
			return err
		},
	}
}

const batchKeys = 100

func getMany() Row {
	loops := contenders{inALoop(ours[0]), inALoop(ours[1])}
	return timed{
		name: "speed/get-many", title: "100 keys from L2, 1 goroutine",
		note:       "A call reads all 100: with `GetMany`, a loop of `Get`, `GetOrFetchBatch` or `MGET`.",
		contenders: slices.Concat(ours, loops, contenders{contender.Sturdyc, contender.GoRedisCSC, contender.GoRedis}),
		plan:       withoutL1, goroutines: 1, timeEvery: 1, work: batchWork, baseline: loops[0],
		columns: []report.Column{redisCPU},
		targets: func(r rounds) []report.Target {
			overLoops := []report.Target{r.speedupTarget(ours[0], loops[0], 10), r.speedupTarget(ours[1], loops[1], 10)}
			return append(overLoops, r.speedupTargets(contender.GoRedis, 0.8)...)
		},
	}.row()
}

// inALoop takes away a contender's GetMany.
func inALoop(who contender.Contender) contender.Contender {
	return contender.Contender{Name: who.Name + "/loop", Kind: contender.Baseline, Open: func(ctx context.Context, s contender.Setup) (*contender.Node, error) {
		node, err := who.Open(ctx, s)
		if err == nil {
			node.GetMany = nil
		}
		return node, err
	}}
}

func batchWork(c Config, r *testbed) work {
	node, keys := r.nodes[0], keysBelow(c.Keys)
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.Name
	}
	return work{check: allFromRedis(batchKeys), step: func(ctx context.Context, _, i int) error {
		first := i % (len(keys) / batchKeys) * batchKeys
		batch := keys[first:][:batchKeys]
		if node.GetMany == nil {
			for _, key := range batch {
				if err := read(ctx, node, key); err != nil {
					return err
				}
			}
			return nil
		}
		shops, err := node.GetMany(ctx, names[first:][:batchKeys])
		if err == nil && slices.ContainsFunc(batch, func(key contender.Key) bool { return shops[key.Name].ID != key.ID }) {
			err = fmt.Errorf("the batch from %s gave a wrong shop, or too few", names[first])
		}
		return err
	}}
}
