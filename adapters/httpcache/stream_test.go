package httpcache_test

import (
	"bufio"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

// proxyTo has the site pass requests on to a backend on loopback.
func (s *site) proxyTo(backend http.HandlerFunc) {
	server := httptest.NewServer(backend)
	s.Cleanup(server.Close)
	target, err := url.Parse(server.URL)
	must(s.T, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	s.serve(proxy.ServeHTTP)
}

func TestAProxysChunksAreStreamedAndStored(t *testing.T) {
	for name, c := range map[string]struct {
		broken bool
		runs   int64
	}{"whole": {false, 1}, "cut short": {true, 2}} {
		t.Run(name, func(t *testing.T) {
			s, received := newSite(t, httpcache.Options{}), make(chan struct{}, 2)
			s.proxyTo(func(w http.ResponseWriter, _ *http.Request) {
				respond(w, "first\n", fresh)
				w.(http.Flusher).Flush()
				if <-received; c.broken {
					panic(http.ErrAbortHandler)
				}
				respond(w, "second\n")
			})
			call := s.listen()
			for range 2 {
				res := call("GET")
				body := bufio.NewReader(res.Body)
				first, _ := body.ReadString('\n')
				received <- struct{}{}
				rest, err := io.ReadAll(body)
				_ = res.Body.Close()
				if first != "first\n" || (err != nil) != c.broken || !c.broken && string(rest) != "second\n" {
					t.Errorf("got %q, %q and %v", first, rest, err)
				}
			}
			s.wantRuns(c.runs)
		})
	}
}

func (s *site) serveChunks(gate <-chan struct{}) {
	s.serve(func(w http.ResponseWriter, _ *http.Request) {
		respond(w, "first ", fresh)
		w.(http.Flusher).Flush()
		<-gate
		respond(w, "second")
	})
}

func TestWaitersShareAResponseThatComesInChunks(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		gate := make(chan struct{})
		s.serveChunks(gate)
		replies := s.crowd(5)
		time.Sleep(900 * time.Millisecond)
		close(gate)
		replies[0].want("first second", missed)
		for _, r := range replies[1:] {
			r.want("first second", collapsed)
		}
		s.wantRuns(1)
	})
}

func TestALongStreamFreesItsWaitersAndIsStillStored(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		gate := make(chan struct{})
		s.serveChunks(gate)
		s.crowd(3)
		time.Sleep(1500 * time.Millisecond)
		s.wantRuns(3)
		close(gate)
		synctest.Wait()
		s.do("GET /").want("first second", hit)
	})
}

func TestAFlushedResponseThatGrowsTooLargeIsNotStored(t *testing.T) {
	bubble(t, httpcache.Options{MaxBodyBytes: 8}, func(s *site) {
		gate := make(chan struct{})
		close(gate)
		s.serveChunks(gate)
		s.do("GET /").want("first second", missed)
		s.do("GET /").want("first second", bypassed)
	})
}

func TestABrokenBodyIsNotStoredUnderAnotherServer(t *testing.T) {
	s := newSite(t, httpcache.Options{})
	s.proxyTo(func(w http.ResponseWriter, _ *http.Request) {
		respond(w, "first", fresh)
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	})
	s.do("GET /").want("first", missed)
	s.do("GET /").want("first", bypassed)
}
