// Package goredisconn lets a tier.Node reach Redis through go-redis.
//
//	rdb := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
//	defer rdb.Close()
//
//	node, err := tier.Open(ctx, goredisconn.New(rdb), tier.NodeOptions{})
//
// Standalone, Sentinel and Cluster clients work on their default settings.
// tier.Open refuses a Ring, a MultiDBClient, and any client that reads from
// replicas.
package goredisconn

import (
	"context"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/driver"
)

// New returns a [driver.Conn] that uses client. The caller can go on using client,
// and must close it after the node.
func New(client redis.UniversalClient) driver.Conn {
	cluster, _ := client.(*redis.ClusterClient)
	return &conn{client: client, cluster: cluster, pipelines: sync.Pool{New: func() any { return client.Pipeline() }}}
}

type conn struct {
	client  redis.UniversalClient
	cluster *redis.ClusterClient // the same client if it is a Cluster's, or else nil

	pipelines sync.Pool // reuses redis.Pipeliners, since making one takes four allocations
}

func (c *conn) Cluster() bool { return c.cluster != nil }

// Do uses a pipeline even for a single command, because go-redis may answer any
// other command from its client-side cache.
func (c *conn) Do(ctx context.Context, commands []driver.Command) []driver.Reply {
	if c.cluster != nil {
		// If a primary does not answer, Exec returns seconds after ctx has ended.
		// Start the reload without waiting for that.
		stop := context.AfterFunc(ctx, func() { c.reloadSlots(ctx) })
		defer stop()
	}
	var pipeline redis.Pipeliner
	if c.cluster != nil && len(commands) == 1 && commands[0].Route != "" {
		primary, err := c.cluster.MasterForKey(ctx, commands[0].Route)
		if err != nil {
			return []driver.Reply{{Err: classify(err)}}
		}
		pipeline = primary.Pipeline()
	} else {
		pipeline = c.pipelines.Get().(redis.Pipeliner)
		defer c.pipelines.Put(pipeline) // Exec leaves it empty
	}
	cmds := translate(ctx, commands)
	_ = pipeline.BatchProcess(ctx, cmds...) // It only queues.
	_, err := pipeline.Exec(ctx)

	replies := make([]driver.Reply, len(cmds))
	for i, cmd := range cmds {
		replies[i] = replyTo(cmd.(*redis.Cmd), err)
	}
	if slices.ContainsFunc(replies, unanswered) {
		c.reloadSlots(ctx)
	}
	return replies
}

// reloadSlots starts a reload of a Cluster client's slot map. A primary that has
// stopped answering sends no redirection, so the client would otherwise keep
// trying it long after it has been replaced.
func (c *conn) reloadSlots(ctx context.Context) {
	if c.cluster != nil {
		c.cluster.ReloadState(ctx)
	}
}

func translate(ctx context.Context, commands []driver.Command) []redis.Cmder {
	total := 0
	for _, command := range commands {
		total += len(command.Args)
	}
	args := make([]any, 0, total)
	cmds := make([]redis.Cmder, len(commands))
	for i, command := range commands {
		start := len(args)
		for j := range command.Args {
			// Converting a pointer to an interface does not allocate, whereas converting
			// a string does.
			args = append(args, &command.Args[j])
		}
		cmd := redis.NewCmd(ctx, slices.Clip(args[start:])...)
		cmd.SetFirstKeyPos(int8(command.KeyAt))
		cmds[i] = cmd
	}
	return cmds
}
