package httpcache

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"
)

// streamWait is how long after its first flush a response may keep other requests waiting. Nothing
// else tells a page that comes in chunks from a stream that never ends.
const streamWait = time.Second

// A handlerRun is one call of the handler, whose response the cache may store or replace.
type handlerRun struct {
	*request
	lookup
	flight *flight // nil unless the request leads one
	// expired is the response that this one is to renew, if there is one.
	expired cached

	exchange  exchange
	before    http.Header // a shallow copy of the header as outer middleware left it
	replaced  []string    // the fields that the handler has set to the values that they had
	buf       *bufferedWriter
	recording *recording
	// standIn is the stale response to serve because the handler has failed.
	standIn    cached
	stopStream func() bool // nil until the handler flushes
}

// forward answers a request by running its handler, and finds out whether the response may be stored.
// Only the leader of a flight stores it; for any other request, f is nil.
func (req *request) forward(l lookup, f *flight) {
	ctx := req.r.Context()
	if f != nil {
		ctx = f.load.AddTo(ctx)
	}
	run := &handlerRun{request: req, lookup: l, flight: f}
	if l.hasExpired {
		// The leader reads the response again, now that it has the lease. The load's mark makes this
		// read fresh, so a 304 cannot renew a response that was invalidated before the lease was taken.
		run.expired = req.peekVariant(ctx, l.key, req.w.Header())
	}
	if !run.wantsWholeResponse() && !req.mayFill() {
		req.miss(l.why)
		return
	}
	req.countMiss()
	if !run.runAndRespond(ctx, run.validators()) {
		run.runAndRespond(ctx, nil)
	}
}

// peekVariant returns the response under a key, if this request may have it.
func (req *request) peekVariant(ctx context.Context, key string, outer http.Header) cached {
	if res := req.peek(ctx, key); res.found() && req.mayHave(res.response, outer) && !req.dropIfPurged(ctx, res) {
		return res
	}
	return cached{}
}

// wantsWholeResponse reports whether the handler is asked on the cache's behalf, and not just the client's.
func (run *handlerRun) wantsWholeResponse() bool { return run.flight != nil || run.expired.found() }

// runAndRespond runs the handler and answers the client. If there are validators, the request is conditional.
// It returns false, and has sent nothing, if the handler's 304 is about some other response.
func (run *handlerRun) runAndRespond(ctx context.Context, validators http.Header) bool {
	run.callHandler(ctx, validators)
	switch buf := run.buf; {
	case run.standIn.found():
		run.resetHeader(run.before)
		run.serveStored(run.standIn, run.why.answered(buf.status).stale(run.standIn))

	case buf.handling == discard && !run.expired.isConfirmedBy(run.exchange.header):
		run.resetHeader(run.before)
		return false

	case buf.handling == discard:
		run.renew()

	case buf.isWhole() && !buf.sent:
		res := run.newResponse(run.exchange, buf.body, run.replaced)
		if run.finish(res); !res.isStorable() || !run.wantsWholeResponse() {
			buf.send()
			break
		}
		buf.restoreHeader()
		if h, detected := run.w.Header(), res.own("Content-Type"); !hasAny(h, "Content-Type") && len(detected) > 0 {
			h["Content-Type"] = slices.Clone(detected) // net/http will not see the body's start for a HEAD or a range
		}
		run.addCacheStatus(run.why)
		run.respond(buf.status, buf.body, run.exchange.header["Last-Modified"])

	case buf.isWhole(): // it has been flushed to the client
		run.finish(run.newResponse(run.exchange, buf.body, run.replaced))

	default:
		buf.giveUp()
	}
	return true
}

// callHandler runs the handler with a copy of the request, because whether the response may be stored
// depends on the request as it arrived.
func (run *handlerRun) callHandler(ctx context.Context, validators http.Header) {
	run.recording = &recording{Context: ctx}
	copied := run.r.Clone(run.recording)
	if run.wantsWholeResponse() {
		copied.Method = http.MethodGet
		for _, name := range conditions {
			delete(copied.Header, name)
		}
		maps.Copy(copied.Header, validators)
	}

	h := run.w.Header()
	run.before, run.exchange = maps.Clone(h), exchange{r: run.r, outer: canonical(h), began: time.Now()}
	run.buf = &bufferedWriter{
		ResponseWriter: run.w, ctx: ctx, limit: run.opts.MaxBodyBytes,
		onStatus:   func(status int) handling { return run.onStatus(status, len(validators) > 0) },
		onFlush:    run.onFlush,
		onGiveUp:   func() { run.finish(response{}) },
		beforeSend: run.beforeSend,
	}
	defer func() {
		if run.stopStream != nil {
			run.stopStream()
		}
	}()
	if ctx.Value(http.ServerContextKey) == nil {
		defer run.recoverAbort()
	}
	if run.expired.found() && mayStandIn(run.expired, run.wants) {
		defer run.recoverWithStandIn()
	}
	run.next.ServeHTTP(run.buf, copied)
	run.buf.implyStatus()
}

// recoverAbort is for a request that did not come from a net/http server. It takes the panic by which
// the handler tells the [recording]'s server that the response is cut short.
func (run *handlerRun) recoverAbort() {
	if !run.recording.lentServer.Load() {
		return
	}
	switch cause := recover(); cause {
	case nil:
	case http.ErrAbortHandler:
		run.buf.implyStatus()
		run.buf.giveUp()
	default:
		panic(cause)
	}
}

// onStatus decides what becomes of the response, once its header is final.
func (run *handlerRun) onStatus(status int, conditional bool) handling {
	run.exchange.status, run.exchange.header = status, canonical(run.w.Header())
	run.replaced = setAgain(run.before, run.w.Header())
	terms := storeTermsOf(run.exchange, run.opts, time.Now())
	switch {
	case conditional && status == http.StatusNotModified, isError(status) && run.findStandIn():
		return discard
	case terms.storable():
		return holdBack
	}
	return passOn
}

// onFlush has requests stop waiting for a response that goes on for too long. It is still stored if it ends.
func (run *handlerRun) onFlush() {
	if run.expired.found() {
		return // the last response did end, and a bypass would keep it from being served stale
	}
	bypass, key := run.bypass, run.bypassKey(run.key)
	run.stopStream = time.AfterFunc(streamWait, func() { bypass.add(key) }).Stop
}

func (run *handlerRun) beforeSend(status int) int {
	h := run.w.Header()
	run.addCacheStatus(run.why)
	if run.wantsWholeResponse() && notModified(run.r, status, h, h["Last-Modified"]) {
		dropBodyFields(h)
		return http.StatusNotModified
	}
	return status
}

// resetHeader takes back what the handler has written to the header.
func (req *request) resetHeader(to http.Header) {
	h := req.w.Header()
	clear(h)
	maps.Copy(h, to)
}
