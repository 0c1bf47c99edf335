package origin

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/tiercache/tiercache/strategy"
)

// ErrCycle is for a read that would wait for the very loader that makes it.
var ErrCycle = errors.New("cycle: the key's own loader is reading it")

// A runningLoad is carried in its loader's context, so that a read which the loader
// makes can avoid waiting for that loader.
type runningLoad struct {
	origin    *Origin
	redisKeys []string
	permit    *strategy.Permit // nil for CallInline
	ended     atomic.Bool
	outer     *runningLoad // the load whose loader caused this one, if any
}

type loadKey struct{}

func withLoad(ctx context.Context, load *runningLoad) context.Context {
	load.outer = Enclosing(ctx).innermost
	return context.WithValue(ctx, loadKey{}, load)
}

// Detach returns a context for work that no loader waits for.
func Detach(ctx context.Context) context.Context {
	return context.WithValue(ctx, loadKey{}, (*runningLoad)(nil))
}

// Loads are the loads, of any cache, that are waiting for a read. There are none
// unless the read is made by a loader.
type Loads struct{ innermost *runningLoad }

// Enclosing returns the loads that wait for a read which has this context.
func Enclosing(ctx context.Context) Loads {
	load, _ := ctx.Value(loadKey{}).(*runningLoad)
	return Loads{load}
}

// Any reports whether a loader makes the read.
func (l Loads) Any() bool { return l.innermost != nil }

// Contains reports whether one of the loads is for this key of o's cache.
func (l Loads) Contains(o *Origin, redisKey string) bool {
	for load := l.innermost; load != nil; load = load.outer {
		if load.origin == o && !load.ended.Load() && slices.Contains(load.redisKeys, redisKey) {
			return true
		}
	}
	return false
}

// Permit returns the permit that one of the loads holds at o's limiter, if one does.
func (l Loads) Permit(o *Origin) (*strategy.Permit, bool) {
	for load := l.innermost; load != nil; load = load.outer {
		if load.permit != nil && load.origin.Limiter == o.Limiter && !load.ended.Load() {
			return load.permit, true
		}
	}
	return nil, false
}
