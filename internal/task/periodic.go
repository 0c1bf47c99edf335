package task

import (
	"context"
	"log/slog"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
)

const (
	// retryInterval is the longest pause after a step that failed.
	retryInterval = 250 * time.Millisecond
	// minInterval is the shortest time between two steps, however often the
	// task is triggered.
	minInterval = 10 * time.Millisecond
)

// A Periodic task takes one step in each interval, and takes it sooner after a
// failure, a Trigger or a Hurry. It logs when its steps begin to fail, and when they
// succeed again.
type Periodic struct {
	subject   string
	interval  time.Duration
	logger    *slog.Logger
	step      func(context.Context) error
	triggered Signal
	hurried   Signal

	// When the latest step began, and when the latest one that has ended began.
	latest, latestEnded clock.Atomic
	progress            Broadcast
	hurriedSince        clock.Atomic // the greatest time for which Hurry has asked for a step
}

// NewPeriodic returns a task that does nothing until Start. subject names what the
// step talks to. It completes the log message "out of touch with".
func NewPeriodic(subject string, interval time.Duration, logger *slog.Logger, step func(context.Context) error) *Periodic {
	return &Periodic{subject: subject, interval: interval, logger: logger, step: step, triggered: NewSignal(), hurried: NewSignal()}
}

// Trigger asks for a step as soon as minInterval allows. It never blocks.
func (p *Periodic) Trigger() { p.triggered.Notify() }

// Hurry asks for a step at once, unless one has begun after since. Unlike Trigger, it waits
// for minInterval only while steps are failing. All who ask while a step is under way share
// the next. It never blocks.
func (p *Periodic) Hurry(since clock.Time) {
	if p.latest.Load() <= since {
		p.hurriedSince.Advance(since)
		p.hurried.Notify()
	}
}

// Await hurries the task until done returns true. It reports false if ctx ends first, or
// if a step that began after since has ended and done is still false.
func (p *Periodic) Await(ctx context.Context, since clock.Time, done func() bool) bool {
	for !done() {
		progress := p.progress.Next()
		if tried := p.latestEnded.Load() > since; done() || tried || ctx.Err() != nil {
			return done()
		}
		p.Hurry(since)
		_ = Wait(ctx, progress) // the loop looks at ctx
	}
	return true
}

// Progress wakes the callers of Await, so that they call done again. It is for progress made
// during a step or outside one, since the end of a step always wakes them.
func (p *Periodic) Progress() { p.progress.Notify() }

// Start takes the first step, and leaves the rest to a goroutine of the group.
func (p *Periodic) Start(g *Group) {
	err := p.step(g.Context())
	g.Go(func() { p.Repeat(g.Context(), err) })
}

// Repeat takes steps until ctx ends. The caller has just taken the first step
// itself, and err is its result.
func (p *Periodic) Repeat(ctx context.Context, err error) {
	var failing bool
	for began := time.Now(); ctx.Err() == nil; {
		if failing != (err != nil) {
			failing = !failing
			p.log(err)
		}
		p.pause(ctx, began, failing)
		if ctx.Err() == nil {
			began = time.Now()
			err = p.takeStep(ctx)
		}
	}
	p.latestEnded.Store(clock.Never) // so that nobody awaits another step
	p.progress.Notify()
}

// pause returns when the next step is due, or when ctx ends. began is when the last step began.
func (p *Periodic) pause(ctx context.Context, began time.Time, failing bool) {
	interval := p.interval
	if failing {
		interval = min(interval, retryInterval)
	}
	due := time.After(interval - time.Since(began))
	for {
		select {
		case <-due:
		case <-p.triggered:
			time.Sleep(minInterval - time.Since(began))
		case <-p.hurried:
			if p.latest.Load() > p.hurriedSince.Load() {
				continue // the last step has served every Hurry so far
			}
			if failing {
				time.Sleep(minInterval - time.Since(began))
			}
		case <-ctx.Done():
		}
		return
	}
}

func (p *Periodic) takeStep(ctx context.Context) error {
	// A step that began at the very instant of the request would not count. That happens
	// with a coarse clock, and under testing/synctest, where it would then happen for ever.
	if clock.Now() <= p.hurriedSince.Load() {
		time.Sleep(time.Nanosecond)
	}
	began := clock.Now()
	p.latest.Store(began)
	err := p.step(ctx)
	p.latestEnded.Store(began)
	p.progress.Notify()
	return err
}

func (p *Periodic) log(err error) {
	if err != nil {
		p.logger.Warn("tiercache: out of touch", "with", p.subject, "cause", err)
	} else {
		p.logger.Info("tiercache: in touch again", "with", p.subject)
	}
}
