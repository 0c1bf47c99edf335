package suite

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/server"
)

func needNginx(t *testing.T) {
	t.Helper()
	if _, err := server.NginxVersion(t.Context()); errors.Is(err, server.ErrNoNginx) {
		t.Skip(err)
	}
}

func TestHTTPHitMeasuresNginxAndRemovesItsFiles(t *testing.T) {
	needNginx(t)
	c, tmp := tiny(t), t.TempDir()
	t.Setenv("TMPDIR", tmp)
	result, err := httpHit().Run(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	nginx := contender.Nginx.Name
	if !(result.Table.Value(nginx, perSecond.Name) > 0) || !math.IsNaN(result.Table.Value(nginx, allocations.Name)) {
		t.Errorf("want a rate and no allocations for nginx:\n%s", result.Markdown(""))
	}
	if files, err := os.ReadDir(tmp); err != nil || len(files) > 0 {
		t.Errorf("got %v and the files %v", err, files)
	}
}

func TestHTTPHitSaysThatNginxIsMissing(t *testing.T) {
	c := tiny(t)
	t.Setenv("TIERCACHE_NGINX", filepath.Join(t.TempDir(), "nginx"))
	result, err := httpHit().Run(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	if got := result.Markdown(""); !strings.Contains(got, "nginx was not found") || len(result.Table.Lines) != 2 || len(result.Targets) != 1 {
		t.Errorf("want the other two lines, the target and a note:\n%s", got)
	}

	c.Only = contender.Nginx.Name
	if _, err := httpHit().Run(t.Context(), c); !errors.Is(err, server.ErrNoNginx) {
		t.Errorf("nginx alone: got %v, want %v", err, server.ErrNoNginx)
	}
}

func TestHTTPMissesAreNotTakenForHits(t *testing.T) {
	for _, who := range (contenders{contender.HTTPCache, contender.Nginx}) {
		t.Run(who.Name, func(t *testing.T) {
			if who.Name == contender.Nginx.Name {
				needNginx(t)
			}
			empty := timed{cold: true, goroutines: 1, timeEvery: 1, work: l1Work}
			if _, err := empty.run(t.Context(), tiny(t), contenders{who}); err == nil || !strings.Contains(err.Error(), "not all were L1 hits") {
				t.Errorf("got %v from an empty cache", err)
			}
		})
	}
}
