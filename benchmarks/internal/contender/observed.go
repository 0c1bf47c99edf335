package contender

import (
	"context"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/adapters/goredisconn"
	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/tier"
)

// An Observer is told of each invalidation of a shop, once the node has applied it.
// bytes is the size of the message as Redis sent it. On Cluster there is a call for
// each shard's copy, and the calls may be concurrent.
type Observer func(id int64, bytes int)

// OpenObserved opens a node as OnGoRedis or OnRueidis does, on a standalone server or
// a Cluster, and observes the invalidations that it receives.
func OpenObserved(ctx context.Context, who Contender, s Setup, cluster bool, observe Observer) (*Node, error) {
	dial := func(addr string) (driver.Conn, func(), error) {
		if cluster && who.Name == OnGoRedis.Name { // rueidis detects a Cluster by itself
			client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{addr}})
			return observedConn{goredisconn.New(client), observe}, func() { _ = client.Close() }, nil
		}
		conn, closeConn, err := Dial(who, addr)
		return observedConn{conn, observe}, closeConn, err
	}
	return openShops(ctx, dial, s.Addr, tier.Options[string, Shop]{Load: s.Origin.load})
}

// An observedConn looks at the node's own subscriptions. coherence.Watch would open
// others, and so double what Redis has to send.
type observedConn struct {
	driver.Conn
	observe Observer
}

func (c observedConn) Subscribe(ctx context.Context, key string, channels []string, deliver func(driver.Message)) (driver.Subscription, error) {
	return c.Conn.Subscribe(ctx, key, channels, func(m driver.Message) {
		deliver(m)
		if id, ok := invalidatedShop(m.Payload); ok {
			c.observe(id, sizeInRESP(m))
		}
	})
}

func invalidatedShop(payload string) (id int64, ok bool) {
	m, ok := wire.ParseMessage(payload)
	if !ok || m.Kind != wire.KeyInvalidated {
		return 0, false
	}
	_, digits, _ := strings.Cut(m.Subject, keyPrefix)
	id, err := strconv.ParseInt(digits, 10, 64)
	return id, err == nil
}

// sizeInRESP is the length of an array of three bulk strings, which is how Redis sends
// a message.
func sizeInRESP(m driver.Message) int {
	size := len(">3\r\n")
	for _, s := range [...]string{"message", m.Channel, m.Payload} {
		size += len("$\r\n\r\n") + len(strconv.Itoa(len(s))) + len(s)
	}
	return size
}
