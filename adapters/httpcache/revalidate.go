package httpcache

import (
	"net/http"
	"slices"

	"github.com/tiercache/tiercache/adapters/httpcache/internal/field"
)

// validators returns the fields that make the request conditional on the expired response, if there
// is one (RFC 9111, section 4.3.1).
func (run *handlerRun) validators() http.Header {
	h := http.Header{}
	if !run.expired.found() {
		return h
	}
	if etag := run.expired.own("Etag"); len(etag) == 1 {
		h.Set("If-None-Match", etag[0])
	}
	// Two users' pages can have one date. So a date is no proof for a request that may be another user's.
	if modified := run.expired.own("Last-Modified"); len(modified) == 1 && mayShareCheck(run.expired.response, run.r) {
		h.Set("If-Modified-Since", modified[0])
	}
	return h
}

// isConfirmedBy reports whether a 304 with this header is about the response (section 4.3.4). It
// need not be: a handler may compare only the date, though its ETag has changed.
func (res *response) isConfirmedBy(h http.Header) bool {
	if theirs, own := h["Etag"], res.own("Etag"); len(theirs) > 0 {
		return len(own) > 0 && sameTag(theirs[0], own[0])
	}
	theirs, own := h["Last-Modified"], res.own("Last-Modified")
	return len(theirs) == 0 || len(own) == 0 || theirs[0] == own[0]
}

// bodyFields describe the stored bytes, so a 304 does not replace them (section 3.2). The ETag is
// among them because middleware that compresses a body may weaken it, but not that of a 304.
var bodyFields = []string{"Content-Length", "Content-Encoding", "Content-Range", "Etag"}

// renew answers the request with the expired response, as the handler's 304 has updated it.
func (run *handlerRun) renew() {
	old, renewed := run.expired, run.exchange
	renewed.status, renewed.header = old.Status, run.updatedHeader()

	Tag(run.recording, old.Tags...) // the handler may have returned before it came to them
	res := run.newResponse(renewed, old.Body, slices.Concat(old.Dropped, run.replaced))
	if res.foreground = res.foreground || old.foreground; run.flight != nil {
		res.builtBefore = run.flight.load.Began.Sub(old.builtAt())
	}
	run.why = run.why.answered(http.StatusNotModified)
	run.finish(res)

	run.resetHeader(renewed.header.Clone())
	run.addCacheStatus(run.why)
	run.respond(old.Status, old.Body, renewed.header["Last-Modified"])
}

// updatedHeader returns the header that the handler would have sent with a 200.
func (run *handlerRun) updatedHeader() http.Header {
	old, outer := run.expired, run.exchange.outer
	h := outer.Clone()
	old.applyTo(h)
	if !slices.Contains(old.Dropped, "Date") && !hasAny(outer, "Date") {
		delete(h, "Date") // the response is as new, even if the 304 has no Date
	}

	replaced, _ := changes(outer, run.exchange.header, run.replaced, nil)
	for name, values := range run.exchange.header {
		// If the 304 has only added to a field that the 200 replaced, the 200's values stand.
		isNew := slices.Contains(replaced, name) || len(values) > len(outer[name]) && !slices.Contains(old.Dropped, name)
		if isNew && len(values) > 0 && !slices.Contains(bodyFields, name) {
			h[name] = values
		}
	}

	// A handler may return its 304 before it has named all that the body depends on.
	named, _ := field.Names(slices.Concat(outer["Vary"], h["Vary"]))
	for _, name := range old.Vary {
		if !slices.Contains(named, name) {
			h["Vary"] = append(slices.Clip(h["Vary"]), name)
		}
	}
	return h
}
