package main

import (
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tiercache/tiercache/internal/cli"
	"github.com/tiercache/tiercache/internal/test/redistest"
	"github.com/tiercache/tiercache/internal/wire"
)

var everyCommand = [][]string{
	{"inspect", "shops", "1"}, {"delete", "shops", "1"}, {"invalidate-tag", "t"}, {"clear", "shops", "--yes"},
	{"block", "shops", "1"}, {"unblock", "shops", "1"}, {"blocked"}, {"mode"}, {"mode", "shops", "off"}, {"caches"},
	{"watch"}, {"nodes"}, {"doctor"},
}

// tour uses the commands once each on a deployment with two live nodes.
func tour(t *testing.T, sh shell, target redistest.Target) {
	t.Helper()
	a := newService(t, target, "tc")
	openNode(t, target, "tc")
	keys := strings.Fields("a b c d e f") // on Cluster, they are on every primary
	a.outdate(keys...)
	has(t, sh.ok("inspect", "shops", "a"), "state fresh", "tags of:a", " yes")
	has(t, sh.ok("caches"), "shops on 1 now")
	if nodes := parse[struct{ Nodes []any }](t, sh.ok("nodes", "--json")).Nodes; len(nodes) != 2 {
		t.Errorf("nodes = %v, want two", nodes)
	}
	has(t, sh.ok("doctor"), "ok acl", "pub/sub a round trip took")

	watch := sh.start("watch")
	watch.next()
	sh.ok(append([]string{"delete", "shops"}, keys...)...)
	a.follows(keys...)
	seen := map[string]bool{}
	for range keys {
		seen[strings.Fields(watch.next())[4]] = true
	}
	a.outdate("a")
	sh.ok("clear", "shops", "--yes")
	a.follows("a")
	if has(t, watch.next(), "clear shops"); len(seen) != len(keys) {
		t.Errorf("watch saw %v, want each of %v once", seen, keys)
	}
	sh.ok("block", "shops", "a")
	has(t, sh.ok("blocked"), "key shops a")
	has(t, sh.ok("mode", "shops", "off", "--json"), `"mode":"off"`, `"taken":true`)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	server, _ := redistest.StartTLS(t)
	setting, err := server.Do("CONFIG", "GET", "tls-cert-file").StringSlice()
	must(t, err)
	pem, url := setting[1], "rediss://"+server.Addr()

	tour(t, on(t, url, "--cacert", pem), server.Target())
	has(t, on(t, url).exits(cli.ExitFailure, "nodes"), "certificate")
	has(t, at(t, server).exits(cli.ExitFailure, "nodes"), "needs TLS")

	must(t, server.Do("CONFIG", "SET", "tls-ca-cert-file", pem).Err())
	must(t, server.Do("CONFIG", "SET", "tls-auth-clients", "yes").Err())
	on(t, url, "--cacert", pem).exits(cli.ExitFailure, "blocked")
	on(t, url, "--cacert", pem, "--cert", pem, "--cert-key", pem).ok("blocked")
}

func TestSentinel(t *testing.T) {
	t.Parallel()
	sentinel := redistest.StartSentinel(t)
	target := sentinel.Target()
	url := "redis+sentinel://" + target.Addrs[0] + "?master_name="
	// A service's tuning is ignored: obeyed, each of these would stop the tour.
	tour(t, on(t, url+target.MasterName+"&replica_only=true&route_randomly=true&pool_size=9999999999"), target)
	has(t, on(t, "redis+sentinel://"+sentinel.Primary().Addr()+"?master_name=m").exits(cli.ExitFailure, "nodes"), "take +sentinel out")
	has(t, on(t, url+"other").exits(cli.ExitFailure, "nodes"), "other via", "no such master_name")
	has(t, on(t, "redis://"+target.Addrs[0]).exits(cli.ExitFailure, "nodes"), "it is a sentinel")
}

func TestCluster(t *testing.T) {
	if testing.Short() {
		t.Skip("a Cluster takes seconds to form")
	}
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	primaries := cluster.Primaries()
	sh := on(t, "redis+cluster://"+primaries[0].Addr())
	tour(t, sh, cluster.Target())
	has(t, at(t, primaries[0]).exits(cli.ExitFailure, "nodes"), "part of a Cluster")

	feedsOwner := cluster.Owner(string(wire.Prefix("tc").Feeds()))
	storeFeed(t, feedsOwner, "main", true, wire.FeedRecord{})
	findings := slices.DeleteFunc(parse[diagnosis](t, sh.ok("doctor", "--json")).Findings, func(f finding) bool { return f.Check != "feed" })
	if len(findings) != 1 || findings[0].Server != feedsOwner.Addr() {
		t.Errorf("got %+v, want one finding about the feed, under %s", findings, feedsOwner.Addr())
	}

	// The dead primary holds none of the prefix's own keys that the commands below need.
	var lost, kept string
	dead := primaries[slices.IndexFunc(primaries, func(p *redistest.Server) bool {
		return p != cluster.Owner("tc::tags") && p != cluster.Owner("tc::modes")
	})]
	for i := 0; lost == "" || kept == ""; i++ {
		if key := strconv.Itoa(i); cluster.Owner("tc:shops:"+key) == dead {
			lost = key
		} else {
			kept = key
		}
	}
	live := cluster.Owner("tc:shops:" + kept)
	sh.url = "redis+cluster://" + live.Addr()
	worksOnTheRest := func() {
		t.Helper()
		has(t, sh.exits(cli.ExitFailure, "doctor"), dead.Addr()+" serious connection", "pub/sub a round trip took", "no replica can take over", "1 serious finding")
		has(t, sh.defaultTimeout().exits(cli.ExitFailure, "delete", "shops", lost), "out of service", "not confirmed")
		has(t, sh.ok("delete", "shops", kept), "Deleted 1 key")
		has(t, sh.ok("inspect", "shops", kept), "kind absent", "no: the cache's mode is off")
	}
	cluster.SuspendFailureDetection()
	dead.Kill()
	worksOnTheRest()
	for _, p := range primaries {
		if p != dead {
			must(t, p.Do("CONFIG", "SET", "cluster-node-timeout", 1000).Err())
		}
	}
	redistest.Eventually(t, waitTimeout, "the Cluster marks the primary as failed", func() bool {
		return strings.Contains(live.Do("CLUSTER", "NODES").String(), "master,fail ")
	})
	worksOnTheRest()
}

// The client routes a slot that has no primary to any server, which must not get the blame.
func TestClusterWithAnUnassignedSlot(t *testing.T) {
	if testing.Short() {
		t.Skip("a Cluster takes seconds to form")
	}
	t.Parallel()
	cluster := redistest.StartCluster(t, 3, 0)
	firstProbe := wire.Prefix("tc").Probe(0)
	redistest.Eventually(t, waitTimeout, "no primary has the slot", func() bool {
		return !slices.ContainsFunc(cluster.Primaries(), func(p *redistest.Server) bool {
			// DELSLOTS fails on a server that already sees the slot as unassigned. It is repeated until it
			// fails on all, since gossip restores the slot until its owner has dropped it.
			return p.Do("CLUSTER", "DELSLOTS", wire.Slot(firstProbe)).Err() == nil
		})
	})
	report := on(t, "redis+cluster://"+cluster.Primaries()[0].Addr()).exits(cli.ExitFailure, "doctor")
	has(t, report, "serious coverage unassigned slots: 1 of 16384", "3 serious findings")
	for _, p := range cluster.Primaries() {
		has(t, report, p.Addr()+" ok version")
	}
}

func TestUnixSocket(t *testing.T) {
	t.Parallel()
	socket := filepath.Join(t.TempDir(), "s")
	server := redistest.Start(t, "--unixsocket", socket)
	tour(t, on(t, "unix://"+socket), server.Target())
}

func TestPasswords(t *testing.T) {
	t.Parallel()
	const secret = password + "/#?@%"
	server := redistest.Start(t, "--requirepass", secret)
	with := func(s *redistest.Server, password string) shell {
		return on(t, fmt.Sprintf("redis://%s@%s/3", url.UserPassword("", password), s.Addr()))
	}
	with(server, secret).ok("block", "shops", "1")
	has(t, server.Do("INFO", "keyspace").String(), "db3:")
	has(t, with(server, password).exits(cli.ExitFailure, "nodes"), "WRONGPASS", "check the user and the password")
	has(t, at(t, server).exits(cli.ExitFailure, "nodes"), "NOAUTH")
	for _, scheme := range []string{"redis", "redis+cluster"} {
		asRedisCLI := on(t, scheme+"://"+password+"@"+server.Addr())
		has(t, asRedisCLI.exits(cli.ExitFailure, "nodes"), "put a colon before it: "+scheme+"://:PASSWORD@HOST")
	}
	has(t, on(t, "redis+cluster://"+redistest.Start(t).Addr()).exits(cli.ExitFailure, "nodes"), "take +cluster out")

	// This one repeats the password in its refusal, cut short.
	parrot := redistest.Start(t, "--rename-command", "AUTH", "", "--rename-command", "HELLO", "")
	has(t, with(parrot, strings.Repeat(password, 40)).exits(cli.ExitFailure, "nodes"), "unknown command")
}

func TestRedisOutOfReach(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	sh := on(t, "redis://:"+password+"@"+server.Addr()).defaultTimeout()
	server.Pause()
	var runs []*background
	for _, args := range everyCommand {
		runs = append(runs, sh.start(args...))
	}
	for _, run := range runs {
		has(t, run.exits(cli.ExitFailure), "Redis at "+server.Addr(), "check the address")
	}
	server.Kill()
	has(t, sh.exits(cli.ExitFailure, "nodes"), "refused")
}
