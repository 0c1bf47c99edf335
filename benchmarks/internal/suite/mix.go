package suite

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
)

const (
	fleetSize  = 4  // nodes
	writeEvery = 20 // steps
)

var (
	loadShare = report.Column{Name: "loads", Format: report.Percent, Better: report.Lower}
	oldShare  = report.Column{Name: "old values", Format: report.Percent, Better: report.Lower}
)

func mix() Row {
	return timed{
		name: "speed/mix", title: "5% writes, 4 nodes of 16 goroutines", contenders: twoTiers,
		note: "A write commits to the origin and then deletes the key. A value is old if a later version's delete had returned, " +
			"on any node, before the read began. go-redis/cache and sturdyc do not tell other nodes of a delete, " +
			"so they go on serving from L1 what the others must fetch again.",
		plan: plan{moreNodes: fleetSize - 1}, goroutines: busyGoroutines, work: mixWork,
		timeEvery: 7, // shares no factor with writeEvery, so that writes are timed as often as reads
		baseline:  contender.RueidisAside, columns: []report.Column{redisCPU, loadShare, oldShare},
		targets: func(r rounds) []report.Target { return r.speedupTargets(contender.RueidisAside, 2) },
	}.row()
}

func mixWork(c Config, r *testbed) work {
	pick := newZipfKeys(c.Keys)
	deleted := make([]atomic.Int64, c.Keys) // the newest version whose delete has returned
	var counts [busyGoroutines]struct {
		old int64
		_   [120]byte // padding, against false sharing
	}
	return work{
		step: func(ctx context.Context, g, i int) error {
			node, key := r.nodes[g%fleetSize], pick.key(g, i)
			if (g+i)%writeEvery == 0 {
				version := r.origin.Write(key.ID)
				err := node.Delete(ctx, key)
				storeMax(&deleted[key.ID], version)
				return err
			}
			floor := deleted[key.ID].Load()
			got, err := node.Get(ctx, key)
			if err == nil && got.ID != key.ID {
				err = wrongShop(key, got)
			}
			if got.Version < floor {
				counts[g].old++
			}
			return err
		},
		check: func(_ context.Context, steps int64, t backendLoad, f measurements) error {
			var old int64
			for g := range counts {
				old += counts[g].old
			}
			clear(counts[:])
			f[loadShare.Name] = 100 * float64(t.loads) / float64(steps)
			f[oldShare.Name] = 100 * float64(old) / float64(steps)
			if t.loads == 0 && old == 0 {
				return fmt.Errorf("%d calls saw no effect of any write", steps)
			}
			return nil
		},
	}
}

func storeMax(n *atomic.Int64, to int64) {
	for old := n.Load(); old < to && !n.CompareAndSwap(old, to); {
		old = n.Load()
	}
}
