// Package rueidisconn lets a tier.Node reach Redis through rueidis.
//
//	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{"localhost:6379"}})
//	if err != nil {
//		return err
//	}
//	defer client.Close()
//
//	node, err := tier.Open(ctx, rueidisconn.New(client), tier.NodeOptions{})
//
// Standalone, Sentinel and Cluster clients work. With Sentinel, set
// TopologyRefreshInterval: without it, a client that misses the announcement of a
// failover stays with the old primary. tier.Open refuses a client that reads from
// replicas.
//
// A node takes a few connections from the client's blocking pool, so leave
// BlockingPoolSize at its default, or allow at least 20 for the node. On Cluster that
// is for each primary.
package rueidisconn

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/redis/rueidis"

	"github.com/tiercache/tiercache/driver"
)

// maxResends is enough to go through all the connections that a node uses to one
// server. rueidis finds that a connection is closed only when it next uses it.
const maxResends = 8

// readScript runs the read that ARGV names.
const readScript = "return redis.pcall(ARGV[1], unpack(KEYS))"

// New returns a [driver.Conn] that uses client. The caller can go on using client,
// and must close it after the node.
func New(client rueidis.Client) driver.Conn { return &conn{client: client} }

type conn struct {
	client rueidis.Client
	// readsOnPrimary is set once Check has shown that a Cluster client has no
	// SendToReplicas.
	readsOnPrimary atomic.Bool
}

func (c *conn) Cluster() bool {
	return c.client != nil && c.client.Mode() == rueidis.ClientModeCluster
}

// Do resends commands that failed because their connection had closed. It does
// not use rueidis's own retries: against a server that is dead or loading they go
// on until the deadline, and so delay the replies from every other shard.
func (c *conn) Do(ctx context.Context, commands []driver.Command) []driver.Reply {
	replies := c.send(ctx, commands)
	for range maxResends {
		if !c.Cluster() && ctx.Err() == nil && slices.ContainsFunc(replies, fromReplica) {
			c.closeLastUsed()
			replies = c.send(ctx, commands) // all of them, as the replica has answered any reads
			continue
		}
		var lost []driver.Command
		var indexes []int
		for i := range replies {
			if worthResending(replies[i].Err) {
				lost, indexes = append(lost, commands[i]), append(indexes, i)
			}
		}
		if len(lost) == 0 || ctx.Err() != nil {
			break
		}
		if !c.Cluster() {
			// All of them, since the first may check which server answers the rest.
			replies = c.send(ctx, commands)
			continue
		}
		for i, reply := range c.send(ctx, lost) {
			replies[indexes[i]] = reply
		}
	}
	return replies
}

// fromReplica reports whether a replica has refused a write. Redis 6 puts its own
// words about a script before the error's code.
func fromReplica(reply driver.Reply) bool {
	return reply.Err != nil && refused(reply.Err) &&
		(strings.Contains(reply.Err.Error(), "READONLY") || strings.Contains(reply.Err.Error(), "MASTERDOWN"))
}

// closeLastUsed closes the pooled connection that was used last. When a service moves
// its address to a new primary, the old one may keep its connections, and rueidis would
// use them for ever.
func (c *conn) closeLastUsed() {
	client, _ := c.client.Dedicate() // Its Close also releases it.
	client.Close()
}

func (c *conn) send(ctx context.Context, commands []driver.Command) []driver.Reply {
	cmds := make([]rueidis.Completed, 0, 1+len(commands))
	if c.Cluster() && len(commands) > 0 {
		key := cmp.Or(commands[0].Route, commands[0].Args[commands[0].KeyAt])
		cmds = append(cmds, c.pooledPing(key))
	}
	pings := len(cmds)
	for _, command := range commands {
		cmds = append(cmds, c.build(command))
	}
	replies := make([]driver.Reply, len(commands))
	for i, result := range c.client.DoMulti(ctx, cmds...)[pings:] {
		replies[i] = replyTo(result)
	}
	return replies
}

// pooledPing returns a PING that is marked as blocking, for the primary that holds key.
// rueidis then sends all of the pipeline's commands for that primary on a pooled
// connection, where they do not wait behind the replies to other pipelines. The PING
// has no key, so it is never redirected. Its reply does not matter.
func (c *conn) pooledPing(key string) rueidis.Completed {
	return c.client.B().Arbitrary("PING").Blocking().SetSlot(key)
}

// build marks a command as blocking, so that rueidis sends it on a pooled
// connection instead of a shared one. A shared connection that stops answering
// stays in use for ConnWriteTimeout, whereas a pooled one is closed as soon as a
// call on it fails. On Cluster the command is not marked, because rueidis panics
// when it follows an ASK for a blocking command: see pooledPing.
func (c *conn) build(command driver.Command) rueidis.Completed {
	args, at := command.Args, command.KeyAt
	switch {
	case !c.Cluster():
	case command.Route != "":
		return c.client.B().Arbitrary(args...).Build().SetSlot(command.Route)
	case (args[0] == "GET" || args[0] == "MGET") && !c.readsOnPrimary.Load():
		// A SendToReplicas may pick reads by their name. If it picks scripts too, the
		// node's writes fail, so that does not go unnoticed.
		return c.client.B().Arbitrary("EVAL", readScript, strconv.Itoa(len(args)-1)).Keys(args[1:]...).Args(args[0]).Build()
	}
	cmd := c.client.B().Arbitrary(args[:at]...).Keys(args[at]).Args(args[at+1:]...)
	if c.Cluster() {
		return cmd.Build()
	}
	return cmd.Blocking()
}

func worthResending(err error) bool {
	if err == nil || refused(err) || errors.Is(err, context.DeadlineExceeded) {
		return false
	}
	failure, ok := errors.AsType[*net.OpError](err)
	return !ok || failure.Op != "dial"
}
