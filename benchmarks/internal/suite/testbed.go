package suite

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/server"
)

// busyGoroutines is the number of goroutines in a busy process.
const busyGoroutines = 64

// A testbed is one contender's nodes, with their own Redis and origin, so that all
// the load on those two comes from that contender.
type testbed struct {
	redis    *server.Server
	proxy    *server.Proxy // between the first node and Redis, if the plan has faults
	link     *server.Link  // between every node and Redis, if the plan has a round trip
	origin   *contender.Origin
	nodes    []*contender.Node
	cleanups []func()
}

// A plan describes a testbed. The zero value is one node with default options.
type plan struct {
	contender.Setup
	moreNodes int
	roundTrip time.Duration
}

func openTestbed(ctx context.Context, c Config, who contender.Contender, p plan) (_ *testbed, err error) {
	r := &testbed{origin: contender.NewOrigin(c.Keys)}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	if r.redis, err = c.Redis.Start(ctx); err != nil {
		return nil, err
	}
	r.cleanups = append(r.cleanups, r.redis.Stop)

	addr := r.redis.Addr
	if p.roundTrip > 0 {
		if r.link, err = r.redis.NewLink(ctx, p.roundTrip, gigabit); err != nil {
			return nil, err
		}
		r.cleanups = append(r.cleanups, r.link.Close)
		addr = r.link.Addr
	}
	p.Addr, p.RedisMajor, p.Origin, p.Keys = addr, c.Redis.Major, r.origin, c.Keys
	if p.Faults {
		if r.proxy, err = r.redis.NewProxy(ctx); err != nil {
			return nil, err
		}
		r.cleanups = append(r.cleanups, r.proxy.Close)
		p.Addr = r.proxy.Addr
	}
	for range 1 + p.moreNodes {
		node, err := who.Open(ctx, p.Setup)
		if err != nil {
			return nil, err
		}
		r.nodes, r.cleanups = append(r.nodes, node), append(r.cleanups, node.Close)
		p.Addr = addr
	}
	return r, nil
}

func (r *testbed) close() {
	for _, cleanup := range slices.Backward(r.cleanups) {
		cleanup()
	}
}

func (r *testbed) awaitWrites() {
	for _, node := range r.nodes {
		if node.AwaitWrites != nil {
			node.AwaitWrites()
		}
	}
}

// backendLoad counts the work that reached Redis and the origin.
type backendLoad struct {
	server.Usage
	loads int64
}

// measureLoad runs f, and returns the load that it caused.
func (r *testbed) measureLoad(ctx context.Context, f func() error) (backendLoad, error) {
	before, err := r.redis.Usage(ctx)
	if err != nil {
		return backendLoad{}, err
	}
	loads := r.origin.Loads()
	if err := f(); err != nil {
		return backendLoad{}, err
	}
	after, err := r.redis.Usage(ctx)
	return backendLoad{after.Since(before), r.origin.Loads() - loads}, err
}

// warm reads the first n keys on every node until all come from the nearest
// tier that the plan leaves on. Some caches fill L1 only on the second read.
func (r *testbed) warm(ctx context.Context, n int, p plan) error {
	const passes = 10
	for range passes {
		work, err := r.measureLoad(ctx, func() error {
			defer r.awaitWrites()
			for _, node := range r.nodes {
				if err := readAll(ctx, node, n, busyGoroutines); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil || work.loads == 0 && (p.NoL1 || work.Commands == 0) {
			return err
		}
		// go-redis/csc remembers a miss until it reads the invalidation that its own SET
		// caused. On an idle connection it looks for one every 5 ms.
		time.Sleep(10 * time.Millisecond)
	}
	return fmt.Errorf("%d keys were not all cached after %d reads of each", n, passes)
}

// readAll reads each of the first n keys once.
func readAll(ctx context.Context, node *contender.Node, n, goroutines int) error {
	group, ctx := errgroup.WithContext(ctx)
	for g := range goroutines {
		group.Go(func() error {
			for id := g; id < n; id += goroutines {
				if err := read(ctx, node, contender.KeyOf(int64(id))); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// read fails unless the node gives the shop that was asked for.
func read(ctx context.Context, node *contender.Node, key contender.Key) error {
	got, err := node.Get(ctx, key)
	if err == nil && got.ID != key.ID {
		return wrongShop(key, got)
	}
	return err
}

func wrongShop(key contender.Key, got contender.ShopVersion) error {
	return fmt.Errorf("a read of %s gave shop %d", key.Name, got.ID)
}

func keysBelow(n int) []contender.Key {
	keys := make([]contender.Key, n)
	for id := range keys {
		keys[id] = contender.KeyOf(int64(id))
	}
	return keys
}
