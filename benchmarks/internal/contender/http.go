package contender

import (
	"context"
	"net/http"
	"net/http/httptest"

	"github.com/tiercache/tiercache/adapters/httpcache"
	"github.com/tiercache/tiercache/benchmarks/internal/server"
)

// The HTTP servers. A node's Get requests a shop's page over loopback.
var (
	// HTTPCache is tiercache's middleware, on go-redis, in front of the origin's handler.
	HTTPCache = Contender{"tiercache/httpcache", Ours, openHTTPCache}
	// BareHandler is the origin's handler with no cache. Its requests do not count as loads.
	BareHandler = Contender{"bare-handler", Baseline, openBareHandler}
	// Nginx is nginx's proxy_cache in front of the origin's handler.
	Nginx = Contender{"nginx", Baseline, openNginx}
)

func openHTTPCache(ctx context.Context, s Setup) (*Node, error) {
	node, closeNode, err := openNode(ctx, dialGoRedis, s.Addr)
	if err != nil {
		return nil, err
	}
	pages, err := httpcache.New(node, "pages", httpcache.Options{})
	if err != nil {
		closeNode()
		return nil, err
	}
	front := httptest.NewServer(pages.Wrap(originHandler(s)))
	return connect(ctx, s, front.Listener.Addr().String(), func() {
		front.Close()
		closeNode()
	})
}

func openBareHandler(ctx context.Context, s Setup) (*Node, error) {
	front := httptest.NewServer(newSite(s.Keys))
	return connect(ctx, s, front.Listener.Addr().String(), front.Close)
}

func openNginx(ctx context.Context, s Setup) (*Node, error) {
	origin := httptest.NewServer(originHandler(s))
	front, err := server.StartNginx(ctx, origin.Listener.Addr().String())
	if err != nil {
		origin.Close()
		return nil, err
	}
	return connect(ctx, s, front.Addr, func() {
		front.Stop()
		origin.Close()
	})
}

func originHandler(s Setup) http.Handler { return s.Origin.counting(newSite(s.Keys)) }

// connect returns a node that reads from the server at addr until ctx ends. It calls
// stopServer when the node is closed, or at once if it cannot connect.
func connect(ctx context.Context, s Setup, addr string, stopServer func()) (*Node, error) {
	client, err := dialSite(ctx, addr, s.Keys)
	if err != nil {
		stopServer()
		return nil, err
	}
	stopWatching := context.AfterFunc(ctx, client.close)
	return &Node{Get: client.get, Close: func() {
		stopWatching()
		client.close()
		stopServer()
	}}, nil
}
