package outage

import (
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/adapters/goredisconn"
	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/test/redistest"
)

// A strayPool follows a failover, but keeps a connection to the old primary.
type strayPool struct {
	driver.Conn // to the old primary
	next        driver.Conn

	moved atomic.Bool
	// strays picks the pipelines that go to the old primary even after the move.
	strays atomic.Pointer[func(driver.Command) bool]
}

func (p *strayPool) Do(ctx context.Context, commands []driver.Command) []driver.Reply {
	if strays := p.strays.Load(); !p.moved.Load() || strays != nil && slices.ContainsFunc(commands, *strays) {
		return p.Conn.Do(ctx, commands)
	}
	return p.next.Do(ctx, commands)
}

func (p *strayPool) Subscribe(ctx context.Context, key string, channels []string, deliver func(driver.Message)) (driver.Subscription, error) {
	if p.moved.Load() {
		return p.next.Subscribe(ctx, key, channels, deliver)
	}
	return p.Conn.Subscribe(ctx, key, channels, deliver)
}

func TestAReplacedPrimaryIsRefused(t *testing.T) {
	t.Parallel()
	ofKey := func(c driver.Command) bool { return c.Args[c.KeyAt] == keyPrefix+"k" }
	for name, check := range map[string]func(pool *strayPool, n, other *node){
		"a read": func(pool *strayPool, n, other *node) {
			other.change("k")
			pool.strays.Store(&ofKey)
			n.wantCurrent("k")
		},
		"a write": func(pool *strayPool, n, other *node) {
			other.warm("k")
			pool.strays.Store(&ofKey)
			n.changeDeferred("k")
			pool.strays.Store(nil)
			n.flush()
			other.awaitCurrent("k")
		},
		"heartbeats": func(pool *strayPool, n, other *node) {
			pool.strays.Store(new(func(driver.Command) bool { return true }))
			n.awaitCutOff()
			n.wantCurrentInTime(other.change("k"), "k")
			if n.log.count(link.ErrReplaced.Error()) == 0 || n.log.count(repeatLine) != 1 {
				n.t.Error("the node did not say why it is cut off, or took the old primary for another new one")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachClient(t, func(t *testing.T, client redistest.Client) {
				old, next, o := redistest.Start(t), redistest.Start(t), newOrigin()
				patient := timing{heartbeat: quick.heartbeat, redisTimeout: 2 * time.Second, maxStaleness: 3 * time.Second}
				pool := &strayPool{Conn: client.Dial(t, old.Target()), next: client.Dial(t, next.Target())}
				n := o.connect(t, pool, patient)
				o.connect(t, client.Dial(t, old.Target()), patient).warm("k")

				// The new primary has the same tag set, so the old entry would pass for valid.
				do(t, next, "RESTORE", tagSet, 0, do(t, old, "DUMP", tagSet))
				pool.moved.Store(true)
				n.awaitLog(repeatLine)
				n.awaitConnected()
				other := o.connect(t, client.Dial(t, next.Target()), patient)
				check(pool, n, other)

				pool.strays.Store(nil)
				n.awaitConnected()
				awaitSharing(other, n, "k")
			})
		})
	}
}

// A node that starts after a failover meets the new primary first, and must not take it for the old one.
func TestAnOldPrimaryDoesNotReplaceItsSuccessor(t *testing.T) {
	eachClient(t, func(t *testing.T, client redistest.Client) {
		sentinel := redistest.StartSentinel(t)
		old := sentinel.Primary()
		sentinel.Failover()
		pool := &strayPool{Conn: client.Dial(t, old.Target()), next: client.Dial(t, sentinel.Primary().Target())}
		pool.moved.Store(true)
		n := newOrigin().connect(t, pool, quick)

		pool.strays.Store(new(func(driver.Command) bool { return true }))
		n.awaitCutOff()
		redistest.Eventually(t, waitTimeout, "the node has met the old primary, or that has been demoted", func() bool {
			return n.log.count(repeatLine) > 0 || strings.Contains(old.Do("INFO", "replication").String(), "role:slave")
		})
		pool.strays.Store(nil)
		redistest.Eventually(t, link.ReplacedFor*2/3, "the node is back on the new primary", func() bool { return n.Status().Connected })
	})
}

// In a failover, go-redis closes the connections in its pool. One that it is still dialling joins
// the pool afterwards, and leads to the old primary, which takes writes until a sentinel demotes it.
func TestAConnectionToTheOldPrimaryOutlivesAFailover(t *testing.T) {
	t.Parallel()
	sentinel, o := redistest.StartSentinel(t), newOrigin()
	target, old := sentinel.Target(), sentinel.Primary()

	var held atomic.Bool
	dialled, released := make(chan struct{}), make(chan struct{})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	client := redis.NewFailoverClient(&redis.FailoverOptions{
		SentinelAddrs: target.Addrs, MasterName: target.MasterName, DialTimeout: waitTimeout, PoolTimeout: waitTimeout,
		Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			if addr == old.Addr() && held.CompareAndSwap(false, true) {
				close(dialled)
				<-released
			}
			return conn, err
		},
	})
	t.Cleanup(func() { _ = client.Close() })
	pooled := make(chan error, 1)
	go func() {
		_, err := client.Pipelined(t.Context(), func(p redis.Pipeliner) error { return p.Ping(t.Context()).Err() })
		pooled <- err
	}()
	<-dialled

	writer, reader := o.connect(t, redistest.GoRedis().Dial(t, target), quick), o.connect(t, goredisconn.New(client), quick)
	writer.warm("k")
	sentinel.Failover()
	for _, n := range []*node{writer, reader} {
		n.awaitLog(repeatLine)
		n.awaitConnected()
	}
	reader.readUntil(writer.change("k").Add(reader.maxStaleness), "other")

	release() // the pool hands out its newest connection first
	wantError(t, "the held pipeline", <-pooled, nil)
	reader.wantCurrent("k")
	reader.wantCurrentInTime(writer.change("k"), "k")

	old.Kill()
	reader.awaitConnected()
	awaitSharing(writer, reader, "k")
}
