package field

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// A directive is one member of Cache-Control.
type directive struct {
	name        string // in lower case
	argument    string // without its quotes
	hasArgument bool
}

func parseDirective(member string) (d directive, ok bool) {
	name, argument, hasArgument := strings.Cut(member, "=")
	d, ok = directive{name: strings.ToLower(name), hasArgument: hasArgument}, true
	if hasArgument {
		d.argument, ok = unquote(argument)
	}
	return d, ok && IsToken(name)
}

// lower sets limit to the directive's seconds, if that is less. So the strictest of repeated
// directives counts, and an invalid one counts above all.
func (d directive) lower(limit *time.Duration) { *limit = min(*limit, seconds(d.argument)) }

// orZero is for a permission, which is not given unless it is valid.
func orZero(d time.Duration) time.Duration {
	if d == Absent || d == Invalid {
		return 0
	}
	return d
}

// Request holds a request's cache directives (RFC 9111, section 5.2.1, and RFC 5861).
type Request struct {
	// NoCache is also set by no-store, by max-age=0 and by a field that is malformed.
	NoCache      bool
	OnlyIfCached bool
	MaxAge       time.Duration // or Absent

	MinFresh, MaxStale, StaleIfError time.Duration // zero if not given
}

// ParseRequest reads Cache-Control or, if there is none, Pragma.
func ParseRequest(h http.Header) Request {
	r := Request{MaxAge: Absent}
	lines := h["Cache-Control"]
	if len(lines) == 0 {
		for member := range Members(h["Pragma"]) {
			r.NoCache = r.NoCache || strings.EqualFold(member, "no-cache")
		}
		return r
	}

	maxStale, staleIfError := Absent, Absent
	for member := range Members(lines) {
		switch d, ok := parseDirective(member); {
		case !ok, d.name == "no-cache", d.name == "no-store":
			r.NoCache = true
		case d.name == "only-if-cached":
			r.OnlyIfCached = true
		case d.name == "max-age":
			d.lower(&r.MaxAge)
		case d.name == "min-fresh":
			minFresh := seconds(d.argument)
			r.MinFresh, r.NoCache = max(r.MinFresh, minFresh), r.NoCache || minFresh == Invalid
		case d.name == "max-stale" && !d.hasArgument:
			maxStale = min(maxStale, maxSeconds*time.Second)
		case d.name == "max-stale":
			d.lower(&maxStale)
		case d.name == "stale-if-error":
			d.lower(&staleIfError)
		}
	}
	r.NoCache = r.NoCache || r.MaxAge <= 0
	r.MaxStale, r.StaleIfError = orZero(maxStale), orZero(staleIfError)
	return r
}

// Response holds a response's cache directives (RFC 9111, section 5.2.2, and RFC 5861).
type Response struct {
	// Malformed is set if a member is not a directive. It may have been meant to forbid something.
	Malformed bool
	// Targeted is set if the directives come from CDN-Cache-Control. Expires then does not count.
	Targeted bool

	NoStore, NoCache, Private, Public bool
	MustRevalidate                    bool // or proxy-revalidate
	MustUnderstand                    bool
	// Withheld has the fields that private or no-cache name. Such a directive does not set Private or NoCache.
	Withheld []string

	MaxAge, SMaxAge                    time.Duration // or Absent, or Invalid
	StaleWhileRevalidate, StaleIfError time.Duration // zero if not given
}

// ParseResponse reads CDN-Cache-Control if that is there and valid, and otherwise Cache-Control.
// h must have canonical names.
func ParseResponse(h http.Header) Response {
	general := parseCacheControl(h["Cache-Control"])
	if lines := h["Cdn-Cache-Control"]; len(lines) > 0 {
		return withTargeted(general, lines)
	}
	return general
}

func parseCacheControl(lines []string) Response {
	var directives []directive
	malformed := false
	for member := range Members(lines) {
		if d, ok := parseDirective(member); ok {
			directives = append(directives, d)
		} else {
			malformed = true
		}
	}
	r := responseOf(directives)
	r.Malformed = malformed
	return r
}

func responseOf(directives []directive) Response {
	r := Response{MaxAge: Absent, SMaxAge: Absent}
	staleWhileRevalidate, staleIfError := Absent, Absent
	for _, d := range directives {
		switch d.name {
		case "no-store":
			r.NoStore = true
		case "no-cache":
			r.NoCache = !r.withhold(d) || r.NoCache
		case "private":
			r.Private = !r.withhold(d) || r.Private
		case "public":
			r.Public = r.Public || !d.hasArgument
		case "must-revalidate", "proxy-revalidate":
			r.MustRevalidate = true
		case "must-understand":
			r.MustUnderstand = r.MustUnderstand || !d.hasArgument
		case "max-age":
			d.lower(&r.MaxAge)
		case "s-maxage":
			d.lower(&r.SMaxAge)
		case "stale-while-revalidate":
			d.lower(&staleWhileRevalidate)
		case "stale-if-error":
			d.lower(&staleIfError)
		}
	}
	r.StaleWhileRevalidate, r.StaleIfError = orZero(staleWhileRevalidate), orZero(staleIfError)
	return r
}

// withhold notes the fields that a private or no-cache directive names. It returns false if the
// directive must apply to the whole response: it names no fields, or one without which the rest
// would be misread.
func (r *Response) withhold(d directive) bool {
	names, _ := Names([]string{d.argument})
	essential := func(name string) bool {
		return strings.HasPrefix(name, "Content-") || strings.HasSuffix(name, "Cache-Control") || name == "Vary" || name == "Location"
	}
	r.Withheld = append(r.Withheld, names...)
	return len(names) > 0 && !slices.ContainsFunc(names, essential)
}
