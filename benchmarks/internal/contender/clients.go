package contender

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/vmihailenco/msgpack/v5"
)

// GoRedis is L2 alone, on the client's defaults.
var GoRedis = Contender{"go-redis", Baseline, func(_ context.Context, s Setup) (*Node, error) {
	return goRedisNode(s, redis.NewClient(&redis.Options{Addr: s.Addr})), nil
}}

func goRedisNode(s Setup, client *redis.Client) *Node {
	node := overGoRedis(s, client, func() { _ = client.Close() })
	node.Delete = func(ctx context.Context, key Key) error { return client.Del(ctx, key.Name).Err() }
	node.GetMany = func(ctx context.Context, names []string) (map[string]Shop, error) {
		replies, err := client.MGet(ctx, names...).Result()
		shops := make(map[string]Shop, len(names))
		for i, reply := range replies {
			if data, ok := reply.(string); ok {
				var shop Shop
				err = errors.Join(err, msgpack.Unmarshal([]byte(data), &shop))
				shops[names[i]] = shop
			}
		}
		return shops, err
	}
	return node
}

// AutoPipelined is L2 alone, with go-redis sharing round trips between goroutines.
var AutoPipelined = Contender{"go-redis/autopipeline", Baseline, func(_ context.Context, s Setup) (*Node, error) {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	pipeliner, err := client.AutoPipeline()
	if err != nil {
		return nil, errors.Join(err, client.Close())
	}
	return overGoRedis(s, pipeliner, func() { _, _ = pipeliner.Close(), client.Close() }), nil
}}

// Rueidis is L2 alone, on the client's defaults, which share round trips.
var Rueidis = Contender{"rueidis", Baseline, func(_ context.Context, s Setup) (*Node, error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{s.Addr}})
	if err != nil {
		return nil, err
	}
	get := func(ctx context.Context, name string) ([]byte, error) {
		return client.Do(ctx, client.B().Get().Key(name).Build()).AsBytes()
	}
	set := func(ctx context.Context, name string, data []byte) error {
		return client.Do(ctx, client.B().Set().Key(name).Value(rueidis.BinaryString(data)).Px(ttl).Build()).Error()
	}
	return &Node{Get: cacheAside(s.Origin, get, set, rueidis.Nil), Close: client.Close}, nil
}}

func overGoRedis(s Setup, client redis.StringCmdable, closeAll func()) *Node {
	get := func(ctx context.Context, name string) ([]byte, error) { return client.Get(ctx, name).Bytes() }
	set := func(ctx context.Context, name string, data []byte) error {
		return client.Set(ctx, name, data, ttl).Err()
	}
	return &Node{Get: cacheAside(s.Origin, get, set, redis.Nil), Close: closeAll}
}

// cacheAside is the simplest cache in Redis: GET, and on a miss, load and SET.
func cacheAside(
	origin *Origin,
	get func(ctx context.Context, name string) ([]byte, error),
	set func(ctx context.Context, name string, data []byte) error,
	miss error,
) func(context.Context, Key) (ShopVersion, error) {
	return func(ctx context.Context, key Key) (ShopVersion, error) {
		var shop Shop
		data, err := get(ctx, key.Name)
		if err == nil {
			err = msgpack.Unmarshal(data, &shop)
		}
		if !errors.Is(err, miss) {
			return shop.version(), err
		}
		if shop, err = origin.load(ctx, key.Name); err != nil {
			return ShopVersion{}, err
		}
		if data, err = msgpack.Marshal(&shop); err != nil {
			return ShopVersion{}, err
		}
		return shop.version(), set(ctx, key.Name, data)
	}
}
