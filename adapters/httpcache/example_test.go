package httpcache_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"time"

	"github.com/tiercache/tiercache/adapters/embedded"
	"github.com/tiercache/tiercache/adapters/httpcache"
	"github.com/tiercache/tiercache/tier"
)

func Example() {
	node, closeNode := openNode()
	defer closeNode()
	price := "3.00"

	pages, err := httpcache.New(node, "pages", httpcache.Options{})
	if err != nil {
		panic(err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /price", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "max-age=0, s-maxage=60")
		_, _ = fmt.Fprint(w, price)
	})
	mux.HandleFunc("PUT /price", func(w http.ResponseWriter, _ *http.Request) {
		price = "3.50"
		w.WriteHeader(http.StatusNoContent)
	})
	handler := pages.Wrap(mux)

	show(handler, "GET", "/price")
	show(handler, "GET", "/price")
	show(handler, "PUT", "/price")
	show(handler, "GET", "/price")
	// Output:
	// GET /price: 200 "3.00" (tiercache; fwd=uri-miss; stored)
	// GET /price: 200 "3.00" (tiercache; hit)
	// PUT /price: 204 "" (tiercache; fwd=method)
	// GET /price: 200 "3.50" (tiercache; fwd=uri-miss; stored)
}

func ExampleTag() {
	ctx := context.Background()
	node, closeNode := openNode()
	defer closeNode()
	pages, err := httpcache.New(node, "pages", httpcache.Options{})
	if err != nil {
		panic(err)
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /shops/{id}/menu", func(w http.ResponseWriter, r *http.Request) {
		httpcache.Tag(r.Context(), "shop:"+r.PathValue("id"))
		w.Header().Set("Cache-Control", "max-age=0, s-maxage=60")
		_, _ = fmt.Fprint(w, "tea")
	})
	handler := pages.Wrap(mux)
	show(handler, "GET", "/shops/42/menu?page=2")

	err = node.InvalidateTags(ctx, "shop:42")
	if err != nil {
		log.Print(err)
	}
	show(handler, "GET", "/shops/42/menu?page=2")
	// Output:
	// GET /shops/42/menu?page=2: 200 "tea" (tiercache; fwd=uri-miss; stored)
	// GET /shops/42/menu?page=2: 200 "tea" (tiercache; fwd=uri-miss; stored)
}

func ExampleCache_Purge() {
	ctx := context.Background()
	node, closeNode := openNode()
	defer closeNode()
	pages, err := httpcache.New(node, "pages", httpcache.Options{})
	if err != nil {
		panic(err)
	}

	hours := "9 to 5"
	handler := pages.Wrap(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "max-age=0, s-maxage=60")
		_, _ = fmt.Fprint(w, hours)
	}))
	show(handler, "GET", "https://example.com/hours")

	hours = "9 to 6"
	err = pages.Purge(ctx, "https://example.com/hours")
	if err != nil {
		log.Print(err)
	}
	show(handler, "GET", "https://example.com/hours")
	// Output:
	// GET https://example.com/hours: 200 "9 to 5" (tiercache; fwd=uri-miss; stored)
	// GET https://example.com/hours: 200 "9 to 6" (tiercache; fwd=uri-miss; stored)
}

func Example_proxy() {
	node, closeNode := openNode()
	defer closeNode()
	pages, err := httpcache.New(node, "pages", httpcache.Options{})
	if err != nil {
		panic(err)
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "max-age=0") // for browsers
		w.Header().Set("CDN-Cache-Control", "max-age=60, stale-while-revalidate=30, stale-if-error=600")
		_, _ = fmt.Fprint(w, "in ")
		_ = http.NewResponseController(w).Flush()
		_, _ = fmt.Fprint(w, "chunks")
	}))
	defer server.Close()
	backend, err := url.Parse(server.URL)
	if err != nil {
		panic(err)
	}

	proxy := httputil.NewSingleHostReverseProxy(backend) // backend is a *url.URL
	handler := pages.Wrap(proxy)

	show(handler, "GET", "/news")
	show(handler, "GET", "/news")
	// Output:
	// GET /news: 200 "in chunks" (tiercache; fwd=uri-miss)
	// GET /news: 200 "in chunks" (tiercache; hit)
}

func Example_revalidation() {
	node, closeNode := openNode()
	defer closeNode()
	pages, err := httpcache.New(node, "pages", httpcache.Options{MaxTTL: time.Millisecond})
	if err != nil {
		panic(err)
	}
	reportVersion := func() string { return "7" }
	buildReport := func() string { fmt.Println("building"); return "sales are up" }

	mux := http.NewServeMux()
	mux.HandleFunc("GET /report", func(w http.ResponseWriter, r *http.Request) {
		etag := `"` + reportVersion() + `"`
		w.Header().Set("Cache-Control", "max-age=60")
		w.Header().Set("ETag", etag)
		if r.Header.Get("If-None-Match") == etag {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		_, _ = fmt.Fprint(w, buildReport())
	})
	handler := pages.Wrap(mux)

	show(handler, "GET", "/report")
	time.Sleep(10 * time.Millisecond) // past MaxTTL
	show(handler, "GET", "/report")
	// Output:
	// building
	// GET /report: 200 "sales are up" (tiercache; fwd=uri-miss; stored)
	// GET /report: 200 "sales are up" (tiercache; fwd=stale; fwd-status=304; stored)
}

// openNode opens a node on a stand-in for Redis.
func openNode() (node *tier.Node, closeNode func()) {
	server, err := embedded.Start()
	if err != nil {
		panic(err)
	}
	node, err = tier.Open(context.Background(), server, tier.NodeOptions{})
	if err != nil {
		panic(err)
	}
	return node, func() {
		_ = node.Close()
		server.Close()
	}
}

func show(handler http.Handler, method, target string) {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	fmt.Printf("%s %s: %d %q (%s)\n", method, target, w.Code, w.Body, w.Header().Get("Cache-Status"))
}
