package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/access"
	"github.com/tiercache/tiercache/internal/block"
	"github.com/tiercache/tiercache/internal/catalog"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/invalidate"
	"github.com/tiercache/tiercache/internal/l2"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/mode"
	"github.com/tiercache/tiercache/internal/strict"
	"github.com/tiercache/tiercache/internal/taglog"
	"github.com/tiercache/tiercache/internal/task"
	"github.com/tiercache/tiercache/internal/tracing"
	"github.com/tiercache/tiercache/internal/validity"
	"github.com/tiercache/tiercache/internal/watermark"
	"github.com/tiercache/tiercache/internal/wire"
	"github.com/tiercache/tiercache/telemetry"
	"github.com/tiercache/tiercache/tier/local"
)

const (
	// closeWait is how long Close tries the queue.
	closeWait = 2 * time.Second
	// transactionLeaseLimit is the longest that a transaction keeps a key out of L2.
	transactionLeaseLimit = 5 * time.Minute
)

// A redisNode is the backend of a node that has Redis.
type redisNode struct {
	*Node
	id        wire.NodeID
	publisher wire.Publisher

	monitor   *validity.Monitor // the links, subscriptions and heartbeats
	tagSyncer *taglog.Syncer
	writer    *invalidate.Writer
	leases    *l2.Leases
	wakeUps   l2.WakeUps
	catalog   *catalog.Catalog

	strictReader *strict.Reader
	barriers     *strict.Barriers
	slowSyncLog  rate.Sometimes

	feedConfig watermark.Config
	watermarks *watermark.Reader

	blocksTask      *task.Periodic
	modesTask       *task.Periodic
	surveyTask      *task.Periodic // fits the links to the server's limits
	statusTask      *task.Periodic
	statusRequested atomic.Bool
	keyAnswers      atomic.Int32 // under way

	bypassedAt clock.Atomic  // when a read last went without a Redis that counted as up
	received   atomic.Uint64 // other nodes' invalidations
}

// Open starts a node on a Redis client, which stays the caller's to close
// after the node. ctx bounds only this call.
//
// Open fails on what waiting cannot mend, such as a wrong password or a client
// that reads from replicas. If Redis is merely unreachable, the node starts cut
// off, reads from the origin, and catches up.
func Open(ctx context.Context, conn driver.Conn, opts NodeOptions) (*Node, error) {
	node, err := newNode(opts)
	if conn == nil {
		err = errors.Join(err, errors.New("conn is nil; pass goredisconn.New(client) or rueidisconn.New(client)"))
	}
	if err != nil {
		return nil, fmt.Errorf("tiercache: open: %w", err)
	}

	n := newRedisNode(node, conn)
	connected := make(chan error, 1)
	n.tasks.Go(func() { connected <- n.connect(conn) })
	select {
	case err = <-connected:
	case <-ctx.Done():
		// Closing waits for any call to Redis that is under way, and the caller cannot.
		go node.Close() //nolint:errcheck // The node has taken no write, so it can drop none.
		return nil, fmt.Errorf("tiercache: open: %w", context.Cause(ctx))
	}
	if err == nil {
		n.stopMetrics, err = n.instruments.Observe(n.metrics)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("tiercache: open: %w", err), node.Close())
	}
	return node, nil
}

// newRedisNode becomes the node's backend. It does not call Redis.
func newRedisNode(node *Node, conn driver.Conn) *redisNode {
	id, prefix, opts := wire.NodeID(rand.Uint64()), node.prefix, &node.opts
	n := &redisNode{Node: node, id: id, publisher: wire.NewPublisher(prefix, id), slowSyncLog: rate.Sometimes{Interval: time.Minute}}
	rules := new(link.Rules)
	n.monitor = validity.NewMonitor(validity.Config{
		Conn: conn, Prefix: prefix, EchoChannel: func(subscription uint64) string { return prefix.Echo(id, subscription) },
		Heartbeat: opts.Heartbeat, Timeout: opts.RedisTimeout, Logger: opts.Logger, Listener: listener{n}, Rules: rules,
	})
	surveyor := access.NewSurveyor(access.SurveyorConfig{
		Conn: conn, Timeout: opts.RedisTimeout, Echo: prefix.Echo(id, 0), Primaries: n.monitor, Rules: rules,
		Logger: opts.Logger, ScriptReads: opts.ScriptReads,
	})
	n.surveyTask = task.NewPeriodic("the server's limits", opts.Heartbeat, opts.Logger, surveyor.Step)
	route := n.monitor.Link
	n.tagSyncer = taglog.NewSyncer(n.mirror, taglog.Config{
		Prefix: prefix, Publisher: n.publisher, Route: route, Interval: opts.Heartbeat, Logger: opts.Logger,
	})
	n.writer = invalidate.NewWriter(invalidate.Config{
		Publisher: n.publisher, Route: route, ConfirmedAt: n.monitor.ConfirmedAt,
		Mirror: n.mirror, TagSet: n.tagSyncer, InvalidateKey: n.invalidateKey, Timers: n.tracer.Timers(""), Logger: opts.Logger,
	})
	n.leases = l2.NewLeases(route)
	strictConfig := strict.Config{
		Node: id, Prefix: prefix, Publisher: n.publisher, Heartbeat: opts.Heartbeat,
		Monitor: n.monitor, TagSync: n.tagSyncer, Writer: n.writer, Logger: opts.Logger, Closing: n.caches.isClosed,
	}
	n.strictReader, n.barriers = strict.NewReader(strictConfig), strict.NewBarriers(strictConfig, n.tasks)
	n.feedConfig = watermark.Config{Feeds: prefix.Feeds(), Heartbeat: opts.Heartbeat, Monitor: n.monitor, TagSync: n.tagSyncer, Logger: opts.Logger}
	n.watermarks = watermark.NewReader(n.feedConfig)
	n.catalog = catalog.New(prefix, route, opts.Heartbeat, opts.Logger)
	blocks := block.NewSyncer(n.blocks, prefix, n.publisher, route)
	n.blocksTask = task.NewPeriodic("the blocklist", opts.Heartbeat, opts.Logger, blocks.Sync)
	n.statusTask = task.NewPeriodic("the operator's status request", opts.Heartbeat, opts.Logger, n.reportStatus)

	n.backend, n.writes, n.primaries, n.tagSync, n.blockStore = n, n.writer, n.monitor, n.tagSyncer, blocks
	n.transactions = n.newTransactionNode(n.newL2Client(transactionLeaseLimit, n.tracer.Timers("")))
	n.modes, n.modesTask = n.newModes()
	return n
}

func (n *redisNode) newL2Client(leaseLimit time.Duration, timers *tracing.Timers) *l2.Client {
	return &l2.Client{Route: n.monitor.Link, Publisher: n.publisher, Leases: n.leases, LeaseLimit: leaseLimit, Timers: timers}
}

// newModes returns the table of modes, and the task that keeps it up to date.
func (n *redisNode) newModes() (*mode.Table, *task.Periodic) {
	store := mode.NewRedisStore(n.prefix, n.publisher, n.monitor.Link)
	table := n.newModeTable(store, func(ctx context.Context) bool { return n.tagSyncer.AwaitClears(ctx, clock.Now()) })
	return table, task.NewPeriodic("the caches' modes", n.opts.Heartbeat, n.opts.Logger, func(ctx context.Context) error {
		if err := table.Sync(ctx); !store.Down() { // the heartbeat reports an outage
			return err
		}
		return nil
	})
}

// connect makes the node's first contact with Redis, and starts the tasks that keep it.
// It fails only on what waiting cannot mend.
func (n *redisNode) connect(conn driver.Conn) error {
	// After a failure the later steps are skipped, so a silent Redis costs one timeout.
	ctx := n.tasks.Context()
	heartbeatErr := access.Check(ctx, conn, n.opts.RedisTimeout, n.prefix, n.id)
	if heartbeatErr == nil {
		if heartbeatErr = n.monitor.Connect(); errors.Is(heartbeatErr, io.EOF) {
			heartbeatErr = cmp.Or(access.CheckPubSub(ctx, conn, n.opts.RedisTimeout, n.prefix), heartbeatErr)
		}
	}
	syncErr := heartbeatErr
	if syncErr == nil {
		syncErr = n.tagSyncer.Begin(ctx)
	}
	if refusal := access.Permanent(conn, syncErr); refusal != nil {
		return refusal
	}

	n.monitor.Start(heartbeatErr)
	n.tasks.Go(func() { n.tagSyncer.Repeat(ctx, syncErr) })
	n.tasks.Go(func() { n.leases.Renew(ctx) })
	n.catalog.Start(n.tasks)
	n.strictReader.Start(n.tasks)
	n.watermarks.Start(n.tasks)
	n.surveyTask.Start(n.tasks)
	n.blocksTask.Start(n.tasks)
	n.modesTask.Start(n.tasks)
	n.statusTask.Start(n.tasks)
	return nil
}

func (*redisNode) checkCache(string, local.Options) error { return nil }

func (n *redisNode) status() Status {
	confirmedAt := n.monitor.ConfirmedAt()
	bypassing := clock.Now() < n.bypassedAt.Load().Add(2*n.opts.Heartbeat)
	return Status{
		Bypassing:    bypassing,
		Connected:    !n.caches.isClosed() && !bypassing && n.tagSyncer.UpToDate() && n.monitor.Connected() && n.catalog.Checked(),
		ConfirmedAgo: clock.Now().Sub(confirmedAt),
		Queued:       n.writer.Unsent(),
	}
}

func (n *redisNode) sync(ctx context.Context) error {
	ctx, span := n.tracer.Start(ctx, telemetry.SpanSync, "")
	wait, err := n.barriers.Sync(ctx)
	if err != nil {
		err = fmt.Errorf("tiercache: %w: %w", ErrUnconfirmed, err)
	} else if len(wait.Silent) > 0 {
		n.warn(&n.slowSyncLog, "tiercache: a strict write waited for the leases of nodes that did not answer", "nodes", wait.Silent)
	}
	span.Roster(wait.Nodes, wait.Silent)
	n.tracer.Synced(ctx, span, string(wait.Outcome), wait.Took)
	span.End(err)
	return err
}

func (n *redisNode) feedLease(name string) (*watermark.Lease, error) {
	return watermark.NewLease(n.feedConfig, name), nil
}

func (n *redisNode) close() (err error) {
	if dropped := n.writer.Close(closeWait); dropped > 0 {
		err = fmt.Errorf("tiercache: close: dropped %d writes: %w", dropped, ErrDeferred)
		n.opts.Logger.Error("tiercache: closed with writes that Redis never took", "dropped", dropped)
	}
	n.monitor.Stop() // one of the tasks may be waiting for a heartbeat
	n.tasks.Close()
	n.strictReader.Leave()
	n.monitor.Close()
	return err
}
