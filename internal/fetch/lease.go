package fetch

import (
	"context"
	"errors"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/l2"
	"github.com/tiercache/tiercache/internal/origin"
	"github.com/tiercache/tiercache/internal/task"
	"github.com/tiercache/tiercache/internal/tracing"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/telemetry"
)

const (
	// pollInterval is how often a reader asks again for a lease without being woken.
	// A wake-up can be lost, and a holder that has died sends none.
	pollInterval = 200 * time.Millisecond
	// writerWait is the longest that a reader waits for a writer's lease. It is short
	// because the origin can answer while the writer's transaction is still open.
	writerWait = 100 * time.Millisecond
	// maxHandovers is how often a reader may see the key pass to somebody else, so
	// that neither constant writes nor failing loads can keep it waiting.
	maxHandovers = 5
)

// A leaseAttempt is one key's progress towards its lease.
type leaseAttempt struct {
	held l2.Lease // once the stage is leased

	giveUpAt     clock.Time
	holder       wire.Token // the last one seen
	handovers    int
	waiter       *l2.Waiter // nil until it has had to wait
	loadHadEnded bool       // the load that it waited for, before the last request
}

// acquireLeases asks for each key's lease, so that one node loads it for all. It returns
// the keys to load now, with a lease or without, and those for which it is worth waiting.
// It ends the flights of keys that another node has filled in the meantime.
func (b *batch[K, V]) acquireLeases(ctx context.Context, keys []*keyRead[K, V]) (toLoad, contended []*keyRead[K, V]) {
	grants := b.requestLeases(ctx, keys)
	for _, k := range keys {
		if k.stage == needsLease {
			b.applyGrant(ctx, k, grants[0])
			grants = grants[1:]
		}
		switch k.stage {
		case leased, unleased:
			toLoad = append(toLoad, k)
		case needsLease:
			contended = append(contended, k)
		}
	}
	if len(contended) == 0 {
		b.wait.end(b.f.WakeUps)
	}
	return toLoad, contended
}

// requestLeases returns a grant for each key that needs a lease.
func (b *batch[K, V]) requestLeases(ctx context.Context, keys []*keyRead[K, V]) []l2.Grant {
	f := b.f
	stamp, giveUpAt := f.Tracker.Scope.Stamp(), clock.Now().Add(f.Origin.Timeout)
	requests := make([]wire.LeaseRequest, 0, len(keys))
	for _, k := range keys {
		if k.stage != needsLease {
			continue
		}
		if !b.wait.begun {
			k.lease.giveUpAt = giveUpAt
		}
		// This is read before the request. A later wake-up may be for the lease that the reply names.
		k.lease.loadHadEnded = k.isWaiting() && k.lease.waiter.LoadEnded()
		requests = append(requests, wire.LeaseRequest{
			Key: k.location.Key, Seen: k.seen, Stamp: stamp.Number, Cleared: k.flight.Snapshot.LowestStamp().Number,
			Keep: k.fallback.exists() || f.Revalidates && k.cause == expired, Refresh: b.refresh,
		})
	}
	if len(requests) == 0 {
		return nil
	}
	if b.wait.begun {
		ctx = context.Background() // the wait has one span, rather than one for each poll
	}
	b.wait.wakeUpsBefore, b.reply = f.WakeUps.Count(), l2Reply{}
	return f.L2.Acquire(ctx, requests)
}

// applyGrant moves a key on from needsLease, unless it is to wait and ask again.
func (b *batch[K, V]) applyGrant(ctx context.Context, k *keyRead[K, V], grant l2.Grant) {
	attempt := &k.lease
	switch {
	case errors.Is(grant.Err, l2.ErrRefused):
		b.f.OnUncached(grant.Err)
		k.stage, k.cause = unleased, notStored
		return

	case grant.Err != nil:
		b.bypassL2(k, causeOfFailure(grant.Err), grant.Err)
		return

	case grant.Verdict == wire.Granted:
		k.stage, attempt.held = leased, grant.Lease
		return

	case grant.Verdict == wire.Changed:
		if found := b.use(k, grant.Body); found == hit || found == passedOver {
			return
		}
		attempt.handovers++
		b.wait.askAgainNow = true // the lease may be free

	case grant.Lease.Token != attempt.holder && attempt.loadHadEnded:
		// That load left nothing to use. The next is unlikely to, so the nodes do not take turns.
		k.stage, k.cause = unleased, notStored
		return

	default: // somebody else has the lease
		if grant.Verdict == wire.WriterHas {
			attempt.giveUpAt = min(attempt.giveUpAt, clock.Now().Add(writerWait))
		}
		if grant.Lease.Token != attempt.holder {
			attempt.holder = grant.Lease.Token
			attempt.handovers++
		}
		if clock.Now() >= attempt.giveUpAt || !b.canWait(ctx, k) {
			b.giveUpLease(k)
			return
		}
	}
	if attempt.handovers > maxHandovers {
		b.giveUpLease(k)
	}
}

// canWait is false for a refresh, and for a read that avoids windows. It is also false if a loader is waiting for this key
// while other loads queue for that loader's permit: the node that holds the lease may
// be waiting for one of those loads.
func (b *batch[K, V]) canWait(ctx context.Context, k *keyRead[K, V]) bool {
	_, nested := origin.Enclosing(ctx).Permit(b.f.Origin)
	holdsUpLoader := nested || k.flight.Waiters.HasWaitingLoader()
	return !b.refresh && !b.f.avoidsWindows(origin.Enclosing(ctx)) && (!holdsUpLoader || b.f.Origin.Limiter.Waiting() == 0)
}

// giveUpLease has a read load the key for its own node. A refresh just ends.
func (b *batch[K, V]) giveUpLease(k *keyRead[K, V]) {
	if b.refresh {
		b.leaveRefreshToHolder(k)
	} else {
		k.stage, k.cause = unleased, leaseHeld
	}
}

// isWaiting is false again once a key has moved on to its side entry.
func (k *keyRead[K, V]) isWaiting() bool {
	return k.lease.waiter != nil && k.lease.waiter.Key == k.location.Key
}

// A leaseWait is a batch's wait for leases that others hold.
type leaseWait struct {
	wakeUpsBefore uint64 // the count of wake-ups before the last request

	askAgainNow bool

	begun   bool
	waiters []*l2.Waiter
	woken   task.Signal
	span    tracing.Span
}

// awaitHolders returns the keys when it is time to ask for their leases again. If the
// cache closes first, it fails them.
func (b *batch[K, V]) awaitHolders(ctx context.Context, keys []*keyRead[K, V]) []*keyRead[K, V] {
	f, w := b.f, &b.wait
	if !w.begun {
		w.begun, w.woken = true, task.NewSignal()
		_, w.span = f.Tracer.Start(ctx, telemetry.SpanLeaseWait, f.Cache)
	}
	for _, k := range keys {
		if !k.isWaiting() {
			k.lease.waiter = &l2.Waiter{Key: k.location.Key, Signal: w.woken}
			w.waiters = append(w.waiters, k.lease.waiter)
			f.WakeUps.Add(k.lease.waiter, w.wakeUpsBefore)
		}
	}

	if w.askAgainNow {
		w.askAgainNow = false
		return keys
	}

	now := clock.Now()
	until := now.Add(pollInterval)
	for _, k := range keys {
		until = min(until, k.lease.giveUpAt)
	}
	select {
	case <-w.woken:
	case <-time.After(until.Sub(now)):
	case <-f.Tasks.Context().Done():
		w.end(f.WakeUps)
		b.failClosed(ctx, keys)
		return nil
	}
	return keys
}

func (w *leaseWait) end(wakeUps *l2.WakeUps) {
	for _, waiter := range w.waiters {
		wakeUps.Remove(waiter)
	}
	w.span.End(nil)
}
