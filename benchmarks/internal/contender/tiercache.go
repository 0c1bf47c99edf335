package contender

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/rueidis"

	"github.com/tiercache/tiercache/adapters/goredisconn"
	"github.com/tiercache/tiercache/adapters/otter"
	"github.com/tiercache/tiercache/adapters/rueidisconn"
	"github.com/tiercache/tiercache/coherence"
	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/tier"
	"github.com/tiercache/tiercache/tier/local"
)

// tiercache on each client, and with each of its other engines.
var (
	OnGoRedis = tiercache("tiercache/go-redis", dialGoRedis, nil)
	OnRueidis = tiercache("tiercache/rueidis", dialRueidis, nil)

	WithDefault = tiercache("tiercache/default", dialGoRedis, nil)
	WithLRU     = tiercache("tiercache/lru", dialGoRedis, local.LRU())
	WithLFU     = tiercache("tiercache/lfu", dialGoRedis, local.LFU())
	WithOtter   = tiercache("tiercache/otter", dialGoRedis, otter.Policy())
)

// tiercache on go-redis, with each of its stronger guarantees.
var (
	Strict = Contender{"tiercache/strict", Ours, func(ctx context.Context, s Setup) (*Node, error) {
		return openShops(ctx, dialGoRedis, s.Addr, tier.Options[string, Shop]{Load: s.Origin.load, Strict: true})
	}}
	Fresh = Contender{"tiercache/fresh", Ours, func(ctx context.Context, s Setup) (*Node, error) {
		node, err := OnGoRedis.Open(ctx, s)
		get := node.Get
		node.Get = func(ctx context.Context, key Key) (ShopVersion, error) { return get(tier.Fresh(ctx), key) }
		return node, err
	}}
)

// Audited is tiercache on go-redis, with one hit in a thousand audited. It is for rows that
// change no shop. Each key's later loads, which are the audit's, go to an origin that nobody counts.
var Audited = Contender{"tiercache/audited", Ours, func(ctx context.Context, s Setup) (*Node, error) {
	var loaded sync.Map
	var uncounted Origin
	load := func(ctx context.Context, name string) (Shop, error) {
		if _, again := loaded.LoadOrStore(name, true); again {
			return uncounted.load(ctx, name)
		}
		return s.Origin.load(ctx, name)
	}
	return openShops(ctx, dialGoRedis, s.Addr, tier.Options[string, Shop]{Load: load, Audit: coherence.Audit[Shop]{Share: 0.001}})
}}

// Batching is OnGoRedis or OnRueidis with only a LoadMany, and the given BatchWindow.
func Batching(who Contender, window time.Duration) Contender {
	name := who.Name
	if window > 0 {
		name += "/window"
	}
	dial := func(addr string) (driver.Conn, func(), error) { return Dial(who, addr) }
	return Contender{name, Ours, func(ctx context.Context, s Setup) (*Node, error) {
		return openShops(ctx, dial, s.Addr, tier.Options[string, Shop]{LoadMany: s.Origin.loadMany, BatchWindow: window})
	}}
}

// Some rows make Redis unreachable on purpose, so go-redis need not log it.
func init() { logging.Disable() }

type dialer func(addr string) (conn driver.Conn, closeConn func(), err error)

// Dial returns the Redis client that OnGoRedis or OnRueidis uses.
func Dial(who Contender, addr string) (conn driver.Conn, closeConn func(), err error) {
	if who.Name == OnRueidis.Name {
		return dialRueidis(addr)
	}
	return dialGoRedis(addr)
}

func dialGoRedis(addr string) (driver.Conn, func(), error) {
	options := &redis.Options{Addr: addr}
	if addr == "" {
		options.Dialer = func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Err: errors.New("this node has no Redis")}
		}
		options.DialerRetries, options.MaxRetries = 1, -1
	}
	client := redis.NewClient(options)
	return goredisconn.New(client), func() { _ = client.Close() }, nil
}

func dialRueidis(addr string) (driver.Conn, func(), error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}})
	if err != nil {
		return nil, nil, err
	}
	return rueidisconn.New(client), client.Close, nil
}

// tiercache leaves every option at its default but those that the row sets.
func tiercache(name string, dial dialer, policy local.Policy) Contender {
	return Contender{name, Ours, func(ctx context.Context, s Setup) (*Node, error) {
		l1 := local.Options{MaxEntries: s.Entries, Policy: policy, Disabled: s.NoL1}
		if s.IntegerKeys {
			shops, closeAll, err := openTier(ctx, dial, s.Addr, tier.Options[int64, Shop]{Load: s.Origin.loadID, L1: l1})
			get := func(ctx context.Context, key Key) (ShopVersion, error) {
				shop, err := shops.Get(ctx, key.ID)
				return shop.version(), err
			}
			return &Node{Get: get, Close: closeAll}, err
		}

		return openShops(ctx, dial, s.Addr, tier.Options[string, Shop]{Load: s.Origin.load, L1: l1})
	}}
}

func openShops(ctx context.Context, dial dialer, addr string, options tier.Options[string, Shop]) (*Node, error) {
	shops, closeAll, err := openTier(ctx, dial, addr, options)
	return &Node{
		Get: func(ctx context.Context, key Key) (ShopVersion, error) {
			shop, err := shops.Get(ctx, key.Name)
			return shop.version(), err
		},
		GetMany: shops.GetMany,
		Delete:  func(ctx context.Context, key Key) error { return shops.Delete(ctx, key.Name) },
		Close:   closeAll,
	}, err
}

func openTier[K comparable, V any](ctx context.Context, dial dialer, addr string, options tier.Options[K, V]) (*tier.Cache[K, V], func(), error) {
	node, closeAll, err := openNode(ctx, dial, addr)
	if err != nil {
		return nil, nil, err
	}
	options.TTL = ttl
	if addr == "" {
		options.MaxStaleness = ttl // which is how long a disconnected node keeps an entry
	}
	cache, err := tier.New(node, "shops", options)
	if err != nil {
		closeAll()
		return nil, nil, err
	}
	return cache, closeAll, nil
}

// openNode returns a node that has reached Redis, unless addr is empty.
func openNode(ctx context.Context, dial dialer, addr string) (*tier.Node, func(), error) {
	conn, closeConn, err := dial(addr)
	if err != nil {
		return nil, nil, err
	}
	node, err := tier.Open(ctx, conn, tier.NodeOptions{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		closeConn()
		return nil, nil, err
	}
	closeAll := func() {
		_ = node.Close() // What is still queued was for a server that is about to stop.
		closeConn()
	}
	if addr != "" {
		if err := AwaitConnected(ctx, node); err != nil {
			closeAll()
			return nil, nil, err
		}
	}
	return node, closeAll, nil
}

// AwaitConnected waits for the node to reach Redis. On a busy machine, Open may
// return before it has.
func AwaitConnected(ctx context.Context, node *tier.Node) error {
	for deadline := time.Now().Add(30 * time.Second); !node.Status().Connected; time.Sleep(10 * time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(deadline) {
			return errors.New("the node did not reach Redis")
		}
	}
	return nil
}
