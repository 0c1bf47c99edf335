package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/tiercache/tiercache/adapters/goredisconn"
	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/cli"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/tier"
)

// A deployment is one prefix on one Redis, at least one of whose primaries has
// answered. Its connections last until the process exits.
type deployment struct {
	*cli.Target
	conn     driver.Conn
	prefix   wire.Prefix
	timeout  time.Duration
	id       wire.NodeID // identifies this run of the command
	topology             // the primaries that answered come first
}

// A primary is one of a Cluster's primaries, or the only one outside a Cluster.
type primary struct {
	name   string
	client *redis.Client
	key    string // a probe key that it holds

	holdsFeeds bool // whether the list of change feeds is among its keys

	hello map[string]any // empty if the server has no HELLO
	err   error          // set if HELLO failed, or the Cluster has marked it as failed
}

// connect finds the primaries and greets each. Unlike tier.Open, it fails if Redis
// is unreachable, and does so within the timeout.
func (o *options) connect(cmd *cobra.Command) (*deployment, error) {
	t, err := o.Resolve(cmd)
	if err != nil {
		return nil, err
	}
	client := redis.NewUniversalClient(t.Client)
	d := &deployment{
		Target: t, conn: goredisconn.New(client),
		prefix: wire.Prefix(o.Prefix), timeout: o.Timeout, id: wire.NodeID(rand.Uint64()),
	}
	d.topology, err = within(cmd.Context(), d, func(ctx context.Context) (topology, error) { return d.discover(ctx, client) })
	if err != nil {
		return nil, d.Failure(err)
	}
	eachPrimary(d, func(p *primary) error {
		if p.err == nil {
			p.err = d.sayHello(cmd.Context(), p)
		}
		return p.err
	})
	slices.SortFunc(d.primaries, func(a, b *primary) int {
		return cmp.Or(cmp.Compare(unreachableLast(a), unreachableLast(b)), cmp.Compare(a.name, b.name))
	})
	if err := d.primaries[0].err; err != nil {
		return nil, d.Failure(err)
	}
	return d, nil
}

// connectToPrimary is connect for a command that only reads. A replica would not refuse
// it, but may have old data, and has no node subscribed.
func (o *options) connectToPrimary(cmd *cobra.Command) (*deployment, error) {
	d, err := o.connect(cmd)
	if err == nil && d.primaries[0].hello["role"] == "replica" {
		return nil, d.Failure(errors.New("it is a replica; give the primary's address"))
	}
	return d, err
}

func unreachableLast(p *primary) int {
	if p.err != nil {
		return 1
	}
	return 0
}

func (d *deployment) discover(ctx context.Context, client redis.UniversalClient) (topology, error) {
	if cluster, ok := client.(*redis.ClusterClient); ok {
		return d.discoverCluster(ctx, cluster)
	}
	return topology{primaries: []*primary{{name: d.Name, client: client.(*redis.Client), key: d.prefix.Probe(0), holdsFeeds: true}}}, nil
}

// sayHello sends HELLO, which unlike PING is open to every ACL user.
func (d *deployment) sayHello(ctx context.Context, p *primary) (err error) {
	p.hello, err = within(ctx, d, func(ctx context.Context) (map[string]any, error) {
		hello := redis.NewMapStringInterfaceCmd(ctx, "HELLO", 2)
		_ = p.client.Process(ctx, hello)
		return hello.Result()
	})
	switch {
	case cli.Mentions(err, "unknown command 'HELLO'", "unknown command `HELLO`"):
		return nil // a proxy, or a server that doctor will find too old
	case errors.Is(err, io.EOF):
		if refusal := link.DoWithin(ctx, d.timeout, d.conn.Check); errors.Is(refusal, driver.ErrUnsuitable) {
			return refusal
		}
	}
	return cmp.Or(err, d.CheckMode(p.hello))
}

// within applies the timeout to a call to Redis, even if the client ignores its context.
func within[T any](ctx context.Context, d *deployment, call func(context.Context) (T, error)) (T, error) {
	return link.Within(ctx, d.timeout, call, nil)
}

// eachPrimary calls ask for all the primaries concurrently, so that several that
// do not answer cost only one timeout.
func eachPrimary[T any](d *deployment, ask func(*primary) T) []T {
	answers := make([]T, len(d.primaries))
	var asking sync.WaitGroup
	for i, p := range d.primaries {
		asking.Go(func() { answers[i] = ask(p) })
	}
	asking.Wait()
	return answers
}

func (d *deployment) run(ctx context.Context, request wire.Request) driver.Reply {
	return link.Probe(ctx, d.conn, d.timeout, request)
}

// A commandNode is the tier.Node through which the command writes. It is
// never closed: Close would only spend more time on writes that the command has
// already reported as failed.
type commandNode struct {
	*deployment
	node *tier.Node
}

func (o *options) openNode(cmd *cobra.Command) (*commandNode, error) {
	d, err := o.connect(cmd)
	if err != nil {
		return nil, err
	}
	node, err := tier.Open(cmd.Context(), d.conn, tier.NodeOptions{
		Prefix: o.Prefix, RedisTimeout: o.Timeout, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return nil, d.Failure(err)
	}
	if !node.Status().Connected {
		if err := d.checkHeartbeats(cmd.Context()); err != nil {
			return nil, d.Failure(err)
		}
	}
	return &commandNode{deployment: d, node: node}, nil
}

// checkHeartbeats finds out why the node is not connected, which the node itself
// would only log. It returns an error if no primary accepts a heartbeat. If only
// some fail, it prints warnings, because keys on the others still work.
func (d *deployment) checkHeartbeats(ctx context.Context) error {
	errs := eachPrimary(d, func(p *primary) error {
		if p.err != nil {
			return p.err
		}
		return d.run(ctx, wire.Heartbeat(p.key, "", "", false)).Err
	})
	if !slices.Contains(errs, nil) {
		return errs[0]
	}
	for i, err := range errs {
		if err != nil {
			warn(fmt.Sprintf("the primary at %s is out of service: %s", d.primaries[i].name, d.Cause(err)))
		}
	}
	return nil
}

// awaitInvalidation takes the result of an invalidation, and returns nil only if
// Redis has taken the invalidation. If the node has queued it, it waits one more
// timeout for the queue, which will be lost when the process exits.
func (n *commandNode) awaitInvalidation(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, n.timeout)
	defer cancel()
	if errors.Is(err, tier.ErrDeferred) && n.node.Flush(ctx) == nil {
		return nil
	}
	return n.unconfirmed(err)
}

// unconfirmed words a write's error. It does not say that the write failed,
// because only the reply may have been lost.
func (n *commandNode) unconfirmed(err error) error {
	return fmt.Errorf("the write was not confirmed: %w", n.Failure(err))
}
