package httpcache_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

func TestWhatIsStored(t *testing.T) {
	type fields = []string
	// The bubble's clock starts at midnight on 1 January 2000.
	const minuteAgo, inAMinute = "Fri, 31 Dec 1999 23:59:00 GMT", "Sat, 01 Jan 2000 00:01:00 GMT"
	for name, c := range map[string]struct {
		request, response fields
		status            int
		lifetime          time.Duration // 0 if it is not stored
	}{
		"max-age":             {response: fields{fresh}, lifetime: time.Minute},
		"s-maxage wins":       {response: fields{"Cache-Control: max-age=600, s-maxage=20"}, lifetime: 20 * time.Second},
		"least of two":        {response: fields{fresh, `Cache-Control: MAX-AGE="20"`}, lifetime: 20 * time.Second},
		"capped":              {response: fields{"Cache-Control: max-age=99999999999999999999"}, lifetime: 90 * time.Second},
		"Expires":             {response: fields{"Expires: " + inAMinute}, lifetime: time.Minute},
		"aged":                {response: fields{fresh, "Age: 40"}, lifetime: 20 * time.Second},
		"dated":               {response: fields{"Cache-Control: max-age=80", "Date: " + minuteAgo}, lifetime: 20 * time.Second},
		"404":                 {response: fields{fresh}, status: 404, lifetime: time.Minute},
		"public for a cookie": {request: fields{"Cookie: a=b"}, response: fields{fresh + ", public"}, lifetime: time.Minute},
		"s-maxage for a user": {request: fields{"Authorization: x"}, response: fields{"Cache-Control: s-maxage=60"}, lifetime: time.Minute},

		"no lifetime":     {response: fields{"Cache-Control: public"}},
		"bad max-age":     {response: fields{"Cache-Control: max-age=-1", "Expires: " + inAMinute}},
		"bad Expires":     {response: fields{"Expires: 0"}},
		"expired":         {response: fields{"Expires: Mon, 01 Jan 0001 00:00:00 GMT", "Age: 5"}},
		"too old":         {response: fields{fresh, "Age: 60"}},
		"private":         {response: fields{fresh, "Cache-Control: Private"}},
		"bad field names": {response: fields{fresh + `, private="A B"`}},
		"open quote":      {response: fields{fresh + `, x="a, private`}},
		"no-store":        {response: fields{fresh + ", no-store"}},
		"no-cache":        {response: fields{fresh + ", no-cache"}},
		"Set-Cookie":      {response: fields{fresh + ", public", "Set-Cookie: a=b"}},
		"Vary *":          {response: fields{fresh, "Vary: Accept, *"}},
		"bad Vary":        {response: fields{fresh, "Vary: Accept; User"}},
		"Cookie":          {request: fields{"Cookie: a=b"}, response: fields{fresh}},
		"Authorization":   {request: fields{"Authorization: x"}, response: fields{fresh + ", must-revalidate"}},
		"quoted public":   {request: fields{"Cookie: a=b"}, response: fields{fresh + `, x="a\", public, b"`}},
		"500":             {response: fields{fresh}, status: 500},
		"cut short":       {response: fields{fresh, "Content-Length: 99"}},
		"events":          {response: fields{fresh, "Content-Type: Text/Event-Stream"}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, httpcache.Options{MaxTTL: 90 * time.Second}, func(s *site) {
				status := max(c.status, http.StatusOK)
				s.serve(func(w http.ResponseWriter, _ *http.Request) {
					addFields(w.Header(), c.response...)
					w.WriteHeader(status)
					respond(w, s.runs.Load())
				})
				if c.lifetime == 0 {
					s.do("GET /", c.request...).want("1", missed).wantCode(status)
					s.do("GET /", c.request...).want("2", bypassed)
					return
				}
				s.do("GET /", c.request...).want("1", stored)
				time.Sleep(c.lifetime * 8 / 10)
				s.do("GET /", c.request...).want("1", hit).wantCode(status)
				time.Sleep(c.lifetime * 2 / 10)
				s.do("GET /", c.request...)
				s.wantRuns(2)
			})
		})
	}
}

func TestACookieIsOneUnderAnySpelling(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, _ *http.Request) {
			w.Header()["set-cookie"] = []string{"a=b"}
			respond(w, "page", fresh)
		})
		s.do("GET /").want("page", missed)
	})
}

func TestWhoGetsAStoredResponse(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, _ *http.Request) { respond(w, s.runs.Load(), fresh) })
		s.do("GET /").want("1", stored)
		time.Sleep(5 * time.Second)
		for _, c := range []struct{ line, field, outcome string }{
			{"GET /", "Cookie: a=b", requested},
			{"GET /", "Authorization: x", requested},
			{"GET /", "Cache-Control: no-cache", requested},
			{"GET /", "Cache-Control: no-store", requested},
			{"GET /", "Cache-Control: max-age=4", requested},
			{"GET /", "Range: pages=0-1", bypassed},
			{"GET /", "Upgrade: websocket", bypassed},
			{"GET /", `If-Match: "a"`, bypassed},
			{"GET /?" + strings.Repeat("q", 5000), "A: b", bypassed},
			{"OPTIONS /", "A: b", written},
			{"GET /?q", "A: b", stored},
			{"GET http://example.org/", "A: b", stored},
			{"GET https://example.com/", "A: b", variantStored},
		} {
			want := strconv.FormatInt(s.runs.Load()+1, 10)
			s.do(c.line, c.field).want(want, c.outcome)
		}

		certified := request(s.Context(), "GET /")
		certified.TLS = &tls.ConnectionState{PeerCertificates: []*x509.Certificate{{}}}
		s.send(certified).want("15", requested)

		s.do("GET /", "Cache-Control: max-age=5").want("1", hit).
			wantField("Age", "5").wantField("Date", "Sat, 01 Jan 2000 00:00:00 GMT")
	})
}

func TestVary(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			body := r.Header.Get("A") + "," + r.Header.Get("B")
			if r.Header.Get("A") == "more" {
				body += "," + r.Header.Get("C")
				w.Header().Add("Vary", "C")
			}
			clear(r.Header)
			respond(w, body, fresh, "Vary: b, a")
		})
		s.do("GET /", "A: x").want("x,", stored)
		s.do("GET /", "B: x").want(",x", variantStored)
		s.do("GET /").want(",", variantStored)
		s.do("GET /", "A: x", "C: y").want("x,", hit)
		s.do("GET /", "B: x").want(",x", hit)

		s.do("GET /", "A: more", "C: 1").want("more,,1", variantStored)
		s.do("GET /", "A: more", "C: 2").want("more,,2", variantStored)
		s.do("GET /", "A: more", "C: 2").want("more,,2", hit)
		s.do("PUT /")
		s.do("GET /", "A: more", "C: 2").want("more,,2", stored)
	})
}

func TestVaryThatKeepsChanging(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			run := strconv.FormatInt(s.runs.Load(), 10)
			respond(w, r.Header.Get("User"), fresh, "Vary: F"+run)
		})
		for i, outcome := range []string{stored, variantStored, variantStored, "fwd=vary-miss"} {
			user := strconv.Itoa(i + 1)
			s.do("GET /", "User: "+user, "F"+user+": x").want(user, outcome)
		}
	})
}

func TestAPageThatFailsHalfWayIsNotStored(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, _ *http.Request) {
			respond(w, "half ", fresh)
			http.Error(w, "broken", http.StatusInternalServerError)
		})
		s.do("GET /").want("half broken\n", missed).wantCode(http.StatusOK)
		s.do("GET /").want("half broken\n", bypassed)
	})
}

func TestRewrittenURLs(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, r *http.Request) { respond(w, r.URL.Path, fresh) })
		cached := s.handler
		s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.URL.Path = "/" + r.Header.Get("Tenant") + r.URL.Path
			cached.ServeHTTP(w, r)
		})
		s.do("GET /x", "Tenant: a").want("/a/x", stored)
		s.do("GET /x", "Tenant: b").want("/b/x", variantStored)
		must(s.T, s.cache.Purge(s.Context(), "http://example.com/x"))
		s.do("GET /x", "Tenant: b").want("/b/x", stored)
	})
}

func TestARewrittenHostOrSchemeIsAVariant(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, r *http.Request) { respond(w, r.URL, fresh) })
		cached := s.handler
		s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.URL.Scheme, r.URL.Host = r.Header.Get("Scheme"), r.Header.Get("Tenant")
			cached.ServeHTTP(w, r)
		})
		s.do("GET /x", "Scheme: http", "Tenant: a").want("http://a/x", stored)
		s.do("GET /x", "Scheme: http", "Tenant: b").want("http://b/x", variantStored)
		s.do("GET /x", "Scheme: https", "Tenant: a").want("https://a/x", variantStored)
		s.do("GET /x", "Scheme: http", "Tenant: b").want("http://b/x", hit)
	})
}

func TestConditionalRequests(t *testing.T) {
	const modified = "Fri, 31 Dec 1999 12:00:00 GMT"
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			addFields(w.Header(), "Cache-Control: "+r.URL.RawQuery, `ETag: "a,b"`)
			at, _ := http.ParseTime(modified)
			http.ServeContent(w, r, "", at, strings.NewReader("page"))
		})
		const get = "GET /?max-age=60"
		s.do(get, `If-None-Match: "a,b"`).want("", stored).wantCode(304)
		s.do(get).want("page", hit)
		s.do(get, `If-None-Match: "x", W/"a,b"`).want("", hit).wantCode(304).
			wantField("ETag", `"a,b"`).wantField("Content-Length", "")
		s.do(get, "If-None-Match: *").want("", hit).wantCode(304)
		s.do(get, "If-Modified-Since: "+modified).want("", hit).wantCode(304)
		s.do(get, "If-Modified-Since: Fri, 31 Dec 1999 11:59:59 GMT").want("page", hit)
		s.do(get, `If-None-Match: "x"`, "If-Modified-Since: "+modified).want("page", hit)

		s.do("GET /?private", `If-None-Match: "a,b"`).want("", missed).wantCode(304)
		s.do("GET /?private", `If-None-Match: "a,b"`).want("", bypassed).wantCode(304)
	})
}

func TestHead(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			if addFields(w.Header(), fresh); r.Method == http.MethodGet {
				respond(w, "<html>")
			}
		})
		s.do("HEAD /").want("", missed)
		s.do("GET /").want("<html>", stored)
		s.do("HEAD /").want("", hit).wantField("Content-Type", "text/html; charset=utf-8")
	})
}

func TestOuterMiddlewareKeepsItsHeaders(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, _ *http.Request) {
			h := w.Header()
			h.Set("Cache-Control", "s-maxage=60")
			h.Add("Request-Id", h.Get("Request-Id"))
			respond(w, "page", "Link: </inner>", "Connection: hop", "Hop: 1")
			h.Set("Late", "ignored")
		})
		cached := s.handler
		s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			id := r.Header.Get("Id")
			addFields(w.Header(), "Request-Id: "+id, "Set-Cookie: id="+id, "Link: </"+id+">", "Cache-Control: no-store")
			cached.ServeHTTP(w, r)
			w.Header()["Link"][1] = "scribbled"
		})
		s.do("GET /", "Id: 1").want("page", stored).wantField("Set-Cookie", "id=1").wantField("Late", "")
		for _, id := range []string{"2", "3"} {
			s.do("GET /", "Id: "+id).want("page", hit).
				wantField("Request-Id", id).wantField("Set-Cookie", "id="+id).
				wantField("Link", "</"+id+"> | </inner>").wantField("Cache-Control", "s-maxage=60").
				wantField("Hop", "").wantField("Late", "")
		}
	})
}

func TestAFirstVisitIsAsPrivateAsTheNext(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, r *http.Request) { respond(w, r.Header.Get("Session"), fresh) })
		cached := s.handler
		s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if session := r.Header.Get("Session"); session != "" {
				addFields(w.Header(), "Set-Cookie: session="+session)
			}
			cached.ServeHTTP(w, r)
		})
		s.do("GET /", "Session: 1").want("1", missed)
		s.do("GET /").want("", stored)
		s.do("GET /other").want("", stored)
		s.do("GET /other", "Session: 2").want("2", requested)
	})
}

func TestAHandlerCannotDropTheOuterVary(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Vary", "Lang")
			respond(w, r.Header.Get("Tenant"), fresh)
		})
		cached := s.handler
		s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			addFields(w.Header(), "Vary: Tenant")
			cached.ServeHTTP(w, r)
		})
		s.do("GET /", "Tenant: a").want("a", stored)
		s.do("GET /", "Tenant: b").want("b", variantStored)
	})
}

// RFC 9211 lists the cache that is nearest the origin first.
func TestCacheStatusFollowsTheBackends(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, _ *http.Request) { respond(w, "page", fresh, "Cache-Status: backend; hit") })
		for _, c := range []struct{ line, field, outcome string }{
			{"HEAD /", "A: b", missed},
			{"GET /", "A: b", stored},
			{"GET /", "A: b", hit},
			{"GET /", "Cookie: a=b", requested},
			{"GET /", "Range: bytes=0-1", hit},
			{"GET /", `If-Match: "a"`, bypassed},
			{"OPTIONS /", "A: b", written},
			{"PUT /", "A: b", written},
		} {
			s.do(c.line, c.field).wantField("Cache-Status", "backend; hit | tiercache; "+c.outcome)
		}
	})
}

func TestBadInput(t *testing.T) {
	s := newSite(t, httpcache.Options{})
	open := func(name string, opts httpcache.Options) error {
		_, err := httpcache.New(s.node, name, opts)
		return err
	}
	for phrase, err := range map[string]error{
		"MaxBodyBytes": open("a", httpcache.Options{MaxBodyBytes: 8 << 20}),
		"MaxTTL":       open("b", httpcache.Options{MaxTTL: 60}),
		"MaxWait":      open("c", httpcache.Options{MaxWait: -time.Second}),
		"MaxStaleness": open("d", httpcache.Options{MaxStaleness: time.Millisecond}),
		"Options.Feed": open("e", httpcache.Options{Feed: "no such name"}),
		`"pages"`:      open("pages", httpcache.Options{}),
		"needs a host": s.cache.Purge(t.Context(), "/path"),
		"escape":       s.cache.Purge(t.Context(), "http://example.com/%zz"),
	} {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("the error is %v, want one that says %s", err, phrase)
		}
	}
}

func TestAFieldThatOuterMiddlewareSetsOnlySometimes(t *testing.T) {
	const name = "Access-Control-Allow-Origin"
	for want, change := range map[string]func(http.Header){
		"*":             func(h http.Header) { h.Set(name, "*") },
		"https://a":     func(h http.Header) { h.Set(name, "https://a") },
		"https://b | *": func(h http.Header) { h.Add(name, "*") },
		"":              func(h http.Header) { h.Del(name) },
	} {
		bubble(t, httpcache.Options{}, func(s *site) {
			s.serve(func(w http.ResponseWriter, _ *http.Request) { change(w.Header()); respond(w, "page", fresh) })
			cached := s.handler
			s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if origin := r.Header.Get("Origin"); origin != "" {
					w.Header().Set(name, origin)
				}
				cached.ServeHTTP(w, r)
			})
			s.do("GET /").want("page", stored)
			s.do("GET /", "Origin: https://a").want("page", variantStored)
			s.do("GET /", "Origin: https://b").want("page", hit).wantField(name, want)
		})
	}
}

func TestAChangeToAFieldWithAnotherSpellingIsNotStored(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, _ *http.Request) { respond(w, "page", fresh, "X-Note: inner") })
		cached := s.handler
		s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header()["x-note"] = []string{r.Header.Get("User")}
			cached.ServeHTTP(w, r)
		})
		s.do("GET /", "User: a").want("page", missed)
		s.do("GET /", "User: b").wantField("X-Note", "inner")
	})
}
