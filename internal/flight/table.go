package flight

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/l1"
	"github.com/tiercache/tiercache/internal/validity"
)

const (
	// maxWait bounds how long a flight waits for the one that it replaced. Without
	// the wait, each write to a hot key would add a concurrent load. Without the
	// bound, one stalled load would hold up all later reads.
	maxWait = 250 * time.Millisecond

	// MinBackOff is the pause after a first failure. Each further one doubles it.
	MinBackOff = 100 * time.Millisecond
	maxBackOff = 5 * time.Second
)

// Kind says how far a flight goes. A key can have one flight of each kind at once.
type Kind uint8

// The kinds.
const (
	Load    Kind = iota // reads L2, and then the origin
	Peek                // reads only L2
	Refresh             // a Load in the background, which has no callers
	// FreshLoad is a Load that only fresh reads share. Its loader's reads are always fresh.
	FreshLoad
	// NestedLoad is a Load that only loaders' reads share. It is never part of a batch window.
	NestedLoad
	// Write reads nothing. It is begun by Table.BeginWrite, and not by Join.
	Write
	kinds
)

// A Table holds the flights of one cache, by Redis key.
type Table[V any] struct {
	snapshot func(key string) validity.Snapshot
	seed     maphash.Seed
	stripes  [64]stripe[V]
}

type stripe[V any] struct {
	// mu guards flights, and each one's state and Snapshot. What runs under it takes
	// no lock but a flight's, and calls no user code.
	mu      sync.Mutex
	flights map[string][kinds]*Flight[V]
	_       [48]byte // fills the cache line
}

// NewTable returns a table that calls snapshot as each flight starts running.
func NewTable[V any](snapshot func(key string) validity.Snapshot) *Table[V] {
	return &Table[V]{snapshot: snapshot, seed: maphash.MakeSeed()}
}

func (t *Table[V]) lock(key string) *stripe[V] {
	s := &t.stripes[maphash.String(t.seed, key)%uint64(len(t.stripes))]
	s.mu.Lock()
	return s
}

// Role is a caller's part in a flight.
type Role uint8

// The roles.
const (
	Leader   Role = iota + 1 // it must run the flight, and end it
	Follower                 // it only waits for the result
	NoFlight                 // it has found its entry in L1 after all
)

// Join returns the flight for a key. Before it creates one it calls inL1, because
// another flight may have completed since the caller last looked in L1.
func (t *Table[V]) Join(key string, kind Kind, read entry.Read, inL1 func() bool) (*Flight[V], Role) {
	s := t.lock(key)
	defer s.mu.Unlock()
	current := s.flights[key]
	if write := current[Write]; write != nil && write.state == storing {
		return write, Follower // a new flight could put an older value over the write's
	}
	previous := current[kind]
	if previous != nil && previous.joinable(read) {
		return previous, Follower
	}
	if inL1() {
		return nil, NoFlight
	}

	f := &Flight[V]{Item: new(l1.Item[entry.Entry[V]]), key: key, kind: kind}
	if previous != nil {
		previous.Kill() // it leaves the table, so no invalidation could find it
		f.failures = previous.failures
	}
	if previous != nil && previous.state == running {
		f.state, f.predecessor = waiting, previous.Done()
	} else {
		f.state, f.Snapshot = running, t.snapshot(key)
	}
	current[kind] = f
	s.set(key, current)
	return f, Leader
}

// set needs mu.
func (s *stripe[V]) set(key string, flights [kinds]*Flight[V]) {
	if s.flights == nil {
		s.flights = map[string][kinds]*Flight[V]{}
	}
	s.flights[key] = flights
}

// AwaitPredecessor returns when a waiting flight may run: when its predecessor has been
// answered, or maxWait after since.
func (t *Table[V]) AwaitPredecessor(f *Flight[V], since clock.Time) {
	select {
	case <-f.predecessor:
	case <-time.After(since.Add(maxWait).Sub(clock.Now())):
	}
	s := t.lock(f.key)
	defer s.mu.Unlock()
	f.state, f.predecessor, f.Snapshot = running, nil, t.snapshot(f.key)
}

// Complete ends a flight. It first calls install, which may put the Item in L1.
func (t *Table[V]) Complete(f *Flight[V], result Result[V], install func()) {
	// Rule 5. The flight stays in the table until its entry can be found in L1.
	// Otherwise an invalidation in between would find neither.
	install()
	t.remove(f)
	f.Answer(result)
}

// BackOff ends a flight, and has it give its result to new callers for a pause. If
// its load failed, that pause is twice as long as after the last failure.
func (t *Table[V]) BackOff(f *Flight[V], result Result[V], loadFailed bool) {
	s := t.lock(f.key)
	pause := MinBackOff
	if loadFailed {
		pause = min(MinBackOff<<min(f.failures, 16), maxBackOff)
		f.failures++
	}
	f.state, f.backOffUntil = backingOff, clock.Now().Add(pause)
	s.mu.Unlock()

	f.Answer(result)
	// It stays a little longer, so that its successor can take over its count.
	time.AfterFunc(2*pause, func() { t.remove(f) })
}

func (t *Table[V]) remove(f *Flight[V]) {
	s := t.lock(f.key)
	defer s.mu.Unlock()
	current := s.flights[f.key]
	if current[f.kind] != f {
		return
	}
	if current[f.kind] = nil; current == [kinds]*Flight[V]{} {
		delete(s.flights, f.key)
	} else {
		s.flights[f.key] = current
	}
}

// Invalidate kills the key's flights, and calls removeFromL1 to remove its entry.
func (t *Table[V]) Invalidate(key string, removeFromL1 func()) {
	// Rule 3. In the other order, a flight could put its entry in L1 and leave the
	// table between the two steps.
	t.kill(key)
	removeFromL1()
	// A flight that started in between may have taken that entry as its fallback.
	t.kill(key)
}

// kill spares a flight that is waiting, which has read nothing yet.
func (t *Table[V]) kill(key string) {
	s := t.lock(key)
	defer s.mu.Unlock()
	for _, f := range s.flights[key] {
		if f != nil && !f.Waiting() {
			f.Kill()
		}
	}
}
