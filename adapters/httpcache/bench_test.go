package httpcache_test

import (
	"net/http"
	"testing"

	"github.com/tiercache/tiercache/adapters/httpcache"
	"github.com/tiercache/tiercache/tier"
)

type headerOnly http.Header

func (w headerOnly) Header() http.Header       { return http.Header(w) }
func (headerOnly) Write(p []byte) (int, error) { return len(p), nil }
func (headerOnly) WriteHeader(int)             {}

// BenchmarkHit is the middleware's own share of a hit, without a server.
func BenchmarkHit(b *testing.B) {
	node, err := tier.OpenLocal(tier.NodeOptions{})
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = node.Close() }()
	cache, err := httpcache.New(node, "pages", httpcache.Options{})
	if err != nil {
		b.Fatal(err)
	}
	handler := cache.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		respond(w, "page", "Cache-Control: max-age=3600", `ETag: "a"`, "Content-Type: text/html", "Vary: Accept-Encoding")
	}))
	r, w := request(b.Context(), "GET /shops/42/menu?page=2", "Accept-Encoding: gzip, deflate, br, zstd"), headerOnly{}
	b.ReportAllocs()
	for b.Loop() {
		clear(w)
		handler.ServeHTTP(w, r)
	}
}
