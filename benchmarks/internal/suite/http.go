package suite

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/report"
	"github.com/tiercache/tiercache/benchmarks/internal/server"
)

func httpHit() Row {
	return newRow("speed/http-hit", contenders{contender.HTTPCache, contender.BareHandler, contender.Nginx}, runHTTPHit)
}

func runHTTPHit(ctx context.Context, c Config, all contenders) (report.Result, error) {
	t := timed{
		title:      fmt.Sprintf("HTTP hit, %d connections", contender.HTTPConnections),
		note:       "A call is a request over loopback for 4 KiB of HTML. The bare handler writes the same response from memory, with no cache.",
		goroutines: contender.HTTPConnections, timeEvery: 1, work: l1Work, baseline: contender.BareHandler,
		targets: func(r rounds) []report.Target {
			return []report.Target{r.speedupTarget(contender.HTTPCache, contender.BareHandler, 0.85)}
		},
		external: contender.Nginx,
	}
	if !c.skips(contender.Nginx.Name) {
		switch version, err := server.NginxVersion(ctx); {
		case err == nil:
			t.note += " " + version + " serves from its `proxy_cache`, and its allocations are not counted."
		case errors.Is(err, server.ErrNoNginx) && len(all) > 1:
			t.note += " **nginx was not found, so it was not measured.** Install it, or name its program in `TIERCACHE_NGINX`."
			all = slices.DeleteFunc(all, func(who contender.Contender) bool { return who.Name == contender.Nginx.Name })
		default:
			return report.Result{}, err
		}
	}
	return t.run(ctx, c, all)
}
