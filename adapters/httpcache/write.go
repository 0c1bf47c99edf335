package httpcache

import (
	"context"
	"net/http"
	"net/url"
)

// write serves an unsafe request. Its response is buffered until the handler has
// returned, because a handler may write the status before it commits.
func (req *request) write() {
	target := targetOf(req.r)
	keys := keysOf(target)
	invalidate := func() { req.invalidate(req.r.Context(), keys...) }

	buf := &bufferedWriter{
		ResponseWriter: req.w, ctx: req.r.Context(), limit: req.opts.MaxBodyBytes,
		onStatus: func(int) handling { return holdBack },
		beforeSend: func(status int) int {
			keys = invalidatedBy(target, status, canonical(req.w.Header()))
			invalidate()
			req.addCacheStatus(fwdMethod)
			return status
		},
	}
	// Invalidate at the end too, unless the response stayed buffered until then. A
	// handler that panics may have committed, and one that streams may commit after
	// its first bytes.
	returned, bufferedToEnd := false, false
	defer func() {
		if !returned && keys == nil {
			keys = keysOf(target) // although it has sent an error
		}
		if !bufferedToEnd {
			invalidate()
		}
	}()
	req.next.ServeHTTP(buf, req.r)
	returned, bufferedToEnd = true, !buf.sent
	buf.send()
}

// invalidate deletes keys on behalf of a request, which must not fail because of that. A delete that
// does not reach Redis still applies to this node, and is queued for the others.
func (c *Cache) invalidate(ctx context.Context, keys ...string) { _ = c.responses.Delete(ctx, keys...) }

// invalidatedBy returns the keys that a response to an unsafe request invalidates
// (RFC 9111, section 4.4).
func invalidatedBy(target *url.URL, status int, h http.Header) []string {
	if status >= http.StatusBadRequest {
		return nil
	}
	keys := keysOf(target)
	for _, name := range []string{"Location", "Content-Location"} {
		if reference := h.Get(name); reference != "" {
			if u, err := target.Parse(reference); err == nil && hostKey(u.Host) == hostKey(target.Host) {
				keys = append(keys, keysOf(u)...)
			}
		}
	}
	return keys
}
