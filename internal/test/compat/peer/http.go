package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"time"

	"github.com/tiercache/tiercache/adapters/httpcache"
)

const (
	host = "shop.example"
	site = "http://" + host + "/"
)

var pages = sync.OnceValue(func() *httpcache.Cache {
	return must(httpcache.New(node, "pages", httpcache.Options{MaxStaleness: time.Hour}))
})

func init() {
	// http METHOD KEY LANGUAGE replies with the status, ETag, body and Cache-Status.
	commands["http"] = func(ctx context.Context, args []string) (any, error) {
		request := httptest.NewRequestWithContext(ctx, args[0], "/"+args[1], nil)
		request.Host = host
		request.Header.Set("Accept-Language", args[2])
		w := httptest.NewRecorder()
		pages().Wrap(http.HandlerFunc(servePage)).ServeHTTP(w, request)
		return fmt.Sprintf("%d %s %s (%s)", w.Code, w.Header().Get("ETag"), w.Body, w.Header().Get("Cache-Status")), nil
	}
	commands["purge"] = func(ctx context.Context, args []string) (any, error) {
		return nil, pages().Purge(ctx, site+args[0])
	}
}

// servePage gives a row of the origin, in one variant for each language. The query may give
// its Cache-Control.
func servePage(w http.ResponseWriter, r *http.Request) {
	key := r.URL.Path[1:]
	httpcache.Tag(r.Context(), "page:"+key)
	w.Header().Set("Cache-Control", cmp.Or(r.URL.Query().Get("control"), "max-age=3600"))
	w.Header().Set("Vary", "Accept-Language")
	w.Header().Set("ETag", `"`+r.Header.Get("Accept-Language")+`"`)
	_, _ = w.Write(must(os.ReadFile(rowPath(integer(key)))))
}
