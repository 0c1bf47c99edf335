package httpcache

import (
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"
)

// finish updates the bypass list and gives the flight the response, which is the zero response if it
// may not be stored. The waiting requests get it before this client does, so that a slow client does
// not delay them.
func (run *handlerRun) finish(res response) {
	ctx, status := run.r.Context(), run.exchange.status
	switch {
	case ctx.Err() != nil:
		// The request has ended, so the handler may have stopped part way. That does
		// not show whether the URL's responses can be stored.
		run.flight.abandon()
		return
	case !res.isStorable() && status >= http.StatusInternalServerError && run.expired.found():
		run.flight.fail() // the expired response can still be renewed later
		return
	case res.isStorable():
		run.bypass.remove(run.bypassKey(run.key))
	case status != http.StatusNotModified || run.wantsWholeResponse():
		run.bypass.add(run.bypassKey(run.key))
	}
	if run.flight.deliver(res) {
		run.why = run.why.stored()
	}
	if run.flight == nil && res.isStorable() {
		run.deleteIfChanged()
	}
}

// deleteIfChanged is for a run with no flight, whose response cannot be stored. If that differs from the
// expired one, it makes way for the next request's.
func (run *handlerRun) deleteIfChanged() {
	if run.expired.found() && run.exchange.status != http.StatusNotModified && run.expired.differsFrom(run.exchange.header) {
		run.invalidate(run.r.Context(), run.key)
	}
}

// newResponse returns the response to store, or the zero response if it may not be stored.
func (run *handlerRun) newResponse(x exchange, body []byte, replaced []string) response {
	now := time.Now()
	t := storeTermsOf(x, run.opts, now)
	length := x.header.Get("Content-Length")
	cutShort := length != "" && length != strconv.Itoa(len(body))
	if !t.storable() || cutShort || changedUnderAnotherName(run.before, x.header) {
		return response{}
	}
	// net/http would detect the type when this is served for a GET, but for a HEAD it has no body
	// to look at. And of a flushed response it has seen only the start.
	if _, typed := x.header["Content-Type"]; !typed && len(body) > 0 && !hasAny(x.header, "Content-Encoding") {
		x.header = maps.Clone(x.header)
		x.header["Content-Type"] = nil
		if start := run.buf.sniffed(body); len(start) > 0 {
			x.header.Set("Content-Type", http.DetectContentType(start))
		}
	}

	res := response{
		Status: x.status, Body: body, Made: now.UnixMicro(), Age: int64(t.age / time.Second), Public: t.public, Vary: t.vary,
		Generation: rand.Text(), Tags: run.recording.distinctTags(),
		ttl: t.ttl, keepStale: t.keepStale, date: now.UTC().Format(http.TimeFormat),
		extension: extension{
			matching: normalized, neverFresh: t.ttl == 0, foreground: run.recording.usedPool.Load(),
			mustRevalidate: t.mustRevalidate, staleWhileRevalidate: t.staleWhileRevalidate, staleIfError: t.staleIfError,
		},
	}
	res.Dropped, res.Header = changes(x.outer, x.header, replaced, t.withheld)
	// A redirect or an error may be about the very spelling, and must not be given to the right one.
	if x.status >= http.StatusMultipleChoices {
		res.matching = asSpelled
	}
	res.selector = newSelector(run.r, t.vary, run.before, res.matching)
	if res.neverFresh {
		res.asker = askerOf(run.r)
	} else {
		res.LegacySelector = newSelector(run.r, t.vary, nil, asSpelled).String()
	}
	// The key has not been invalidated since the expired response was stored, so its variants are still good.
	if run.expired.found() && slices.Equal(run.expired.Vary, t.vary) {
		res.Generation = run.expired.Generation
	}
	return res
}
