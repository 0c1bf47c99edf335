package entry

import (
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/strategy"
)

// Times are an entry's times, on this node's clock. It is fresh from StoredAt until
// FreshUntil, and may then be served stale until ExpiresAt. StoredAt is when its load
// ended, so the origin was read a little earlier. In httpcache it is when the load began.
type Times struct {
	StoredAt, FreshUntil, ExpiresAt clock.Time
}

// Until returns the times of something that is fresh until then, and never stale.
// It has no StoredAt.
func Until(t clock.Time) Times { return Times{FreshUntil: t, ExpiresAt: t} }

// HasStaleWindow reports whether the entry outlasts its freshness.
func (t *Times) HasStaleWindow() bool { return t.FreshUntil < t.ExpiresAt }

// LastShare returns when the given last share of the fresh time begins.
func (t *Times) LastShare(share float64) clock.Time {
	if t.FreshUntil == clock.Never {
		return clock.Never
	}
	return t.FreshUntil - clock.Time(share*float64(t.FreshUntil-t.StoredAt))
}

// RedisTTL returns how long Redis is to keep the entry, where 0 is for ever.
func (t *Times) RedisTTL() time.Duration {
	if t.ExpiresAt == clock.Never {
		return 0
	}
	return t.ExpiresAt.Sub(t.StoredAt)
}

// A Lifetime is how long an entry is fresh, and how long it may be stale after that.
type Lifetime struct {
	Fresh, Stale time.Duration
}

// From returns the times of an entry that is stored at now.
func (l Lifetime) From(now clock.Time) Times {
	freshUntil := now.Add(l.Fresh)
	t := Times{StoredAt: now, FreshUntil: freshUntil, ExpiresAt: freshUntil.Add(l.Stale)}
	if l.Fresh == 0 && l.Stale > 0 {
		t.FreshUntil = now.Add(-time.Millisecond) // so that converting between clocks cannot make it fresh for a moment
	}
	return t
}

// Expiry holds the options of a cache that decide its entries' lifetimes.
type Expiry[K comparable, V any] struct {
	TTL, HotTTL, NotFoundTTL time.Duration
	TTLFor                   func(K, V) time.Duration // nil if every value has the same
	Jitter                   strategy.Jitter
	KeepStaleFor             time.Duration
	// StaleFor gives each value its own stale window, up to KeepStaleFor. A value that has one
	// is stored even if it is never fresh. It is nil if every value has KeepStaleFor.
	StaleFor func(V) time.Duration
}

// ForValue returns a value's lifetime, given a random number from 0 to 1.
func (e *Expiry[K, V]) ForValue(key K, value V, hot bool, random float64) Lifetime {
	ttl := e.TTL
	if hot {
		ttl = e.HotTTL
	}
	if e.TTLFor != nil {
		ttl = min(ttl, e.TTLFor(key, value))
	}
	lifetime := Lifetime{Fresh: e.Jitter.Shorten(max(ttl, 0), random), Stale: e.KeepStaleFor}
	if e.StaleFor != nil {
		lifetime.Stale = min(e.StaleFor(value), e.KeepStaleFor)
	}
	return lifetime
}

// Stores reports whether a value with this lifetime is to be stored.
func (e *Expiry[K, V]) Stores(l Lifetime) bool {
	return l.Fresh > 0 || e.StaleFor != nil && l.Stale > 0
}

// Longest returns the longest lifetime that a value, or else a missing row, can be given.
// It leaves out TTLFor, whose result may depend on when it is called.
func (e *Expiry[K, V]) Longest(found bool) Lifetime {
	if !found {
		return e.ForNotFound(0)
	}
	return Lifetime{Fresh: max(e.TTL, e.HotTTL), Stale: e.KeepStaleFor}
}

// ForNotFound is ForValue for a missing row, which is never served stale.
func (e *Expiry[K, V]) ForNotFound(random float64) Lifetime {
	return Lifetime{Fresh: e.Jitter.Shorten(max(e.NotFoundTTL, 0), random)}
}
