package httpcache

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
)

// Tag adds tags to the response that a handler is making, so that
// [tier.Node.InvalidateTags] can invalidate it. ctx must be the request's context
// or derived from it. Tag may be called from any goroutine until the handler
// returns, and does nothing outside [Cache.Wrap]. Clients do not see the tags.
func Tag(ctx context.Context, tags ...string) {
	if r := recordingOf(ctx); r != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.tags = append(r.tags, tags...)
	}
}

// A recording is the context of a handler whose response may be stored.
type recording struct {
	context.Context

	// usedPool is set if the handler has read a value that has a Reset method. Routers such as chi
	// keep their state in such a value, and give it to another request when this one ends. A handler
	// that ran after that would make the other request's page.
	usedPool atomic.Bool
	// lentServer is set if the handler has asked for the request's server, and was given an empty one.
	// Without a server, httputil.ReverseProxy returns from a broken body as if that were whole.
	lentServer atomic.Bool

	mu   sync.Mutex // guards tags
	tags []string
}

type recordingKey struct{}

func (r *recording) Value(key any) any {
	if key == (recordingKey{}) {
		return r
	}
	value := r.Context.Value(key)
	if value == nil && key == http.ServerContextKey {
		r.lentServer.Store(true)
		return new(http.Server)
	}
	if _, pooled := value.(interface{ Reset() }); pooled {
		r.usedPool.Store(true)
	}
	return value
}

// recordingOf returns nil unless a response is being recorded.
func recordingOf(ctx context.Context) *recording {
	r, _ := ctx.Value(recordingKey{}).(*recording)
	return r
}

func (r *recording) distinctTags() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(r.tags)))
}
