package validity

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/taglog"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/strategy"
)

// jitter shortens each entry's MaxStaleness, so that the entries of a node that is
// cut off do not all run out together.
const jitter strategy.Jitter = 0.1

// Primaries is what a Tracker needs of a [Monitor].
type Primaries interface {
	// StateOf describes the primary that holds a Redis key.
	StateOf(key string) PrimaryState
	// Epochs returns the current epoch of every primary.
	Epochs() []*Epoch
	// Connected reports whether every primary confirmed its last heartbeat.
	Connected() bool
	// ConfirmedAt returns the oldest of the primaries' last confirmed heartbeats.
	ConfirmedAt() clock.Time
	// Hurry has a heartbeat sent that begins after since, to the primary of each Redis
	// key or, if there are no keys, to every primary.
	Hurry(since clock.Time, keys ...string)
	// Await is Hurry, and reports whether all those heartbeats were confirmed in time.
	Await(ctx context.Context, since clock.Time, keys ...string) bool
}

// PrimaryState is how things stand between this node and one key's primary.
type PrimaryState struct {
	// Epoch is the one that covers the key.
	Epoch *Epoch
	// Reachable is false while the breaker stops calls to the primary.
	Reachable bool
	// ConfirmedAt is when its last confirmed heartbeat was sent, in any epoch.
	ConfirmedAt clock.Time
	// LostAt is when it last lost a subscription, which is the first sign of a restart.
	LostAt clock.Time
}

// TagSync is what a Tracker needs of a [taglog.Syncer].
type TagSync interface {
	UpToDate() bool
	SyncedAt() clock.Time
	Await(ctx context.Context, since clock.Time, done func() bool) bool
}

// A Tracker says how up to date this node is about one cache.
type Tracker struct {
	Primaries    Primaries
	TagSync      TagSync
	Scope        *taglog.Scope
	MaxStaleness time.Duration
	// Tagged is set if the cache's entries may have tags.
	Tagged bool
	// KeyOrder returns an error while the names of the cache's keys may stand for other
	// keys in Redis. It may be nil.
	KeyOrder func() error
	// Feed is nil unless the cache relies on a change feed.
	Feed *Watermarks
}

func (t *Tracker) keyOrderInDoubt() bool { return t.KeyOrder != nil && t.KeyOrder() != nil }

// A Snapshot is what a node knew as one read of L2 or the origin began.
type Snapshot struct {
	// Validity is that of an entry without tags which the read finds in L2.
	Validity Validity
	// UseL2 is false if the primary is down, or if the mirror is too old to tell
	// whether the cache has been cleared.
	UseL2 bool
	// KeyOrderInDoubt is set if Tracker.KeyOrder returned an error. UseL2 is then false too.
	KeyOrderInDoubt bool
	// FeedBehind is set if the feed's watermark is too old for an entry in L2 to be served.
	// UseL2 is then false too.
	FeedBehind bool
	// Changes is the mirror's count of changes to tags.
	Changes uint64
	// MirrorBehind is set if the mirror is too old to tell whether a tag has been
	// invalidated. The read may then take only entries without tags from L2.
	MirrorBehind bool

	syncedAt    clock.Time // the mirror's
	heartbeatAt clock.Time // the primary's ConfirmedAt
}

// Snapshot is for a read of a Redis key that is about to start. It takes no lock.
func (t *Tracker) Snapshot(key string) Snapshot {
	primary := t.Primaries.StateOf(key)
	v := Validity{epoch: primary.Epoch, maxAge: jitter.Shorten(t.MaxStaleness, rand.Float64())}

	// This loop runs until the generation is still current after the time of its sync
	// has been read. It then reflects every Clear that the sync brought.
	var confirmedAt, syncedAt clock.Time
	for v.generation != t.Scope.Generation() {
		v.generation = t.Scope.Generation()
		confirmedAt, syncedAt = v.generation.ConfirmedAt(), v.generation.SyncedAt()
	}
	changes := t.Scope.Changes()

	// An entry in L2 is judged by the mirror, so it is only as recent as that.
	now := clock.Now()
	v.readAt = confirmedAt
	inTouch, inDoubt := primary.Reachable && now < v.Deadline(), t.keyOrderInDoubt()
	feedBehind := inTouch && now >= v.Until(t.boundFrom(confirmedAt))
	useL2 := inTouch && !inDoubt && !feedBehind
	if !useL2 {
		// The result can only come from the origin, and other reads may share it for MaxStaleness.
		v.readAt, v.loaded = now, true
	}
	return Snapshot{
		Validity: v, UseL2: useL2, KeyOrderInDoubt: inDoubt, FeedBehind: feedBehind,
		Changes: changes, MirrorBehind: now >= v.Until(t.boundFrom(syncedAt)), syncedAt: syncedAt, heartbeatAt: primary.ConfirmedAt,
	}
}

// MayHaveRestarted reports whether the primary of a Redis key has lost its subscription since
// the last heartbeat before a snapshot. The client may then have reached a new server already.
func (t *Tracker) MayHaveRestarted(key string, s *Snapshot) bool {
	return t.Primaries.StateOf(key).LostAt > s.heartbeatAt
}

// boundFrom returns the time from which MaxStaleness runs for an entry that has this date, and
// was not loaded by this node.
func (t *Tracker) boundFrom(date clock.Time) clock.Time {
	if t.Feed == nil {
		return date
	}
	return t.Feed.At(date)
}

// MirrorBehind reports whether the mirror may lack a tag that a read must now honour.
func (t *Tracker) MirrorBehind() bool {
	return clock.Now() >= t.Scope.Generation().SyncedAt().Add(t.MaxStaleness)
}

// CutOff reports whether heartbeats, or the feed's watermarks, have stopped for so long that
// the entries of a Redis key's primary have begun to run out.
func (t *Tracker) CutOff(key string) bool {
	confirmedAt := min(t.Primaries.StateOf(key).ConfirmedAt, t.TagSync.SyncedAt())
	return clock.Now() >= t.boundFrom(confirmedAt).Add(jitter.Shorten(t.MaxStaleness, 1))
}

// ListeningSince returns a time after which every invalidation of a Redis key has reached this node,
// apart from those of the last MaxStaleness.
func (t *Tracker) ListeningSince(key string) clock.Time {
	if t.CutOff(key) {
		return clock.Now().Add(-t.MaxStaleness)
	}
	return t.Primaries.StateOf(key).Epoch.began.Load()
}

// WithTags returns the validity of an entry with tags which the read finds in L2.
func (s *Snapshot) WithTags() Validity {
	v := s.Validity
	v.readAt = s.syncedAt
	return v
}

// Loaded returns the validity of a value whose load from the origin began then.
func (s *Snapshot) Loaded(began clock.Time) Validity {
	v := s.Validity
	v.readAt, v.loaded = began, true
	return v
}

// LoadedFrom is Loaded for a value that may lack any commit after commitDate. That is the same
// as began, unless the loader read other caches.
func (s *Snapshot) LoadedFrom(began, commitDate clock.Time) Validity {
	v := s.Loaded(began)
	if commitDate < began {
		v.inputLagMs = uint32(min(began.Sub(commitDate).Milliseconds()+1, math.MaxUint32)) // rounded up
	}
	return v
}

// LowestStamp returns the stamp of the cache's last Clear. An entry is invalid if
// its stamp is lower, or of another tag set.
func (s *Snapshot) LowestStamp() wire.Stamp { return s.Validity.generation.Start() }

// Tags returns the Tags of an entry that the read has found or loaded.
func (s *Snapshot) Tags(stamp wire.Stamp, names []string) *taglog.Tags {
	return s.Validity.generation.Tags(names, stamp.Number, s.Changes)
}

// EveryTag is Tags for something that any tag invalidates.
func (s *Snapshot) EveryTag(stamp wire.Stamp) *taglog.Tags {
	return s.Validity.generation.EveryTag(stamp.Number, s.Changes)
}
