package fetch

import (
	"context"
	"slices"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/flight"
	"github.com/tiercache/tiercache/internal/origin"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/telemetry"
)

const (
	// hotShare is the last share of its lifetime in which a hot key is refreshed.
	hotShare = 1.0 / 3

	maxRunningRefreshes = 32   // batches, in one cache
	maxRefreshes        = 4096 // keys, whether running or waiting
)

// A refreshPool bounds a cache's refreshes, with two semaphores.
type refreshPool struct {
	accepted, running chan struct{}
}

func newRefreshPool() refreshPool {
	return refreshPool{accepted: make(chan struct{}, maxRefreshes), running: make(chan struct{}, maxRunningRefreshes)}
}

// refreshShare returns the last share of a lifetime in which a read starts a refresh.
func (f *Fetcher[K, V]) refreshShare(hot bool) float64 {
	if hot {
		return max(f.RefreshAhead, hotShare)
	}
	return f.RefreshAhead
}

// refreshFrom returns when the entry of the key with this name is due for a refresh.
func (f *Fetcher[K, V]) refreshFrom(e *entry.Entry[V], name string) clock.Time {
	return e.LastShare(f.refreshShare(f.HotKeys.IsHot(name)))
}

// ClaimRefresh reports whether the reader who has had this hit is to call RefreshInBackground.
// It is true for one reader at a time, so the others' hits stay cheap. name does not
// escape.
func (f *Fetcher[K, V]) ClaimRefresh(name string, a Answer[V]) bool {
	e := a.Entry
	due := e.RefreshAt.Load()
	if a.At < due || a.Fallback {
		return false
	}
	share := f.refreshShare(f.HotKeys.IsHot(name))
	from, lookAgain := e.LastShare(share), a.At.Add(flight.MinBackOff)
	if a.At < from {
		lookAgain = min(lookAgain, from) // it is not due yet, unless the key becomes hot
	}
	return e.RefreshAt.CompareAndSwap(due, lookAgain) && a.At >= from && (share > 0 || e.HasStaleWindow())
}

// RefreshInBackground reloads keys. It leaves out any that is being refreshed already, or has
// just got a new entry, or for which the pool has no room: a later read will ask again.
func (f *Fetcher[K, V]) RefreshInBackground(ctx context.Context, keys []Key[K], loader origin.Loader[K, V]) {
	read := entry.Read{Now: clock.Now()}
	var accepted []*keyRead[K, V]
	for _, key := range keys {
		select {
		case f.refreshes.accepted <- struct{}{}:
		default:
			continue
		}
		replaced := func() bool { // since the caller's read
			item := f.L1.Peek(key.Name)
			return item != nil && read.Now < f.refreshFrom(&item.Value, key.Name)
		}
		if refresh, role := f.flights.Join(key.Redis, flight.Refresh, read, replaced); role == flight.Leader {
			accepted = append(accepted, new(keyRead[K, V]).init(key, read, refresh))
		} else {
			<-f.refreshes.accepted
		}
	}

	batchSize := 1
	if loader.TakesMany() {
		batchSize = maxRefreshes
	}
	for keys := range slices.Chunk(accepted, batchSize) {
		(&batch[K, V]{f: f, loader: loader, refresh: true}).startRefresh(ctx, keys)
	}
}

// skipReadInRefresh has a refresh start by asking for the lease. The script returns L2's
// value only if that differs from the one in L1. Otherwise, while one node refreshed a
// large value, all the others would download the old one at each try.
func (b *batch[K, V]) skipReadInRefresh(k *keyRead[K, V]) {
	if !b.refresh || k.stage != toRead {
		return
	}
	// While the refresh waited to run, a read may have replaced the entry with a new one.
	if item := b.f.L1.Peek(k.key.Name); item != nil && clock.Now() >= b.f.refreshFrom(&item.Value, k.key.Name) {
		k.stage, k.cause, k.seen = needsLease, refreshed, wire.BodyStart(item.Value.L2Checksum.Load())
	}
}

// leaveRefreshToHolder ends a refresh whose lease another node has.
func (b *batch[K, V]) leaveRefreshToHolder(k *keyRead[K, V]) {
	if item := b.f.L1.Peek(k.key.Name); item != nil {
		item.Value.L2Checksum.Store(k.seen.Checksum())
	}
	k.end()
	b.f.flights.BackOff(k.flight, flight.Result[V]{}, false) // it has no callers to give a result to
}

func (b *batch[K, V]) startRefresh(ctx context.Context, keys []*keyRead[K, V]) {
	f := b.f
	ctx, span := f.Tracer.StartDetached(origin.Detach(ctx), telemetry.SpanRefresh, f.Cache)
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.key.Name
	}
	span.Keys(names)

	// If the cache has closed, it no longer matters that the pool stays full.
	b.inBackground(ctx, keys, func() {
		defer span.End(nil)
		select {
		case f.refreshes.running <- struct{}{}:
			b.run(ctx, keys)
			<-f.refreshes.running
		case <-f.Tasks.Context().Done():
			b.failClosed(ctx, keys)
		}
		for range names {
			<-f.refreshes.accepted
		}
	})
}
