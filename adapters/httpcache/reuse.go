package httpcache

import (
	"net/http"

	"github.com/tiercache/tiercache/adapters/httpcache/internal/field"
)

// A reuse is what a request may do with the stored response that it matches (RFC 9111, section 4).
type reuse uint8

const (
	serveFresh           reuse = iota + 1
	serveStale                 // the request allows it
	serveWhileRevalidate       // the response allows it, while a newer one is fetched
	revalidateFirst
	refuse // it is fresh, but not fresh enough for this request
)

// reuseOf decides between them.
func reuseOf(res cached, wants field.Request) reuse {
	tooOld := wants.NoCache || wants.MaxAge != field.Absent && res.age() > wants.MaxAge
	switch {
	case res.isFresh() && (tooOld || res.freshFor() < wants.MinFresh):
		return refuse
	case res.isFresh():
		return serveFresh
	case res.mustRevalidate || tooOld || wants.MinFresh > 0:
		return revalidateFirst
	case res.staleFor() < res.staleWhileRevalidate && toleratesStale(res, wants):
		return serveWhileRevalidate
	case res.staleFor() < wants.MaxStale && !res.neverFresh:
		return serveStale
	}
	return revalidateFirst
}

// toleratesStale reports whether a request takes a response that is stale by its origin's leave.
// One that sets any bound on freshness does so only within its max-stale (section 5.2.1.1).
func toleratesStale(res cached, wants field.Request) bool {
	if wants.MaxStale > 0 {
		return res.staleFor() < wants.MaxStale
	}
	return wants.MaxAge == field.Absent && wants.MinFresh == 0
}

// mayStandIn reports whether a response may be served in place of an error (RFC 5861, section 4).
func mayStandIn(res cached, wants field.Request) bool {
	switch {
	case res.isFresh(): // another request has renewed it
		return reuseOf(res, wants) == serveFresh
	case res.mustRevalidate || wants.NoCache:
		return false
	case res.staleFor() < wants.StaleIfError && !res.neverFresh:
		return true
	}
	return res.staleFor() < res.staleIfError && toleratesStale(res, wants) && res.age() <= wants.MaxAge
}

// isError reports whether stale-if-error applies to a status.
func isError(status int) bool {
	switch status {
	case http.StatusInternalServerError, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return true
	}
	return false
}

// mayShareCheck reports whether a request may rely on another's revalidation of a response.
//
// A response that is never fresh is how a handler asks to see every request, perhaps to check a key
// that the cache does not take for credentials. So unless the response says that it may be shared,
// only identical requests share its check.
func mayShareCheck(res *response, r *http.Request) bool {
	return !res.neverFresh || res.Public || res.staleWhileRevalidate > 0 || res.asker == askerOf(r)
}
