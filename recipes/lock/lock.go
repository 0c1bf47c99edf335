// Package lock provides mutual exclusion between processes, through Redis.
//
// Waiters are served in the order in which they came.
//
// A lock is a lease that is renewed while it is held, so it becomes free if its
// holder dies. There can be two holders at once if one is paused for longer than
// the lease, or if Redis loses the lock, as in a failover. Where that would do
// damage, pass [Lock.Token] with every write, and have the store refuse a token
// lower than one that it has seen.
//
// While Redis is unreachable, calls return an error. docs/recipes.md says what
// eviction and failover can lose.
package lock

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/recipes/internal/recipe"
)

// Errors to test for with [errors.Is].
var (
	// ErrHeld means that TryLock found the lock taken, or others waiting for it.
	ErrHeld = errors.New("held by another")

	// ErrLost means that a lease could not be kept, so another holder may have had
	// the lock meanwhile. Lock and TryLock also return it if Redis's grant arrived
	// too late to use, as after a pause of the process. In that case, try again.
	ErrLost = errors.New("the lease was lost")
)

var errClosed = errors.New("closed")

// maxEntryTTL bounds how long a dead process keeps its place in a lock's queue, however
// long the lease.
const maxEntryTTL = 3 * time.Second

// Options configures [Locks]. The zero value is ready to use.
type Options struct {
	// Lease is how long a lock stays held after its holder dies. A live holder
	// renews it every quarter of that time. Zero means 10 s.
	//
	// A waiter that dies keeps its place in the queue for Lease or 3 s, whichever is less.
	Lease time.Duration

	// Prefix starts every Redis key and channel. Zero means "tc".
	Prefix string

	// RedisTimeout bounds each call to Redis, whatever the client's own
	// settings. Zero means 2 s.
	RedisTimeout time.Duration
}

// Locks holds a lock for each key. The locks are not reentrant. Locks is safe for
// concurrent use, and all its waiters share one connection.
type Locks struct {
	client   *recipe.Client
	id       string // names this process in the queues in Redis: 16 hex digits
	lease    time.Duration
	entryTTL time.Duration // how long its entry in a queue lasts unless it is refreshed

	life    context.Context // ends with Close
	end     context.CancelCauseFunc
	workers sync.WaitGroup

	// mu guards the fields below and the queues' waiters, and keeps a worker from starting
	// once Close has begun. Redis is never called under it.
	mu        sync.Mutex
	queues    map[string]*queue // by Redis key
	listening bool
}

// Open returns the locks that all processes share under name. It fails on bad
// options or an unsuitable client, but not if Redis is unreachable. ctx bounds
// only this call.
func Open(ctx context.Context, conn driver.Conn, name string, opts Options) (*Locks, error) {
	lease := cmp.Or(opts.Lease, 10*time.Second)
	client, err := recipe.Open(ctx,
		recipe.Config{Conn: conn, Recipe: "lock", Name: name, Prefix: opts.Prefix, Timeout: opts.RedisTimeout},
		recipe.CheckDuration("Options.Lease", lease, 100*time.Millisecond, 24*time.Hour),
	)
	if err != nil {
		return nil, err
	}
	l := &Locks{
		client:   client,
		id:       fmt.Sprintf("%016x", rand.Uint64()),
		lease:    lease,
		entryTTL: min(lease, maxEntryTTL),
		queues:   map[string]*queue{},
	}
	l.life, l.end = context.WithCancelCause(context.Background())
	return l, nil
}

// TryLock takes the lock if it is free and nobody is waiting for it, and otherwise
// returns [ErrHeld]. As in [Locks.Lock], the lock stays held after ctx ends. Once its
// command is sent, TryLock waits for the reply even if ctx ends.
func (l *Locks) TryLock(ctx context.Context, key string) (*Lock, error) {
	if err := cmp.Or(context.Cause(l.life), context.Cause(ctx)); err != nil {
		return nil, l.client.KeyError(key, err)
	}
	if l.hasWaiters(key) { // Redis may not have heard of them yet.
		return nil, l.client.KeyError(key, ErrHeld)
	}
	c, err := l.try(key)
	if err != nil {
		return nil, l.client.KeyError(key, err)
	}
	lock, err := l.hold(ctx, key, c)
	return lock, l.client.KeyError(key, err)
}

// Lock waits for the lock until ctx ends or Redis fails. Waiters are served in the
// order in which Redis heard of them, whichever process they are in.
//
// ctx limits only the wait. Once acquired, the lock is held until [Lock.Unlock].
// When ctx ends, Lock may first give up its place in Redis, which takes at most
// RedisTimeout.
func (l *Locks) Lock(ctx context.Context, key string) (*Lock, error) {
	lock, err := l.wait(ctx, key)
	return lock, l.client.KeyError(key, err)
}

// Close makes waiting calls fail, cancels the holders' contexts, and stops
// renewing leases. It does not free the locks, because their holders may still be
// working. Unlock still frees a lock afterwards; otherwise its lease expires.
func (l *Locks) Close() {
	l.mu.Lock()
	l.end(errClosed)
	l.mu.Unlock()
	l.workers.Wait()
}

// start runs a worker that Close waits for. After Close it runs nothing and returns false.
func (l *Locks) start(worker func()) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.life.Err() != nil {
		return false
	}
	l.workers.Go(worker)
	return true
}
