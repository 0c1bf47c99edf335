package httpcache

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/tiercache/tiercache/codec"
	"github.com/tiercache/tiercache/coherence"
	"github.com/tiercache/tiercache/internal/hook"
	"github.com/tiercache/tiercache/strategy"
	"github.com/tiercache/tiercache/tier"
)

// maxFlights bounds how many handlers run at once to fill the cache. Further
// misses do not queue: they run their handler, and store nothing.
const maxFlights = 1024

// Cache holds HTTP responses. It is safe for concurrent use. It is closed when its
// node is, and from then on neither stores nor invalidates responses.
type Cache struct {
	opts      *Options
	responses *tier.Cache[string, response]
	entries   hook.Cache[string, response] // the same cache, for reading
	bypass    *bypassList
	spellings *spellingLog // nil with Options.NoLegacyNodes
}

// New opens a cache on a node. The name follows the same rules as that of a [tier.Cache].
func New(node *tier.Node, name string, opts Options) (*Cache, error) {
	opts, err := opts.resolve()
	if err != nil {
		return nil, err
	}
	c := &Cache{opts: &opts, bypass: newBypassList()}
	if !opts.NoLegacyNodes {
		c.spellings = newSpellingLog()
	}
	c.responses, err = tier.New(node, name, tier.Options[string, response]{
		Codec:        owner{responseCodec: responseCodec{codec.Msgpack[response]()}, cache: c},
		TTL:          opts.MaxTTL,
		TTLFor:       func(_ string, res response) time.Duration { return res.ttl },
		Tags:         func(_ string, res response) []string { return res.Tags },
		LoadTimeout:  opts.MaxWait,
		MaxStaleness: opts.MaxStaleness,
		Feed:         opts.Feed,
		L1:           opts.L1,
		Audit:        coherence.Audit[response]{Equal: agree}, // for shadow mode
		// The cache has its own limiter. With the node's, handlers could hold every
		// permit while their own reads of other caches wait for one.
		Limiter: strategy.NewLimiter(maxFlights, 0),
	})
	if err != nil {
		return nil, fmt.Errorf("httpcache: %w", err)
	}
	return c, nil
}

// An owner is the cache's codec, and its [hook.Owner].
type owner struct {
	responseCodec
	cache *Cache
}

func (o owner) Attach(entries hook.Cache[string, response]) { o.cache.entries = entries }
func (owner) KeepStale(res response) time.Duration          { return res.keepStale }
func (o owner) MaxKeepStale() time.Duration                 { return max(o.cache.opts.KeepStale, o.cache.opts.MaxTTL) }

func (o owner) Invalidated(key string) {
	if o.cache.spellings != nil {
		o.cache.spellings.noteDelete(key)
	}
}

// Wrap puts the cache in front of a handler. A hit does not reach next, so
// middleware that must see every request, such as authentication, must wrap the
// result. Route unsafe requests, such as POST and DELETE, through the cache too,
// or they invalidate nothing.
func (c *Cache) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		req := &request{Cache: c, w: w, r: r, next: next}
		switch r.Method {
		case http.MethodGet, http.MethodHead:
			req.read()
		case http.MethodOptions, http.MethodTrace, http.MethodConnect:
			req.passThrough(fwdMethod)
		default:
			req.write()
		}
	})
}

// Purge invalidates URLs, with all their variants and spellings, on every node. Each URL
// must have a host. Its query counts as part of it, and its scheme is ignored. Call
// Purge after the change to the origin is committed. If Redis cannot be reached,
// the error matches [tier.ErrDeferred].
func (c *Cache) Purge(ctx context.Context, urls ...string) error {
	var keys []string
	for _, text := range urls {
		u, err := url.Parse(text)
		if err != nil {
			return fmt.Errorf("httpcache: purge: %w", err)
		}
		if u.Host == "" {
			return fmt.Errorf("httpcache: purge %q: the URL needs a host, as in https://example.com/path", text)
		}
		keys = append(keys, keysOf(u)...)
	}
	return c.responses.Delete(ctx, keys...)
}
