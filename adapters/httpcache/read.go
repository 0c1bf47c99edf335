package httpcache

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/tiercache/tiercache/adapters/httpcache/internal/field"
	"github.com/tiercache/tiercache/internal/limit"
	"github.com/tiercache/tiercache/internal/mark"
	"github.com/tiercache/tiercache/tier"
)

// maxLookups bounds the entries that a request reads: the URL's first
// response, a variant, and one more if that varies by other fields.
const maxLookups = 3

// A lookup is a request's search under one key.
type lookup struct {
	key string
	// why is the reason to give if the request goes to the handler.
	why cacheStatus
	// hasExpired is set if the request has found its variant under the key, but must revalidate it.
	hasExpired bool
}

func expiredAt(key string) lookup { return lookup{key: key, why: fwdStale, hasExpired: true} }

// read serves a GET or a HEAD: from the URL's first response, from a variant, or
// from the handler.
func (req *request) read() {
	req.address, req.wants = addressOf(req.r), field.ParseRequest(req.r.Header)
	switch {
	case req.wants.NoCache && req.r.Method != http.MethodHead: // a HEAD goes on, to be compared with what is stored
		req.miss(fwdRequest)
		return
	case req.mustBypass():
		req.miss(fwdBypass)
		return
	}

	req.credentials = hasCredentials(req.r, req.w.Header())
	l := lookup{key: req.address.key, why: fwdURIMiss}
	for range maxLookups {
		other, answered := req.lookUp(l)
		switch {
		case answered:
			return
		case req.credentials && !other.Public:
			req.miss(fwdRequest)
			return
		}
		l = lookup{key: variantKey(other, req.r, req.w.Header()), why: fwdVaryMiss}
	}
	req.miss(l.why)
}

func (req *request) mustBypass() bool {
	ctx := req.r.Context()
	return needsHandler(req.r) || max(len(req.address.key), len(req.address.spelled)) > limit.KeyBytes ||
		req.responses.Mode() == tier.Off ||
		// Within a transaction, the handler may see rows that are not committed.
		mark.Of(ctx).Transaction != nil ||
		// A request that is made from inside a handler could end up waiting for that handler's
		// own flight, and on a hit its tags would not be added to the outer response.
		recordingOf(ctx) != nil
}

// needsHandler reports whether a GET or HEAD asks for something that only the
// handler can do.
func needsHandler(r *http.Request) bool {
	ranges := r.Header["Range"]
	return r.ContentLength != 0 || hasAny(r.Header, "Upgrade", "If-Match", "If-Unmodified-Since") ||
		len(ranges) > 0 && !strings.HasPrefix(ranges[0], "bytes=")
}

// lookUp answers the request from one key, if need be by running the handler. But if the key has a
// response that is for other requests, it returns that.
func (req *request) lookUp(l lookup) (other *response, answered bool) {
	if req.bypass.has(req.bypassKey(l.key)) && req.mayFill() {
		req.forward(lookup{key: l.key, why: fwdBypass}, nil)
		return nil, true
	}

	ctx := req.r.Context()
	res := req.peek(ctx, l.key)
	if !res.found() && l.key == req.address.key && req.hasLegacyKey() {
		res = req.peek(ctx, req.address.spelled)
	}
	switch {
	case res.found() && !req.mayHave(res.response, req.w.Header()):
		return res.response, false
	case res.found() && !req.dropIfPurged(ctx, res):
		return req.serveOrRevalidate(res)
	case req.wants.NoCache:
		req.miss(fwdRequest)
	case !req.mayFill():
		req.miss(l.why)
	default:
		return req.leadOrWait(l)
	}
	return nil, true
}

// serveOrRevalidate is lookUp for a key that has the request's variant.
func (req *request) serveOrRevalidate(res cached) (other *response, answered bool) {
	how, stale := reuseOf(res, req.wants), expiredAt(res.key)
	if how == serveWhileRevalidate {
		how = req.startRevalidation(res)
	}
	switch {
	case how == serveFresh:
		req.serveStored(res, hit)
	case how == refuse || req.wants.NoCache:
		req.missAndCompare(res)
	case how == serveStale:
		req.serveStored(res, hit.stale(res))
	case req.wants.OnlyIfCached:
		req.miss(fwdStale)
	case !mayShareCheck(res.response, req.r):
		req.forward(stale, nil)
	default:
		return req.leadOrWait(stale)
	}
	return nil, true
}

func (req *request) peek(ctx context.Context, key string) cached {
	if a, ok := req.entries.Peek(ctx, key); ok {
		return cachedOf(key, a)
	}
	return cached{}
}

// mayHave reports whether a response is this request's variant, and may be shown to its user.
// outer is the header as outer middleware left it.
func (req *request) mayHave(res *response, outer http.Header) bool {
	return (res.Public || !req.credentials) && res.matches(req.r, outer)
}

// mayFill reports whether the request's own response could fill an empty key. The cache does not
// ask for the whole body on behalf of a HEAD or a range, since it may be of any size.
func (req *request) mayFill() bool {
	return req.r.Method == http.MethodGet && !hasAny(req.r.Header, "Range") && !req.wants.OnlyIfCached
}

func (req *request) bypassKey(key string) bypassKey {
	return bypassKey{key: key, credentials: req.credentials}
}

// miss is passThrough for a read. It returns 0 if the request forbids running the handler.
func (req *request) miss(why cacheStatus) (status int, h http.Header) {
	if req.wants.OnlyIfCached {
		req.fail(http.StatusGatewayTimeout, notCached)
		return 0, nil
	}
	req.countMiss()
	return req.passThrough(why)
}

// missAndCompare is miss for a request that has refused a stored response. If it is a HEAD, and
// shows that the response has changed, that is deleted (RFC 9111, section 4.3.5).
func (req *request) missAndCompare(res cached) {
	status, h := req.miss(fwdRequest)
	if req.r.Method == http.MethodHead && status == http.StatusOK && res.differsFrom(canonical(h)) {
		req.invalidate(req.r.Context(), res.key)
	}
}

// differsFrom reports whether h is the header of another version of the response.
func (res *response) differsFrom(h http.Header) bool {
	return slices.ContainsFunc([]string{"Etag", "Last-Modified", "Content-Length"}, func(name string) bool {
		own := res.own(name)
		return len(own) > 0 && len(h[name]) > 0 && !slices.Equal(own, h[name])
	})
}
