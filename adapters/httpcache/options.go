package httpcache

import (
	"cmp"
	"fmt"
	"time"

	"github.com/tiercache/tiercache/tier/local"
)

// maxBodyBytes is the upper limit of Options.MaxBodyBytes. It leaves room for
// the header within the largest value that tier stores.
const maxBodyBytes = 7 << 20

// Options configures a [Cache]. The zero value is ready to use.
type Options struct {
	// MaxTTL caps the lifetime that a response asks for, and also its
	// stale-while-revalidate and stale-if-error. Zero means 1 h.
	MaxTTL time.Duration

	// KeepStale is how long an expired response is kept for revalidation, if it has an
	// ETag or a Last-Modified. Zero means 10 min, and a negative value not at all. A
	// response is also kept for its stale-while-revalidate and stale-if-error.
	KeepStale time.Duration

	// HeuristicTTL stores a response that states no lifetime, for a tenth of the time since
	// its Last-Modified and at most this long. Zero means that it is not stored.
	HeuristicTTL time.Duration

	// StoreServerErrors stores a 5xx response that states a lifetime. It is off by default,
	// because a handler often sets Cache-Control before it knows that it will fail.
	StoreServerErrors bool

	// ForegroundRevalidation has stale-while-revalidate run the handler within a request,
	// which waits for it, while other requests get the stale response. Set it if the wrapped
	// handler must not run after its request has ended, as when it closes over a context
	// that a framework such as Gin or Echo reuses.
	ForegroundRevalidation bool

	// NoLegacyNodes says that no program built with the first release of tiercache uses this
	// cache. That release purges only one spelling of a URL. To honour its purges, a node
	// that starts or reconnects otherwise reloads each URL that is not in normal form.
	NoLegacyNodes bool

	// MaxBodyBytes is the largest body that is stored, and also the most that is
	// buffered for one request. It may be up to 7 MiB. Zero means 1 MiB.
	MaxBodyBytes int

	// MaxWait is how long a request waits for another request's handler before it
	// runs its own. A response that takes longer is not stored. Zero means 10 s.
	MaxWait time.Duration

	// MaxStaleness is how long after an invalidation another node may still serve
	// the old response, as in [tier.Options]. Zero means 5 s.
	MaxStaleness time.Duration

	// Feed names the change feed whose tag rules invalidate the responses, as in
	// [tier.Options]. Zero means none.
	Feed string

	// L1 sizes the in-process tier. Unlike in [tier.Options], a MaxBytes of zero
	// means 64 MiB.
	L1 local.Options
}

func (o Options) resolve() (Options, error) {
	o.MaxTTL = cmp.Or(o.MaxTTL, time.Hour)
	o.KeepStale = max(cmp.Or(o.KeepStale, 10*time.Minute), 0)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, 1<<20)
	o.MaxWait = cmp.Or(o.MaxWait, 10*time.Second)
	o.L1.MaxBytes = cmp.Or(o.L1.MaxBytes, 64<<20)

	tooShort := func(name string, d time.Duration) error {
		return fmt.Errorf("httpcache: Options.%s is %v; give at least 1ms, with a unit", name, d)
	}
	switch {
	case o.MaxBodyBytes < 0 || o.MaxBodyBytes > maxBodyBytes:
		return o, fmt.Errorf("httpcache: Options.MaxBodyBytes is %d; give 0 to %d", o.MaxBodyBytes, maxBodyBytes)
	case o.MaxTTL < time.Millisecond:
		return o, tooShort("MaxTTL", o.MaxTTL)
	case o.MaxWait < time.Millisecond:
		return o, tooShort("MaxWait", o.MaxWait)
	case o.KeepStale != 0 && o.KeepStale < time.Millisecond:
		return o, tooShort("KeepStale", o.KeepStale)
	case o.HeuristicTTL != 0 && o.HeuristicTTL < time.Millisecond:
		return o, tooShort("HeuristicTTL", o.HeuristicTTL)
	}
	return o, nil
}
