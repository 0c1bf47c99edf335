// Package validity answers one question: how recently is this node known to have
// been up to date?
//
// A [Monitor] keeps a subscription and a heartbeat on every primary. A confirmed
// heartbeat proves that the node has applied every invalidation that the primary
// took before the heartbeat was sent. An [Epoch] is a period in which one subscription
// has missed no message. A [Tracker] combines epochs with the mirror, which is the node's
// copy of the tag set, and gives each read the [Validity] that its result carries in L1.
package validity

import (
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/taglog"
	"github.com/tiercache/tiercache/internal/wire"
)

// An Epoch is a time in which one subscription has missed nothing about its
// primary's keys. The zero value covers all keys, as when Redis is not a Cluster,
// and has yet to be confirmed.
type Epoch struct {
	began       clock.Atomic // just after the subscription did
	confirmedAt clock.Atomic
	ended       atomic.Bool
	owner       *wire.ClusterNode // on Cluster, the slots that the primary claimed
}

// uncovered is the epoch of keys that no subscription covers. It is never confirmed.
var uncovered = new(Epoch)

// Confirm records that a heartbeat, which was sent at that time, was confirmed.
func (e *Epoch) Confirm(sent clock.Time) { e.confirmedAt.Store(sent) }

// End revokes the validity of all that was read in the epoch.
func (e *Epoch) End() { e.ended.Store(true) }

// Owns reports whether the epoch's primary claimed the key's slot.
func (e *Epoch) Owns(key string) bool { return e.owner == nil || e.owner.Slots.Has(wire.Slot(key)) }

// covers leaves out a slot that is being migrated, because a write to it may run,
// and be published, on either primary.
func (e *Epoch) covers(slot int) bool {
	return e.owner == nil || e.owner.Slots.Has(slot) && !e.owner.Leaving.Has(slot)
}

func (e *Epoch) isFor(self wire.ClusterNode) bool { return e.owner == nil || *e.owner == self }

// Validity says how recent the result of one read is known to be, and so for how long it
// may be served. The result's date starts as the time of the read, and each heartbeat of
// its epoch moves it forward. The validity is revoked when its epoch ends, or when its
// generation does, as happens when the cache is cleared.
type Validity struct {
	epoch      *Epoch
	generation *taglog.Generation
	readAt     clock.Time
	maxAge     time.Duration
	fixed      bool // heartbeats do not move its date

	// loaded is set if the result came from the origin. It then reflects every commit before
	// readAt minus inputLagMs. That is zero unless the loader read other caches.
	loaded     bool
	inputLagMs uint32
}

// Date returns a time such that the result reflects every invalidation that Redis took
// before it, provided that the result has not been invalidated on this node.
//
// The caller must look for invalidations afterwards, not before. A heartbeat proves only
// that earlier invalidations had been applied by the time of this call.
func (v *Validity) Date() clock.Time { return v.date(v.generation.ConfirmedAt()) }

// DateWithTags is Date for an entry that has tags, and so depends on the whole mirror.
func (v *Validity) DateWithTags() clock.Time { return v.date(v.generation.SyncedAt()) }

func (v *Validity) date(syncedAt clock.Time) clock.Time {
	if v.fixed {
		return v.readAt
	}
	return max(min(v.epoch.confirmedAt.Load(), syncedAt), v.readAt)
}

// CommitDate returns a time such that a result with this date reflects every commit before
// it, whoever made the commit. feed has the watermarks of the result's cache.
func (v *Validity) CommitDate(date clock.Time, feed *Watermarks) clock.Time {
	if !v.loaded {
		return feed.At(date)
	}
	return max(feed.At(date), v.readAt.Add(-time.Duration(v.inputLagMs)*time.Millisecond))
}

// ReadAt returns the result's first date, before any heartbeat moved it. The result reflects
// every invalidation from before that time. Unlike with Date, this is true even if it has
// since been invalidated.
func (v *Validity) ReadAt() clock.Time { return v.readAt }

// Until returns when a result with this date may no longer be served.
func (v *Validity) Until(date clock.Time) clock.Time { return date.Add(v.maxAge) }

// Deadline returns when the validity would run out if nothing extended it.
func (v *Validity) Deadline() clock.Time { return v.Until(v.readAt) }

// Revoked reports whether the cache was cleared, or the subscription replaced,
// after the read began.
func (v *Validity) Revoked() bool { return v.epoch.ended.Load() || v.generation.Ended() }

// StopExtending stops heartbeats from extending the validity. It is for a value that
// Redis did not accept: nothing then shows that no write came during its load.
func (v *Validity) StopExtending() { v.fixed = true }

// HardLimit returns the time past which no heartbeat can extend the validity.
func (v *Validity) HardLimit() clock.Time {
	if v.fixed {
		return v.Deadline()
	}
	return clock.Never
}
