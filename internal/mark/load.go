package mark

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
)

// ErrBackdated says why the value of a Load that is Backdated is not stored in Redis.
var ErrBackdated = errors.New("it was made from other caches' entries, which Redis could not confirm")

// A Need is how fresh the reads of a Load must be.
type Need uint8

// The needs, from the weakest to the strongest.
const (
	// AsUsual leaves the reads as ordinary ones. It is for a value that will not go into
	// Redis anyway.
	AsUsual Need = iota + 1
	// FreshIfPossible makes the reads fresh while Redis answers. When it does not, they are
	// ordinary reads, so that an outage does not send them all to the origin.
	FreshIfPossible
	// AlwaysFresh makes the reads fresh even if that sends them to the origin. It is for a
	// value that a fresh read, or any read of a strict cache, is waiting for.
	AlwaysFresh
)

// A Load is a call to a function that makes a value for a cache: a loader, Update's
// callback, or a handler behind httpcache.
//
// The function may read other caches. If it were given an L1 entry whose invalidation is
// still on its way, it would put the old data back in Redis for a whole TTL. So its reads
// are fresh as of when it began. If a read could not be made fresh, the function's value
// counts as being as old as that read's answer. It is then backdated, and kept out of Redis.
type Load struct {
	Began clock.Time
	Need  Need
	// Writes is set for Update's callback, whose context may hold an open transaction.
	Writes bool
	// FeedStaleness is the MaxStaleness of the value's cache, if that relies on a change feed.
	FeedStaleness time.Duration
	// GaveUpOn has, as its keys, each node on which a read has waited for Redis in vain.
	// Later reads on those do not wait.
	GaveUpOn sync.Map

	date, commitDate clock.Atomic
	ended            atomic.Bool
	marks            Marks
}

// BeginLoad must be called after the value's lease and stamp have been taken. The load's
// fresh reads then reflect any earlier invalidation, and the lease or the stamp catches any
// later one. The caller must End the load.
func BeginLoad(need Need) *Load {
	inUse.Add(1)
	l := &Load{Began: clock.Now(), Need: need}
	l.date.Store(l.Began)
	l.commitDate.Store(l.Began)
	l.marks.Load = l
	return l
}

// Only returns a context that has this mark and no other. It is for a loader, which works
// for all who want the key, and not just for the caller whose context it inherits.
func (l *Load) Only(ctx context.Context) context.Context {
	return context.WithValue(ctx, key{}, &l.marks)
}

// AddTo returns a context that has this mark, as well as any Fresh or Transaction of ctx.
func (l *Load) AddTo(ctx context.Context) context.Context {
	marks := Of(ctx)
	marks.Load = l
	return context.WithValue(ctx, key{}, &marks)
}

// Used notes that the function has read an answer which is known to reflect invalidations
// only up to date.
func (l *Load) Used(date clock.Time) { lower(&l.date, date) }

// UsedCommits notes that the function has read, from a cache with a change feed, an answer
// which is known to reflect commits only up to date.
func (l *Load) UsedCommits(date clock.Time) { lower(&l.commitDate, date) }

func lower(t *clock.Atomic, to clock.Time) {
	for {
		if old := t.Load(); to >= old || t.CompareAndSwap(old, to) {
			return
		}
	}
}

// Date returns the earliest of Began and the dates that were passed to Used.
func (l *Load) Date() clock.Time { return l.date.Load() }

// CommitDate returns the earliest of Began and the dates that were passed to UsedCommits.
func (l *Load) CommitDate() clock.Time { return l.commitDate.Load() }

// Backdated reports whether the function has read an answer that may miss an invalidation
// from before the load began.
func (l *Load) Backdated() bool { return l.Date() < l.Began }

// End removes this mark from the load's contexts, which the function may have kept.
func (l *Load) End() {
	l.ended.Store(true)
	inUse.Add(-1)
}
