package httpcache_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/tiercache/tiercache/adapters/embedded"
	"github.com/tiercache/tiercache/adapters/httpcache"
	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/test/redistest"
	"github.com/tiercache/tiercache/tier"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m, redistest.ClientGoroutines()...) }

// A site is a node with a cache in front of a handler.
type site struct {
	*testing.T
	redis   *embedded.Server
	node    *tier.Node
	cache   *httpcache.Cache
	handler http.Handler
	runs    atomic.Int64 // of the handler behind the cache
}

// bubble runs a test on a fake clock, where start can tell that a request waits.
func bubble(t *testing.T, opts httpcache.Options, test func(*site)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(newSite(t, opts)) })
}

func newSite(t *testing.T, opts httpcache.Options) *site {
	redis, err := embedded.Start()
	must(t, err)
	t.Cleanup(redis.Close)
	s := siteOn(t, redis, tier.NodeOptions{}, opts)
	s.redis = redis
	return s
}

func siteOn(t *testing.T, conn driver.Conn, nodeOpts tier.NodeOptions, opts httpcache.Options) *site {
	// This bound is too long to hide a lost invalidation, and the fake clock
	// skips ahead with no heartbeats to run.
	nodeOpts.Heartbeat, opts.MaxStaleness = 10*time.Minute, time.Hour
	nodeOpts.Logger = slog.New(slog.DiscardHandler)
	node, err := tier.Open(t.Context(), conn, nodeOpts)
	must(t, err)
	t.Cleanup(func() { _ = node.Close() })
	cache, err := httpcache.New(node, "pages", opts)
	must(t, err)
	return &site{T: t, node: node, cache: cache}
}

// neighbour opens another node on the site's Redis.
func (s *site) neighbour(opts httpcache.Options) *site {
	other := siteOn(s.T, s.redis, tier.NodeOptions{}, opts)
	other.redis = s.redis
	return other
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *site) serve(handler http.HandlerFunc) {
	s.handler = s.cache.Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.runs.Add(1)
		handler(w, r)
	}))
}

// addFields takes lines such as "Vary: Accept".
func addFields(h http.Header, fields ...string) {
	for _, field := range fields {
		name, value, _ := strings.Cut(field, ": ")
		h.Add(name, value)
	}
}

const fresh = "Cache-Control: max-age=60"

func respond(w http.ResponseWriter, body any, fields ...string) {
	addFields(w.Header(), fields...)
	_, _ = io.WriteString(w, fmt.Sprint(body))
}

// request takes a line such as "GET /path".
func request(ctx context.Context, line string, fields ...string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	r := httptest.NewRequestWithContext(ctx, method, target, nil)
	addFields(r.Header, fields...)
	return r
}

type reply struct {
	*httptest.ResponseRecorder
	t        *testing.T
	done     chan struct{}
	panicked any
}

func (s *site) send(r *http.Request) *reply {
	rep := &reply{ResponseRecorder: httptest.NewRecorder(), t: s.T, done: make(chan struct{})}
	go func() {
		defer close(rep.done)
		defer func() { rep.panicked = recover() }()
		s.handler.ServeHTTP(rep.ResponseRecorder, r)
	}()
	return rep
}

func (s *site) do(line string, fields ...string) *reply {
	rep := s.send(request(s.Context(), line, fields...))
	<-rep.done
	return rep
}

// start returns once the request has got as far as it can.
func (s *site) start(line string, fields ...string) *reply {
	defer synctest.Wait()
	return s.send(request(s.Context(), line, fields...))
}

func (s *site) wantRuns(want int64) {
	s.Helper()
	if got := s.runs.Load(); got != want {
		s.Fatalf("the handler has run %d times, want %d", got, want)
	}
}

func (r *reply) want(body, outcome string) *reply {
	r.t.Helper()
	<-r.done
	if r.panicked != nil {
		r.t.Fatalf("the request panicked: %v", r.panicked)
	}
	if got := r.Body.String(); got != body {
		r.t.Errorf("the body is %.60q, want %.60q", got, body)
	}
	return r.wantField("Cache-Status", "tiercache; "+outcome)
}

func (r *reply) wantField(name, want string) *reply {
	r.t.Helper()
	sent := r.Result()
	defer func() { _ = sent.Body.Close() }()
	if got := strings.Join(sent.Header.Values(name), " | "); got != want {
		r.t.Errorf("%s is %q, want %q", name, got, want)
	}
	return r
}

func (r *reply) wantCode(want int) *reply {
	r.t.Helper()
	if r.Code != want {
		r.t.Errorf("the status is %d, want %d", r.Code, want)
	}
	return r
}

const (
	hit           = "hit"
	missed        = "fwd=uri-miss"
	stored        = "fwd=uri-miss; stored"
	collapsed     = "fwd=uri-miss; collapsed"
	variantStored = "fwd=vary-miss; stored"
	bypassed      = "fwd=bypass"
	requested     = "fwd=request"
	written       = "fwd=method"
)
