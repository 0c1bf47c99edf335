// Package fetch handles a miss: it takes keys that L1 could not answer to L2 and, if
// need be, to the origin, and puts the results in both tiers.
//
// A miss has two sides. The caller's side is in wait.go: it joins or starts a flight
// for each key, and waits. The flights that one caller starts form a batch, which
// runs on after that caller has gone. To follow a batch, start at batch.run.
package fetch

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/entry"
	"github.com/tiercache/tiercache/internal/flight"
	"github.com/tiercache/tiercache/internal/l1"
	"github.com/tiercache/tiercache/internal/l2"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/origin"
	"github.com/tiercache/tiercache/internal/side"
	"github.com/tiercache/tiercache/internal/task"
	"github.com/tiercache/tiercache/internal/tracing"
	"github.com/tiercache/tiercache/internal/validity"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/strategy"
)

// L2 is what a Fetcher needs of an [l2.Client].
type L2 interface {
	Get(ctx context.Context, reads []*l2.Read) error
	Acquire(ctx context.Context, requests []wire.LeaseRequest) []l2.Grant
	Fill(ctx context.Context, fills []l2.Fill) []error
	Release(ctx context.Context, leases []l2.Lease)
	ReleaseUnused(ctx context.Context, lease l2.Lease)
	Clock(key string) *link.ServerClock
}

// Queue is what a Fetcher needs to know of the writes that Redis has yet to take.
type Queue interface {
	entry.Queue
	// HoldsKey reports whether a delete of the key, or a Clear of its cache, is queued.
	HoldsKey(cache, redisKey string) bool
}

// Strict is what a Fetcher needs of a [strict.Cache].
type Strict interface {
	AwaitPrimaries(ctx context.Context, since clock.Time) bool
	Trusts(redisKey string, answeredAt clock.Time) bool
}

// Config describes a cache to its Fetcher.
type Config[K comparable, V any] struct {
	Cache string

	L1      *l1.Store[entry.Entry[V]]
	L2      L2
	WakeUps *l2.WakeUps
	FanOuts *FanOuts
	Origin  *origin.Origin
	// L1Only is set if L2 keeps nothing, so that a value which L1 refuses is cached nowhere.
	L1Only bool
	// HasWindow is set if one of the cache's loaders has a Window.
	HasWindow bool
	// Revalidates is set if a loader may renew the expired entry, in place of making a new value.
	// That entry then stays readable during the load, and a new one may have no lifetime at all.
	Revalidates bool

	Format  *entry.Format[K, V]
	Locator side.Locator
	Tracker *validity.Tracker
	Queue   Queue
	Strict  Strict // nil unless the cache is
	HotKeys *strategy.HotKeyTracker[K]
	Tracer  *tracing.Tracer
	// Tasks runs the batches. It is stopped when the cache closes.
	Tasks *task.Group
	// OnUncached is told why a value could not be stored.
	OnUncached func(cause error)
	// OnBypass is told why a key is loaded without L2, although its primary counts as up.
	OnBypass func(cause error)
	// ErrNotCached is what a read with no loader gets for a key that L2 lacks.
	ErrNotCached error

	// The rest are the fields of tier.Options with these names.
	NotFound                  error
	StaleIfError, SoftTimeout time.Duration
	RefreshAhead              float64
}

// A Fetcher handles the misses of one cache. It is safe for concurrent use.
type Fetcher[K comparable, V any] struct {
	Config[K, V]
	flights   *flight.Table[V]
	streak    missStreak
	window    window[K, V]
	refreshes refreshPool

	originReads [causes]atomic.Uint64
}

// New returns a Fetcher with no flights.
func New[K comparable, V any](config Config[K, V]) *Fetcher[K, V] {
	return &Fetcher[K, V]{Config: config, flights: flight.NewTable[V](config.Tracker.Snapshot), refreshes: newRefreshPool()}
}

// A Key is a key in its three forms.
type Key[K comparable] struct {
	Value K      // as the loader takes it
	Name  string // as L1 has it
	Redis string // as L2 has it: the cache's prefix, and then Name
}

// Invalidate removes a key's entry from L1, and kills its flights so that they put
// none there.
func (f *Fetcher[K, V]) Invalidate(redisKey, name string) {
	f.flights.Invalidate(redisKey, func() { f.L1.Delete(name) })
}
