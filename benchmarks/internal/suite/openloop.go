package suite

import (
	"context"
	"math"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tiercache/tiercache/benchmarks/internal/pause"
)

// An openLoop starts steps at a fixed rate, whether or not the earlier ones have
// returned. A step's latency runs from when it was due, so a stall counts against
// every step that it delays.
type openLoop struct {
	step step
	rate int // steps a second
	// workers bounds the steps in progress. The wait for a worker counts as latency.
	workers int
}

// openStats is what one run of an openLoop measured.
type openStats struct {
	due     int64 // steps on the schedule
	steps   int64 // those that were taken
	onTime  int64 // those that returned before the cutoff
	elapsed time.Duration
	latency histogram
}

// keptUp reports whether the run ended without a backlog. It allows for a few slow
// steps, which belong in the quantiles.
func (s *openStats) keptUp() bool { return s.steps == s.due && 100*s.onTime >= 99*s.due }

// quantile is infinite if a backlog grew, since latency then depends only on how
// long the run lasts.
func (s *openStats) quantile(q float64) float64 {
	if !s.keptUp() {
		return math.Inf(1)
	}
	return s.latency.quantile(q)
}

// run follows the schedule for d, and takes at least one step. Shortly after d comes
// a cutoff, past which it starts no more and waits only for those in progress.
func (o openLoop) run(ctx context.Context, d time.Duration) (*openStats, error) {
	timer, err := pause.NewTimer()
	if err != nil {
		return nil, err
	}
	defer timer.Close()

	stats := &openStats{due: max(int64(d.Seconds()*float64(o.rate)), 1)}
	var mu sync.Mutex // guards stats; no step runs under it
	var cutoff time.Time
	dueTimes := make(chan time.Time)
	group, ctx := errgroup.WithContext(ctx)
	for g := range o.workers {
		group.Go(func() error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			i := 0
			for dueAt := range dueTimes {
				if err := o.step(ctx, g, i); err != nil {
					return err
				}
				i++
				now := time.Now()
				mu.Lock()
				stats.steps++
				stats.latency.add(now.Sub(dueAt))
				if now.Before(cutoff) {
					stats.onTime++
				}
				mu.Unlock()
			}
			return ctx.Err()
		})
	}

	runtime.GC() // collect the previous contender's garbage
	start := time.Now()
	cutoff = start.Add(d + max(d/20, 10*time.Millisecond))
	for n := int64(0); n < stats.due && ctx.Err() == nil; n++ {
		dueAt := start.Add(time.Duration(n) * time.Second / time.Duration(o.rate))
		timer.Until(dueAt)
		select {
		case dueTimes <- dueAt:
		case <-ctx.Done():
		}
		if time.Now().After(cutoff) {
			break
		}
	}
	close(dueTimes)
	err = group.Wait()
	stats.elapsed = max(time.Since(start), d)
	return stats, err
}
