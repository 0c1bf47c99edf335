package httpcache_test

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
	"github.com/tiercache/tiercache/tier"
)

const (
	renewed        = "fwd=stale; fwd-status=304; stored"
	renewedByOther = "fwd=stale; collapsed"
)

// A report is a number whose ETag never changes, so only an invalidation shows that it has. It varies
// by Lang, and has the tag "report". A request with the field Slow stops at the gate.
type report struct {
	control        string
	version        atomic.Int64
	status         atomic.Int64 // of a failure, if set
	builds, checks atomic.Int64
	gate           chan struct{}
}

func (s *site) serveReport(control string, others ...*site) *report {
	p := &report{control: "Cache-Control: " + control, gate: make(chan struct{})}
	for _, s := range append(others, s) {
		s.serve(p.ServeHTTP)
	}
	return p
}

func (p *report) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	version := p.version.Load()
	if r.Header.Get("Slow") != "" {
		<-p.gate
	}
	if status := int(p.status.Load()); status != 0 {
		http.Error(w, "down", status)
		return
	}
	addFields(w.Header(), p.control, `ETag: "same"`, "Vary: Lang")
	if r.Header.Get("If-None-Match") == `"same"` {
		p.checks.Add(1)
		w.WriteHeader(http.StatusNotModified)
		return
	}
	p.builds.Add(1)
	httpcache.Tag(r.Context(), "report")
	respond(w, version)
}

func (p *report) wantCalls(s *site, builds, checks int64) {
	s.Helper()
	if p.builds.Load() != builds || p.checks.Load() != checks {
		s.Errorf("%d builds and %d checks, want %d and %d", p.builds.Load(), p.checks.Load(), builds, checks)
	}
}

func (r *reply) wantBody(want string) {
	r.t.Helper()
	if <-r.done; r.Body.String() != want {
		r.t.Errorf("the body is %q (%s), want %q", r.Body, r.Header().Get("Cache-Status"), want)
	}
}

var reportChanges = map[string]func(*site) error{
	"Purge": func(s *site) error { return s.cache.Purge(s.Context(), "http://example.com/") },
	"tag":   func(s *site) error { return s.node.InvalidateTags(s.Context(), "report") },
	"Clear": func(s *site) error { return s.node.Clear(s.Context(), "pages") },
}

func TestOneRevalidationServesTheFleet(t *testing.T) {
	for _, control := range []string{"max-age=60", "no-cache"} {
		t.Run(control, func(t *testing.T) {
			bubble(t, httpcache.Options{}, func(s *site) {
				second, third := s.neighbour(httpcache.Options{}), s.neighbour(httpcache.Options{})
				p := s.serveReport(control, second, third)
				first := s.start("GET /", "Slow: yes")
				p.gate <- struct{}{}
				first.want("0", stored)
				time.Sleep(time.Minute)

				leader := s.start("GET /", "Slow: yes")
				var waiters []*reply
				for _, node := range []*site{s, s, second, second, third} {
					waiters = append(waiters, node.start("GET /", "Slow: yes"))
				}
				time.Sleep(time.Millisecond)
				close(p.gate)
				leader.want("0", renewed)
				for _, r := range waiters {
					r.want("0", renewedByOther)
				}
				p.wantCalls(s, 1, 1)
				second.wantCounts(2, 0)
			})
		})
	}
}

func TestEveryKeyReachesAHandlerThatAsksForNoCache(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		gate := make(chan struct{})
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			if <-gate; r.Header.Get("X-Api-Key") != "secret" {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			respond(w, "page", "Cache-Control: max-age=0", `ETag: "a"`)
		})
		for range 2 { // as it is first stored, and as it is revalidated
			allowed, stranger := s.start("GET /", "X-Api-Key: secret"), s.start("GET /", "Cache-Control: max-stale")
			gate <- struct{}{}
			gate <- struct{}{}
			allowed.wantBody("page")
			stranger.wantBody("")
			time.Sleep(time.Minute) // past the bypass
		}
	})
}

func TestA304DoesNotRenewAnInvalidatedResponse(t *testing.T) {
	for name, change := range reportChanges {
		t.Run(name+" during the check", func(t *testing.T) {
			bubble(t, httpcache.Options{}, func(s *site) {
				p := s.serveReport("max-age=60")
				s.do("GET /")
				time.Sleep(time.Minute)
				checking := s.start("GET /", "Slow: yes")
				p.version.Add(1)
				must(s.T, change(s))
				close(p.gate)
				<-checking.done
				s.do("GET /").want("1", stored)
			})
		})
		t.Run(name+" whose message is late", func(t *testing.T) {
			bubble(t, httpcache.Options{}, func(s *site) {
				late := siteOn(s.T, lateMessages{s.redis}, tier.NodeOptions{}, httpcache.Options{})
				p := s.serveReport("max-age=60", late)
				late.do("GET /")
				time.Sleep(time.Minute)
				p.version.Add(1)
				must(s.T, change(s))
				late.do("GET /").wantBody("1")
				s.do("GET /").wantBody("1")
			})
		})
		t.Run(name+" after the check", func(t *testing.T) {
			bubble(t, httpcache.Options{}, func(s *site) {
				p := s.serveReport("max-age=60")
				s.do("GET /")
				time.Sleep(time.Minute)
				s.do("GET /").want("0", renewed)
				p.version.Add(1)
				must(s.T, change(s))
				s.do("GET /").want("1", stored)
			})
		})
	}
}

func TestAnInvalidatedResponseIsNotServedStale(t *testing.T) {
	for name, change := range reportChanges {
		t.Run(name, func(t *testing.T) {
			bubble(t, httpcache.Options{}, func(s *site) {
				p := s.serveReport("max-age=60, stale-while-revalidate=60, stale-if-error=600")
				s.do("GET /")
				time.Sleep(time.Minute)
				p.version.Add(1)
				must(s.T, change(s))
				s.do("GET /", "Cache-Control: max-stale").want("1", stored)

				time.Sleep(3 * time.Minute)
				p.status.Store(http.StatusBadGateway)
				s.do("GET /").wantBody("1")
				failing := s.start("GET /", "Slow: yes")
				must(s.T, change(s))
				close(p.gate)
				failing.wantBody("down\n")
			})
		})
	}
}

func TestVariantsOutliveTheRenewalOfTheFirstResponse(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serveReport("max-age=60")
		s.do("GET /", "Lang: en")
		s.do("GET /", "Lang: fr")
		time.Sleep(time.Minute)
		s.do("GET /", "Lang: en").want("0", renewed)
		s.do("GET /", "Lang: fr").want("0", renewed)
	})
}

func TestWaitersShareOneFailure(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		p := s.serveReport("max-age=60, stale-if-error=600")
		s.do("GET /")
		time.Sleep(time.Minute)
		p.status.Store(http.StatusServiceUnavailable)
		replies := s.crowd(20, "Slow: yes")
		close(p.gate)
		for _, r := range replies {
			r.wantBody("0")
		}
		s.wantRuns(2)

		// The failure has left the response in Redis, for a node that has yet to read it.
		other := s.neighbour(httpcache.Options{})
		other.serve(p.ServeHTTP)
		p.status.Store(0)
		other.do("GET /").want("0", renewed)
	})
}

func TestWaitersGetAStaleResponseAtMaxWait(t *testing.T) {
	bubble(t, httpcache.Options{MaxWait: time.Second}, func(s *site) {
		p := s.serveReport("max-age=60, stale-if-error=600")
		defer close(p.gate)
		s.do("GET /")
		time.Sleep(time.Minute)
		s.crowd(2, "Slow: yes")[1].wantBody("0")
		s.wantRuns(2)
	})
}

func TestOneBackgroundRevalidationServesTheFleet(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		other := s.neighbour(httpcache.Options{})
		p := s.serveReport("max-age=60, stale-while-revalidate=60", other)
		s.do("GET /")
		time.Sleep(time.Minute)
		for range 5 {
			for _, node := range []*site{s, other} {
				ctx, hangUp := context.WithCancel(s.Context())
				node.send(request(ctx, "GET /", "Slow: yes")).wantBody("0")
				hangUp()
				time.Sleep(200 * time.Millisecond)
			}
		}
		close(p.gate)
		time.Sleep(time.Second)
		other.do("GET /")
		synctest.Wait()
		s.do("GET /").want("0", hit)
		other.do("GET /").want("0", hit)
		p.wantCalls(s, 1, 1)
	})
}

// A routeState is what a router keeps in a pool.
type routeState struct{ page string }

func (s *routeState) Reset() { s.page = "" }

type routeKey struct{}

func TestAHandlerThatUsesPooledStateRunsWithinItsRequest(t *testing.T) {
	for name, opts := range map[string]httpcache.Options{"in the context": {}, "in a closure": {ForegroundRevalidation: true}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, opts, func(s *site) {
				gate := make(chan struct{}, 1)
				s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					state := &routeState{page: "page"}
					defer state.Reset()
					s.cache.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
						<-gate
						own := state
						if !opts.ForegroundRevalidation {
							own = r.Context().Value(routeKey{}).(*routeState)
						}
						respond(w, own.page+strconv.FormatInt(s.runs.Add(1), 10), fresh+", stale-while-revalidate=60")
					})).ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), routeKey{}, state)))
				})
				gate <- struct{}{}
				s.do("GET /")
				time.Sleep(time.Minute)

				first := s.start("GET /")
				s.do("GET /").wantBody("page1")
				gate <- struct{}{}
				first.want("page2", "fwd=stale; stored")
			})
		})
	}
}

func TestRevalidationOnALocalNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, err := tier.OpenLocal(tier.NodeOptions{})
		must(t, err)
		defer func() { _ = node.Close() }()
		s := &site{T: t, node: node}
		s.cache, err = httpcache.New(node, "pages", httpcache.Options{})
		must(t, err)
		p := s.serveReport("max-age=60")
		s.do("GET /%7e").want("0", stored)
		time.Sleep(time.Minute)
		s.do("GET /%7e").want("0", renewed)
		s.do("GET /~").want("0", hit)
		p.wantCalls(s, 1, 1)
	})
}

func TestA304DoesNotGiveOneUsersPageToAnother(t *testing.T) {
	const modified = "Fri, 31 Dec 1999 12:00:00 GMT"
	for name, fields := range map[string][]string{
		"it omits part of Vary": {fresh, "Vary: X-Api-Key"},
		"all pages have a date": {"Cache-Control: no-cache"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, httpcache.Options{}, func(s *site) {
				s.serve(func(w http.ResponseWriter, r *http.Request) {
					if addFields(w.Header(), "Vary: Origin"); r.Header.Get("If-Modified-Since") == modified {
						w.WriteHeader(http.StatusNotModified)
						return
					}
					respond(w, r.Header.Get("X-Api-Key"), append(fields, "Last-Modified: "+modified)...)
				})
				s.do("GET /", "X-Api-Key: a")
				time.Sleep(time.Minute)
				s.do("GET /", "X-Api-Key: a").want("a", renewed)
				s.do("GET /", "X-Api-Key: b").wantBody("b")
			})
		})
	}
}

func TestA304StoresNothingOfOuterMiddlewares(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, r *http.Request) {
			if addFields(w.Header(), "Server-Timing: early"); r.Header.Get("If-None-Match") != "" {
				w.WriteHeader(http.StatusNotModified)
				return
			}
			w.Header().Set("Server-Timing", "late")
			respond(w, "page", fresh, `ETag: "a"`)
		})
		cached := s.handler
		s.handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Server-Timing", r.Header.Get("User"))
			cached.ServeHTTP(w, r)
		})
		s.do("GET /", "User: a")
		time.Sleep(time.Minute)
		s.do("GET /", "User: a").want("page", renewed)
		s.do("GET /", "User: b").want("page", hit).wantField("Server-Timing", "late")
	})
}

func TestASlowStreamInTheBackgroundStartsNoBypass(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.serve(func(w http.ResponseWriter, _ *http.Request) {
			respond(w, "page", fresh+", stale-while-revalidate=60")
			w.(http.Flusher).Flush()
			time.Sleep(3 * time.Second)
		})
		s.do("GET /")
		time.Sleep(time.Minute)
		for range 5 {
			s.do("GET /").wantBody("page")
			time.Sleep(time.Second)
		}
		s.wantRuns(2)
	})
}

func TestNoCacheIsRevalidatedEvenInTheSameInstant(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		other := s.neighbour(httpcache.Options{})
		s.serveReport("no-cache", other)
		s.do("GET /").want("0", stored)
		for _, node := range []*site{s, other, s} {
			node.do("GET /").want("0", renewed)
		}
	})
}
