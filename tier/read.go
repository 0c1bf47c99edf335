package tier

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/errs"
	"github.com/tiercache/tiercache/internal/fetch"
	"github.com/tiercache/tiercache/internal/keyname"
	"github.com/tiercache/tiercache/internal/mark"
	"github.com/tiercache/tiercache/internal/origin"
	"github.com/tiercache/tiercache/internal/tracing"
	"github.com/tiercache/tiercache/telemetry"
)

// Source is the tier that answered a read.
type Source uint8

// The sources, nearest first.
const (
	L1     = Source(fetch.FromL1)     // this process
	L2     = Source(fetch.FromL2)     // Redis
	Origin = Source(fetch.FromOrigin) // a load on this node, which this caller started or shared
)

// String returns "L1", "L2" or "origin".
func (s Source) String() string {
	switch s {
	case L1:
		return "L1"
	case L2:
		return "L2"
	case Origin:
		return "origin"
	}
	return "Source(" + strconv.Itoa(int(s)) + ")"
}

// Result is a value, with where it came from and how old it is.
type Result[V any] struct {
	Value  V
	Source Source
	// Stale is whether the value is past its lifetime, or stands in for a load
	// that failed or was slow.
	Stale bool
	// Age is the time since the value was loaded or written, on any node.
	Age time.Duration
}

// Get returns the key's value from L1, L2 or the origin. For a missing row the
// error matches [ErrNotFound]. Unless [Options.Clone] is set, the value is
// shared with other readers: do not change it.
//
// ctx bounds only this caller's wait. A load goes on for those who share it.
func (c *Cache[K, V]) Get(ctx context.Context, key K) (V, error) {
	if e := c.plainHit(ctx, key); e != nil {
		return e.Value, nil
	}
	return c.value(c.read(ctx, key, c.loadOne, toOrigin))
}

// GetOrLoad is [Cache.Get] with a loader for this call. Callers who miss one key
// together share the first one's load. A nil loader means the cache's own.
func (c *Cache[K, V]) GetOrLoad(ctx context.Context, key K, load func(context.Context, K) (V, error)) (V, error) {
	if load == nil {
		return c.Get(ctx, key)
	}
	return c.value(c.read(ctx, key, origin.Loader[K, V]{One: load}, toOrigin))
}

// Lookup is [Cache.Get], and also tells where the value came from and how old it
// is. With [ErrNotFound], Source says which tier knew that, and is L1 for a guard.
func (c *Cache[K, V]) Lookup(ctx context.Context, key K) (Result[V], error) {
	a, err := c.read(ctx, key, c.loadOne, toOrigin)
	var r Result[V]
	if err == nil {
		r = Result[V]{Source: Source(a.Source), Stale: a.Stale(), Age: a.Age()}
	}
	r.Value, err = c.value(a, err)
	return r, err
}

// Peek returns the key's value if L1 or L2 has one. It never waits for the
// origin, though a stale hit starts its refresh, as in [Cache.Get]. It finds
// nothing unless the cache's [Mode] is [On].
func (c *Cache[K, V]) Peek(ctx context.Context, key K) (value V, ok bool, err error) {
	value, err = c.value(c.read(ctx, key, c.loadOne, toL2))
	if errors.Is(err, ErrNotFound) {
		return value, false, nil
	}
	return value, err == nil, err
}

// value returns what a caller gets from an answer.
func (c *Cache[K, V]) value(a fetch.Answer[V], err error) (none V, _ error) {
	switch {
	case err != nil:
		return none, err
	case !a.Entry.Found:
		return none, c.errNotFound
	case c.opts.Clone != nil:
		return c.opts.Clone(a.Entry.Value), nil
	}
	return a.Entry.Value, nil
}

// A depth is how far a read goes before it gives up.
type depth uint8

const (
	toL2 depth = iota + 1
	toOrigin
)

// loaderTo returns the loader that a miss may call.
func loaderTo[K comparable, V any](d depth, loader origin.Loader[K, V]) origin.Loader[K, V] {
	if d == toL2 {
		return origin.Loader[K, V]{}
	}
	return loader
}

// A nextStep is what is left to do after a read of L1.
type nextStep uint8

const (
	done      nextStep = iota + 1
	toRefresh          // there is an answer, and this reader is to start its refresh
	toFetch            // there is no answer yet
)

// read is the path of a read of one key: L1, and then L2 and the origin.
//
// It is a fast path that repeats the steps of readEach. It hands a read over to readEach if
// the cache is not on, or if the read is traced, has a mark, or is of a strict cache while the
// node has no read lease.
func (c *Cache[K, V]) read(ctx context.Context, key K, loader origin.Loader[K, V], d depth) (fetch.Answer[V], error) {
	read := c.newRead(clock.Now())
	c.applyStrict(&read)
	if c.Mode() != On || read.FreshAsOfNow() || tracing.Sampled(ctx) || mark.Any(ctx) {
		return c.readOne(ctx, key, loader, d)
	}
	a, next, redisKey, err := c.readL1(ctx, key, loader, &read)
	switch next {
	case toRefresh:
		c.fetcher.RefreshInBackground(ctx, []fetch.Key[K]{c.fetchKey(key, redisKey)}, loader)
	case toFetch:
		a, err = c.fetchOne(ctx, c.fetchKey(key, redisKey), &read, loader, d)
	}
	if c.auditor.SamplesAt(read.Now) {
		c.audit(ctx, key, a, loader)
	}
	return a, err
}

// fetchOne takes one key that has missed L1 to L2 and the origin.
func (c *Cache[K, V]) fetchOne(ctx context.Context, key fetch.Key[K], read *entry.Read, loader origin.Loader[K, V], d depth) (fetch.Answer[V], error) {
	miss := []fetch.Miss[K, V]{{Key: key, Read: *read}}
	c.fetcher.Fetch(ctx, miss, loaderTo(d, loader))
	if ageing := c.countMisses(ctx, miss, loader); len(ageing) > 0 {
		c.fetcher.RefreshInBackground(ctx, ageing, loader)
	}
	return miss[0].Answer, miss[0].Err
}

// readOne is readEach for one key.
func (c *Cache[K, V]) readOne(ctx context.Context, key K, loader origin.Loader[K, V], d depth) (a fetch.Answer[V], err error) {
	ctx, span := c.node.tracer.Start(ctx, telemetry.SpanGet, c.name)
	c.readEach(ctx, []K{key}, loader, d, func(_ K, answer fetch.Answer[V], keyErr error) { a, err = answer, keyErr })
	c.endReadSpan(span, key, a, err)
	return a, err
}

// readL1 answers from the blocklist, L1 or the guard if it can. It returns the Redis key only
// if next is toRefresh or toFetch, so that a plain hit need not build it.
func (c *Cache[K, V]) readL1(ctx context.Context, key K, loader origin.Loader[K, V], read *entry.Read) (a fetch.Answer[V], next nextStep, redisKey string, err error) {
	// name must not escape to the heap, so that naming an integer key allocates nothing.
	var name string
	switch {
	case c.keys.Verbatim:
		name, _ = any(key).(string)
	case c.keys.Integer:
		name = keyname.ViewInteger(new(keyname.Digits), key)
	default:
		if name, err = c.keys.Name(key); err != nil {
			return a, done, "", errs.InCache(c.name, err)
		}
	}

	a = fetch.Answer[V]{Source: fetch.FromL1, At: read.Now}
	if blocks := c.node.blocks; !blocks.Empty() && blocks.Blocks(ctx, c.name, name, a.At) {
		c.counters.blocked.Inc()
		return a, done, "", c.errBlocked
	}
	if c.hotKeys != nil {
		c.hotKeys.RecordRead(key, name)
	}

	if item := c.l1.Get(name); item != nil && item.Value.Check(&item.Liveness, read) == entry.Usable {
		a.Entry = &item.Value
		c.counters.l1Hits.Inc()
		if a.Entry.IsAgeing(a.At) && c.countStaleAndClaimRefresh(name, a, loader) {
			return a, toRefresh, c.prefix + name, nil
		}
		return a, done, "", nil
	}

	redisKey = c.prefix + name
	if name := redisKey[len(c.prefix):]; c.guardRejects(key, name, *read) { // this copy may escape
		c.counters.rejected.Inc()
		c.missMonitor.RecordRejection(ctx, name)
		a.Entry = c.rejected
		return a, done, "", nil
	}
	return a, toFetch, redisKey, nil
}

// newRead returns what [entry.Meta.Check] needs to know of a read. now must not be earlier
// than the start of the read.
func (c *Cache[K, V]) newRead(now clock.Time) (read entry.Read) {
	read.Now, read.AcceptStaleFor, read.Feed = now, c.opts.StaleWhileRevalidate, c.tracker.Feed
	return read
}

// applyStrict adds a strict cache's demand for freshness. Any read that gives the user a value
// must have it.
func (c *Cache[K, V]) applyStrict(read *entry.Read) {
	if c.strict != nil {
		read.Fresh, read.FreshAsOf = true, c.strict.AsOf(read.Now)
	}
}

// countMisses counts a reader's finished misses. It returns the keys that the reader is to refresh.
func (c *Cache[K, V]) countMisses(ctx context.Context, misses []fetch.Miss[K, V], loader origin.Loader[K, V]) (ageing []fetch.Key[K]) {
	for i := range misses {
		m := &misses[i]
		switch source := m.Answer.Source; {
		case m.Err != nil || source == fetch.FromOrigin && m.Led():
			c.counters.misses.Add(1)
			c.missMonitor.RecordMiss(ctx, m.Key.Name)
			continue
		case source == fetch.FromOrigin:
			c.counters.sharedLoads.Add(1)
			continue
		case source == fetch.FromL2:
			c.counters.l2Hits.Add(1)
		default:
			c.counters.l1Hits.Inc()
		}
		if c.countStaleAndClaimRefresh(m.Key.Name, m.Answer, loader) {
			ageing = append(ageing, m.Key)
		}
	}
	return ageing
}

// countStaleAndClaimRefresh reports whether this reader is to refresh the entry.
func (c *Cache[K, V]) countStaleAndClaimRefresh(name string, a fetch.Answer[V], loader origin.Loader[K, V]) bool {
	if a.Stale() {
		c.counters.staleHits.Inc()
	}
	return loader.Exists() && c.fetcher.ClaimRefresh(name, a)
}
