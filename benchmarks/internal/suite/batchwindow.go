package suite

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
)

const (
	window         = 2 * time.Millisecond
	concurrentGets = 1000
	loneGets       = 9
	maxOriginCalls = 20
)

var (
	originCalls = report.Column{Name: "origin calls", Format: report.Count, Better: report.Lower}
	allAnswered = report.Column{Name: "all answered in", Format: report.Nanoseconds}
	loneGet     = report.Column{Name: "a lone Get", Format: report.Nanoseconds}
)

func batchWindow() Row {
	windowed := contenders{contender.Batching(ours[0], window), contender.Batching(ours[1], window)}
	both := append(contenders{contender.Batching(ours[0], 0), contender.Batching(ours[1], 0)}, windowed...)
	return newRow("behaviour/batch-window", both, func(ctx context.Context, c Config, all contenders) (report.Result, error) {
		r, err := alternate(c, c.Rounds, all, func(who contender.Contender) (measurements, error) { return batchWindowOnce(ctx, c, who) })
		result := report.Result{
			Title: "1,000 concurrent Gets of cold keys",
			Note: fmt.Sprintf("The lines that end in \"window\" have a `BatchWindow` of %v. "+
				"A lone `Get` is a miss with no other call in progress, so it waits for the whole window.", window),
			Table: r.table(all, originCalls, allAnswered, loneGet),
		}
		for _, who := range windowed {
			result.Targets = append(result.Targets, r.of(who, originCalls).atMost(maxOriginCalls, report.Count, who.Name+", "+originCalls.Name))
		}
		return result, err
	})
}

func batchWindowOnce(ctx context.Context, c Config, who contender.Contender) (measurements, error) {
	r, err := openTestbed(ctx, c, who, plan{})
	if err != nil {
		return nil, err
	}
	defer r.close()
	if err := r.warm(ctx, busyGoroutines, plan{}); err != nil { // other keys, to open the connections
		return nil, err
	}
	keys := keysBelow(busyGoroutines + concurrentGets + loneGets)[busyGoroutines:]
	loadsBefore, callsBefore := r.origin.Loads(), r.origin.Batches()

	took, err := readTogether(ctx, r.nodes[0], keys[:concurrentGets])
	if err != nil {
		return nil, err
	}
	calls := r.origin.Batches() - callsBefore

	var waits series
	for _, key := range keys[concurrentGets:] {
		start := time.Now()
		if err := read(ctx, r.nodes[0], key); err != nil {
			return nil, err
		}
		waits = append(waits, float64(time.Since(start)))
	}
	if made := r.origin.Loads() - loadsBefore; made != int64(len(keys)) || calls == 0 {
		return nil, fmt.Errorf("%d cold keys made %d loads, and the concurrent ones %d calls", len(keys), made, calls)
	}
	return measurements{originCalls.Name: float64(calls), allAnswered.Name: float64(took), loneGet.Name: waits.median()}, nil
}

// readTogether reads each key on a goroutine of its own, and times them from the
// moment that all are let go.
func readTogether(ctx context.Context, node *contender.Node, keys []contender.Key) (time.Duration, error) {
	var readers errgroup.Group
	started := make(chan struct{})
	for _, key := range keys {
		readers.Go(func() error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			<-started
			return read(ctx, node, key)
		})
	}
	start := time.Now()
	close(started)
	err := readers.Wait()
	return time.Since(start), err
}
