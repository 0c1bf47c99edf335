package fetch

import (
	"context"
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/errs"
	"github.com/tiercache/tiercache/internal/flight"
	"github.com/tiercache/tiercache/internal/limit"
	"github.com/tiercache/tiercache/internal/origin"
	"github.com/tiercache/tiercache/internal/task"
	"github.com/tiercache/tiercache/internal/tracing"
)

// A Miss is one key that a caller wants from beyond L1.
type Miss[K comparable, V any] struct {
	Key Key[K]
	// Read says which entries the caller accepts. Fetch keeps its Now up to date.
	Read entry.Read
	// SkipL1 ignores an entry in L1. It is for a caller whose aim is to get the key into L2.
	SkipL1 bool

	// Fetch sets one of these two.
	Answer Answer[V]
	Err    error
	// Backdated is set by LoadUnshared if the loader read other caches' entries that may be out of date.
	Backdated bool

	finished bool
	retrying bool // a flight's result was too old for it
	flight   *flight.Flight[V]
	role     flight.Role
}

// Led reports whether the caller started the key's flight, rather than sharing one.
func (m *Miss[K, V]) Led() bool { return m.role == flight.Leader }

// OwnLoad reports whether the miss ended with a load, or a failure, of a flight that the caller led.
// Unless Err is set, it returns the answer with the value as the loader gave it, before the codec.
func (m *Miss[K, V]) OwnLoad() (Answer[V], bool) {
	a := m.Answer
	if !m.Led() || m.Err != nil || a.Source != FromOrigin {
		return a, m.Led() && m.Err != nil
	}
	a.Entry = &entry.Entry[V]{Meta: a.Entry.Meta, Found: a.Entry.Found, Value: *m.flight.Result().Original}
	return a, true
}

func (m *Miss[K, V]) answer(a Answer[V]) { m.Answer, m.finished = a, true }
func (m *Miss[K, V]) fail(err error)     { m.Err, m.finished = err, true }

// Fetch finishes each miss, with an answer or an error. With no loader it stops at
// L2, and a key that is not there gets ErrNotCached. ctx bounds only the wait.
//
// It starts all of its flights before it waits for any, so two callers whose keys
// overlap cannot end up waiting for each other.
func (f *Fetcher[K, V]) Fetch(ctx context.Context, misses []Miss[K, V], loader origin.Loader[K, V]) {
	mirrorBehind := f.Tracker.MirrorBehind()
	f.joinFlights(ctx, misses, loader)

	// Unless the mirror was behind, it has by now seen every invalidation of a tag that this
	// read must reflect. Those that it sees later are concurrent with the read.
	joined := joinState{mirrorBehind: mirrorBehind, tagChanges: f.Tracker.Scope.Changes()}

	// A caller that finds a flight's result too old for it joins the next flight.
	for !f.collectResults(ctx, misses, joined) {
		f.joinFlights(ctx, misses, loader)
	}
}

// A joinState describes the mirror when a caller first joined its flights.
type joinState struct {
	mirrorBehind bool
	tagChanges   uint64
}

// joinFlights gets a flight for each miss that is not finished, and starts the new
// flights as one batch.
func (f *Fetcher[K, V]) joinFlights(ctx context.Context, misses []Miss[K, V], loader origin.Loader[K, V]) {
	enclosing, sampled := origin.Enclosing(ctx), tracing.Sampled(ctx)
	permit, nested := enclosing.Permit(f.Origin)
	var b *batch[K, V]
	var led []*keyRead[K, V]
	var room []keyRead[K, V] // what led points to
	for i := range misses {
		m := &misses[i]
		switch {
		case m.finished:
		case f.Tasks.Stopped():
			m.fail(errs.InCache(f.Cache, errs.ErrClosed))
		case ctx.Err() != nil:
			m.fail(ctx.Err())
		case loader.Exists() && enclosing.Contains(f.Origin, m.Key.Redis):
			m.fail(errs.ForKey(f.Cache, m.Key.Name, origin.ErrCycle))
		default:
			f.join(m, loader, enclosing)
		}

		switch {
		case m.finished:
		case m.Led():
			if b == nil {
				b = &batch[K, V]{f: f, loader: loader}
				led, room = b.roomFor(len(misses) - i)
			}
			led = append(led, room[len(led)].init(m.Key, m.Read, m.flight))
			if sampled {
				m.flight.Span.Store(new(trace.SpanContextFromContext(ctx)))
			}
		case nested:
			m.flight.Waiters.OfferPermit(permit)
		case len(misses) == 1:
			m.flight.Waiters.SkipTurn()
		}
	}
	if b != nil {
		b.start(ctx, led)
	}
}

// join gives the miss a flight, unless it finds the entry in L1 after all.
func (f *Fetcher[K, V]) join(m *Miss[K, V], loader origin.Loader[K, V], enclosing origin.Loads) {
	if len(m.Key.Name) > limit.KeyBytes {
		// No invalidation can name such a key, so its callers may not share a load.
		f.OnUncached(errs.KeyTooLong(m.Key.Name))
		m.flight, m.role = flight.Unshared[V](f.Tracker.Snapshot(m.Key.Redis)), flight.Leader
		return
	}
	kind := flight.Load
	switch {
	case !loader.Exists():
		kind = flight.Peek
	case f.avoidsWindows(enclosing):
		kind = flight.NestedLoad
	case m.Read.Fresh && m.retrying:
		kind = flight.FreshLoad // a second flight led by an ordinary read could be too old as well
	}
	m.Read.Now = clock.Now()
	m.flight, m.role = f.flights.Join(m.Key.Redis, kind, m.Read, func() (inL1 bool) {
		if item := f.L1.Peek(m.Key.Name); !m.SkipL1 && item != nil && item.Value.Check(&item.Liveness, &m.Read) == entry.Usable {
			m.answer(Answer[V]{Entry: &item.Value, At: m.Read.Now, Source: FromL1})
		}
		return m.finished
	})
}

// collectResults waits for the flights, and reports whether every miss is finished.
func (f *Fetcher[K, V]) collectResults(ctx context.Context, misses []Miss[K, V], joined joinState) bool {
	// Flights complete in order, so waiting for the last one first saves wake-ups.
	for i := len(misses) - 1; i >= 0; i-- {
		m := &misses[i]
		if m.finished {
			continue
		}
		if err := task.Wait(ctx, m.flight.Done()); err != nil {
			m.fail(err)
		} else {
			f.collect(m, joined)
			m.retrying = !m.finished
		}
		if leader := m.flight.Span.Load(); leader != nil && !m.Led() {
			tracing.LinkTo(ctx, *leader)
		}
	}
	return !slices.ContainsFunc(misses, func(m Miss[K, V]) bool { return !m.finished })
}

// collect finishes a miss with its flight's result, unless that is too old for it.
func (f *Fetcher[K, V]) collect(m *Miss[K, V], joined joinState) {
	result, now := m.flight.Result(), clock.Now()
	switch result.Outcome {
	case flight.Failed:
		m.fail(result.Err)

	case flight.Hit, flight.Loaded:
		read := m.Read
		read.FromFlight, read.MirrorBehind, read.TagChanges = true, joined.mirrorBehind, joined.tagChanges
		// A caller for whom the result is too old retries, but only once. The next flight begins
		// after the caller's read did, so it is as recent as the caller's own would be.
		e := &result.Item.Value
		retry := !m.retrying && isTooOld(result, &read)
		if m.Led() || !retry && e.Check(&result.Item.Liveness, &read) == entry.Usable {
			m.answer(Answer[V]{Entry: e, At: now, Source: sources[result.Outcome]})
		}

	case flight.FallbackFromL1, flight.FallbackFromL2:
		if f.mayFallBack(result.Item, m.flight, m.Key.Redis, m.Read) {
			m.answer(Answer[V]{Entry: &result.Item.Value, At: now, Source: sources[result.Outcome], Fallback: true})
		} else {
			m.flight.Kill() // or the caller would join this same flight again
		}
	}
}

// isTooOld reports whether a flight's result is past MaxStaleness for a read, although the flight
// was recent enough to join. Its loader may since have read old entries of other caches. Or it may
// have found an entry with tags, which is only as recent as the last full sync of the mirror.
func isTooOld[V any](result flight.Result[V], read *entry.Read) bool {
	e := &result.Item.Value
	if result.Backdated && read.Now >= e.Validity.Deadline() {
		return true
	}
	return e.MayLackCommitAsRead(read)
}

var sources = [...]Source{
	flight.Hit: FromL2, flight.Loaded: FromOrigin, flight.FallbackFromL1: FromL1, flight.FallbackFromL2: FromL2,
}
