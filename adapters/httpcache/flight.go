package httpcache

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/tiercache/tiercache/internal/fetch"
	"github.com/tiercache/tiercache/internal/mark"
	"github.com/tiercache/tiercache/tier"
)

const (
	// maxLeaders bounds how many leaders in a row a request waits for. Otherwise a
	// handler that always panics would run for one waiter at a time.
	maxLeaders = 3
	// bypassPoll is how often a waiting request looks whether its key is being bypassed.
	bypassPoll = 250 * time.Millisecond
)

var (
	errAbandoned = errors.New("the request that was to make the response has ended")
	errFailed    = errors.New("the handler failed")
	errMaxWait   = errors.New("no response within MaxWait")
	errBypassed  = errors.New("the response is a long stream")
)

// leadOrWait is lookUp for a key with no response that the request can use as it is. One of the requests
// that want the key runs its handler, and the others wait for that response.
func (req *request) leadOrWait(l lookup) (other *response, answered bool) {
	ctx, began := req.r.Context(), time.Now()
	timeout := time.After(req.opts.MaxWait)
	for range maxLeaders {
		res, err := req.getOrLead(l, timeout)
		switch {
		case errors.Is(err, errLed):
			return nil, true
		case ctx.Err() != nil:
			req.fail(http.StatusServiceUnavailable, l.why)
			return nil, true
		case errors.Is(err, errAbandoned):
			continue
		case err != nil:
			if !req.serveInPlaceOfError(l, l.why.collapsed()) {
				req.forward(l, nil)
			}
			return nil, true

		case !res.isStorable():
			// The response could not be stored. If this request is not on the bypass list, only one
			// of the two has credentials, so this one's response may be storable.
			if !req.bypass.has(req.bypassKey(l.key)) {
				continue
			}
			req.forward(l, nil)
		case !req.mayHave(res.response, req.w.Header()):
			return res.response, false
		case req.dropIfPurged(ctx, res):
			continue
		case !mayShareCheck(res.response, req.r):
			req.forward(expiredAt(l.key), nil)
		case res.isFresh() && reuseOf(res, req.wants) == refuse:
			req.miss(fwdRequest)
		case res.isFresh() && res.answer.Source != fetch.FromOrigin && !res.made().After(began):
			req.serveStored(res, hit)
		default:
			req.serveStored(res, l.why.collapsed())
		}
		return nil, true
	}
	req.forward(l, nil)
	return nil, true
}

// A flight connects a load to its leader: the request whose handler makes the
// response for all the requests that wait. Package tier runs a loader on a
// goroutine of its own, but a handler must run on its request's goroutine. So the
// loader only tells the leader to start, and waits for its response.
//
// The handler therefore starts after the lease is taken, and any invalidation from
// then on keeps its response from being stored. A request that is not a leader has
// a nil *flight, whose methods do nothing.
type flight struct {
	load          *mark.Load         // makes the handler's reads of other caches fresh
	handlerResult chan handlerResult // from the leader to the loader; only the first counts
	completed     <-chan loadResult  // from package tier; nil if the leader is the loader
	onEnd         func()             // if set, called after the first result
}

type handlerResult struct {
	res response
	err error
}

type loadResult struct {
	answer fetch.Answer[response]
	err    error
}

// errLed is not a failure. It says that the request has been answered by its own handler.
var errLed = errors.New("the request has led the flight")

// getOrLead returns the response that another request makes for a key, or has just stored. If this
// request is chosen to make the response, getOrLead instead answers it, and returns errLed. It gives
// up when timeout fires, unless the handler has been called by then.
func (req *request) getOrLead(l lookup, timeout <-chan time.Time) (cached, error) {
	entries, reqCtx := req.entries, req.r.Context()
	ctx, cancel := context.WithCancel(reqCtx)
	defer cancel()

	start, results, completed := make(chan *mark.Load), make(chan handlerResult, 1), make(chan loadResult, 1)
	load := func(loadCtx context.Context, _ string) (response, error) {
		select {
		case start <- mark.Of(loadCtx).Load:
		case <-ctx.Done():
			return response{}, errAbandoned
		}
		select {
		case result := <-results:
			return result.res, result.err
		case <-reqCtx.Done(): // the handler may keep running, but its response will not be stored
			return response{}, errAbandoned
		case <-loadCtx.Done():
			return response{}, loadCtx.Err()
		}
	}
	req.counted = req.counted || req.responses.Mode() == tier.Shadow // as what the cache would have done
	go func() {
		answer, err := entries.Load(ctx, l.key, load)
		completed <- loadResult{answer, err}
	}()

	for poll := time.Tick(bypassPoll); ; {
		select {
		case result := <-completed:
			if result.err != nil {
				return cached{}, result.err
			}
			return cachedOf(l.key, result.answer), nil
		case <-timeout:
			return cached{}, errMaxWait
		case <-poll:
			if req.bypass.has(req.bypassKey(l.key)) {
				return cached{}, errBypassed
			}
		case load := <-start:
			f := &flight{load: load, handlerResult: results, completed: completed}
			defer f.abandon() // on a panic too
			req.forward(l, f)
			return cached{}, errLed
		}
	}
}

// deliver gives the waiting requests a response, and reports whether the cache
// stored it. The zero response tells them that the handler's may not be stored.
func (f *flight) deliver(res response) (stored bool) {
	return f.end(handlerResult{res: res}) && f.await() && res.isStorable()
}

// fail tells the waiting requests that the handler has failed, and leaves any expired response in the cache.
func (f *flight) fail() {
	if f.end(handlerResult{err: errFailed}) {
		f.await()
	}
}

// abandon makes the waiting requests choose another leader, unless the flight has ended.
func (f *flight) abandon() { f.end(handlerResult{err: errAbandoned}) }

// await reports whether package tier has taken the result. The client's next request would
// otherwise join this very flight.
func (f *flight) await() bool { return f.completed != nil && (<-f.completed).err == nil }

// end reports whether this was the flight's first result.
func (f *flight) end(result handlerResult) bool {
	if f == nil || f.handlerResult == nil {
		return false
	}
	f.handlerResult <- result
	if f.handlerResult = nil; f.onEnd != nil {
		f.onEnd()
	}
	return true
}
