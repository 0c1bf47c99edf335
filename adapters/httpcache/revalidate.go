package httpcache

import (
	"context"
	"net/http"
	"slices"

	"github.com/tiercache/tiercache/internal/mark"
)

// validators returns the fields that make a request conditional on a stored response (RFC 9111,
// section 4.3.1). There are none if there is no such response.
func (s stored) validators() http.Header {
	if !s.found() {
		return nil
	}
	h := http.Header{}
	for condition, validator := range map[string]string{"If-None-Match": "Etag", "If-Modified-Since": "Last-Modified"} {
		if values := s.own(validator); len(values) == 1 {
			h.Set(condition, values[0])
		}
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
func (r *run) renew() {
	old, renewed := r.expired, r.exchange
	renewed.status, renewed.header = old.Status, r.exchange.outer.Clone()
	old.applyTo(renewed.header)
	if !slices.Contains(old.Dropped, "Date") && !hasAny(renewed.outer, "Date") {
		delete(renewed.header, "Date") // the response is as new, even if the 304 has no Date
	}
	for name, values := range r.exchange.header {
		changed := !slices.Equal(values, renewed.outer[name]) || slices.Contains(r.replaced, name)
		if changed && len(values) > 0 && !slices.Contains(bodyFields, name) {
			renewed.header[name] = values
		}
	}

	Tag(r.recording, old.Tags...) // the handler may have returned before it came to them
	res := r.newResponse(renewed, old.Body, slices.Concat(old.Dropped, r.replaced))
	if res.foreground = res.foreground || old.foreground; r.flight != nil {
		res.builtBefore = r.flight.load.Began.Sub(old.builtAt())
	}
	r.why = r.why.answered(http.StatusNotModified)
	r.finish(res)

	r.resetHeader(renewed.header.Clone())
	r.addCacheStatus(r.why)
	r.respond(old.Status, old.Body, renewed.header["Last-Modified"])
}

// mayGoOnStale sees to it that a response within its stale-while-revalidate is renewed (RFC 5861,
// section 3). It returns false if this request must do that itself.
func (req *request) mayGoOnStale(l lookup, res stored) bool {
	switch {
	case req.wants.OnlyIfCached || !req.entries.ClaimRefresh(l.key, res.answer):
		return true
	case res.foreground || req.opts.ForegroundRevalidation:
		return false
	}

	background := *req
	background.w, background.counted = discardedResponse(req.w.Header().Clone()), true
	background.r = req.r.Clone(context.Background())
	background.r.Body = http.NoBody
	req.entries.Refresh(req.r.Context(), l.key, func(ctx context.Context, _ string) (response, error) {
		return background.revalidate(ctx, l)
	})
	return true
}

// revalidate runs the handler as a loader, for a request that has been answered already.
func (req *request) revalidate(ctx context.Context, l lookup) (res response, err error) {
	results := make(chan handlerResult, 1)
	f := &flight{load: mark.Of(ctx).Load, handlerResult: results}
	defer func() {
		if cause := recover(); cause != nil {
			req.reportPanic(cause)
		}
		f.fail()
		result := <-results
		res, err = result.res, result.err
	}()

	// The handler may be writing an endless stream, which nobody wants once it is known not to be stored.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	f.onEnd = cancel
	req.r = req.r.WithContext(ctx)
	req.forward(l, f)
	return res, err
}

// A discardedResponse is the header of a response that no client gets.
type discardedResponse http.Header

func (w discardedResponse) Header() http.Header       { return http.Header(w) }
func (discardedResponse) Write(p []byte) (int, error) { return len(p), nil }
func (discardedResponse) WriteHeader(int)             {}
func (discardedResponse) Flush()                      {}
