package httpcache

import (
	"context"
	"net/http"

	"github.com/tiercache/tiercache/internal/mark"
)

// startRevalidation sees to it that a response within its stale-while-revalidate is renewed (RFC 5861,
// section 3). It returns serveStale, or revalidateFirst if this request must do that itself.
func (req *request) startRevalidation(res cached) reuse {
	switch {
	case req.wants.OnlyIfCached || !req.entries.ClaimRefresh(res.key, res.answer):
		return serveStale
	case res.foreground || req.opts.ForegroundRevalidation:
		return revalidateFirst
	}

	background := *req
	background.w, background.counted = discardedResponse(req.w.Header().Clone()), true
	background.r = req.r.Clone(context.Background())
	background.r.Body = http.NoBody
	req.entries.Refresh(req.r.Context(), res.key, background.load)
	return serveStale
}

// load runs the handler as a loader, for a copy of a request that has been answered already.
func (req *request) load(ctx context.Context, key string) (response, error) {
	// The handler may be writing a long stream, which nobody wants once it is known not to be stored.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	req.r = req.r.WithContext(ctx)

	results := make(chan handlerResult, 1)
	req.forwardOrLog(expiredAt(key), &flight{load: mark.Of(ctx).Load, handlerResult: results, onEnd: cancel})
	result := <-results
	return result.res, result.err
}

// forwardOrLog is forward with no server above it to take a panic. It always ends the flight.
func (req *request) forwardOrLog(l lookup, f *flight) {
	defer func() {
		if cause := recover(); cause != nil {
			req.reportPanic(cause)
		}
		f.fail()
	}()
	req.forward(l, f)
}

// A discardedResponse is the header of a response that no client gets.
type discardedResponse http.Header

func (w discardedResponse) Header() http.Header       { return http.Header(w) }
func (discardedResponse) Write(p []byte) (int, error) { return len(p), nil }
func (discardedResponse) WriteHeader(int)             {}
func (discardedResponse) Flush()                      {}
