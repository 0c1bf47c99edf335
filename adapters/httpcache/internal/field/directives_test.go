package field

import (
	"net/http"
	"reflect"
	"slices"
	"testing"
	"time"
)

const minute = time.Minute

func TestParseRequest(t *testing.T) {
	for _, test := range []struct {
		cacheControl, pragma string
		want                 Request
	}{
		{"", "", Request{MaxAge: Absent}},
		{"", "x, No-Cache", Request{NoCache: true, MaxAge: Absent}},
		{"unknown", "no-cache", Request{MaxAge: Absent}},
		{"NO-STORE", "", Request{NoCache: true, MaxAge: Absent}},
		{"max-age=0", "", Request{NoCache: true}},
		{"max-age=x", "", Request{NoCache: true, MaxAge: Invalid}},
		{"max-age = 60", "", Request{NoCache: true, MaxAge: Absent}},
		{"max-age=600\nmax-age=\"60\"", "", Request{MaxAge: minute}},
		{"min-fresh=60, min-fresh=1", "", Request{MaxAge: Absent, MinFresh: minute}},
		{"min-fresh=-1", "", Request{NoCache: true, MaxAge: Absent}},
		{"max-stale", "", Request{MaxAge: Absent, MaxStale: maxSeconds * time.Second}},
		{"max-stale=60, max-stale", "", Request{MaxAge: Absent, MaxStale: minute}},
		{"max-stale=x, stale-if-error", "", Request{MaxAge: Absent}},
		{"only-if-cached, stale-if-error=60", "", Request{OnlyIfCached: true, MaxAge: Absent, StaleIfError: minute}},
	} {
		h := http.Header{"Cache-Control": lines(test.cacheControl), "Pragma": lines(test.pragma)}
		if got := ParseRequest(h); got != test.want {
			t.Errorf("ParseRequest(%q) = %+v, want %+v", h, got, test.want)
		}
	}
}

func parseResponse(general, targeted []string) Response {
	return ParseResponse(http.Header{"Cache-Control": general, "Cdn-Cache-Control": targeted})
}

var responseTests = []struct {
	general, targeted string
	maxAge, sMaxAge   time.Duration
	rest              Response
}{
	{"", "", Absent, Absent, Response{}},
	{`Public, MAX-AGE="60", s-maxage=0`, "", minute, 0, Response{Public: true}},
	{"max-age=60\nmax-age=600", "", minute, Absent, Response{}},
	{"max-age=60, max-age=+1, s-maxage", "", Invalid, Invalid, Response{}},
	{"max-age=99999999999999999999999", "", maxSeconds * time.Second, Absent, Response{}},
	{"max-age=99999999999999999999999x", "", Invalid, Absent, Response{}},
	{"max-age=60; private", "", Absent, Absent, Response{Malformed: true}},
	{`x="a, private`, "", Absent, Absent, Response{Malformed: true}},
	{`x="a, private"`, "", Absent, Absent, Response{}},
	{"public=1, must-understand=1, no-store=0", "", Absent, Absent, Response{NoStore: true}},
	{"proxy-revalidate, must-understand", "", Absent, Absent, Response{MustRevalidate: true, MustUnderstand: true}},
	{`private="a, b", no-cache=c`, "", Absent, Absent, Response{Withheld: []string{"A", "B", "C"}}},
	{`private, private="a"`, "", Absent, Absent, Response{Private: true, Withheld: []string{"A"}}},
	{`private="", no-cache="a b"`, "", Absent, Absent, Response{Private: true, NoCache: true}},
	{`private="vary"`, "", Absent, Absent, Response{Private: true, Withheld: []string{"Vary"}}},
	{"stale-while-revalidate=60, stale-if-error=x", "", Absent, Absent, Response{StaleWhileRevalidate: minute}},

	// A valid CDN-Cache-Control replaces Cache-Control, except for what that keeps private.
	{"no-store, no-cache, public", "max-age=60;x=1", minute, Absent, Response{Targeted: true}},
	{"private", "max-age=60", minute, Absent, Response{Targeted: true, Private: true}},
	{"private x", "max-age=60", minute, Absent, Response{Targeted: true, Malformed: true}},
	{"private=a", `no-cache="b"`, Absent, Absent, Response{Targeted: true, Withheld: []string{"B", "A"}}},
	{"", `public=?0, stale-if-error="60"`, Absent, Absent, Response{Targeted: true}},
	{"", "max-age=60, max-age=600", minute, Absent, Response{Targeted: true}},
	{"", `private, private="a"`, Absent, Absent, Response{Targeted: true, Private: true, Withheld: []string{"A"}}},

	// An invalid one can only restrict it.
	{"max-age=60", " ", minute, Absent, Response{}},
	{"max-age=60", "public, max-age=600, &", minute, Absent, Response{}},
	{"max-age=60", "No-Store", minute, Absent, Response{Malformed: true}},
	{"s-maxage=600", `max-age="60"`, Absent, minute, Response{}},
	{"max-age=600", "max-age=60, max-age=x", minute, Absent, Response{}},
	{"max-age=600", "max-age=60;x, must-revalidate;x, &", minute, Absent, Response{MustRevalidate: true}},
	{"max-age=600", "s-maxage=60, &", minute, Absent, Response{MustRevalidate: true}},
	{"", "max-age=0, &", Absent, Absent, Response{Malformed: true}},
}

func TestParseResponse(t *testing.T) {
	for _, test := range responseTests {
		want := test.rest
		want.MaxAge, want.SMaxAge = test.maxAge, test.sMaxAge
		if got := parseResponse(lines(test.general), lines(test.targeted)); !reflect.DeepEqual(got, want) {
			t.Errorf("Cache-Control %q and CDN-Cache-Control %q:\n got %+v\nwant %+v", test.general, test.targeted, got, want)
		}
	}
}

// appended returns the ways to add text to a field: as a line, and as more members of the last line.
func appended(field []string, text string) [][]string {
	ways := [][]string{append(slices.Clone(field), text)}
	if len(field) > 0 {
		joined := slices.Clone(field)
		joined[len(joined)-1] += ", " + text
		ways = append(ways, joined)
	}
	return ways
}

// lifted names a restriction that before has and after lacks, or returns "".
func lifted(before, after Response) string {
	switch {
	case after.Malformed, after.Private: // it is not stored at all
	case before.Private:
		return "private"
	case before.NoStore && !after.NoStore:
		return "no-store"
	case before.NoCache && !after.NoCache:
		return "no-cache"
	case before.MustRevalidate && !after.MustRevalidate:
		return "must-revalidate"
	case slices.ContainsFunc(before.Withheld, func(name string) bool { return !slices.Contains(after.Withheld, name) }):
		return "a withheld field"
	case min(after.MaxAge, after.SMaxAge) > min(before.MaxAge, before.SMaxAge):
		return "the lifetime"
	}
	return ""
}

func FuzzCacheControl(f *testing.F) {
	for _, test := range responseTests {
		f.Add(test.general, `"`)
		f.Add("no-store, max-age=1", test.general)
	}
	f.Fuzz(func(t *testing.T, text, extra string) {
		before, asked := parseResponse(lines(text), nil), ParseRequest(http.Header{"Cache-Control": lines(text)})
		if before.Malformed {
			if !asked.NoCache {
				t.Errorf("%q is malformed, but a request may use the cache with it", text)
			}
			return // extra may close a quote
		}
		for _, field := range appended(lines(text), extra) {
			after := parseResponse(field, nil)
			if what := lifted(before, after); what != "" {
				t.Errorf("%q lifts %s", field, what)
			}
			if parseResponse([]string{extra}, nil).Malformed && !after.Malformed {
				t.Errorf("%q hides a malformed member", field)
			}
			r := ParseRequest(http.Header{"Cache-Control": field})
			if asked.NoCache && !r.NoCache || r.MaxAge > asked.MaxAge || r.MinFresh < asked.MinFresh || r.MaxStale < 0 || r.StaleIfError < 0 {
				t.Errorf("%q turns the request %+v into %+v", field, asked, r)
			}
		}
	})
}

func FuzzCDNCacheControl(f *testing.F) {
	for _, test := range responseTests {
		f.Add(test.general, test.targeted, "&")
		f.Add("max-age=600", "private, max-age=1", test.targeted)
		f.Add("max-age=600", "max-age=1", test.targeted)
	}
	// Every type of structured value, cut short at each byte.
	for _, member := range []string{`a=%"%c3%a9\"`, `a="\""`, "a=@-1", "a=:YQ==:", "a=(?1 -2.5);b=*c"} {
		for end := range len(member) + 1 {
			f.Add("", member[:end], member)
		}
	}
	f.Fuzz(func(t *testing.T, generalText, text, extra string) {
		general, before := parseResponse(lines(generalText), nil), parseResponse(lines(generalText), lines(text))
		if general.Private && !before.Private || general.Malformed && !before.Malformed {
			t.Errorf("%q overrules %q", text, generalText)
		}
		if !before.Targeted {
			if what := lifted(general, before); what != "" {
				t.Errorf("the invalid %q lifts %s", text, what)
			}
			if before.Public != general.Public || (before.SMaxAge == Absent) != (general.SMaxAge == Absent) ||
				before.StaleIfError > general.StaleIfError || before.StaleWhileRevalidate > general.StaleWhileRevalidate {
				t.Errorf("the invalid %q turns %+v into %+v", text, general, before)
			}
			return
		}
		for _, field := range appended(lines(text), extra) {
			if what := lifted(before, parseResponse(lines(generalText), field)); what != "" {
				t.Errorf("%q lifts %s", field, what)
			}
		}
	})
}
