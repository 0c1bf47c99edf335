// Package hook gives httpcache what it needs of a tier.Cache beyond the public API: entries that
// are kept past their lifetime, and reads that leave it to the caller to judge and count them.
//
// Options has no field for this, since every exported name is kept for ever. Instead tier.New
// looks for an [Owner] in Options.Codec.
package hook

import (
	"context"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/fetch"
)

// An Owner is the package that has opened a cache, and reads it through a [Cache].
type Owner[K comparable, V any] interface {
	// Attach is called once, before tier.New returns.
	Attach(Cache[K, V])
	// KeepStale returns how long a value is to be kept past its lifetime, which may be zero.
	KeepStale(V) time.Duration
	// MaxKeepStale returns the most that KeepStale does.
	MaxKeepStale() time.Duration
	// Invalidated is told the name of each key that is invalidated. It must not block.
	Invalidated(name string)
}

// A Loader makes a key's value.
type Loader[K comparable, V any] = func(context.Context, K) (V, error)

// A Cache is its owner's view of a tier.Cache. An entry's StoredAt is when its load began.
type Cache[K comparable, V any] interface {
	// Peek returns the entry in L1 or L2, even if it is past its lifetime. It keeps the promise,
	// and obeys the context's marks, the blocklist and the mode, as tier's Peek does.
	Peek(ctx context.Context, key K) (a fetch.Answer[V], ok bool)
	// Load returns an entry that is within its lifetime, or was loaded while the caller waited.
	// While it loads, others can still Peek at the expired entry.
	Load(ctx context.Context, key K, load Loader[K, V]) (fetch.Answer[V], error)

	// ClaimRefresh reports whether this reader of an expired entry is to replace it. That is true
	// for one reader at a time.
	ClaimRefresh(key K, a fetch.Answer[V]) bool
	// Refresh loads a key in the background, unless some node is already doing so.
	Refresh(ctx context.Context, key K, load Loader[K, V])

	// CountHit and CountMiss count a read. Load counts one itself only in shadow mode.
	CountHit(a fetch.Answer[V])
	CountMiss(ctx context.Context, key K)

	// ListeningSince returns a time after which the owner has been told of every invalidation of
	// the key, apart from those of the last MaxStaleness, which may be on their way.
	ListeningSince(key K) clock.Time
	// Warn logs a warning about the cache, at most once a minute.
	Warn(message string, attributes ...any)
}
