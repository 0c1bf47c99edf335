package fetch

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/errs"
	"github.com/tiercache/tiercache/internal/flight"
	"github.com/tiercache/tiercache/internal/l1"
	"github.com/tiercache/tiercache/internal/l2"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/origin"
	"github.com/tiercache/tiercache/internal/side"
	"github.com/tiercache/tiercache/internal/task"
	"github.com/tiercache/tiercache/internal/wire"
)

// A batch runs the flights that one caller leads, or that one window collects. They share each round
// trip, and one call to LoadMany. It ends every one of them, whatever becomes of the caller.
type batch[K comparable, V any] struct {
	f      *Fetcher[K, V]
	loader origin.Loader[K, V]
	// refresh is set if nobody waits for the batch, which replaces ageing entries.
	refresh bool
	// gathered is set if the batch has other callers' keys, from a window.
	gathered bool
	wait     leaseWait
	reply    l2Reply
	// afterLoad, if set, is given the result of the call to the origin.
	afterLoad func(error)

	// one is room for a single key, as most batches have. It saves them three allocations.
	one struct {
		keyRead [1]keyRead[K, V]
		keys    [1]*keyRead[K, V]
		l2Reads [1]*l2.Read
	}
}

// roomFor returns an empty list with room for n keys, and that many keyReads for it to point to.
func (b *batch[K, V]) roomFor(n int) ([]*keyRead[K, V], []keyRead[K, V]) {
	if n == 1 {
		return b.one.keys[:0], b.one.keyRead[:]
	}
	return make([]*keyRead[K, V], 0, n), make([]keyRead[K, V], n)
}

// run is the path of every miss. Each step ends the flights that it can, and returns
// the keys that are left. The caller of a single key has already read L2, in
// readL2Inline, and comes here only if that missed. ctx is only there for its values.
func (b *batch[K, V]) run(ctx context.Context, keys []*keyRead[K, V]) {
	b.awaitPredecessors(keys)
	missing := b.readL2(link.WithoutCancel(ctx), keys)
	missing = b.gather(ctx, missing)
	switch {
	case !b.loader.Exists():
		b.fail(ctx, missing, b.f.ErrNotCached)
		return
	case len(missing) > 1 && !b.loader.TakesMany():
		b.fanOut(ctx, missing) // calls run again, with one key at a time
		return
	case len(missing) > maxKeysPerLoad:
		b.runInParts(ctx, missing) // calls run again, with each part
		return
	}

	b.f.streak.loading.Add(1)
	defer b.f.streak.loading.Add(-1)
	for len(missing) > 0 {
		toLoad, contended := b.acquireLeases(ctx, missing)
		if len(contended) == 0 {
			b.store(ctx, b.load(ctx, toLoad))
			return
		}
		// The load does not wait for the contended keys. Their leases may be held by
		// a node that is itself waiting for the leases which this batch has.
		b.inBackground(ctx, toLoad, func() { b.store(ctx, b.load(ctx, toLoad)) })
		missing = b.awaitHolders(ctx, contended)
	}
}

// start runs the batch in the background, so that it outlives the caller's context.
func (b *batch[K, V]) start(ctx context.Context, keys []*keyRead[K, V]) {
	if b.readL2Inline(ctx, keys) {
		return
	}
	// A flight that must wait for its predecessor is not to hold up the others.
	if slices.ContainsFunc(keys, (*keyRead[K, V]).mustWait) {
		waiting := slices.DeleteFunc(slices.Clone(keys), func(k *keyRead[K, V]) bool { return !k.mustWait() })
		keys = slices.DeleteFunc(keys, (*keyRead[K, V]).mustWait)
		b.inBackground(ctx, waiting, func() { b.split().run(ctx, waiting) })
	}
	ready := keys
	b.inBackground(ctx, ready, func() { b.run(ctx, ready) })
}

// readL2Inline is a fast path: the caller of a single key reads L2 itself, because each
// hand-over to another goroutine shows in an L2 hit's latency. It reports whether that
// ended the flight.
func (b *batch[K, V]) readL2Inline(ctx context.Context, keys []*keyRead[K, V]) bool {
	if len(keys) > 1 || keys[0].mustWait() || b.f.SoftTimeout > 0 || b.f.Strict != nil {
		return false
	}
	b.begin(keys[0])
	b.skipReadInStreak(keys[0])
	return len(b.readL2(ctx, keys)) == 0
}

// split returns a batch for some of this one's keys, which are to go on by themselves.
func (b *batch[K, V]) split() *batch[K, V] {
	return &batch[K, V]{f: b.f, loader: b.loader, refresh: b.refresh}
}

// inBackground runs the keys' remaining steps, or fails the keys if the cache is closed.
func (b *batch[K, V]) inBackground(ctx context.Context, keys []*keyRead[K, V], steps func()) {
	if len(keys) > 0 && !b.f.Tasks.Go(func() { task.GrowStack(); steps() }) {
		b.failClosed(ctx, keys)
	}
}

func (b *batch[K, V]) failClosed(ctx context.Context, keys []*keyRead[K, V]) {
	b.fail(ctx, keys, errs.InCache(b.f.Cache, errs.ErrClosed))
}

// A keyRead is the leader's side of one flight.
type keyRead[K comparable, V any] struct {
	key    Key[K]
	read   entry.Read // the leader's
	flight *flight.Flight[V]
	stage  stage
	cause  cause // why it is loaded, if it is

	location side.Location // in L2; set when it begins
	l2Read   l2.Read
	seen     wire.Body // what L2 held, and the read could not use
	lease    leaseAttempt
	fallback fallback[V]
	claimed  atomic.Bool // by the goroutine that starts it, in a fan-out
}

// A stage is how far a keyRead has come.
type stage uint8

const (
	notBegun   stage = iota + 1
	toRead           // it is to be read from L2
	needsLease       // L2 has nothing that it can use
	leased           // it has the lease, so its load's result goes into L2
	unleased         // it loads with no lease: L2 is out of use, or the wait was too long
	ended            // its flight has ended
)

func (k *keyRead[K, V]) init(key Key[K], read entry.Read, f *flight.Flight[V]) *keyRead[K, V] {
	k.key, k.read, k.flight, k.stage, k.cause = key, read, f, notBegun, absent
	return k
}

func (k *keyRead[K, V]) mustWait() bool { return k.flight.Waiting() }
func (k *keyRead[K, V]) isToRead() bool { return k.stage == toRead }
func (k *keyRead[K, V]) hasEnded() bool { return k.stage == ended }

// entry returns the entry that the flight is to fill in.
func (k *keyRead[K, V]) entry() *entry.Entry[V] { return &k.flight.Item.Value }

func (k *keyRead[K, V]) end() {
	k.stage = ended
	k.fallback.stopTimer()
}

// complete ends a flight with its entry, and puts that in L1. An invalidation that came
// during the flight has killed the entry, and L1 then ignores it.
func (b *batch[K, V]) complete(k *keyRead[K, V], result flight.Result[V], payloadBytes int) {
	f := b.f
	meta := f.prepareForL1(k.key.Name, k.entry(), payloadBytes)
	k.end()
	f.flights.Complete(k.flight, result, func() {
		f.L1.Put(k.key.Name, k.flight.Item, meta)
	})
}

// prepareForL1 sets when an entry may be refreshed, and returns what L1 needs to know of it.
func (f *Fetcher[K, V]) prepareForL1(name string, e *entry.Entry[V], payloadBytes int) l1.Meta {
	mayBecomeHot := f.HotKeys != nil // ClaimRefresh finds out whether it has
	e.RefreshAt.Store(e.LastShare(f.refreshShare(mayBecomeHot)))
	meta := l1.Meta{Expires: e.ExpiresAt, Bytes: e.Size(name, payloadBytes), Absent: !e.Found}
	if f.StaleIfError == 0 {
		meta.Expires = min(meta.Expires, e.Validity.HardLimit())
	}
	return meta
}

// completeUncached ends a flight, and puts nothing in L1.
func (b *batch[K, V]) completeUncached(k *keyRead[K, V], result flight.Result[V]) {
	k.end()
	b.f.flights.Complete(k.flight, result, func() {})
}
