package outage

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/adapters/goredisconn"
	"github.com/tiercache/tiercache/internal/test/redistest"
	"github.com/tiercache/tiercache/internal/test/testmode"
	"github.com/tiercache/tiercache/tier"
)

func TestClusterDeletesAcrossSlots(t *testing.T) {
	eachClient(t, func(t *testing.T, client redistest.Client) {
		cluster, o := redistest.StartCluster(t, 3, 0), newOrigin()
		a, b := o.connect(t, client.Dial(t, cluster.Target()), steady), o.connect(t, client.Dial(t, cluster.Target()), steady)
		keys := numbered(1000)
		sample := slices.Concat(keys[:25], keys[975:])
		b.warm(sample...)
		for _, key := range sample {
			o.change(key)
		}
		wantError(t, "Delete", a.cache.Delete(t.Context(), keys...), nil)
		b.awaitConnected()
		b.wantCurrent(sample...)
	})
}

func TestClusterSlotMigration(t *testing.T) {
	skipIfShort(t)
	eachClient(t, func(t *testing.T, client redistest.Client) {
		cluster, o := redistest.StartCluster(t, 3, 0), newOrigin()
		a, b := o.connect(t, client.Dial(t, cluster.Target()), quick), o.connect(t, client.Dial(t, cluster.Target()), quick)
		// The tag set moves with these.
		deleted, updated, cleared := "{"+tagSet+"}deleted", "{"+tagSet+"}updated", "{"+tagSet+"}cleared"
		check := func() {
			t.Helper()
			b.warm(deleted, updated, cleared)
			a.update(updated)
			b.wantCurrentInTime(a.change(deleted), deleted, updated)
			b.warm(cleared)
			o.change(cleared)
			b.wantCurrentInTime(a.awaitTaken(a.cache.Clear(t.Context())), cleared)
		}

		b.warm(deleted, updated, cleared)
		migration := cluster.BeginMove(cluster.Slot(tagSet), otherPrimary(cluster, tagSet))
		check()
		migration.MoveKeys()
		check()
		migration.Finish()
		check()
		a.awaitConnected()
		b.awaitConnected()
		awaitSharing(a, b, deleted)
	})
}

// otherPrimary returns one that does not hold redisKey.
func otherPrimary(cluster *redistest.Cluster, redisKey string) *redistest.Server {
	owner := cluster.Owner(redisKey)
	return slices.DeleteFunc(cluster.Primaries(), func(s *redistest.Server) bool { return s == owner })[0]
}

// keysByShard returns some keys that shard holds, and some that others do.
func keysByShard(cluster *redistest.Cluster, shard *redistest.Server) (its, others []string) {
	for _, key := range numbered(30) {
		if cluster.Owner(keyPrefix+key) == shard {
			its = append(its, key)
		} else {
			others = append(others, key)
		}
	}
	return its, others
}

func TestDeadShardCostsOnlyItsOwnKeys(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	for name, fault := range map[string]struct{ strike, mend func(*redistest.Server) }{
		"killed": {(*redistest.Server).Kill, (*redistest.Server).Restart},
		"frozen": {(*redistest.Server).Pause, (*redistest.Server).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			if name == "frozen" {
				testmode.SkipUnlessLong(t, "waits for the nodes to give up on a silent primary")
			}
			eachClient(t, func(t *testing.T, client redistest.Client) {
				cluster, o := redistest.StartCluster(t, 3, 0), newOrigin()
				// Long enough that a busy machine alone makes no entry lapse.
				lenient := timing{heartbeat: quick.heartbeat, redisTimeout: time.Second, maxStaleness: 3 * time.Second}
				a, b := o.connect(t, client.Dial(t, cluster.Target()), lenient), o.connect(t, client.Dial(t, cluster.Target()), lenient)
				lateConn := client.Dial(t, cluster.Target())
				dead := otherPrimary(cluster, tagSet)
				lost, spared := keysByShard(cluster, dead)
				b.warm(lost...)
				b.warm(spared...)

				fault.strike(dead)
				b.awaitCutOff()
				a.changeDeferred(lost[0])
				b.wantCurrentInTime(time.Now(), lost...)
				for _, key := range spared {
					if r := b.read(key); r.Source != tier.L1 {
						t.Errorf("%q, on a live shard, came from %v, want L1", key, r.Source)
					}
					o.change(key)
				}
				wantError(t, "Delete on live shards", a.cache.Delete(t.Context(), spared...), nil)
				b.awaitCurrent(spared...)
				awaitSharing(a, o.start(t, lateConn, lenient), spared[0])

				fault.mend(dead)
				a.flush()
				b.awaitConnected()
				b.wantCurrent(lost...)
				awaitSharing(a, b, lost[0])
			})
		})
	}
}

// On Redis 8.8, go-redis sends a failed shard's commands to any server, which answers MOVED. If dialling
// the dead shard then fails before the node's timeout, go-redis returns that MOVED. The node must start anyway.
func TestStartWhileAShardIsMarkedAsFailed(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	cluster, o := redistest.StartCluster(t, 3, 0), newOrigin()
	dead := otherPrimary(cluster, tagSet)
	lost, spared := keysByShard(cluster, dead)
	live := slices.DeleteFunc(cluster.Primaries(), func(s *redistest.Server) bool { return s == dead })
	dead.Kill()
	for _, s := range live {
		redistest.Eventually(t, waitTimeout, "the Cluster marks the primary as failed", func() bool {
			return strings.Contains(s.Do("CLUSTER", "NODES").String(), "master,fail ")
		})
	}

	start := func() *node {
		client := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{live[0].Addr()}, DialerRetries: 1})
		t.Cleanup(func() { _ = client.Close() })
		return o.start(t, goredisconn.New(client), timing{heartbeat: quick.heartbeat, redisTimeout: time.Second, maxStaleness: 3 * time.Second})
	}
	a, b := start(), start()
	awaitSharing(a, b, spared[0])
	b.warm(lost...)
	a.changeDeferred(lost[0])
	b.wantCurrentInTime(time.Now(), lost...)

	dead.Restart()
	a.flush()
	b.awaitConnected()
	b.wantCurrent(lost...)
	awaitSharing(a, b, lost[0])
}

func TestDeadShardWithTheTagSet(t *testing.T) {
	skipIfShort(t)
	eachClient(t, func(t *testing.T, client redistest.Client) {
		cluster, o := redistest.StartCluster(t, 3, 0), newOrigin()
		a, b := o.connect(t, client.Dial(t, cluster.Target()), quick), o.connect(t, client.Dial(t, cluster.Target()), quick)
		dead := cluster.Owner(tagSet)
		_, spared := keysByShard(cluster, dead)
		b.warm(spared...)

		dead.Kill()
		b.wantCurrentInTime(a.change(spared[0]), spared...)
		o.change(spared[1])
		wantError(t, "Clear", a.cache.Clear(t.Context()), tier.ErrDeferred)
		a.wantCurrent(spared...)
		b.wantCurrentInTime(time.Now(), spared[1])

		dead.Restart()
		a.flush()
		b.awaitConnected()
		b.wantCurrent(spared...)
		awaitSharing(a, b, spared[0])
	})
}
