package tier

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/fetch"
	"github.com/tiercache/tiercache/internal/hook"
	"github.com/tiercache/tiercache/internal/mark"
	"github.com/tiercache/tiercache/internal/origin"
	"github.com/tiercache/tiercache/telemetry"
)

// An ownerView implements [hook.Cache], and keeps its methods out of Cache's API. Such a cache
// has no guard and no hot keys, and its keys are strings, so nameOf cannot fail.
type ownerView[K comparable, V any] struct {
	cache    *Cache[K, V]
	openedAt clock.Time
	log      rate.Sometimes
}

// attachOwner must be called after the cache has begun to receive invalidations.
func (c *Cache[K, V]) attachOwner() {
	if c.owner != nil {
		c.owner.Attach(&ownerView[K, V]{cache: c, openedAt: clock.Now(), log: rate.Sometimes{Interval: time.Minute}})
	}
}

func (v *ownerView[K, V]) nameOf(key K) string {
	name, _ := any(key).(string)
	return name
}

func (v *ownerView[K, V]) fetchKey(key K) fetch.Key[K] {
	return v.cache.fetchKey(key, v.cache.prefix+v.nameOf(key))
}

func (v *ownerView[K, V]) Peek(ctx context.Context, key K) (fetch.Answer[V], bool) {
	if v.cache.Mode() != On || v.isBlocked(ctx, key) {
		return fetch.Answer[V]{}, false
	}
	a, err := v.read(ctx, key, origin.Loader[K, V]{}, Forever)
	return a, err == nil && a.Entry.Found
}

func (v *ownerView[K, V]) Load(ctx context.Context, key K, load hook.Loader[K, V]) (fetch.Answer[V], error) {
	loader := origin.Loader[K, V]{One: load}
	if v.cache.Mode() != On || v.isBlocked(ctx, key) {
		return v.cache.read(ctx, key, loader, toOrigin)
	}
	return v.read(ctx, key, loader, 0)
}

func (v *ownerView[K, V]) isBlocked(ctx context.Context, key K) bool {
	blocks := v.cache.node.blocks
	return !blocks.Empty() && blocks.Blocks(ctx, v.cache.name, v.nameOf(key), clock.Now())
}

// read is readTiers for one key, but counts nothing and starts no refresh.
func (v *ownerView[K, V]) read(ctx context.Context, key K, loader origin.Loader[K, V], acceptStaleFor time.Duration) (a fetch.Answer[V], err error) {
	c := v.cache
	ctx, span := c.node.tracer.Start(ctx, telemetry.SpanGet, c.name)
	read, dating := c.awaitFreshness(ctx, mark.Of(ctx), []K{key})
	read.AcceptStaleFor = acceptStaleFor
	if item := c.l1.Get(v.nameOf(key)); item != nil && item.Value.Check(&item.Liveness, &read) == entry.Usable {
		a = fetch.Answer[V]{Entry: &item.Value, At: read.Now, Source: fetch.FromL1}
	} else {
		miss := []fetch.Miss[K, V]{{Key: v.fetchKey(key), Read: read}}
		c.fetcher.Fetch(ctx, miss, loader)
		a, err = miss[0].Answer, miss[0].Err
	}
	c.noteDate(dating, a)
	c.endReadSpan(span, key, a, err)
	return a, err
}

func (v *ownerView[K, V]) ClaimRefresh(key K, a fetch.Answer[V]) bool {
	return v.cache.fetcher.ClaimRefresh(v.nameOf(key), a)
}

func (v *ownerView[K, V]) Refresh(ctx context.Context, key K, load hook.Loader[K, V]) {
	v.cache.fetcher.RefreshInBackground(ctx, []fetch.Key[K]{v.fetchKey(key)}, origin.Loader[K, V]{One: load})
}

func (v *ownerView[K, V]) CountHit(a fetch.Answer[V]) {
	counters := &v.cache.counters
	switch a.Source {
	case fetch.FromL1:
		counters.l1Hits.Inc()
	case fetch.FromL2:
		counters.l2Hits.Add(1)
	default:
		counters.sharedLoads.Add(1)
	}
	if a.Stale() {
		counters.staleHits.Inc()
	}
}

func (v *ownerView[K, V]) CountMiss(ctx context.Context, key K) {
	v.cache.counters.misses.Add(1)
	v.cache.missMonitor.RecordMiss(ctx, v.nameOf(key))
}

func (v *ownerView[K, V]) ListeningSince(key K) clock.Time {
	return max(v.openedAt, v.cache.tracker.ListeningSince(v.fetchKey(key).Redis))
}

func (v *ownerView[K, V]) Warn(message string, attributes ...any) {
	v.cache.node.warn(&v.log, message, append([]any{"cache", v.cache.name}, attributes...)...)
}
