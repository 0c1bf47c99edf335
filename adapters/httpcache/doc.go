// Package httpcache is net/http middleware that keeps responses in a [tier]
// cache, as a shared cache under RFC 9111.
//
// Handlers opt in with Cache-Control. When many requests miss on one URL at once,
// the handler runs for only one of them, on that request's goroutine, and the
// others share its response. A response that may not be stored, or that is for
// another Vary variant, is never shared. Event streams, upgrades and large bodies
// pass through uncached, and so does every request while the cache is failing.
//
// An expired response is revalidated by one conditional request for the whole
// fleet. With stale-while-revalidate, that request runs in the background.
//
// A successful unsafe request, such as a POST, invalidates its URL before its
// client gets the response. [Cache.Purge] and the tags given to [Tag] invalidate
// responses too. All three keep the promise of package tier. It covers every
// variant, and also the response of a handler that was already running.
//
// docs/http.md gives the rules, the limits and the deliberate departures from the
// RFCs. To follow a request through the code, start at request.read.
package httpcache
