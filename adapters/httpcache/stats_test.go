package httpcache_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
	"github.com/tiercache/tiercache/tier"
)

func (s *site) wantCounts(hits, misses uint64) {
	s.Helper()
	synctest.Wait()
	if got := s.node.Caches()[0].Stats; got.Hits != hits || got.Misses != misses {
		s.Errorf("%d hits and %d misses are counted, want %d and %d", got.Hits, got.Misses, hits, misses)
	}
}

func TestEachReadThatReachesTheHandlerIsOneMiss(t *testing.T) {
	const requests = 700
	for name, test := range map[string]struct {
		line   string
		fields []string
		mode   tier.Mode
	}{
		"no-cache":           {line: "GET /page", fields: []string{"Cache-Control: no-cache"}},
		"max-age":            {line: "GET /page", fields: []string{"Cache-Control: max-age=1"}},
		"a range":            {line: "GET /other", fields: []string{"Range: bytes=0-1"}},
		"credentials":        {line: "GET /page", fields: []string{"Cookie: user=ann"}},
		"a private response": {line: "GET /private"},
		"a HEAD that misses": {line: "HEAD /other"},
		"a cache that's off": {line: "GET /page", mode: tier.Off},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, httpcache.Options{}, func(s *site) {
				s.serve(func(w http.ResponseWriter, r *http.Request) {
					if r.URL.Path == "/private" {
						respond(w, "body", "Cache-Control: private")
					} else {
						respond(w, "body", fresh)
					}
				})
				s.do("GET /page").want("body", stored)
				s.do("GET /page").want("body", hit)
				s.wantCounts(1, 1)

				time.Sleep(5 * time.Second) // ages the page, on the fake clock
				must(s.T, s.node.SetMode(s.Context(), "pages", test.mode))
				for range requests {
					s.do(test.line, test.fields...)
				}
				s.wantRuns(1 + requests)
				s.wantCounts(1, 1+requests)
			})
		})
	}
}

func TestOtherMethodsAreNotReads(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, _ *http.Request) { respond(w, "body") })
		s.do("POST /page")
		s.do("OPTIONS /page")
		s.wantCounts(0, 0)
	})
}

func TestWaiterThatRunsItsOwnHandlerIsAMiss(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		release := make(chan struct{})
		s.serve(func(w http.ResponseWriter, _ *http.Request) {
			<-release
			respond(w, "body", "Cache-Control: private")
		})
		leader, waiter := s.start("GET /page"), s.start("GET /page")
		close(release)
		leader.want("body", missed)
		waiter.want("body", missed)
		synctest.Wait()
		if misses := s.node.Caches()[0].Stats.Misses; misses != 2 {
			s.Errorf("%d misses are counted, want 2", misses)
		}
	})
}
