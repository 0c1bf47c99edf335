package tier

import (
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/tiercache/tiercache/internal/count"
	"github.com/tiercache/tiercache/strategy"
)

// Stats counts what one cache has done on one node since it was opened.
// A remembered missing row is a hit like any other. In shadow mode, hits and misses
// are those that the cache would have had. In a cache that is off, every read is a miss.
type Stats struct {
	// Hits is the reads that were answered at no cost to the origin: the sum
	// of L1Hits, L2Hits and SharedLoads.
	Hits   uint64
	L1Hits uint64
	L2Hits uint64
	// SharedLoads is the reads that were answered by another caller's load.
	SharedLoads uint64
	// StaleHits is those of the hits that were marked stale.
	StaleHits uint64
	// Misses is the reads that led a load, failed or gave up, or that missed L2
	// and had no loader.
	Misses uint64
	// Rejected is the reads that the guard answered, and Blocked those that got
	// [ErrBlocked]. They are neither hits nor misses.
	Rejected uint64
	Blocked  uint64

	// L2Reads is the reads of Redis, a batch as one, and L2Time their total time.
	L2Reads uint64
	L2Time  time.Duration

	// Loads is the calls to a loader, refreshes included, and LoadTime their total time.
	Loads    uint64
	LoadTime time.Duration
	// LoadErrors is those that failed, panicked or timed out. A missing row
	// is no error.
	LoadErrors uint64
	// OriginReads is the keys that those calls were for, by cause.
	OriginReads OriginReads
	// Shed is the loads that the limiter turned away, refreshes included.
	Shed uint64
	// Uncached is the values that the codec, a limit or Redis refused, or that could
	// not be sent to a busy Redis in time.
	Uncached uint64
	// Evictions is the entries that L1 gave up to make room.
	Evictions uint64
	// Audited is the hits that were compared with the origin, and Mismatches those of them
	// that were wrong: see [Options.Audit].
	Audited, Mismatches uint64

	// Entries is the number that L1 holds now, and Bytes what they count
	// towards its MaxBytes.
	Entries int
	Bytes   int64
	// Guarded is whether a guard is turning keys away now.
	Guarded bool
}

// OriginReads counts the keys that a cache has read from its origin, by why it had to.
type OriginReads struct {
	// Absent is the keys that L2 did not have. It cannot tell whether they were never
	// stored, or were deleted, evicted or dropped at their expiry.
	Absent uint64
	// Expired is those that L2 had only past their lifetime.
	Expired uint64
	// Invalidated is those that a tag, a Clear or a queued write had made a miss.
	Invalidated uint64
	// Unreadable is those whose entry was of another version, or damaged.
	Unreadable uint64
	// Refreshed is those that were reloaded in the background, or by [Cache.Refresh].
	Refreshed uint64
	// LeaseHeld is those whose reader stopped waiting for another node's load or Update.
	LeaseHeld uint64
	// NotStored is those whose value could not be put in L2, by this load or by the
	// one that it had waited for. They are likely to miss again.
	NotStored uint64
	// RedisDown is those for which Redis was out of reach, or answered with an error.
	RedisDown uint64
	// RedisBusy is those that had waited too long for a Redis that was answering.
	RedisBusy uint64
	// Transaction is those that were loaded within [Node.Transaction], and so stored nowhere.
	Transaction uint64
	// FeedBehind is those for which the watermark of [Options.Feed] was older than MaxStaleness.
	FeedBehind uint64
	// Off is those that were read while the cache was off.
	Off uint64
	// Shadow is those that were loaded only because of shadow mode: the loads that the cache
	// would have saved.
	Shadow uint64
	// Audit is those that were loaded to be compared with a hit.
	Audit uint64
}

type counters struct {
	// Striped, so that cores do not contend on an L1 hit.
	l1Hits                       *count.Striped
	staleHits, rejected, blocked *xsync.Counter

	l2Hits, sharedLoads, misses, uncached atomic.Uint64
}

func newCounters() counters {
	return counters{l1Hits: new(count.Striped), staleHits: xsync.NewCounter(), rejected: xsync.NewCounter(), blocked: xsync.NewCounter()}
}

// Stats returns the counts so far.
func (c *Cache[K, V]) Stats() Stats {
	loads := c.origin.Stats()
	s := Stats{
		L1Hits:      c.counters.l1Hits.Value(),
		L2Hits:      c.counters.l2Hits.Load(),
		SharedLoads: c.counters.sharedLoads.Load(),
		StaleHits:   uint64(c.counters.staleHits.Value()),
		Misses:      c.counters.misses.Load(),
		Rejected:    uint64(c.counters.rejected.Value()),
		Blocked:     uint64(c.counters.blocked.Value()),
		Loads:       loads.Loads,
		LoadTime:    loads.LoadTime,
		LoadErrors:  loads.LoadErrors,
		OriginReads: OriginReads(c.fetcher.Causes()),
		Shed:        loads.Shed,
		Uncached:    c.counters.uncached.Load(),
		Evictions:   c.l1.Evictions(),
		Entries:     c.l1.Len(),
		Bytes:       c.l1.Bytes(),
		Guarded:     c.guard.Active(),
	}
	s.Hits = s.L1Hits + s.L2Hits + s.SharedLoads
	s.Audited, s.Mismatches = c.auditor.Counts()
	s.L2Reads, s.L2Time = c.l2.Reads()
	return s
}

// hitsAndReads returns the totals from which the alarm works out the hit ratio.
func (c *Cache[K, V]) hitsAndReads() (hits, reads uint64) {
	s := c.Stats()
	return s.Hits, s.Hits + s.Misses + s.Rejected
}

// HotKeys returns the keys that are hot on this node, hottest first, with their
// reads a second. It is empty unless [Options.HotKeys] is set.
func (c *Cache[K, V]) HotKeys() []strategy.Rate[K] { return c.hotKeys.Keys() }
