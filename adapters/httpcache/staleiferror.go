package httpcache

import (
	"net/http"
	"runtime/debug"
)

// findStandIn reports whether a stale response may replace the handler's failure, and if so tells the
// waiting requests. It reads the response again, which may have been invalidated while the handler ran.
func (run *handlerRun) findStandIn() bool {
	if !run.expired.found() {
		return false
	}
	res := run.peekVariant(run.r.Context(), run.key, run.before)
	if !res.found() || !mayStandIn(res, run.wants) {
		return false
	}
	run.standIn = res
	run.flight.fail()
	return true
}

// recoverWithStandIn treats a panic as a 500. If no stale response can be served, the panic goes on.
func (run *handlerRun) recoverWithStandIn() {
	cause := recover()
	if cause == nil {
		return
	}
	if run.buf.sent || !run.findStandIn() {
		panic(cause)
	}
	run.buf.status = http.StatusInternalServerError
	run.reportPanic(cause)
}

// reportPanic logs a panic that the server will not see. Like the server, it ignores an abort.
func (req *request) reportPanic(cause any) {
	if cause != http.ErrAbortHandler { //nolint:errorlint // net/http compares it in the same way
		req.entries.Warn("tiercache: a handler panicked, and a stale response was served", "panic", cause, "stack", string(debug.Stack()))
	}
}

// serveInPlaceOfError answers the request with the key's stale response, if stale-if-error allows that.
func (req *request) serveInPlaceOfError(l lookup, o cacheStatus) (served bool) {
	if !l.hasExpired {
		return false
	}
	res := req.peekVariant(req.r.Context(), l.key, req.w.Header())
	if served = res.found() && mayStandIn(res, req.wants); served {
		req.serveStored(res, o.stale(res))
	}
	return served
}
