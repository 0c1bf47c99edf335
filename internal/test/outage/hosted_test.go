package outage

import (
	"context"
	"errors"
	"io"
	"iter"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/tiercache/tiercache/adapters/rueidisconn"
	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/test/redistest"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/recipes/leaderboard"
	"github.com/tiercache/tiercache/strategy"
	"github.com/tiercache/tiercache/tier"
)

const limitMessage = "the server has a limit"

// freeze copies an entry to a server that stands for a replica which has stopped following.
func freeze(t *testing.T, from, to *redistest.Server, key string) {
	t.Helper()
	do(t, to, "SET", keyPrefix+key, do(t, from, "GET", keyPrefix+key))
}

func (n *node) wantLogged(text string, times int) {
	n.t.Helper()
	if got := n.log.count(text); got != times {
		n.t.Errorf("the log has %q %d times, want %d", text, got, times)
	}
}

func TestPlainReadsReachALaggingReplica(t *testing.T) {
	eachClient(t, func(t *testing.T, client redistest.Client) {
		primary, replica, o := redistest.Start(t), redistest.Start(t), newOrigin()
		writer := o.connect(t, client.Dial(t, primary.Target()), steady)
		writer.warm("k")
		freeze(t, primary, replica, "k")
		writer.update("k")

		lagging := client.Dial(t, replica.Target())
		service := redistest.Service{Reader: func() driver.Conn { return lagging }}
		reader := o.start(t, service.Before(client.Dial(t, primary.Target())), steady)
		reader.wantLogged("set NodeOptions.ScriptReads", 1)
		if r := reader.read("k"); r.Value != 1 || r.Source != tier.L2 {
			t.Errorf("got version %d from %v, want 1 from L2", r.Value, r.Source)
		}

		do(t, primary, "SCRIPT", "FLUSH")
		do(t, primary, "ZADD", keyPrefix+"0", 1, "of another type")
		wantShared(t, writer, reader, numbered(200))
		reader.wantLogged(limitMessage, 1)
	})
}

// wantShared checks that all which one node loads in a batch is an L2 hit on another.
func wantShared(t *testing.T, from, to *node, keys []string) {
	t.Helper()
	for _, n := range []*node{from, to} {
		if values, err := n.cache.GetMany(t.Context(), keys); err != nil || len(values) != len(keys) {
			t.Fatalf("GetMany gave %d values and %v, want %d", len(values), err, len(keys))
		}
	}
	if again := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return from.origin.loadsOf(key) == 1 }); len(again) > 0 {
		t.Errorf("%d of %d keys were not loaded exactly once", len(again), len(keys))
	}
}

func TestAReplicaBeginsToLag(t *testing.T) {
	for name, scriptReads := range map[string]bool{"found by a probe": false, "ScriptReads": true} {
		t.Run(name, func(t *testing.T) {
			eachClient(t, func(t *testing.T, client redistest.Client) {
				primary, replica, o := redistest.Start(t), redistest.Start(t), newOrigin()
				writer := o.connect(t, client.Dial(t, primary.Target()), steady)
				writer.warm("k")
				freeze(t, primary, replica, "k")
				writer.update("k")

				var lags atomic.Bool
				lagging := client.Dial(t, replica.Target())
				service := redistest.Service{Reader: func() driver.Conn {
					if lags.Load() {
						return lagging
					}
					return nil
				}}
				reader := o.start(t, service.Before(client.Dial(t, primary.Target())), steady, func(o *tier.NodeOptions) { o.ScriptReads = scriptReads })
				lags.Store(true)
				if scriptReads {
					reader.wantCurrent("k")
					reader.wantLogged(limitMessage, 0)
					return
				}
				// The first read puts the replica's value in L1, where it would last an hour.
				reader.awaitCurrent("k")
				reader.awaitLog("set NodeOptions.ScriptReads")
			})
		})
	}
}

func TestSendToReplicasPicksReadsByName(t *testing.T) {
	t.Parallel()
	cluster, o := redistest.StartCluster(t, 1, 1), newOrigin()
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress:    cluster.Target().Addrs,
		SendToReplicas: func(cmd rueidis.Completed) bool { return strings.HasSuffix(cmd.Commands()[0], "GET") },
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	primary := cluster.Primaries()[0]
	replica := cluster.Servers()[1-slices.Index(cluster.Servers(), primary)]

	wantShared(t, o.connect(t, redistest.GoRedis().Dial(t, cluster.Target()), steady), o.connect(t, rueidisconn.New(client), steady), numbered(20))
	if stats := do(t, replica, "INFO", "commandstats").(string); strings.Contains(stats, "cmdstat_get:") {
		t.Errorf("the replica has answered reads:\n%s", stats)
	}
}

func TestScriptsMayNotCrossSlots(t *testing.T) {
	for name, c := range map[string]struct {
		refusal   driver.ServerError
		afterOpen bool
	}{
		"from the start":   {refusal: "ERR a wording that nobody has seen"},
		"after resharding": {refusal: "CROSSSLOT Keys in request don't hash to the same slot", afterOpen: true},
	} {
		t.Run(name, func(t *testing.T) {
			eachClient(t, func(t *testing.T, client redistest.Client) {
				var sharded atomic.Bool
				sharded.Store(!c.afterOpen)
				service := redistest.Service{Refuse: func(keys []string) driver.ServerError {
					if sharded.Load() && slices.ContainsFunc(keys, func(key string) bool { return wire.Slot(key) != wire.Slot(keys[0]) }) {
						return c.refusal
					}
					return ""
				}}
				server, o := redistest.Start(t), newOrigin()
				a := o.connect(t, service.Before(client.Dial(t, server.Target())), steady)
				b := o.start(t, service.Before(client.Dial(t, server.Target())), steady, func(o *tier.NodeOptions) { o.ScriptReads = true })
				sharded.Store(true)
				wantShared(t, a, b, numbered(100))
				a.awaitLog("keys in two slots")
				b.awaitLog("keys in two slots")
			})
		})
	}
}

func TestScriptsAreLimited(t *testing.T) {
	all := []string{"TIME", "PUBSUB", "INFO", "CLUSTER"}
	for name, c := range map[string]struct {
		service redistest.Service
		cluster bool
	}{
		"TIME":                {service: redistest.Service{Barred: all[:1]}},
		"PUBSUB":              {service: redistest.Service{Barred: all[1:2]}},
		"INFO":                {service: redistest.Service{Barred: all[2:3]}},
		"CLUSTER":             {service: redistest.Service{Barred: all[3:]}, cluster: true},
		"all four on Cluster": {service: redistest.Service{Barred: all}, cluster: true},
		"scores are numbers":  {service: redistest.Service{NumericScores: true}},
	} {
		t.Run(name, func(t *testing.T) {
			eachClient(t, func(t *testing.T, client redistest.Client) {
				var target redistest.Target
				var servers []*redistest.Server
				if c.cluster {
					cluster := redistest.StartCluster(t, 2, 0)
					target, servers = cluster.Target(), cluster.Servers()
				} else {
					servers = append(servers, redistest.Start(t))
					target = servers[0].Target()
				}
				o, conn := newOrigin(), c.service.Before(client.Dial(t, target))
				a, b := o.connect(t, conn, steady), o.connect(t, conn, steady)
				a.wantLogged(limitMessage, len(c.service.Barred))
				for _, command := range c.service.Barred {
					if a.log.count(command) == 0 {
						t.Errorf("the log does not name %s", command)
					}
				}
				wantEveryFeature(t, a, b)
				wantLeaderboard(t, conn)
				exerciseStrict(t, servers, func() driver.Conn { return conn })
				a.wantLogged("out of touch", 0)
			})
		})
	}
}

// wantEveryFeature has two nodes run each of the node's scripts.
func wantEveryFeature(t *testing.T, a, b *node) {
	t.Helper()
	ctx, keys := t.Context(), numbered(20)
	wantShared(t, a, b, keys)
	b.warm(keys...)
	a.change(keys[:10]...)
	a.update(keys[10])
	b.awaitCurrent(keys...)
	a.origin.change(keys[11])
	wantError(t, "Clear", a.cache.Clear(ctx), nil)
	b.awaitCurrent(keys...)

	// A guard is active only while confirmed heartbeats cover every slot, as L1 needs too.
	guarded, err := tier.New(b.Node, "guarded", tier.Options[string, int]{
		Load: b.origin.load, TTL: time.Hour,
		Guard: strategy.Guard[string]{
			Filter: strategy.Bloom(100, 0.01),
			Keys:   func(context.Context) iter.Seq2[string, error] { return func(func(string, error) bool) {} },
		},
	})
	wantError(t, "New", err, nil)
	redistest.Eventually(t, waitTimeout, "the guard is active", func() bool { return guarded.Stats().Guarded })

	wantError(t, "Block", a.Block(ctx, strategy.Target{Cache: cacheName, Key: "0"}, time.Hour), nil)
	redistest.Eventually(t, waitTimeout, "the other node blocks the key", func() bool {
		_, err := b.cache.Get(ctx, "0")
		return errors.Is(err, tier.ErrBlocked)
	})
}

func wantLeaderboard(t *testing.T, conn driver.Conn) {
	t.Helper()
	boards, err := leaderboard.Open(t.Context(), conn, "scores", leaderboard.Options{RedisTimeout: waitTimeout})
	wantError(t, "Open", err, nil)
	first, second := 0.1, 0.2
	_, err = boards.Add(t.Context(), "week", "ann", first)
	wantError(t, "Add", err, nil)
	if score, err := boards.Add(t.Context(), "week", "ann", second); err != nil || score != first+second {
		t.Errorf("Add = %v, %v; want %v", score, err, first+second)
	}
	if top, err := boards.Top(t.Context(), "week", 1); err != nil || len(top) != 1 || top[0].Score != first+second {
		t.Errorf("Top = %v, %v; want the score %v", top, err, first+second)
	}
}

// A slot that moves must end its entries, though the heartbeat's script cannot see that.
func TestReshardingWithoutClusterInScripts(t *testing.T) {
	eachClient(t, func(t *testing.T, client redistest.Client) {
		cluster, o := redistest.StartCluster(t, 2, 0), newOrigin()
		service := redistest.Service{Barred: []string{"TIME", "PUBSUB", "INFO", "CLUSTER"}}
		n := o.connect(t, service.Before(client.Dial(t, cluster.Target())), steady)
		n.warm("k")
		o.change("k")
		do(t, cluster.Owner(keyPrefix+"k"), "DEL", keyPrefix+"k") // which publishes nothing
		cluster.MoveSlot(cluster.Slot(keyPrefix+"k"), otherPrimary(cluster, keyPrefix+"k"))
		n.awaitCurrent("k")
		n.warm("k")
	})
}

func TestTheAddressMovesToANewPrimary(t *testing.T) {
	for name, service := range map[string]redistest.Service{"plain": {}, "limited scripts": {Barred: []string{"TIME", "PUBSUB", "INFO"}}} {
		t.Run(name, func(t *testing.T) {
			eachClient(t, func(t *testing.T, client redistest.Client) {
				old, next, o := redistest.Start(t), redistest.Start(t), newOrigin()
				address := redistest.NewProxy(t, old.Addr())
				conn := client.Dial(t, address.Target())
				n := o.connect(t, service.Before(conn), steady)
				fillPool(t, conn, old, 6)
				n.warm("k")

				address.MoveTo(next.Addr())
				demote(t, old, next)
				n.change("k")
				n.awaitConnected()
				n.wantCurrent("k")
				awaitSharing(n, o.connect(t, client.Dial(t, next.Target()), steady), "k")
			})
		})
	}
}

func demote(t *testing.T, old, next *redistest.Server) {
	t.Helper()
	host, port, _ := net.SplitHostPort(next.Addr())
	do(t, old, "REPLICAOF", host, port)
}

// fillPool leaves n idle connections in the client's pool.
func fillPool(t *testing.T, conn driver.Conn, server *redistest.Server, n int) {
	t.Helper()
	var blocked sync.WaitGroup
	for range n {
		blocked.Go(func() { conn.Do(t.Context(), []driver.Command{{Args: []string{"BLPOP", "gate", "0"}, KeyAt: 1}}) })
	}
	redistest.Eventually(t, waitTimeout, "the connections are all in use", func() bool {
		return strings.Count(do(t, server, "CLIENT", "LIST").(string), "cmd=blpop") >= n
	})
	for range 4 * n { // a client may send a command again
		do(t, server, "RPUSH", "gate", "open")
	}
	blocked.Wait()
}

// A pool can keep a connection to the old primary out of sight until the load rises. Here the
// reads of entries go there, and everything else to the new primary.
func TestAnOldPrimaryStillAnswersReads(t *testing.T) {
	for name, keepsSubscription := range map[string]bool{"it keeps the subscription": true, "it closes the subscription": false} {
		t.Run(name, func(t *testing.T) {
			eachClient(t, func(t *testing.T, client redistest.Client) {
				old, next, o := redistest.Start(t), redistest.Start(t), newOrigin()
				pool := &strayPool{Conn: client.Dial(t, old.Target()), next: client.Dial(t, next.Target())}
				pool.strays.Store(new(func(c driver.Command) bool { return c.Args[0] == "GET" && strings.HasPrefix(c.Args[1], keyPrefix) }))
				n := o.connect(t, pool, steady)
				n.warm("k")

				// The new primary has the same tag set, so the old entry would pass for valid.
				do(t, next, "RESTORE", tagSet, 0, do(t, old, "DUMP", tagSet))
				unreachable := redistest.NewProxy(t, next.Addr())
				unreachable.Cut()
				host, port, _ := net.SplitHostPort(unreachable.Addr())
				do(t, old, "REPLICAOF", host, port)
				if !keepsSubscription {
					do(t, old, "CLIENT", "KILL", "TYPE", "pubsub")
					n.awaitLog("subscription lost")
				}
				pool.moved.Store(true)
				n.awaitLog("subscription lost")
				n.awaitConnected()
				n.change("k")
				n.wantCurrent("k")
			})
		})
	}
}

// withoutPubSub answers every SUBSCRIBE with err.
type withoutPubSub struct {
	driver.Conn
	err error
}

func (c withoutPubSub) Subscribe(context.Context, string, []string, func(driver.Message)) (driver.Subscription, error) {
	return nil, c.err
}

func TestOpenRefusesAServerWithoutPubSub(t *testing.T) {
	eachClient(t, func(t *testing.T, client redistest.Client) {
		conn := client.Dial(t, redistest.Start(t).Target())
		wantRefusal(t, withoutPubSub{conn, io.EOF}, "no pub/sub")
		wantRefusal(t, withoutPubSub{conn, driver.ServerError("ERR unknown command")}, "no pub/sub")

		node, err := tier.Open(t.Context(), withoutPubSub{conn, net.ErrClosed}, tier.NodeOptions{Logger: slog.New(slog.DiscardHandler)})
		wantError(t, "Open after a fault of the network", err, nil)
		wantError(t, "Close", node.Close(), nil)
	})
}

func TestOpenRefusesTwemproxy(t *testing.T) {
	t.Parallel()
	target := redistest.Target{Addrs: []string{redistest.StartTwemproxy(t, redistest.Start(t))}}
	wantRefusal(t, redistest.GoRedis().Dial(t, target), "twemproxy")
	if _, closeConn, err := redistest.Rueidis().Open(target); err == nil {
		closeConn()
		t.Error("rueidis made a client, so Open must refuse that too")
	}
}
