package httpcache

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache/internal/field"
)

const (
	// heuristicShare is the share of the time since Last-Modified that a heuristic lifetime lasts
	// (RFC 9111, section 4.2.2).
	heuristicShare = 10
	// maxKeepWithoutValidator is how long an expired response is kept if only a request's
	// max-stale or stale-if-error could use it.
	maxKeepWithoutValidator = time.Minute
)

// neverStored has the statuses that are not a whole response, and those that RFC 6585 forbids a
// cache to store.
var neverStored = []int{
	http.StatusPartialContent, http.StatusNotModified,
	http.StatusPreconditionRequired, http.StatusTooManyRequests, http.StatusRequestHeaderFieldsTooLarge,
	http.StatusNetworkAuthenticationRequired,
}

// cacheableByDefault has the statuses that may be stored without a stated lifetime (RFC 9110, section 15.1).
var cacheableByDefault = []int{
	http.StatusOK, http.StatusNonAuthoritativeInfo, http.StatusNoContent, http.StatusMultipleChoices,
	http.StatusMovedPermanently, http.StatusPermanentRedirect, http.StatusNotFound, http.StatusMethodNotAllowed,
	http.StatusGone, http.StatusRequestURITooLong, http.StatusNotImplemented,
}

// hasCredentials reports whether the request may identify a user. A cookie that
// outer middleware is setting counts too: on a first visit, the handler may
// already know the new session.
func hasCredentials(r *http.Request, outer http.Header) bool {
	return hasAny(r.Header, "Authorization", "Cookie") || hasAny(outer, "Set-Cookie") ||
		r.TLS != nil && len(r.TLS.PeerCertificates) > 0
}

func hasAny(h http.Header, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return len(h[name]) > 0 })
}

// An exchange is one run of the handler, as far as the end of its header.
type exchange struct {
	r      *http.Request
	outer  http.Header // canonical, as it was before the handler ran
	status int
	header http.Header // canonical
	began  time.Time
}

// storeTerms says for how long and for whom a response may be stored.
type storeTerms struct {
	ttl, keepStale time.Duration
	age            time.Duration // when the handler returned it
	public         bool          // requests with credentials may share it
	vary, withheld []string

	mustRevalidate                     bool
	staleWhileRevalidate, staleIfError time.Duration
}

func (t *storeTerms) storable() bool { return t.ttl > 0 || t.keepStale > 0 }

// storeTermsOf applies the rules of RFC 9111, section 3, to a response.
func storeTermsOf(x exchange, opts *Options, now time.Time) storeTerms {
	d := field.ParseResponse(x.header)
	hasSMaxAge := d.SMaxAge != field.Absent
	t := storeTerms{public: d.Public || hasSMaxAge, withheld: d.Withheld}
	vary, canVary := varyOf(x)
	if !canVary || !mayStore(x, d, opts) || !t.public && hasCredentials(x.r, x.outer) {
		return storeTerms{}
	}

	date, dated := field.Date(x.header["Date"], now)
	if !dated {
		date = now
	}
	lifetime, ok := lifetimeOf(x, d, date, opts.HeuristicTTL)
	if !ok {
		return storeTerms{}
	}
	t.vary, t.age = vary, initialAge(x, date, lifetime, now)
	t.ttl = max(lifetime-t.age, 0)

	if hasAny(x.header, "Etag", "Last-Modified") {
		t.keepStale = opts.KeepStale
	}
	// s-maxage includes proxy-revalidate (section 5.2.2.10).
	if t.mustRevalidate = d.MustRevalidate || d.NoCache || hasSMaxAge; t.mustRevalidate {
		return t
	}
	window := func(stated time.Duration) time.Duration {
		return min(max(stated-max(t.age-lifetime, 0), 0), opts.MaxTTL)
	}
	t.staleWhileRevalidate, t.staleIfError = window(d.StaleWhileRevalidate), window(d.StaleIfError)
	t.keepStale = max(t.keepStale, t.staleWhileRevalidate, t.staleIfError)
	if t.ttl > 0 {
		t.keepStale = max(t.keepStale, min(opts.KeepStale, maxKeepWithoutValidator))
	}
	return t
}

// mayStore reports whether nothing but its lifetime and the request's credentials could keep a
// response from being stored.
func mayStore(x exchange, d field.Response, opts *Options) bool {
	forbidden := d.NoStore
	if d.MustUnderstand { // section 5.2.2.3
		forbidden = http.StatusText(x.status) == ""
	}
	setsCookie := !slices.Equal(x.header["Set-Cookie"], x.outer["Set-Cookie"])
	switch {
	case forbidden, d.Private, d.Malformed,
		x.status < http.StatusOK, x.status > 599, slices.Contains(neverStored, x.status),
		// A handler often sets its Cache-Control before it knows that it will fail.
		x.status >= http.StatusInternalServerError && !opts.StoreServerErrors,
		setsCookie && !slices.Contains(d.Withheld, "Set-Cookie"),
		hasAny(x.header, "Trailer"),
		strings.HasPrefix(strings.ToLower(x.header.Get("Content-Type")), "text/event-stream"):
		return false
	}
	return true
}

// varyOf returns the fields that a response varies by. ok is false if no request can match it. Outer
// middleware's Vary still applies, even if the handler has replaced it.
func varyOf(x exchange) (names []string, ok bool) {
	names, ok = field.Names(slices.Concat(x.outer["Vary"], x.header["Vary"]))
	slices.Sort(names)
	return slices.Compact(names), ok && !slices.Contains(names, "*")
}

// lifetimeOf returns a response's freshness lifetime (section 4.2.1). ok is false if it has none,
// not even zero, or if the one that it states is invalid.
func lifetimeOf(x exchange, d field.Response, date time.Time, heuristicTTL time.Duration) (lifetime time.Duration, ok bool) {
	switch {
	case d.SMaxAge != field.Absent:
		lifetime, ok = d.SMaxAge, d.SMaxAge != field.Invalid
	case d.MaxAge != field.Absent:
		lifetime, ok = d.MaxAge, d.MaxAge != field.Invalid
	case hasAny(x.header, "Expires") && !d.Targeted:
		expires, valid := field.Date(x.header["Expires"], date)
		lifetime, ok = max(expires.Sub(date), 0), valid
	case !d.Public && !slices.Contains(cacheableByDefault, x.status):
	case d.NoCache:
		ok = true
	default:
		modified, valid := field.Date(x.header["Last-Modified"], date)
		lifetime = min(date.Sub(modified)/heuristicShare, heuristicTTL)
		ok = valid && lifetime > 0
	}
	if d.NoCache {
		return 0, ok
	}
	return lifetime, ok
}

// initialAge returns a response's age when the handler has returned it (section 4.2.3).
//
// The RFC adds all the time that the handler took. A page that takes longer to make than its
// lifetime would then never be stored, though it needs the cache most. So unless the response has
// come through another cache, that time uses up at most half of the lifetime.
func initialAge(x exchange, date time.Time, lifetime time.Duration, now time.Time) time.Duration {
	took := now.Sub(x.began)
	age, wasCached := field.Age(x.header)
	if !wasCached {
		took = min(took, lifetime/2)
	}
	return max(age+took, now.Sub(date).Truncate(time.Second))
}
