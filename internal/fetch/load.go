package fetch

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/errs"
	"github.com/tiercache/tiercache/internal/flight"
	"github.com/tiercache/tiercache/internal/l2"
	"github.com/tiercache/tiercache/internal/limit"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/mark"
	"github.com/tiercache/tiercache/internal/origin"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/strategy"
)

// loaded is the result of one call to the origin.
type loaded[K comparable, V any] struct {
	keys   []*keyRead[K, V]
	values []entry.Encoded[V] // one for each key

	stamp wire.Stamp // taken just before the origin was read
	call  *mark.Load
}

// load reads the keys from the origin, in one call. If that fails, it ends their
// flights and returns no keys.
func (b *batch[K, V]) load(ctx context.Context, keys []*keyRead[K, V]) loaded[K, V] {
	if len(keys) == 0 {
		return loaded[K, V]{}
	}
	f := b.f
	request := origin.Request{RedisKeys: make([]string, len(keys)), Waiters: make([]*origin.Waiters, len(keys)), Background: b.refresh, Unrelated: b.gathered}
	loaderKeys := make([]K, len(keys))
	for i, k := range keys {
		loaderKeys[i], request.RedisKeys[i], request.Waiters[i] = k.key.Value, k.key.Redis, &k.flight.Waiters
	}

	// Encoding runs the user's code, so it is done within Call, under the loader's timeout
	// and its recovery from panics.
	result := &loaded[K, V]{keys: keys, values: make([]entry.Encoded[V], len(keys))}
	need := f.needOf(keys) // not within Call, which may return, and let the flights end, before the loader starts
	err := f.Origin.Call(ctx, request, func(ctx context.Context) error {
		result.stamp = f.Tracker.Scope.Stamp()
		result.call = mark.BeginLoad(need)
		defer result.call.End()
		if f.Tracker.Feed != nil {
			result.call.FeedStaleness = f.Tracker.MaxStaleness
		}
		return b.loader.Load(result.call.Only(ctx), loaderKeys, f.NotFound, func(i int, value V, found bool) {
			result.values[i] = f.encode(keys[i].key, value, found)
		})
	})
	if b.afterLoad != nil {
		b.afterLoad(err)
	}
	if err == nil {
		return *result
	}

	if !errors.Is(err, strategy.ErrOverloaded) {
		for _, k := range keys {
			f.originReads[k.cause].Add(1)
		}
	}
	if len(keys) == 1 {
		b.fail(ctx, keys, errs.ForKey(f.Cache, keys[0].key.Name, err))
	} else {
		b.fail(ctx, keys, errs.InCache(f.Cache, fmt.Errorf("%d keys: %w", len(keys), err)))
	}
	return loaded[K, V]{}
}

// needOf returns how fresh a loader's own reads must be, when it loads these keys.
func (f *Fetcher[K, V]) needOf(keys []*keyRead[K, V]) mark.Need {
	switch {
	case f.Strict != nil || slices.ContainsFunc(keys, func(k *keyRead[K, V]) bool { return k.read.Fresh }):
		return mark.AlwaysFresh
	case slices.ContainsFunc(keys, func(k *keyRead[K, V]) bool { return k.stage == leased }):
		return mark.FreshIfPossible
	}
	return mark.AsUsual
}

func (f *Fetcher[K, V]) encode(key Key[K], value V, found bool) entry.Encoded[V] {
	var encoded entry.Encoded[V]
	var err error
	if found {
		encoded, err = f.Format.Encode(key.Value, value, f.HotKeys.IsHot(key.Name))
	} else {
		encoded, err = f.Format.EncodeNotFound(key.Value)
	}
	if err != nil {
		f.OnUncached(err)
	}
	return encoded
}

// store puts what was loaded in L2 and then in L1, and ends the flights.
//
// If a write came during the load, neither tier takes the value. In Redis the write
// has removed the lease (rule 1). On this node it has killed the flight (rule 3), or
// it will remove the entry when its message arrives.
func (b *batch[K, V]) store(ctx context.Context, l loaded[K, V]) {
	if len(l.keys) == 0 {
		return
	}
	f, now := b.f, clock.Now()
	date, backdated := l.call.Date(), l.call.Backdated()
	var fills []l2.Fill
	for i, k := range l.keys {
		value, e, snapshot := &l.values[i], k.entry(), &k.flight.Snapshot
		e.Found, e.Value = value.Found, value.Value
		e.Meta = entry.Meta{
			Validity: snapshot.LoadedFrom(date, l.call.CommitDate()),
			Tags:     f.Format.TagsOf(value.Found, value.Tags, l.stamp, snapshot),
			Times:    value.Lifetime.From(now),
		}
		if f.Revalidates {
			e.StoredAt = l.call.Began
		}
		if err := f.checkSize(k.key.Name, e, value); err != nil {
			f.OnUncached(err)
			value.Storable = false
		}
		if k.stage == leased {
			fills = append(fills, b.fillOf(k, value, l.stamp, backdated))
		}
	}

	var results []error
	if len(fills) > 0 {
		results = f.L2.Fill(ctx, fills)
	}
	next := 0 // in fills and results
	for i, k := range l.keys {
		inL2 := false
		if k.stage == leased {
			if worthReporting(results[next]) {
				f.OnUncached(results[next])
			}
			inL2 = results[next] == nil && !fills[next].Discard
			next++
		}
		b.completeLoaded(k, &l.values[i], inL2, backdated)
	}
}

// checkSize fails if L1 is the only store, and an entry that has this value is too large for it.
func (f *Fetcher[K, V]) checkSize(name string, e *entry.Entry[V], value *entry.Encoded[V]) error {
	if size := e.Size(name, len(value.Payload)); f.L1Only && value.Storable && !f.L1.Fits(size) {
		return fmt.Errorf("%w: the entry takes %d bytes, and a local node has only L1; raise Options.L1.MaxBytes", limit.ErrTooLarge, size)
	}
	return nil
}

// fillOf returns what ends a key's lease, once its entry has been filled in.
func (b *batch[K, V]) fillOf(k *keyRead[K, V], value *entry.Encoded[V], stamp wire.Stamp, backdated bool) l2.Fill {
	if value.Storable && backdated {
		b.f.OnUncached(mark.ErrBackdated)
	}
	if !value.Storable || backdated {
		return l2.Fill{Lease: k.lease.held, Discard: true}
	}
	e := k.entry()
	body := value.Body(k.location.Version, e.Times, stamp, b.f.L2.Clock(k.location.Key))
	e.L2Checksum.Store(body.Checksum())
	return l2.Fill{Lease: k.lease.held, Body: body, TTL: k.location.LimitTTL(e.RedisTTL())}
}

// worthReporting reports whether a fill's result should be passed to OnUncached. A fill that
// lost its lease to a write is normal, and the node logs an outage elsewhere.
func worthReporting(fillErr error) bool {
	return errors.Is(fillErr, l2.ErrRefused) || errors.Is(fillErr, l2.ErrLeaseLapsed) || errors.Is(fillErr, link.ErrBusy)
}

func (b *batch[K, V]) completeLoaded(k *keyRead[K, V], value *entry.Encoded[V], inL2, backdated bool) {
	// A lease that a write has removed does not count as a failure to store.
	if !value.Storable || k.stage == leased && !inL2 && !k.flight.Item.Dead() {
		k.cause = notStored
	}
	b.f.originReads[k.cause].Add(1)

	if !inL2 {
		k.entry().Validity.StopExtending()
	}
	result := flight.Result[V]{Outcome: flight.Loaded, Item: k.flight.Item, Backdated: backdated, Original: &value.Original}
	if value.Storable {
		b.complete(k, result, len(value.Payload))
		return
	}
	if b.refresh || k.fallback.exists() || b.f.Revalidates {
		b.removeOlderEntry(k)
	}
	b.completeUncached(k, result)
}

// removeOlderEntry is for a load that has superseded the entry in L1, though its own cannot be
// stored. It spares the entry of a Write, which kills the flight before it stores anything.
func (b *batch[K, V]) removeOlderEntry(k *keyRead[K, V]) {
	if item := b.f.L1.Peek(k.key.Name); item != nil && !k.flight.Item.Dead() {
		b.f.L1.Remove(item)
	}
}

// fail ends flights that have got no value, and releases their leases.
func (b *batch[K, V]) fail(ctx context.Context, keys []*keyRead[K, V], err error) {
	var leases []l2.Lease
	for _, k := range keys {
		if k.stage == leased {
			leases = append(leases, k.lease.held)
		}
	}
	if len(leases) > 0 {
		b.f.L2.Release(ctx, leases)
	}

	// If callers can be served an older value, the flight backs off, so that the failing
	// origin is not called again at once. If they cannot, the next read calls it again.
	failure, open := flight.Result[V]{Outcome: flight.Failed, Err: err}, !b.f.Tasks.Stopped()
	for _, k := range keys {
		switch {
		case open && b.refresh:
			k.end()
			b.f.flights.BackOff(k.flight, failure, true)
		case open && b.canFallBack(k):
			k.end()
			b.f.flights.BackOff(k.flight, k.fallback.result, true)
		default:
			b.completeUncached(k, failure)
		}
	}
}
