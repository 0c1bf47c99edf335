package suite

import (
	"context"
	"errors"
	"math"
	"testing"
	"time"
)

func TestOpenLoopCountsTheWaitForAWorker(t *testing.T) {
	const stall = 20 * time.Millisecond
	loop := openLoop{rate: 1000, workers: 1, step: func(_ context.Context, _, i int) error {
		if i == 0 {
			time.Sleep(stall)
		}
		return nil
	}}
	stats, err := loop.run(t.Context(), 5*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	// Any step that was taken was due in the first 5 ms, and returned after the stall.
	if least := stats.latency.quantile(0); least < float64(stall-5*time.Millisecond) {
		t.Errorf("a step behind a stall of %v took %v", stall, time.Duration(least))
	}
	if stats.steps >= stats.due || !math.IsInf(stats.quantile(0.5), 1) {
		t.Errorf("took %d of %d steps with a p50 of %v, though the stall outlasted the run", stats.steps, stats.due, stats.quantile(0.5))
	}
}

func TestOpenLoopStopsAtAnError(t *testing.T) {
	want := errors.New("failed")
	loop := openLoop{rate: 1000, workers: 2, step: func(context.Context, int, int) error { return want }}
	if _, err := loop.run(t.Context(), time.Hour); !errors.Is(err, want) {
		t.Errorf("got %v", err)
	}
}

func TestKeptUp(t *testing.T) {
	for _, tc := range []struct {
		steps, onTime int64
		want          bool
	}{{1000, 1000, true}, {1000, 990, true}, {1000, 989, false}, {999, 999, false}} {
		if got := (&openStats{due: 1000, steps: tc.steps, onTime: tc.onTime}).keptUp(); got != tc.want {
			t.Errorf("%d steps of 1000, %d on time: got %v", tc.steps, tc.onTime, got)
		}
	}
}
