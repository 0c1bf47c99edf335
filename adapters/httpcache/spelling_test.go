package httpcache_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

func (s *site) serveRuns(fields ...string) {
	s.serve(func(w http.ResponseWriter, _ *http.Request) { respond(w, s.runs.Load(), append(fields, fresh)...) })
}

func TestAPurgeReachesEverySpelling(t *testing.T) {
	for _, spellings := range [][]string{
		{"/caf%C3%A9_(Oslo)", "/café_(Oslo)", "/caf%c3%a9_%28Oslo%29", "/%63af%C3%A9%5F(Oslo%29"},
		{"/?q=caf%C3%A9+(Oslo)", "/?q=café%20(Oslo)", "/?%71=caf%c3%a9%20%28Oslo%29"},
		{"/?token=YQ==", "/?token=YQ%3D%3d"},
		{"/users/a@b.example", "/users/a%40b.example", "/users/./x/../a@b.example?"},
		{"/caf%C3%A9/a%2Fb", "/caf%c3%a9/a%2fb"},
	} {
		bubble(t, httpcache.Options{}, func(s *site) {
			s.serveRuns()
			for _, got := range spellings {
				for _, purged := range spellings {
					before := s.do("GET " + got).Body.String()
					must(s.T, s.cache.Purge(s.Context(), "http://example.com"+purged))
					afterPurge := s.do("GET " + got).Body.String()
					s.do("PUT " + purged)
					if afterPut := s.do("GET " + got).Body.String(); before == afterPurge || afterPurge == afterPut {
						s.Errorf("%s is still served after %s was invalidated", got, purged)
					}
				}
			}
		})
	}
}

func TestAPurgeKeepsAnEscapedSlashBesideAnUnescapedLetter(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serveRuns()
		s.do("GET /caf%C3%A9/a%2Fb")
		must(s.T, s.cache.Purge(s.Context(), "http://example.com/café/a%2Fb"))
		s.do("GET /caf%C3%A9/a%2Fb").want("2", stored)
	})
}

func TestWhichRequestsAreEqual(t *testing.T) {
	type get struct{ target, field string }
	for _, c := range []struct {
		a, b  get
		equal bool
	}{
		{get{"/~a/caf%C3%A9", "A: b"}, get{"/%7e%61/caf%c3%a9", "A: b"}, true},
		{get{"/?q=(%C3%A9)", "A: b"}, get{"/?q=%28é%29", "A: b"}, true},
		{get{"http://example.com/", "A: b"}, get{"http://EXAMPLE.com:80/", "A: b"}, true},
		{get{"/", "Accept-Encoding: gzip, br"}, get{"/", "Accept-Encoding: BR;q=1.0,gzip"}, true},
		{get{"/", "Accept-Language: en-GB, de;q=0.5"}, get{"/", "Accept-Language: en-gb,de; q=0.50"}, true},

		{get{"/a/b", "A: b"}, get{"/a%2Fb", "A: b"}, false},
		{get{"/b", "A: b"}, get{"/a/../b", "A: b"}, false},
		{get{"/a;b", "A: b"}, get{"/a%3Bb", "A: b"}, false},
		{get{"/?a=1&b", "A: b"}, get{"/?a=1%26b", "A: b"}, false},
		{get{"/?a+b", "A: b"}, get{"/?a%2Bb", "A: b"}, false},
		{get{"/?a&b", "A: b"}, get{"/?b&a", "A: b"}, false},
		{get{"http://example.com/", "A: b"}, get{"http://example.com:443/", "A: b"}, false},
		{get{"/", "Accept-Encoding: gzip"}, get{"/", "Accept-Encoding: gzip;q=0"}, false},
		{get{"/", "Accept-Encoding: "}, get{"/", "A: b"}, false},
		{get{"/", "Accept-Language: en, de"}, get{"/", "Accept-Language: de, en"}, false},
	} {
		for _, order := range [][2]get{{c.a, c.b}, {c.b, c.a}} {
			bubble(t, httpcache.Options{}, func(s *site) {
				s.serveRuns("Vary: Accept-Encoding, Accept-Language")
				for _, g := range order {
					s.do("GET "+g.target, g.field)
				}
				if shared := s.runs.Load() == 1; shared != c.equal {
					s.Errorf("%v: sharing a response is %v", order, shared)
				}
			})
		}
	}
}

func TestARedirectToTheRightSpellingDoesNotLoop(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			if addFields(w.Header(), fresh); r.RequestURI != "/~a" {
				http.Redirect(w, r, "/~a", http.StatusMovedPermanently)
			}
		})
		s.do("GET /%7Ea").wantCode(http.StatusMovedPermanently)
		s.do("GET /~a").want("", variantStored).wantCode(http.StatusOK)
	})
}

// purgeAsTheFirstRelease deletes only the key of one spelling.
func (s *site) purgeAsTheFirstRelease(target string) {
	time.Sleep(time.Millisecond)
	must(s.T, s.node.Delete(s.Context(), "pages", "example.com"+target))
	synctest.Wait()
}

func TestTheFirstReleasesPurgeReachesItsSpelling(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		old := s.neighbour(httpcache.Options{})
		p := s.serveReport("max-age=60")
		s.do("GET /~", "Lang: en")
		s.do("GET /~", "Lang: fr")
		p.version.Add(1)
		old.purgeAsTheFirstRelease("/%7e")
		s.do("GET /%7e", "Lang: fr").wantBody("1")
		s.do("GET /%7e", "Lang: fr").want("1", hit)

		// A 304 for another spelling does not make the body any newer.
		time.Sleep(time.Minute)
		s.do("GET /~", "Lang: en").want("0", renewed)
		s.do("GET /%7e", "Lang: en").wantBody("1")
	})
}

func TestANewNodeAssumesThatItHasMissedSuchAPurge(t *testing.T) {
	for noLegacyNodes, want := range map[bool]string{false: "1", true: "0"} {
		bubble(t, httpcache.Options{}, func(s *site) {
			p := s.serveReport("max-age=60")
			s.do("GET /~")
			p.version.Add(1)
			s.purgeAsTheFirstRelease("/%7e")

			later := s.neighbour(httpcache.Options{NoLegacyNodes: noLegacyNodes})
			later.serve(p.ServeHTTP)
			later.do("GET /~").want("0", hit)
			later.do("GET /%7e").wantBody(want)
			later.do("GET /%7e").want(want, hit)
		})
	}
}
