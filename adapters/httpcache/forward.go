package httpcache

import (
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"runtime/debug"
	"slices"
	"strconv"
	"time"
)

// streamWait is how long after its first flush a response may keep other requests waiting. Nothing
// else tells a page that comes in chunks from a stream that never ends.
const streamWait = time.Second

// A run is one call of the handler, whose response the cache may store or replace.
type run struct {
	*request
	lookup
	flight *flight // nil unless the request leads one
	// expired is the response that this one is to renew, if there is one.
	expired stored

	exchange  exchange
	before    http.Header // a shallow copy of the header as outer middleware left it
	replaced  []string    // the fields that the handler has set to the values that they had
	buf       *bufferedWriter
	recording *recording
	// standIn is the stale response to serve because the handler has failed.
	standIn    stored
	stopStream func() bool // nil until the handler flushes
}

// forward answers a request by running its handler, and finds out whether the response may be stored.
// Only the leader of a flight stores it; for any other request, f is nil.
func (req *request) forward(l lookup, f *flight) {
	ctx := req.r.Context()
	if f != nil {
		ctx = f.load.AddTo(ctx)
	}
	r := &run{request: req, lookup: l, flight: f}
	if l.why == fwdStale {
		// The leader reads the response again, now that it has the lease. The load's mark makes this
		// read fresh, so a 304 cannot renew a response that was invalidated before the lease was taken.
		r.expired = req.peekVariant(ctx, l.key)
	}
	if !r.wantsWholeResponse() && !req.mayFill() {
		req.miss(l.why)
		return
	}
	req.countMiss()
	if !r.answer(ctx, r.expired.validators()) {
		r.answer(ctx, nil)
	}
}

// peekVariant returns the response under a key, if this request may have it.
func (req *request) peekVariant(ctx context.Context, key string) stored {
	if res := req.peek(ctx, key); res.found() && req.mayHave(res.response) && !req.dropIfPurged(ctx, key, res) {
		return res
	}
	return stored{}
}

// wantsWholeResponse reports whether the handler is asked on the cache's behalf, and not just the client's.
func (r *run) wantsWholeResponse() bool { return r.flight != nil || r.expired.found() }

// answer runs the handler and answers the client. If there are validators, the request is conditional.
// It returns false, and has sent nothing, if the handler's 304 is about some other response.
func (r *run) answer(ctx context.Context, validators http.Header) bool {
	r.callHandler(ctx, validators)
	switch buf := r.buf; {
	case r.standIn.found():
		r.resetHeader(r.exchange.outer)
		r.serveStored(r.standIn, r.why.answered(buf.status).stale(r.standIn))

	case buf.handling == discard && !r.expired.isConfirmedBy(r.exchange.header):
		r.resetHeader(r.before)
		return false

	case buf.handling == discard:
		r.renew()

	case buf.isWhole() && !buf.sent:
		res := r.newResponse(r.exchange, buf.body, r.replaced)
		if r.finish(res); !res.exists() || !r.wantsWholeResponse() {
			buf.send()
			break
		}
		buf.restoreHeader()
		r.addCacheStatus(r.why)
		r.respond(buf.status, buf.body, r.exchange.header["Last-Modified"])

	case buf.isWhole(): // it has been flushed to the client
		r.finish(r.newResponse(r.exchange, buf.body, r.replaced))

	default:
		buf.giveUp()
	}
	return true
}

// callHandler runs the handler with a copy of the request, because whether the response may be stored
// depends on the request as it arrived.
func (r *run) callHandler(ctx context.Context, validators http.Header) {
	r.recording = &recording{Context: ctx}
	copied := r.r.Clone(r.recording)
	if r.wantsWholeResponse() {
		copied.Method = http.MethodGet
		for _, name := range conditions {
			delete(copied.Header, name)
		}
		maps.Copy(copied.Header, validators)
	}

	h := r.w.Header()
	r.before, r.exchange = maps.Clone(h), exchange{r: r.r, outer: canonical(h), began: time.Now()}
	r.buf = &bufferedWriter{
		ResponseWriter: r.w, ctx: ctx, limit: r.opts.MaxBodyBytes, dropBody: r.r.Method == http.MethodHead,
		onStatus:   func(status int) handling { return r.onStatus(status, len(validators) > 0) },
		onFlush:    r.onFlush,
		onGiveUp:   func() { r.finish(response{}) },
		beforeSend: r.beforeSend,
	}
	defer func() {
		if r.stopStream != nil {
			r.stopStream()
		}
	}()
	if r.expired.found() && mayStandIn(r.expired, r.wants) {
		defer r.recoverWithStandIn()
	}
	r.next.ServeHTTP(r.buf, copied)
	r.buf.implyStatus()
}

// onStatus decides what becomes of the response, once its header is final.
func (r *run) onStatus(status int, conditional bool) handling {
	r.exchange.status, r.exchange.header = status, canonical(r.w.Header())
	r.replaced = setAgain(r.before, r.w.Header())
	terms := storeTermsOf(r.exchange, &r.opts, time.Now())
	switch {
	case conditional && status == http.StatusNotModified, isError(status) && r.findStandIn():
		return discard
	case terms.storable():
		return holdBack
	}
	return passOn
}

// onFlush has requests stop waiting for a response that goes on for too long. It is still stored if it ends.
func (r *run) onFlush() {
	bypass, key := r.bypass, r.bypassKey(r.key)
	r.stopStream = time.AfterFunc(streamWait, func() { bypass.add(key) }).Stop
}

func (r *run) beforeSend(status int) int {
	h := r.w.Header()
	r.addCacheStatus(r.why)
	if r.wantsWholeResponse() && notModified(r.r, status, h, h["Last-Modified"]) {
		dropBodyFields(h)
		return http.StatusNotModified
	}
	return status
}

// findStandIn reports whether a stale response may replace the handler's failure, and if so tells the
// waiting requests. It reads the response again, which may have been invalidated while the handler ran.
func (r *run) findStandIn() bool {
	if !r.expired.found() {
		return false
	}
	res := r.peek(r.r.Context(), r.key)
	if !res.found() || res.Generation != r.expired.Generation || !mayStandIn(res, r.wants) ||
		r.credentials && !res.Public || !res.matches(r.r, r.before) || r.dropIfPurged(r.r.Context(), r.key, res) {
		return false
	}
	r.standIn = res
	r.flight.fail()
	return true
}

// recoverWithStandIn treats a panic as a 500. If no stale response can be served, the panic goes on.
func (r *run) recoverWithStandIn() {
	cause := recover()
	if cause == nil {
		return
	}
	if r.buf.sent || !r.findStandIn() {
		panic(cause)
	}
	r.buf.status = http.StatusInternalServerError
	r.reportPanic(cause)
}

// reportPanic logs a panic that the server will not see. Like the server, it ignores an abort.
func (req *request) reportPanic(cause any) {
	if cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it in the same way
		req.entries.Warn("tiercache: a handler panicked, and a stale response was served", "panic", cause, "stack", string(debug.Stack()))
	}
}

// serveInPlaceOfError answers the request with the key's stale response, if stale-if-error allows that.
func (req *request) serveInPlaceOfError(l lookup, o cacheStatus) (served bool) {
	if l.why != fwdStale {
		return false
	}
	res := req.peekVariant(req.r.Context(), l.key)
	if served = res.found() && mayStandIn(res, req.wants); served {
		req.serveStored(res, o.stale(res))
	}
	return served
}

// resetHeader takes back what the handler has written to the header.
func (req *request) resetHeader(to http.Header) {
	h := req.w.Header()
	clear(h)
	maps.Copy(h, to)
}

// finish updates the bypass list and gives the flight the response, which is the zero response if it
// may not be stored. The waiting requests get it before this client does, so that a slow client does
// not delay them.
func (r *run) finish(res response) {
	ctx, status := r.r.Context(), r.exchange.status
	switch {
	case ctx.Err() != nil:
		// The request has ended, so the handler may have stopped part way. That does
		// not show whether the URL's responses can be stored.
		r.flight.abandon()
		return
	case !res.exists() && status >= http.StatusInternalServerError && r.expired.found():
		r.flight.fail() // the expired response can still be renewed later
		return
	case res.exists():
		r.bypass.remove(r.bypassKey(r.key))
	case status != http.StatusNotModified || r.wantsWholeResponse():
		r.bypass.add(r.bypassKey(r.key))
	}
	if r.flight.deliver(res) {
		r.why = r.why.stored()
	}
	// With no flight this response cannot be stored, but the next request's can.
	if r.flight == nil && r.expired.found() && res.exists() && r.expired.differsFrom(r.exchange.header) && status != http.StatusNotModified {
		r.invalidate(ctx, r.key)
	}
}

// newResponse returns the response to store, or the zero response if it may not be stored.
func (r *run) newResponse(x exchange, body []byte, replaced []string) response {
	now := time.Now()
	t := storeTermsOf(x, &r.opts, now)
	// A body whose length differs from Content-Length has been cut short.
	if length := x.header.Get("Content-Length"); !t.storable() || length != "" && length != strconv.Itoa(len(body)) {
		return response{}
	}
	// net/http would detect the type when this is served for a GET, but for a HEAD it has no body
	// to look at. And of a flushed response it has seen only the start.
	if _, typed := x.header["Content-Type"]; !typed && len(body) > 0 && !hasAny(x.header, "Content-Encoding") {
		x.header = maps.Clone(x.header)
		x.header["Content-Type"] = nil
		if start := r.buf.sniffed(body); len(start) > 0 {
			x.header.Set("Content-Type", http.DetectContentType(start))
		}
	}

	res := response{
		Status: x.status, Body: body, Made: now.UnixMicro(), Age: int64(t.age / time.Second), Public: t.public, Vary: t.vary,
		Generation: rand.Text(), Tags: r.recording.distinctTags(),
		ttl: t.ttl, keepStale: t.keepStale, date: now.UTC().Format(http.TimeFormat),
		extension: extension{
			spelling: normalized, neverFresh: t.ttl == 0, foreground: r.recording.usedPool.Load(),
			mustRevalidate: t.mustRevalidate, staleWhileRevalidate: t.staleWhileRevalidate, staleIfError: t.staleIfError,
		},
	}
	res.Dropped, res.Header = changes(x.outer, x.header, replaced, t.withheld)
	// A redirect or an error may be about the very spelling, and must not be given to the right one.
	if x.status >= http.StatusMultipleChoices {
		res.spelling = asSpelled
	}
	res.selector = newSelector(r.r, t.vary, r.before, res.spelling)
	if res.neverFresh {
		res.asker = askerOf(r.r)
	} else {
		res.LegacySelector = newSelector(r.r, t.vary, nil, asSpelled).String()
	}
	// The key has not been invalidated since the expired response was stored, so its variants are still good.
	if r.expired.found() && slices.Equal(r.expired.Vary, t.vary) {
		res.Generation = r.expired.Generation
	}
	return res
}
