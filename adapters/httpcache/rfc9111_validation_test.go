package httpcache_test

import (
	"cmp"
	"testing"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

// rfcExpire stores the response "1" with max-age=60 and the header, and lets it expire.
func rfcExpire(s *site, header string, next ...rfcAnswer) *rfcOrigin {
	o := rfcServe(s, append([]rfcAnswer{{header: fresh + " | " + header}}, next...)...)
	rfcWant(s.do("GET /"), 200, "1", "")
	rfcSleep(70)
	return o
}

func TestRFC9111ValidationRequests(t *testing.T) {
	for _, c := range []struct{ name, stored, request, want string }{
		{"4.3.1 the ETag is sent", rfcTag, "", `If-None-Match: "a" | If-Modified-Since: `},
		{"4.3.1 a weak ETag is sent as it is", `ETag: W/"a"`, "", `If-None-Match: W/"a"`},
		{"4.3.1 Last-Modified is sent", rfcModified, "", "If-None-Match:  | If-Modified-Since: " + rfcNoon},
		{"4.3.1 both are sent", rfcTag + " | " + rfcModified, "", `If-None-Match: "a" | If-Modified-Since: ` + rfcNoon},
		{"4.3.1 the request's other fields are sent", rfcTag, "A: 1", "A: 1"},
		{"4.3.1 the client's ETag does not mask the stored date", rfcModified, `If-None-Match: "b"`, "If-None-Match:  | If-Modified-Since: " + rfcNoon},
		{"4.3.2 a 304 for the cache is a 200 for a client with another ETag", rfcTag, `If-None-Match: "b"`, `If-None-Match: "a"`},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			o := rfcExpire(s, c.stored, rfcAnswer{status: 304, header: c.stored})
			rfcGet(s, c.request).want("1", rfcValidated).wantCode(200)
			o.wantSent(c.want)
		})
	}
	rfcRun(t, "4.3.4 a 304 renews only its own variant", httpcache.Options{}, func(s *site) {
		const varied = fresh + " | Vary: A | ETag: "
		o := rfcServe(s, rfcAnswer{header: varied + `"a"`}, rfcAnswer{header: varied + `"b"`}, rfcAnswer{status: 304})
		s.do("GET /", "A: a")
		s.do("GET /", "A: b")
		rfcSleep(70)
		s.do("GET /", "A: a").want("1", rfcValidated)
		o.wantSent(`A: a | If-None-Match: "a"`)
		s.do("GET /", "A: b").want("2", rfcValidated)
		o.wantSent(`A: b | If-None-Match: "b"`)
	})
	for _, directive := range []string{"no-cache", "max-age=0", "no-cache, max-age=60"} {
		rfcRun(t, "5.2.2 "+directive+" is checked for each request", httpcache.Options{}, func(s *site) {
			rfcServe(s, rfcAnswer{header: rfcCC + directive + " | " + rfcTag}, rfcAnswer{status: 304})
			for run := range int64(3) {
				rfcWant(s.do("GET /"), 200, "1", "")
				s.wantRuns(run + 1)
				rfcTick()
			}
		})
	}
}

func TestRFC9111ClientConditions(t *testing.T) {
	for _, c := range []struct {
		name            string
		status          int
		header, request string
		want            int
	}{
		{"4.3.2 a strong tag matches a stored weak one", 200, `ETag: W/"a"`, `If-None-Match: "a"`, 304},
		{"4.3.2 a tag on a second line matches", 200, rfcTag, `If-None-Match: "b" | If-None-Match: "a"`, 304},
		{"4.3.2 case counts in a tag", 200, rfcTag, `If-None-Match: "A"`, 200},
		{"4.3.2 a star in quotes is a tag", 200, rfcTag, `If-None-Match: "*"`, 200},
		{"4.3.2 a star needs no stored tag", 200, "A: b", "If-None-Match: *", 304},
		{"4.3.2 an empty tag does not match a missing one", 200, "A: b", `If-None-Match: ""`, 200},
		{"4.3.2 a matching tag beats an old date", 200, rfcTag, `If-None-Match: "a" | If-Modified-Since: ` + rfcNoon, 304},
		{"4.3.2 a backslash in a tag escapes nothing", 200, rfcTag, `If-None-Match: "b\", "a"`, 304},
		{"4.3.2 a later date matches", 200, rfcModified, "If-Modified-Since: " + rfcDate(-60), 304},
		{"4.3.2 a date in the format of RFC 850", 200, rfcModified, "If-Modified-Since: Friday, 31-Dec-99 12:00:00 GMT", 304},
		{"4.3.2 a date in the format of asctime", 200, rfcModified, "If-Modified-Since: Fri Dec 31 12:00:00 1999", 304},
		{"4.3.2 an invalid date is ignored", 200, rfcModified, "If-Modified-Since: today", 200},
		{"4.3.2 two dates are ignored", 200, rfcModified, "If-Modified-Since: " + rfcNoon + " | If-Modified-Since: " + rfcNoon, 200},
		{"4.3.2 Date stands in for Last-Modified", 200, "Date: " + rfcDate(-5), "If-Modified-Since: " + rfcDate(-5), 304},
		{"4.3.2 a date before Date", 200, "Date: " + rfcDate(-5), "If-Modified-Since: " + rfcDate(-6), 200},
		{"4.3.2 the time of arrival stands in for Date", 200, "A: b", "If-Modified-Since: " + rfcDate(0), 304},
		{"4.3.2 an error ignores conditions", 404, rfcTag, `If-None-Match: "a"`, 404},
		{"4.3.2 a redirect ignores conditions", 301, rfcModified, "If-Modified-Since: " + rfcNoon, 301},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			rfcServe(s, rfcAnswer{status: c.status, header: fresh + " | " + c.header})
			s.do("GET /")
			rfcSleep(10)
			body := "1"
			if c.want == 304 {
				body = ""
			}
			rfcGet(s, c.request).want(body, hit).wantCode(c.want)
			s.do("HEAD /", rfcFields(c.request)...).want("", hit).wantCode(c.want)
		})
	}
	for _, condition := range []string{`If-Match: "b"`, "If-Unmodified-Since: " + rfcDate(-99999)} {
		rfcRun(t, "4.3.2 the handler decides "+condition, httpcache.Options{}, func(s *site) {
			o := rfcServe(s, rfcAnswer{header: fresh + " | " + rfcTag + " | " + rfcModified}, rfcAnswer{status: 412, header: fresh})
			s.do("GET /")
			s.do("GET /", condition).want("2", bypassed).wantCode(412)
			o.wantSent(condition)
			s.do("GET /").want("1", hit)
		})
	}
	rfcRun(t, "4.3.2 a 304 has the fields that the client's cache needs", httpcache.Options{}, func(s *site) {
		header := fresh + " | " + rfcTag + " | Vary: A | Content-Location: /a | CDN-Cache-Control: max-age=90 | Date: " + rfcDate(0) + " | Expires: " + rfcDate(60)
		rfcServe(s, rfcAnswer{header: header + " | Content-Type: a/b | Content-Encoding: br | Content-Language: fr"})
		s.do("GET /")
		rfcSleep(10)
		rfcWant(s.do("GET /", `If-None-Match: "a"`), 304, "", header+" | Age: 10 | Content-Type:  | Content-Encoding: ")
	})
}

func TestRFC9111ValidationResponses(t *testing.T) {
	const newTag = fresh + ` | ETag: "b"`
	for _, c := range []struct {
		name, request string
		answer        rfcAnswer
		status        int
		body, next    string // for this request, and for a plain one after it
	}{
		{"4.3.2 the client's tag is confirmed", `If-None-Match: "a"`, rfcAnswer{status: 304}, 304, "", "1"},
		{"4.3.2 the client's tag is as old as the stored one", `If-None-Match: "a"`, rfcAnswer{header: newTag}, 200, "2", "2"},
		{"4.3.2 the client has the new tag already", `If-None-Match: "b"`, rfcAnswer{header: newTag}, 304, "", "2"},
		{"4.3.3 a full response replaces the stored one", "", rfcAnswer{header: newTag}, 200, "2", "2"},
		{"4.3.3 so does one with the same tag", "", rfcAnswer{header: fresh + " | " + rfcTag}, 200, "2", "2"},
		{"4.3.3 so does a 404", "", rfcAnswer{status: 404, header: fresh}, 404, "2", "2"},
		{"4.3.3 a private response is passed on", "", rfcAnswer{header: rfcCC + "private"}, 200, "2", "3"},
		{"4.3.3 a server error is passed on", "", rfcAnswer{status: 503}, 503, "2", "3"},
		{"4.3.4 a 304 with private ends the sharing", "", rfcAnswer{status: 304, header: fresh + ", private"}, 200, "1", "3"},
		{"4.3.4 so does one with no-store", "", rfcAnswer{status: 304, header: fresh + ", no-store"}, 200, "1", "3"},
		{"4.3.4 so does one with a cookie", "", rfcAnswer{status: 304, header: "Set-Cookie: a=b"}, 200, "1", "3"},
		{"4.3.4 so does one with a star in Vary", "", rfcAnswer{status: 304, header: "Vary: *"}, 200, "1", "3"},
		{"4.3.4 a 304's new Vary counts", "A: 1", rfcAnswer{status: 304, header: "Vary: A"}, 200, "1", "3"},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			rfcExpire(s, rfcTag, c.answer, rfcAnswer{})
			rfcWant(rfcGet(s, c.request), c.status, c.body, "")
			if got := s.do("GET /").Body.String(); got != c.next {
				s.Errorf("the next request got %q, want %q", got, c.next)
			}
		})
	}
	for _, c := range []struct{ name, stored, answer string }{
		{"4.3.4 a 304 for another tag updates nothing", rfcTag, `ETag: "b"`},
		{"4.3.4 a 304 for another weak tag updates nothing", `ETag: W/"a"`, `ETag: W/"b"`},
		{"4.3.4 a 304 for another date updates nothing", rfcModified, "Last-Modified: " + rfcDate(0)},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			o := rfcExpire(s, c.stored, rfcAnswer{status: 304, header: c.answer + " | A: 1"}, rfcAnswer{header: fresh})
			rfcWant(s.do("GET /"), 200, "3", "A: ")
			o.wantSent("If-None-Match:  | If-Modified-Since: ")
		})
	}
}

func TestRFC9111Updates(t *testing.T) {
	for _, c := range []struct {
		name, stored, answer, want string
		lifetime                   int // 0 means 60
	}{
		{"3.2 fields are added, replaced and kept", "A: 1 | A: 2 | B: 1", "A: 3 | C: 3", "A: 3 | B: 1 | C: 3", 0},
		{"3.2 Content- fields are no exception", "Content-Type: a/b | Content-Language: en", "Content-Type: c/d | Content-Language: fr", "Content-Type: c/d | Content-Language: fr", 0},
		{"3.2 what describes the stored bytes stays", "Content-Length: 1 | Content-Encoding: br", "Content-Length: 0 | Content-Encoding: gzip | Content-Range: bytes 0-0/9",
			"Content-Length: 1 | Content-Encoding: br | Content-Range: ", 0},
		{"3.2 fields that are never stored are not added", "A: 1", "Connection: b | B: 1 | Proxy-Authenticate: x", "Connection:  | B:  | Proxy-Authenticate: ", 0},
		{"3.2 a field that becomes private goes", "A: 1", fresh + `, private="A"`, "A: ", 0},
		{"3.2 a field that was private stays so", rfcCC + `private="A" | A: 1`, "A: 2", "A: ", 0},
		{"4.3.4 a weak tag confirms a strong one", "A: 1", `ETag: W/"a"`, rfcTag, 0},
		{"4.3.4 a longer lifetime", "A: 1", rfcCC + "max-age=200", rfcCC + "max-age=200", 200},
		{"4.3.4 a shorter lifetime", "A: 1", rfcCC + "max-age=20", rfcCC + "max-age=20", 20},
		{"4.3.4 the old Age and Date no longer count", "Age: 30 | Date: " + rfcDate(-30), "A: 1", "Age: 0 | Date: " + rfcDate(70), 0},
		{"4.3.4 the new Age does", "A: 1", "Age: 30", "Age: 30", 30},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			rfcExpire(s, rfcTag+" | "+c.stored, rfcAnswer{status: 304, header: c.answer})
			s.do("GET /").want("1", rfcValidated)
			other := s.neighbour(httpcache.Options{})
			rfcServe(other, rfcAnswer{status: 500})
			for _, node := range []*site{s, other} {
				rfcWant(node.do("GET /").want("1", hit), 200, "1", c.want)
			}
			lifetime := cmp.Or(c.lifetime, 60)
			rfcSleep(lifetime * 8 / 10)
			s.do("GET /").want("1", hit)
			rfcSleep(lifetime * 2 / 10)
			s.do("GET /").want("1", rfcValidated)
		})
	}
	rfcRun(t, "3.2 the client that caused a 304 gets its cookie", httpcache.Options{}, func(s *site) {
		rfcExpire(s, rfcTag+" | A: 1", rfcAnswer{status: 304, header: "Set-Cookie: a=b | A: 2"})
		rfcWant(s.do("GET /"), 200, "1", "Set-Cookie: a=b | A: 2")
	})
	rfcRun(t, "4.3.4 a 304 does not renew an old Expires", httpcache.Options{}, func(s *site) {
		rfcServe(s, rfcAnswer{header: rfcTag + " | Expires: " + rfcDate(60)}, rfcAnswer{status: 304}, rfcAnswer{status: 304, header: "Expires: " + rfcDate(200)})
		s.do("GET /")
		rfcSleep(70)
		for range 3 {
			rfcWant(s.do("GET /"), 200, "1", "")
			rfcTick()
		}
		s.wantRuns(3)
	})
}

func TestRFC9111Head(t *testing.T) {
	const header = fresh + " | " + rfcTag + " | " + rfcModified + " | Content-Length: 1"
	for _, c := range []struct {
		name   string
		answer rfcAnswer
		want   string
	}{
		{"4.3.5 nothing has changed", rfcAnswer{header: header}, "1"},
		{"4.3.5 nothing is said", rfcAnswer{header: fresh}, "1"},
		{"4.3.5 an error says nothing about the page", rfcAnswer{status: 500, header: "Content-Length: 9"}, "1"},
		{"4.3.5 another tag", rfcAnswer{header: `ETag: "b"`}, "3"},
		{"4.3.5 another date", rfcAnswer{header: rfcTag + " | Last-Modified: " + rfcDate(0)}, "3"},
		{"4.3.5 another length", rfcAnswer{header: rfcTag + " | Content-Length: 9"}, "3"},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			rfcServe(s, rfcAnswer{header: header}, c.answer, rfcAnswer{})
			s.do("GET /")
			s.do("HEAD /", rfcCC+"no-cache").want("", requested)
			rfcWant(s.do("GET /"), 200, c.want, "")
		})
	}
	rfcRun(t, "4.3.5 a HEAD that finds a new version replaces the old one, body and all", httpcache.Options{}, func(s *site) {
		rfcExpire(s, rfcTag, rfcAnswer{header: fresh + ` | ETag: "b"`})
		rfcWant(s.do("HEAD /"), 200, "", `ETag: "b"`)
		s.do("GET /").want("2", hit)
	})
}
