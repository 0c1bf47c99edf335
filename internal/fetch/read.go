package fetch

import (
	"context"
	"slices"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/flight"
	"github.com/tiercache/tiercache/internal/wire"
)

// awaitPredecessors has each flight that replaces a running one wait for that to end, but
// for no longer than the flight table allows.
func (b *batch[K, V]) awaitPredecessors(keys []*keyRead[K, V]) {
	since := clock.Now()
	for _, k := range keys {
		if k.mustWait() {
			b.f.flights.AwaitPredecessor(k.flight, since)
		}
	}
}

// readL2 ends the flights of the keys that L2 can answer, and returns the others.
//
// It passes over keys that readL2Inline has read. If ctx ends, as it may for that
// caller, a later call finishes the read.
func (b *batch[K, V]) readL2(ctx context.Context, keys []*keyRead[K, V]) (missing []*keyRead[K, V]) {
	for _, k := range keys {
		if k.stage == notBegun {
			b.begin(k)
		}
	}
	// A second round reads the side entries, if the first has found other versions' entries.
	for slices.ContainsFunc(keys, (*keyRead[K, V]).isToRead) && b.readRound(ctx, keys) == nil {
		keys = slices.DeleteFunc(keys, (*keyRead[K, V]).hasEnded)
	}
	return keys
}

// readRound makes one round trip for the keys that are to be read.
func (b *batch[K, V]) readRound(ctx context.Context, keys []*keyRead[K, V]) error {
	reads := slices.Grow(b.one.l2Reads[:0], len(keys))
	for _, k := range keys {
		if k.isToRead() {
			k.l2Read.Key = k.location.Key
			reads = append(reads, &k.l2Read)
		}
	}
	if err := b.f.L2.Get(ctx, reads); err != nil {
		return err
	}
	b.reply = l2Reply{}
	for _, k := range keys {
		if !k.isToRead() {
			continue
		}
		if k.l2Read.Err != nil {
			b.bypassL2(k, causeOfFailure(k.l2Read.Err), k.l2Read.Err)
		} else if b.use(k, k.l2Read.Body) == unusable {
			k.stage = needsLease
		}
	}
	return nil
}

// begin decides whether a key may be read from L2.
//
// It asks the queue only now that the flight is running. A write that is queued from
// now on kills the flight, and one that was queued earlier is found here.
func (b *batch[K, V]) begin(k *keyRead[K, V]) {
	k.stage, k.location = toRead, b.f.Locator.Main(k.key.Redis)
	if reason := entry.CheckL2(&k.flight.Snapshot, b.f.Queue.HoldsKey(b.f.Cache, k.key.Redis)); reason != entry.Usable {
		b.skipL2(k, reason)
	} else if !k.read.IsFreshEnough(k.flight.Snapshot.Validity.ReadAt()) {
		b.skipL2(k, entry.NotFresh)
	}
	b.skipReadInRefresh(k)
	b.takeFallbackFromL1(k)
}

// A finding is what a read makes of the body that L2 holds.
type finding uint8

const (
	hit        finding = iota + 1 // the flight has ended with it
	unusable                      // the load is to replace it
	movedAside                    // it is another version's, so the read goes on at a side entry
	passedOver                    // this node cannot judge it, and leaves it for those that can
)

func (k *keyRead[K, V]) missed(c cause) finding {
	k.cause = c
	return unusable
}

// use ends a key's flight with what L2 holds for it, if the read may be given that.
func (b *batch[K, V]) use(k *keyRead[K, V], body wire.Body) finding {
	f, e := b.f, k.entry()
	k.seen = body
	if f.streak.observe(body == ""); body == "" {
		return k.missed(absent)
	}
	envelope, err := body.Decode()
	if err != nil {
		return k.missed(unreadable)
	}
	known := entry.Context{Version: k.location.Version, Snapshot: &k.flight.Snapshot, Clock: f.L2.Clock(k.location.Key), Queue: f.Queue}
	if !k.location.IsSide {
		if location, ok := f.Locator.Beside(k.key.Name, body, &envelope, known); ok {
			k.location, k.seen = location, ""
			return movedAside
		}
	}
	switch reason := f.Format.Decode(e, &k.key.Value, &envelope, known); {
	case reason == entry.MirrorBehind:
		b.skipL2(k, reason)
		return passedOver
	case reason != entry.Usable:
		return k.missed(causeOf(reason))
	}

	read := k.read
	read.Now, read.FromL2 = clock.Now(), true
	if f.Revalidates && k.isWaiting() {
		// Another node has just stored this. If it has no lifetime, the nodes are not to load it in turn.
		read.AcceptStaleFor = clock.Forever
	}
	switch reason := e.Check(&k.flight.Item.Liveness, &read); {
	case reason == entry.NotFresh:
		b.skipL2(k, reason)
		return passedOver
	case reason == entry.TooStale:
		b.takeFallbackFromL2(k)
		return k.missed(expired)
	case reason != entry.Usable:
		return k.missed(causeOf(reason))
	case b.refresh && read.Now >= f.refreshFrom(e, k.key.Name):
		return k.missed(refreshed) // it is as old as the entry that is to be replaced
	}
	if reason := b.ruleOutFailover(k); reason != entry.Usable {
		b.skipL2(k, reason)
		return passedOver
	}
	e.L2Checksum.Store(body.Checksum())
	b.complete(k, flight.Result[V]{Outcome: flight.Hit, Item: k.flight.Item}, len(envelope.Payload))
	return hit
}
