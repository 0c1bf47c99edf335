package task_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/task"
)

const ms = time.Millisecond

var errStep = errors.New("the step failed")

func TestCloseWaitsAndStopDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := task.NewGroup(), time.Now()
		started := g.Go(func() {
			<-g.Context().Done()
			time.Sleep(time.Second)
		})
		if !started || g.Stopped() {
			t.Fatalf("Go = %v and Stopped = %v in a new group", started, g.Stopped())
		}
		if g.Stop(); !g.Stopped() || time.Since(start) != 0 {
			t.Errorf("Stop took %v, and Stopped = %v", time.Since(start), g.Stopped())
		}
		if g.Go(func() { t.Error("a goroutine ran after Stop") }) {
			t.Error("Go = true after Stop")
		}
		if g.Close(); time.Since(start) != time.Second {
			t.Errorf("Close took %v, want the goroutine's 1s", time.Since(start))
		}
	})
}

func TestPeriodic(t *testing.T) {
	for name, test := range map[string]struct {
		interval, stepTakes time.Duration
		failures            int
		triggers            []time.Duration
		want                []time.Duration // when each step of the first 2.1s begins
	}{
		"one step in each interval":       {interval: time.Second, want: []time.Duration{0, 1000 * ms, 2000 * ms}},
		"slow steps do not cause drift":   {interval: 800 * ms, stepTakes: 100 * ms, want: []time.Duration{0, 900 * ms, 1700 * ms}},
		"failures are retried sooner":     {interval: time.Second, failures: 2, want: []time.Duration{0, 250 * ms, 500 * ms, 1500 * ms}},
		"a trigger restarts the interval": {interval: time.Second, triggers: []time.Duration{300 * ms}, want: []time.Duration{0, 300 * ms, 1300 * ms}},
		"triggers are merged and paced":   {interval: time.Hour, triggers: []time.Duration{ms, 2 * ms, 3 * ms, 4 * ms}, want: []time.Duration{0, 10 * ms, 20 * ms}},
		"a trigger during a step is kept": {interval: time.Hour, stepTakes: 100 * ms, triggers: []time.Duration{50 * ms}, want: []time.Duration{0, 110 * ms}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var steps []time.Duration
				var log strings.Builder
				g, start := task.NewGroup(), time.Now()
				p := task.NewPeriodic("Redis", test.interval, slog.New(slog.NewTextHandler(&log, nil)), func(context.Context) error {
					steps = append(steps, time.Since(start))
					if time.Sleep(test.stepTakes); len(steps) <= test.failures {
						return errStep
					}
					return nil
				})
				for _, at := range test.triggers {
					time.AfterFunc(at, p.Trigger)
				}
				p.Start(g)
				time.Sleep(2100*ms - time.Since(start))
				g.Close()

				if !slices.Equal(steps, test.want) {
					t.Errorf("steps at %v, want %v", steps, test.want)
				}
				for _, line := range []string{"out of touch", "in touch again"} {
					if got, want := strings.Count(log.String(), line), min(test.failures, 1); got != want {
						t.Errorf("%q was logged %d times, want %d", line, got, want)
					}
				}
			})
		})
	}
}

func TestHurryTakesAStepOnlyIfNoneHasBegunSince(t *testing.T) {
	for name, test := range map[string]struct {
		// askAgain runs after a first Hurry(since), whose step is about to begin and takes 1 ms.
		askAgain func(p *task.Periodic, since clock.Time)
		want     int
	}{
		"asked again as the step begins": {want: 1, askAgain: func(p *task.Periodic, since clock.Time) {
			p.Hurry(since)
		}},
		"asked again during the step": {want: 1, askAgain: func(p *task.Periodic, since clock.Time) {
			time.Sleep(ms / 2)
			p.Hurry(since)
		}},
		"an older request does not cancel a newer one": {want: 2, askAgain: func(p *task.Periodic, since clock.Time) {
			time.Sleep(ms / 2)
			p.Hurry(clock.Now())
			p.Hurry(since)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, steps := task.NewGroup(), 0
				p := task.NewPeriodic("Redis", time.Hour, slog.New(slog.DiscardHandler), func(context.Context) error {
					steps++
					time.Sleep(ms)
					return nil
				})
				g.Go(func() { p.Repeat(g.Context(), nil) })
				since := clock.Now()
				p.Hurry(since)
				synctest.Wait() // the task has taken the request, and waits until clock.Now() > since
				test.askAgain(p, since)
				time.Sleep(time.Second)
				if g.Close(); steps != test.want {
					t.Errorf("the task took %d steps, want %d", steps, test.want)
				}
			})
		})
	}
}

func TestWait(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	done := make(chan struct{})
	if err := task.Wait(ctx, done); !errors.Is(err, context.Canceled) {
		t.Errorf("Wait = %v, want the context's error", err)
	}
	close(done)
	for range 100 {
		if err := task.Wait(ctx, done); err != nil {
			t.Fatalf("Wait = %v, though the result is ready", err)
		}
	}
}

func TestSleep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
		defer cancel()
		if err := task.Sleep(ctx, time.Second); err != nil || time.Since(start) != time.Second {
			t.Errorf("Sleep = %v after %v", err, time.Since(start))
		}
		if err := task.Sleep(ctx, time.Hour); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 3*time.Second {
			t.Errorf("Sleep = %v after %v", err, time.Since(start))
		}
	})
}
