package httpcache

import (
	"bytes"
	"net/http"
	"slices"
	"time"

	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/fetch"
)

// A response is what the cache stores, so its fields must keep to docs/format.md.
// Requests share it, so it must not be changed. The zero value stands for a
// response that may not be stored.
type response struct {
	Status int `msgpack:"status"`
	// Dropped and Header record how the handler changed the header that outer
	// middleware had set. Dropped names the fields that it replaced or removed, and
	// Header has the values that it added.
	Dropped []string      `msgpack:"dropped"`
	Header  []headerField `msgpack:"header"`
	Body    []byte        `msgpack:"body"`

	Made   int64    `msgpack:"made"` // in Unix microseconds
	Age    int64    `msgpack:"age"`  // in seconds, at Made
	Public bool     `msgpack:"public"`
	Vary   []string `msgpack:"vary"`
	// LegacySelector is the selector that the first release would give the request. It is empty if
	// that release must not serve the response.
	LegacySelector string   `msgpack:"selector"`
	Generation     string   `msgpack:"generation"` // see variantKey
	Tags           []string `msgpack:"tags"`

	extension `msgpack:"-"` // see format.go

	// These are not stored.
	ttl, keepStale time.Duration `msgpack:"-"` // for package tier
	date           string        `msgpack:"-"` // Made, as the value of Date
}

// An extension has the facts about a response that the first release does not know.
type extension struct {
	selector selector
	// matching is zero in a response that the first release stored.
	matching matching

	staleWhileRevalidate, staleIfError time.Duration
	// mustRevalidate is set if the response may never be served stale.
	mustRevalidate bool
	// neverFresh is set if it had no lifetime left when the handler returned it.
	neverFresh bool
	// asker is the askerOf the request that it was made for, if it is neverFresh.
	asker selector
	// foreground is set if its handler must not outlive the request.
	foreground bool
	// builtBefore is how long before the entry's load the body was built. It is zero unless that
	// load ended in a 304.
	builtBefore time.Duration
}

func (res *response) isStorable() bool { return res.Status != 0 }

func (res *response) isLegacy() bool { return res.matching == 0 }

// selectorOf returns what a request's selector would be, if it had been given this response.
func (res *response) selectorOf(r *http.Request, outer http.Header) selector {
	if res.isLegacy() {
		return newSelector(r, res.Vary, nil, asSpelled)
	}
	return newSelector(r, res.Vary, outer, res.matching)
}

// matches reports whether the response is the variant for a request. outer is the header that
// outer middleware has set for it.
func (res *response) matches(r *http.Request, outer http.Header) bool {
	if !res.isLegacy() {
		return res.selectorOf(r, outer) == res.selector
	}
	// The first release did not record which fields were set before the handler ran. So adding to
	// one is safe only if it is a list.
	doubles := func(f headerField) bool {
		return len(outer[f.Name]) > 0 && !slices.Contains(res.Dropped, f.Name) && f.Name != "Vary" && f.Name != "Link"
	}
	return res.selectorOf(r, outer).String() == res.LegacySelector && !slices.ContainsFunc(res.Header, doubles)
}

// agree reports whether a stored response is as good as one that the handler has just made for its
// key. A response that may not be stored, or is another variant, says nothing about the stored one.
func agree(stored, made response) bool {
	sameVariant := made.selector == stored.selector || stored.isLegacy() && made.LegacySelector == stored.LegacySelector
	return !made.isStorable() || !sameVariant || made.Status == stored.Status && bytes.Equal(made.Body, stored.Body)
}

func (res *response) made() time.Time { return time.UnixMicro(res.Made) }

func (res *response) age() time.Duration {
	return time.Duration(res.Age)*time.Second + max(time.Since(res.made()), 0)
}

// A cached is a response as one read of the cache found it. The zero value stands for none.
type cached struct {
	*response
	key    string
	answer fetch.Answer[response]
}

func cachedOf(key string, a fetch.Answer[response]) cached {
	return cached{response: &a.Entry.Value, key: key, answer: a}
}

func (c cached) found() bool { return c.response != nil }

// freshFor returns how much of the response's lifetime was left. It is negative once that is over.
func (c cached) freshFor() time.Duration { return c.answer.Entry.FreshUntil.Sub(c.answer.At) }

func (c cached) isFresh() bool { return !c.neverFresh && c.freshFor() > 0 }

func (c cached) staleFor() time.Duration { return max(-c.freshFor(), 0) }

// builtAt returns when the handler that wrote the body began.
func (c cached) builtAt() clock.Time { return c.answer.Entry.StoredAt.Add(-c.builtBefore) }
