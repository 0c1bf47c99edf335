// Package l1 is the bounded, in-process tier of a cache.
//
// Only the Store decides what a read can find; its engine just picks which item to
// evict. The bound on staleness depends on four invariants, which hold under any
// engine:
//
//   - When Put returns, its item can be found or is dead.
//   - An item is dead before it stops being findable, whatever the cause.
//   - When Delete returns, every item put earlier under that key is dead.
//   - What can be found is within MaxEntries and MaxBytes.
package l1

import (
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/l1/policy"
	"github.com/tiercache/tiercache/internal/task"
	"github.com/tiercache/tiercache/tier/local"
)

// A Store maps keys to items. It is safe for concurrent use.
type Store[T any] struct {
	bounds bounds   // zero if disabled
	prompt bool     // whether Get tries to report a hit to the engine before it returns
	items  index[T] // what a read can find
	hits   hitLog[T]

	// reporter is held by a Get that is reporting its hit directly. Other Gets use
	// the hit log meanwhile, so at most one of them ever waits for mu.
	reporter sync.Mutex

	deleted   inbox[*Item[T]] // deleted items whose slots have yet to be freed
	evictions atomic.Uint64

	// mu guards the fields below, additions to items and the draining of hits.
	// An engine may block under it, so Peek and Delete never take it.
	mu             sync.Mutex
	slots          []slot[T] // every item in items has one
	free           []int32   // the empty slots
	cursor         int       // the slot that victim last picked when the engine named no valid one
	values, absent class
	closed         bool

	sweeper *task.Group
	changed task.Signal // wakes the sweeper
}

// Meta is what a Store needs to know of an item.
type Meta struct {
	Expires clock.Time // the item is removed some time after this, which may be clock.Never
	Bytes   int        // what the item counts towards MaxBytes
	Absent  bool       // the item only records that the origin has no such key
}

// New returns an empty store, which the caller must Close.
func New[T any](opts local.Options) (*Store[T], error) {
	b, err := boundsOf(opts)
	if err != nil {
		return nil, err
	}
	s := &Store[T]{bounds: b, prompt: opts.Policy != nil, closed: opts.Disabled, sweeper: task.NewGroup(), changed: task.NewSignal()}
	s.items.init()
	switch {
	case opts.Disabled:
		return s, nil
	case opts.Policy == nil:
		s.values.engine = policy.NewWindowed(func() int { return b.capacity(s.values.held, s.absent.held) })
	case opts.MaxBytes > 0:
		s.values.engine = opts.Policy(opts.MaxEntries)
	default:
		s.values.engine = opts.Policy(b.entries)
	}
	if s.values.engine == nil {
		return nil, errors.New("L1.Policy returned a nil Engine")
	}
	s.absent.engine = local.LRU()(b.entries)
	s.sweeper.Go(s.sweepUntilClosed)
	return s, nil
}

// Get returns the key's item, or nil, and counts the hit for the engine. The
// item may be dead or expired. key does not escape, and under the default engine
// Get takes no lock.
func (s *Store[T]) Get(key string) *Item[T] {
	it := s.items.get(key)
	if it != nil {
		s.CountHit(it)
	}
	return it
}

// CountHit counts a hit on an item that Peek has returned.
func (s *Store[T]) CountHit(it *Item[T]) {
	if s.prompt && s.reporter.TryLock() {
		s.reportNow(it)
	} else {
		s.hits.record(it)
	}
}

// reportNow reports a hit directly, and releases reporter. Unlike the hit log,
// this keeps hits in their exact order.
func (s *Store[T]) reportNow(it *Item[T]) {
	defer s.reporter.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hits.drain(s.reportHits)
	s.reportHits(it, 1)
}

// Peek is Get without counting the hit.
func (s *Store[T]) Peek(key string) *Item[T] { return s.items.get(key) }

// Put stores an item under key, and kills the items that it replaces or evicts.
//
// Putting a dead item changes nothing. An item that cannot be kept, because it
// is too large or the store is closed or disabled, is killed, since no Delete
// could reach it.
func (s *Store[T]) Put(key string, it *Item[T], m Meta) {
	if s.bounds.entries == 0 || len(key) > maxNameBytes {
		it.Kill()
		return
	}
	it.key.set(key)

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		it.Kill()
	}
	if it.Dead() {
		return
	}
	s.changed.Notify()
	s.hits.drain(s.reportHits)
	old := s.Peek(key)
	s.reclaim() // after Peek: see Delete

	fits := s.Fits(m.Bytes)
	sl := slot[T]{it, m.Expires, int32(m.Bytes), m.Absent}
	if old != nil && s.holds(old) {
		old.Kill()
		if !fits || s.slots[old.slot].absent != m.Absent {
			s.vacate(old.slot)
		} else if s.replace(old, sl) {
			return
		}
	}
	if !fits {
		it.Kill()
		return
	}
	s.add(key, sl)
}

// Fits reports whether an item of this size is small enough to be kept.
func (s *Store[T]) Fits(bytes int) bool { return int64(bytes) <= min(s.bounds.bytes, math.MaxInt32) }

// Delete kills and removes the key's item, if it has one.
func (s *Store[T]) Delete(key string) {
	if it := s.Peek(key); it != nil {
		s.Remove(it)
	}
}

// Remove is Delete for an item that Get or Peek has returned. It spares any item that has
// replaced that one.
func (s *Store[T]) Remove(it *Item[T]) {
	// Freeing the slot needs mu, so that is left to reclaim. The item is queued
	// before it is unlinked: a Put that no longer finds the key then frees the old
	// slot before it adds a new one, and the engine never has a key twice.
	s.deleted.add(it)
	s.unlink(it)
	s.changed.Notify()
}

// Len returns the number of items that can be found.
func (s *Store[T]) Len() int { return int(s.items.len.Load()) }

// Bytes returns the sum of Meta.Bytes over the items that can be found.
func (s *Store[T]) Bytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reclaim()
	return s.values.held.bytes + s.absent.held.bytes
}

// Evictions returns how many items were removed to make room for others.
func (s *Store[T]) Evictions() uint64 { return s.evictions.Load() }

// Close kills every item and waits for the store's goroutines. The store stays
// empty afterwards.
func (s *Store[T]) Close() {
	defer s.sweeper.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	s.closed = true
	for _, sl := range s.slots {
		if sl.item != nil {
			sl.item.Kill()
		}
	}
	s.items.clear()
	s.values.engine.Close()
	s.absent.engine.Close()
	s.slots, s.free, s.values, s.absent = nil, nil, class{}, class{}
}

// unlink kills an item, and only then hides it from reads.
func (s *Store[T]) unlink(it *Item[T]) {
	it.Kill()
	s.items.remove(it)
}
