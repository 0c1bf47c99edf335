package httpcache_test

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
	"github.com/tiercache/tiercache/internal/test/redistest"
	"github.com/tiercache/tiercache/tier"
)

// A page is a number that PUT raises. It varies by Lang, and has the tag "page".
// A GET with the field Slow stops twice at the gate, once it has read the number.
type page struct {
	version atomic.Int64
	gate    chan struct{}
}

func (s *site) servePage() *page {
	p := &page{gate: make(chan struct{})}
	s.serve(p.ServeHTTP)
	return p
}

func (p *page) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodPut {
		p.version.Add(1)
		return
	}
	version := p.version.Load()
	if r.Header.Get("Slow") != "" {
		p.pass()
		p.pass()
	}
	respond(w, version, fresh, "Vary: Lang")
	httpcache.Tag(r.Context(), "page")
}

func (p *page) pass() { p.gate <- struct{}{} }

var changes = map[string]func(*site, *page){
	"PUT": func(s *site, _ *page) { s.do("PUT /").want("", written) },
	"Purge": func(s *site, p *page) {
		p.version.Add(1)
		must(s.T, s.cache.Purge(s.Context(), "https://EXAMPLE.com:443"))
	},
	"tag": func(s *site, p *page) {
		p.version.Add(1)
		must(s.T, s.node.InvalidateTags(s.Context(), "page"))
	},
}

func TestAChangeReachesEveryVariant(t *testing.T) {
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			bubble(t, httpcache.Options{}, func(s *site) {
				p := s.servePage()
				for _, version := range []string{"0", "1"} {
					s.do("GET /", "Lang: en").want(version, stored)
					s.do("GET /", "Lang: fr").want(version, variantStored)
					s.do("GET /", "Lang: fr").want(version, hit)
					change(s, p)
				}
			})
		})
	}
}

func TestAChangeOvertakesASlowHandler(t *testing.T) {
	for name, change := range changes {
		for _, slow := range []string{"Lang: en", "Lang: fr"} { // the first response, and a variant
			for _, meanwhile := range []bool{false, true} {
				t.Run(name+"/"+slow+"/"+strconv.FormatBool(meanwhile), func(t *testing.T) {
					bubble(t, httpcache.Options{}, func(s *site) {
						p := s.servePage()
						if slow != "Lang: en" {
							s.do("GET /", "Lang: en")
						}
						replies := []*reply{s.start("GET /", slow, "Slow: yes")}
						<-p.gate
						change(s, p)
						if meanwhile {
							replies = append(replies, s.start("GET /", "Lang: en"), s.start("GET /", slow))
						}
						<-p.gate
						<-replies[0].done

						other := siteOn(s.T, s.redis, tier.NodeOptions{}, httpcache.Options{})
						other.serve(p.ServeHTTP)
						replies = append(replies, s.do("GET /", "Lang: en"), s.do("GET /", slow), other.do("GET /", slow))
						for i, r := range replies {
							if <-r.done; r.Body.String() != strconv.Itoa(min(i, 1)) {
								s.Errorf("request %d got version %s", i, r.Body)
							}
						}
					})
				})
			}
		}
	}
}

// An eagerClient acts on a response the moment that its status is written.
type eagerClient struct {
	*httptest.ResponseRecorder
	act func()
}

func (c eagerClient) WriteHeader(int) { c.act() }

func TestAWriteInvalidatesBeforeItIsSeen(t *testing.T) {
	for name, c := range map[string]struct {
		write  func(w http.ResponseWriter, commit func())
		onSeen string
	}{
		"commit, status": {func(w http.ResponseWriter, commit func()) { commit(); w.WriteHeader(204) }, "1"},
		"status, commit": {func(w http.ResponseWriter, commit func()) { w.WriteHeader(204); commit() }, "1"},
		"commit, flush":  {func(w http.ResponseWriter, commit func()) { commit(); w.(http.Flusher).Flush() }, "1"},
		"flush, commit":  {func(w http.ResponseWriter, commit func()) { w.(http.Flusher).Flush(); commit() }, "0"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, httpcache.Options{}, func(s *site) {
				p := s.servePage()
				s.do("GET /")
				var seen string
				client := eagerClient{httptest.NewRecorder(), func() { seen = s.do("GET /").Body.String() }}
				s.cache.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					c.write(w, func() { p.version.Add(1) })
				})).ServeHTTP(client, request(s.Context(), "POST /"))
				if after := s.do("GET /").Body.String(); seen != c.onSeen || after != "1" {
					s.Errorf("the client read %q on the status and %q at the end, want %q and 1", seen, after, c.onSeen)
				}
			})
		})
	}
}

func TestWhatAWriteInvalidates(t *testing.T) {
	for _, c := range []struct {
		line, field string
		status      int // 0 panics
		want        string
	}{
		{"DELETE /a/b", "A: b", 204, stored},
		{"MKCOL /a/b", "A: b", 201, stored},
		{"PUT https://Example.com:443/a/b", "A: b", 200, stored},
		{"PUT /a/b", "A: b", 0, stored},
		{"POST /a/edit", "Location: b", 303, stored},
		{"POST /", "Content-Location: http://example.com/a/b", 200, stored},
		{"PUT /a/b", "A: b", 403, hit},
		{"PUT /a/b?q", "A: b", 200, hit},
		{"POST http://example.org/a/b", "Location: http://example.com/a/b", 303, hit},
	} {
		t.Run(c.line, func(t *testing.T) {
			bubble(t, httpcache.Options{}, func(s *site) {
				s.serve(func(w http.ResponseWriter, r *http.Request) {
					switch {
					case r.Method == http.MethodGet:
						respond(w, "page", fresh)
					case c.status == 0:
						panic("broken")
					default:
						addFields(w.Header(), c.field)
						w.WriteHeader(c.status)
					}
				})
				s.do("GET /a/b")
				s.do(c.line)
				s.do("GET /a/b").want("page", c.want)
			})
		})
	}
}

func TestTwoNodesOnRedis(t *testing.T) {
	const waitTimeout = 20 * time.Second
	redis, p := redistest.Start(t), &page{gate: make(chan struct{})}
	open := func(client redistest.Client) *site {
		s := siteOn(t, client.Dial(t, redis.Target()), tier.NodeOptions{RedisTimeout: waitTimeout},
			httpcache.Options{MaxWait: time.Hour})
		s.serve(p.ServeHTTP)
		return s
	}
	a, b := open(redistest.GoRedis()), open(redistest.Rueidis())

	a.do("GET /", "Lang: en").want("0", stored)
	a.do("GET /", "Lang: fr").want("0", variantStored)
	b.do("GET /", "Lang: fr").want("0", hit)

	slow := b.send(request(t.Context(), "GET /", "Lang: de", "Slow: yes"))
	<-p.gate
	a.do("PUT /")
	<-p.gate
	<-slow.done
	a.do("GET /", "Lang: en").want("1", stored)
	a.do("GET /", "Lang: de").want("1", variantStored)
	for _, lang := range []string{"Lang: en", "Lang: fr", "Lang: de"} {
		redistest.Eventually(t, waitTimeout, "the other node has the new page", func() bool {
			return b.do("GET /", lang).Body.String() == "1"
		})
	}
}

func TestAWriteThatPanicsInvalidatesWhateverItHasSent(t *testing.T) {
	bubble(t, httpcache.Options{}, func(s *site) {
		s.servePage()
		s.do("GET /")
		s.serve(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusConflict)
			w.(http.Flusher).Flush()
			panic("broken")
		})
		s.do("PUT /")
		s.servePage()
		s.do("GET /").want("0", stored)
	})
}
