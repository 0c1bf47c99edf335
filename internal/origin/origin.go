// Package origin calls a cache's loaders. It makes each call wait its turn at the
// limiter, ends it at LoadTimeout, survives its panics, and notices when a loader
// would wait for itself.
package origin

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/errs"
	"github.com/tiercache/tiercache/internal/task"
	"github.com/tiercache/tiercache/internal/tracing"
	"github.com/tiercache/tiercache/strategy"
	"github.com/tiercache/tiercache/telemetry"
)

var (
	// ErrTimeout is wrapped by the error of a load that took too long.
	ErrTimeout = errors.New("no result within LoadTimeout")

	errGoexit = errors.New("the loader called runtime.Goexit")
)

// An Origin is one cache's way to its loaders.
type Origin struct {
	Cache   string
	Limiter *strategy.Limiter
	Timeout time.Duration
	// Lifetime ends when the cache closes, and all loads with it.
	Lifetime context.Context
	Tracer   *tracing.Tracer
	Timers   *tracing.Timers

	loads, failures, shed atomic.Uint64
	loadTime              atomic.Int64
}

// Stats counts an Origin's calls, as the fields of tier.Stats with these names do.
type Stats struct {
	Loads, LoadErrors, Shed uint64
	LoadTime                time.Duration
}

// Stats returns the counts so far.
func (o *Origin) Stats() Stats {
	return Stats{Loads: o.loads.Load(), LoadErrors: o.failures.Load(), Shed: o.shed.Load(), LoadTime: time.Duration(o.loadTime.Load())}
}

// A Request describes one call to a loader.
type Request struct {
	RedisKeys []string
	// Waiters has an element for each key: the callers who wait for it.
	Waiters []*Waiters
	// Background is set for a refresh or an audit, which does not queue at the limiter.
	Background bool
	// Unshared is set if the result is for this caller alone, so the call is to end with its context.
	Unshared bool
	// Unrelated is set if the keys share the call by chance. The loader may then read one of them
	// for another, which is no cycle.
	Unrelated bool
}

// Call waits for a permit from the limiter, and then runs load. That gets ctx's
// values, but not its cancellation unless the request is Unshared. Call returns at the
// timeout, or when the cache closes, even if load is still running. So the caller may
// read what load has written only if the error is nil.
func (o *Origin) Call(ctx context.Context, request Request, load func(context.Context) error) error {
	cancelCtx := o.Lifetime // ends when nobody wants the result any more
	if request.Unshared {
		var stop context.CancelFunc
		cancelCtx, stop = context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(o.Lifetime, stop)()
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), o.Timeout)
	defer cancel()

	_, span := o.Tracer.Start(ctx, telemetry.SpanLimiter, o.Cache)
	permit, err := o.acquire(ctx, cancelCtx, request)
	if span.End(err); err == nil {
		defer permit.Release()
	}
	switch {
	case cancelCtx.Err() != nil:
		return o.cancelCause(cancelCtx)
	case err != nil:
		o.shed.Add(1)
		return err
	}

	running := &runningLoad{origin: o, redisKeys: request.RedisKeys, permit: permit}
	if request.Unrelated {
		running.redisKeys = nil
	}
	defer running.ended.Store(true)
	o.loads.Add(1)
	loadCtx, timer := o.Timers.Origin(withLoad(ctx, running), len(request.RedisKeys))
	err = o.run(loadCtx, cancelCtx, load)
	o.loadTime.Add(int64(timer.End(err)))
	return err
}

// CallInline is Call for a caller who shares the result with nobody, and whose context may
// hold a database transaction. load runs on the caller's goroutine, with its context.
//
// It takes no permit. The caller has its connection to the origin already, and the loads
// that hold the permits may be waiting for that.
func (o *Origin) CallInline(ctx context.Context, redisKeys []string, load func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	running := &runningLoad{origin: o, redisKeys: redisKeys}
	defer running.ended.Store(true)
	o.loads.Add(1)
	ctx, timer := o.Timers.Origin(withLoad(ctx, running), len(redisKeys))
	err := func() (err error) {
		defer errs.Recover(&err)
		return load(ctx)
	}()
	o.loadTime.Add(int64(timer.End(err)))
	if err != nil {
		o.failures.Add(1)
		return fmt.Errorf("load: %w", err)
	}
	return nil
}

// run gives load a goroutine of its own, in case it ignores its context.
func (o *Origin) run(ctx, cancelCtx context.Context, load func(context.Context) error) error {
	done := make(chan error, 1)
	go func() {
		task.GrowStack()
		err := errGoexit
		defer func() { done <- err }()
		defer errs.Recover(&err)
		err = load(ctx)
	}()

	var err error
	select {
	case err = <-done:
		if err == nil {
			return nil
		}
	case <-ctx.Done():
	case <-cancelCtx.Done():
		return o.cancelCause(cancelCtx)
	}
	if ctx.Err() != nil {
		err = fmt.Errorf("%w (%v): %w", ErrTimeout, o.Timeout, ctx.Err())
	}
	o.failures.Add(1)
	return fmt.Errorf("load: %w", err)
}

func (o *Origin) cancelCause(cancelCtx context.Context) error {
	if o.Lifetime.Err() != nil {
		return errs.ErrClosed
	}
	return cancelCtx.Err()
}
