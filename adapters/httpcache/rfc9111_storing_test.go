package httpcache_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

func TestRFC9111Statuses(t *testing.T) {
	var always, serverErrors, notByDefault []rfcLifetime
	for _, status := range []int{201, 202, 203, 204, 299, 300, 301, 302, 303, 307, 308, 400, 403, 405, 410, 414, 451, 499} {
		always = append(always, rfcLifetime{fmt.Sprint("3 a lifetime is enough for ", status), status, fresh, 60})
	}
	for _, status := range []int{206, 304, 428, 429, 431, 511} {
		always = append(always, rfcLifetime{fmt.Sprint("3 nothing is enough for ", status), status, fresh + ", public, must-understand", 0})
	}
	for _, status := range []int{501, 502, 503, 504, 599} {
		name := fmt.Sprint("3 server error ", status)
		serverErrors = append(serverErrors, rfcLifetime{name, status, fresh, 60})
		notByDefault = append(notByDefault, rfcLifetime{name, status, fresh, 0})
	}
	rfcLifetimes(t, httpcache.Options{}, append(notByDefault, always...))
	t.Run("StoreServerErrors", func(t *testing.T) {
		rfcLifetimes(t, httpcache.Options{StoreServerErrors: true}, append(serverErrors, []rfcLifetime{
			{"3 server error 500", 500, fresh, 60},
			{"3 an error needs a lifetime", 500, rfcTag, 0},
			{"3 a private error", 503, fresh + ", private", 0},
			{"3 a demand to log in to the network", 511, fresh, 0},
			{"5.2.2.3 an unknown error that must be understood", 599, fresh + ", must-understand", 0},
		}...))
	})
}

func TestRFC9111OtherMethods(t *testing.T) {
	for _, method := range []string{"POST", "PUT", "PATCH", "DELETE", "OPTIONS", "TRACE", "get"} {
		rfcRun(t, "3 and 4 "+method+" neither fills the cache nor reads it", httpcache.Options{}, func(s *site) {
			rfcServe(s, rfcAnswer{header: fresh + ", public | Content-Location: / | " + rfcTag})
			s.do(method+" /").want("1", written)
			s.do("GET /").want("2", stored)
			s.do(method+" /", `If-None-Match: "a"`).want("3", written).wantCode(200)
		})
	}
}

func TestRFC9111StoredFields(t *testing.T) {
	for _, c := range []struct{ name, header, want string }{
		{name: "3.1 unknown fields are kept", header: "X-New: a,  b | Content-New: \"é\""},
		{name: "3.1 fields about the content are kept", header: "Content-Type: a/b | Content-Encoding: br | Content-Language: fr | " +
			"Content-Location: /a | Content-Disposition: inline | Content-Length: 1 | " + rfcTag + " | " + rfcModified},
		{name: "3.1 other known fields are kept", header: "Location: /b | Server: s | Via: 1.1 p | Pragma: x | Expires: 0 | Retry-After: 1"},
		{name: "3.1 Date is not renewed", header: "Date: " + rfcDate(-5)},
		{"3.1 a missing Date is the time of arrival", "A: b", "Date: " + rfcDate(0)},
		{"3.1 Connection goes with all that it names", "Connection: a , B | Connection: c | A: 1 | B: 2 | C: 3 | D: 4", "Connection:  | A:  | B:  | C:  | D: 4"},
		{"3.1 fields for one connection go", "Keep-Alive: timeout=5 | Proxy-Connection: close | TE: gzip | Upgrade: h2c | Transfer-Encoding: chunked",
			"Keep-Alive:  | Proxy-Connection:  | TE:  | Upgrade:  | Transfer-Encoding: "},
		{"3.1 fields for one proxy go", "Proxy-Authenticate: Basic | Proxy-Authentication-Info: a=b | Proxy-Authorization: x",
			"Proxy-Authenticate:  | Proxy-Authentication-Info:  | Proxy-Authorization: "},
		{"5.2.2.4 the fields that no-cache names go", rfcCC + `no-cache="a, B" | A: 1 | B: 2 | C: 3`, "A:  | B:  | C: 3"},
		{"5.2.2.7 the fields that private names go", rfcCC + `private="a,B" | A: 1 | B: 2 | C: 3`, "A:  | B:  | C: 3"},
		{"5.2.2.7 a name needs no quotes", rfcCC + "private=A | A: 1 | C: 3", "A:  | C: 3"},
		{"5.2.2.7 several lists add up", rfcCC + `private="A", no-cache="B", private="C" | A: 1 | B: 2 | C: 3`, "A:  | B:  | C: "},
		{"5.2.2.7 a private cookie goes", rfcCC + `private="set-cookie" | Set-Cookie: a=b`, "Set-Cookie: "},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			rfcServe(s, rfcAnswer{header: fresh + " | " + c.header})
			s.do("GET /").want("1", stored)
			rfcSleep(10)
			other := s.neighbour(httpcache.Options{})
			rfcServe(other, rfcAnswer{status: 500})
			if c.want == "" {
				c.want = c.header
			}
			for _, node := range []*site{s, other} {
				rfcWant(node.do("GET /").want("1", hit), 200, "1", c.want)
			}
		})
	}
	rfcRun(t, "3.1 a field's lines keep their order", httpcache.Options{}, func(s *site) {
		rfcServe(s, rfcAnswer{header: fresh + " | A: 2 | A: 1 | A: 2"})
		s.do("GET /")
		s.do("GET /").want("1", hit).wantField("A", "2 | 1 | 2")
	})
	rfcRun(t, "5.2.2.7 the first client does get a private field", httpcache.Options{}, func(s *site) {
		rfcServe(s, rfcAnswer{header: fresh + `, private="A, Set-Cookie" | A: 1 | Set-Cookie: a=b`})
		s.do("GET /").want("1", stored).wantField("A", "1").wantField("Set-Cookie", "a=b")
	})
	rfcRun(t, "3.1 a trailer never becomes a header field", httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, _ *http.Request) {
			respond(w, s.runs.Load(), fresh)
			w.Header().Set(http.TrailerPrefix+"Sum", "1")
		})
		s.do("GET /")
		rfcWant(s.do("GET /"), 200, "2", "Sum: ")
	})
}

func TestRFC9111Authorization(t *testing.T) {
	for _, c := range []struct{ name, header, want string }{
		{"3.5 max-age does not share", fresh, "2"},
		{"3.5 Expires does not share", "Expires: " + rfcDate(60), "2"},
		{"3.5 proxy-revalidate does not share", fresh + ", proxy-revalidate", "2"},
		{"3.5 a list of private fields does not share", fresh + `, private="A"`, "2"},
		{"3.5 an invalid s-maxage does not share", fresh + ", s-maxage=x", "2"},
		{"3.5 private outweighs public", fresh + ", public, private", "2"},
		{"3.5 public shares", fresh + ", public", "1"},
		{"3.5 s-maxage shares", rfcCC + "s-maxage=60", "1"},
	} {
		for _, next := range []string{"Authorization: other", "Anonymous: yes"} {
			rfcRun(t, c.name+"/"+next, httpcache.Options{}, func(s *site) {
				rfcServe(s, rfcAnswer{header: c.header})
				s.do("GET /", "Authorization: one")
				rfcWant(s.do("GET /", next), 200, c.want, "")
			})
		}
	}
}

func TestRFC9111Vary(t *testing.T) {
	for _, c := range []struct{ name, vary, first, second, want string }{
		{"4.1 an empty field is not an absent one", "A", "A: ", "", "2"},
		{"4.1 an absent field is not an empty one", "A", "", "A: ", "2"},
		{"4.1 an empty Accept-Encoding is not an absent one", "Accept-Encoding", "", "Accept-Encoding: ", "2"},
		{"4.1 case counts in an unknown field", "A", "A: x", "A: X", "2"},
		{"4.1 order counts in an unknown field", "A", "A: 1 | A: 2", "A: 2 | A: 1", "2"},
		{"4.1 a second line of the request counts", "A", "A: 1 | A: 2", "A: 1 | A: 3", "2"},
		{"4.1 a second line of Vary counts", "A | Vary: B", "A: 1 | B: 1", "A: 1 | B: 2", "2"},
		{"4.1 values do not run into each other", "A, B", "A: 1 | B: 23", "A: 12 | B: 3", "2"},
		{"4.1 empty members of Vary are skipped", ", A,,", "A: 1", "A: 1 | B: 2", "1"},
		{"4.1 an empty Vary matches all", "", "A: 1", "A: 2", "1"},
		{"4.1 a star alone never matches", "*", "", "", "2"},
		{"4.1 a star after an empty member never matches", ", *", "", "", "2"},
		{"4.1 a star on a later line never matches", " | Vary: *", "", "", "2"},
		{"4.1 Vary counts even if it is private", `A | Cache-Control: private="Vary"`, "A: 1", "A: 2", "2"},
		{"4.1 Vary counts even if Connection names it", "A | Connection: Vary", "A: 1", "A: 2", "2"},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			rfcServe(s, rfcAnswer{header: fresh + " | Vary: " + c.vary})
			rfcGet(s, c.first)
			rfcWant(rfcGet(s, c.second), 200, c.want, "")
		})
	}
	rfcRun(t, "4 and 4.1 a newer response without Vary does not displace a variant", httpcache.Options{}, func(s *site) {
		rfcServe(s, rfcAnswer{header: fresh + " | Vary: A"}, rfcAnswer{header: fresh})
		s.do("GET /", "A: 1").want("1", stored)
		rfcSleep(5)
		s.do("GET /").want("2", variantStored)
		s.do("GET /", "A: 1").want("1", hit)
	})
}

func TestRFC9111Invalidation(t *testing.T) {
	for _, c := range []struct {
		name, line string
		answer     rfcAnswer
		want       string
	}{
		{"4.4 a redirect is a success", "PATCH /a", rfcAnswer{status: 307}, "3"},
		{"4.4 a server error is not", "POST /a", rfcAnswer{status: 500}, "1"},
		{"4.4 a failure's Location is left alone", "POST /b", rfcAnswer{status: 409, header: "Location: /a"}, "1"},
		{"4.4 OPTIONS is safe", "OPTIONS /a", rfcAnswer{}, "1"},
		{"4.4 TRACE is safe", "TRACE /a", rfcAnswer{}, "1"},
		{"4.4 a redirected GET is safe", "GET /b", rfcAnswer{status: 302, header: "Location: /a"}, "1"},
		{"4.4 a fragment is not part of the URL", "POST /b", rfcAnswer{status: 303, header: "Location: /a#top"}, "3"},
		{"4.4 another host is left alone", "POST http://example.org/", rfcAnswer{header: "Content-Location: //example.com/a"}, "1"},
		{"4.4 another port is left alone", "POST http://example.com:81/", rfcAnswer{header: "Location: http://example.com/a"}, "1"},
	} {
		rfcRun(t, c.name, httpcache.Options{}, func(s *site) {
			rfcServe(s, rfcAnswer{header: fresh}, c.answer, rfcAnswer{})
			s.do("GET /a")
			s.do(c.line)
			rfcWant(s.do("GET /a"), 200, c.want, "")
		})
	}
}
