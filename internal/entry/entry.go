// Package entry defines what a cache holds for a key, and decides whether a read
// may be given it.
//
// That decision is [Meta.Check]. L1 hits, L2 hits, fallbacks, callers who share a
// flight, guards and Inspect all go through it, so a new condition on serving belongs
// there, with a [Reason] of its own. Only the caller who leads a load gets its result
// unchecked, since that load began after the read did.
package entry

import (
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/l1"
	"github.com/tiercache/tiercache/internal/taglog"
	"github.com/tiercache/tiercache/internal/validity"
)

// An Entry is the result of a flight, and then what L1 holds. Once readers can see
// it, only RefreshAt and L2Checksum change.
type Entry[V any] struct {
	Meta
	// RefreshAt is the time before which no reader need consider a refresh.
	RefreshAt clock.Atomic

	// L2Checksum is the checksum of the body that this node last saw in L2 for the key.
	L2Checksum atomic.Uint32

	Found bool // false for a row that the origin does not have
	Value V
}

// IsAgeing reports whether a hit at this time must look whether the entry is stale, or due for a refresh.
func (e *Entry[V]) IsAgeing(now clock.Time) bool { return now >= min(e.FreshUntil, e.RefreshAt.Load()) }

// Meta is the part of an entry that decides whether it may be served.
type Meta struct {
	Validity validity.Validity
	Tags     *taglog.Tags
	Times
}

// A Read describes the read that asks for an entry.
type Read struct {
	// Now is the time at which the entry is judged. It is not before the start of the read.
	Now clock.Time
	// AcceptStaleFor is how long past its lifetime the read accepts an entry.
	AcceptStaleFor time.Duration
	// AllowUnconfirmed waives MaxStaleness, as StaleIfError does on a cut-off node.
	AllowUnconfirmed bool
	// Feed is set if the cache relies on a change feed. MaxStaleness then runs from any commit.
	Feed *validity.Watermarks

	// Fresh is set if the entry must reflect every invalidation that Redis took up to
	// FreshAsOf. A later heartbeat is usually proof of that. With IgnoreHeartbeats it is not:
	// the entry itself must have been read from L2 or the origin after that time.
	Fresh, IgnoreHeartbeats bool
	FreshAsOf               clock.Time

	// FromL2 is set if the read has itself just fetched the entry from Redis. A write
	// that has arrived since is then concurrent with the read, which need not reflect it.
	FromL2 bool
	// FromFlight is set if the entry is the result of a flight that the read joined.
	// TagChanges is then how many changes the mirror (the node's copy of the tag set) had
	// seen just after the read joined. MirrorBehind is set if the mirror was so far out
	// of date that it may have lacked an invalidation which the read must reflect.
	FromFlight   bool
	MirrorBehind bool
	TagChanges   uint64
}

// Check returns Usable if the read may be given the entry, and otherwise the reason
// that it may not. liveness is dead if the entry's key has been invalidated,
// or if the entry has left L1, where no invalidation could find it.
//
// It does not change read. Copying that would show in the cost of an L1 hit.
func (m *Meta) Check(liveness *l1.Liveness, read *Read) Reason {
	// The date is read before the signs of an invalidation. In the other order, an
	// invalidation and then a heartbeat could arrive in between, and that heartbeat
	// would extend an entry that is already invalid.
	date := m.Date()

	switch {
	// The flight was valid when the read joined it, and the read need not reflect a write that
	// came later. That leaves the entry's tags and its age, which were not known at the time.
	case read.FromFlight && m.tagsValidAtJoin(read) && read.IsFreshEnough(m.Validity.ReadAt()):
		return Usable
	case liveness.Dead() && !read.FromL2:
		return Invalidated
	case !m.Tags.Valid():
		return TagInvalidated
	// An entry just fetched from L2 may outlive a revocation, unless it has tags. Tags.Valid
	// consults the mirror that the read began with. If that has been replaced, it may lack
	// the invalidation of a tag that the read must reflect.
	case m.Validity.Revoked() && (!read.FromL2 || m.Tags != nil):
		return Revoked
	case read.Fresh && !m.isFreshFor(read, date):
		return NotFresh
	case read.Now >= m.Validity.Until(date) && !read.FromL2 && !read.AllowUnconfirmed:
		return Unconfirmed
	case read.Feed != nil && m.mayLackCommit(read, date) && !read.FromL2 && !read.AllowUnconfirmed:
		return FeedBehind
	case read.Now < m.FreshUntil:
		return Usable
	case read.Now >= m.ExpiresAt:
		return Expired
	case read.Now >= m.FreshUntil.Add(read.AcceptStaleFor):
		return TooStale
	}
	return Usable
}

// Date is [validity.Validity.Date], with the entry's tags taken into account.
func (m *Meta) Date() clock.Time {
	if m.Tags != nil {
		return m.Validity.DateWithTags()
	}
	return m.Validity.Date()
}

// mayLackCommit reports whether an entry with this date may lack a commit that the read must reflect.
func (m *Meta) mayLackCommit(read *Read, date clock.Time) bool {
	return read.Now >= m.Validity.Until(m.Validity.CommitDate(date, read.Feed))
}

// MayLackCommitAsRead reports whether the entry, as its flight read it, may lack a commit that the
// read must reflect.
func (m *Meta) MayLackCommitAsRead(read *Read) bool {
	return read.Feed != nil && m.mayLackCommit(read, m.Validity.ReadAt())
}

// FreshAsOfNow reports whether the read must be fresh as of its own start, and so needs a
// new heartbeat before it can use L1.
func (r *Read) FreshAsOfNow() bool { return r.Fresh && r.FreshAsOf >= r.Now }

// IsFreshEnough reports whether something with this date is recent enough for a fresh
// read. Any date will do for other reads.
func (r *Read) IsFreshEnough(date clock.Time) bool { return !r.Fresh || date > r.FreshAsOf }

// isFreshFor reports whether an entry with this date is recent enough for a fresh read.
// Heartbeats move the date only of an entry that has not been invalidated. Check skips that
// test for an entry just fetched from L2, so such an entry is judged by when it was read.
func (m *Meta) isFreshFor(read *Read, date clock.Time) bool {
	if read.FromL2 || read.IgnoreHeartbeats {
		date = m.Validity.ReadAt()
	}
	return date > read.FreshAsOf
}

// tagsValidAtJoin reports whether the tags were valid when the read joined the entry's
// flight. If the mirror was behind, it may have missed an invalidation, so the entry must
// also have been read within MaxStaleness.
func (m *Meta) tagsValidAtJoin(read *Read) bool {
	return m.Tags == nil || (!read.MirrorBehind || read.Now < m.Validity.Deadline()) && m.Tags.ValidAsOf(read.TagChanges)
}
