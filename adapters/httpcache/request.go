package httpcache

import (
	"net/http"
	"strconv"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache/internal/field"
)

// A cacheStatus is this cache's entry in the Cache-Status header (RFC 9211).
type cacheStatus string

const (
	hit         cacheStatus = "tiercache; hit"
	fwdURIMiss  cacheStatus = "tiercache; fwd=uri-miss"
	fwdVaryMiss cacheStatus = "tiercache; fwd=vary-miss"
	fwdStale    cacheStatus = "tiercache; fwd=stale"
	fwdRequest  cacheStatus = "tiercache; fwd=request"
	fwdMethod   cacheStatus = "tiercache; fwd=method"
	fwdBypass   cacheStatus = "tiercache; fwd=bypass"
	notCached   cacheStatus = "tiercache; detail=only-if-cached"
)

func (o cacheStatus) stored() cacheStatus    { return o + "; stored" }
func (o cacheStatus) collapsed() cacheStatus { return o + "; collapsed" }

// answered adds the handler's status, for a client that gets another.
func (o cacheStatus) answered(status int) cacheStatus {
	return o + "; fwd-status=" + cacheStatus(strconv.Itoa(status))
}

// stale adds how long ago the response expired, rounded up so that it is always negative.
func (o cacheStatus) stale(res cached) cacheStatus {
	if res.isFresh() {
		return o
	}
	return o + "; ttl=-" + cacheStatus(strconv.FormatInt(int64(res.staleFor()/time.Second)+1, 10))
}

// A request is one HTTP request on its way through the cache. Its methods run on
// that request's goroutine.
type request struct {
	*Cache
	w    http.ResponseWriter
	r    *http.Request
	next http.Handler

	// The rest is only for a GET or a HEAD.
	address     address
	wants       field.Request
	credentials bool
	counted     bool // as a hit or a miss
}

func (req *request) addCacheStatus(o cacheStatus) {
	h := req.w.Header()
	h["Cache-Status"] = append(h["Cache-Status"], string(o))
}

// countHit and countMiss count a request only once, however many entries it reads.
func (req *request) countHit(res cached) {
	if !req.counted {
		req.counted = true
		req.entries.CountHit(res.answer)
	}
}

func (req *request) countMiss() {
	if !req.counted {
		req.counted = true
		req.entries.CountMiss(req.r.Context(), req.address.key)
	}
}

// passThrough runs the handler, and neither buffers nor stores its response. It
// adds its Cache-Status after any that the handler sets, because that header lists
// the cache nearest the origin first. It returns the handler's status and header.
func (req *request) passThrough(why cacheStatus) (status int, h http.Header) {
	buf := &bufferedWriter{
		ResponseWriter: req.w, ctx: req.r.Context(),
		onStatus:   func(int) handling { return passOn },
		beforeSend: func(status int) int { req.addCacheStatus(why); return status },
	}
	req.next.ServeHTTP(buf, req.r)
	buf.send()
	return buf.status, buf.header
}

// fail answers the request with an error of the cache's own.
func (req *request) fail(status int, why cacheStatus) {
	req.countMiss()
	req.w.Header().Set("Cache-Control", "no-store")
	req.addCacheStatus(why)
	req.w.WriteHeader(status)
}
