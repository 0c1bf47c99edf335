package suite

import (
	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
)

// speedupTarget returns the target that a is at least the given number of times as
// fast as b.
func (r rounds) speedupTarget(a, b contender.Contender, times float64) report.Target {
	return r.of(a, perSecond).over(r.of(b, perSecond)).atLeast(times, report.Ratio, a.Name+" over "+b.Name)
}

// speedupTargets returns a speedupTarget for tiercache on each Redis client.
func (r rounds) speedupTargets(other contender.Contender, times float64) (targets []report.Target) {
	for _, who := range ours {
		targets = append(targets, r.speedupTarget(who, other, times))
	}
	return targets
}

// allocationTargets bounds the allocations in a call, for tiercache on each Redis client.
func (r rounds) allocationTargets(most float64) (targets []report.Target) {
	for _, who := range ours {
		targets = append(targets, r.of(who, allocations).atMost(most, report.Decimal, who.Name+", allocations"))
	}
	return targets
}

// fastestPeer returns the peer with the highest median. Taking the fastest in each
// round would compare tiercache with whichever peer was luckiest.
func (r rounds) fastestPeer() (fastest contender.Contender) {
	var best float64
	for _, who := range peers {
		if rate := r.of(who, perSecond).median(); rate > best {
			fastest, best = who, rate
		}
	}
	return fastest
}
