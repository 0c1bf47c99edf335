// Package coherence is about keeping copies in step with their origin.
//
// [Watch] lets a program follow a cache's invalidations, so that it can keep state of its
// own up to date: see docs/watch.md. [Audit] has a cache check its entries against the
// origin: see docs/rollout.md.
package coherence

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/access"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/task"
	"github.com/tiercache/tiercache/internal/validity"
	"github.com/tiercache/tiercache/internal/wire"
)

// layoutAttempts is how often a watch asks for a Cluster's layout before it reports
// that it is out of touch. Each attempt goes to a random primary, which may be dead.
const layoutAttempts = 10

// WatchOptions configures [Watch]. The zero value is ready to use.
type WatchOptions struct {
	// Prefix is the NodeOptions.Prefix of the nodes to follow. Zero means "tc".
	Prefix string

	// Heartbeat is how often the watch proves that it has missed no invalidation.
	// Zero means 1 s.
	Heartbeat time.Duration

	// RedisTimeout is how long Redis may answer nothing before it counts as down.
	// Zero means 500 ms.
	RedisTimeout time.Duration
}

func (o WatchOptions) resolve() (WatchOptions, error) {
	o.Prefix = cmp.Or(o.Prefix, "tc")
	o.Heartbeat = cmp.Or(o.Heartbeat, time.Second)
	o.RedisTimeout = cmp.Or(o.RedisTimeout, 500*time.Millisecond)
	return o, errors.Join(
		wire.CheckName("WatchOptions.Prefix", o.Prefix),
		checkInterval("WatchOptions.Heartbeat", o.Heartbeat),
		checkInterval("WatchOptions.RedisTimeout", o.RedisTimeout),
	)
}

func checkInterval(field string, d time.Duration) error {
	if d < time.Millisecond || d > time.Hour {
		return fmt.Errorf("%s is %v; give 1ms to 1h, with a unit, as in 5*time.Second", field, d)
	}
	return nil
}

// Watch yields the invalidations of every cache under a prefix, and a [Gap] whenever
// some may have been missed. The first event is always a Gap.
//
// Each loop over the sequence has subscriptions of its own, and reconnects by itself.
// It lasts until ctx ends or the loop is left, and then closes them. conn stays the
// caller's to close.
//
// The loop's body may be slow. Up to 65,536 events wait for it; if more arrive, one
// Gap takes the place of them all.
//
// An error is yielded only in place of the first event, and ends the sequence. It is
// for what waiting cannot mend, such as a bad option or a wrong password. Any other
// failure is a Gap.
func Watch(ctx context.Context, conn driver.Conn, opts WatchOptions) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		if err := watch(ctx, conn, opts, yield); err != nil {
			yield(Event{}, fmt.Errorf("tiercache: watch: %w", err))
		}
	}
}

func watch(ctx context.Context, conn driver.Conn, opts WatchOptions, yield func(Event, error) bool) error {
	opts, err := opts.resolve()
	if conn == nil {
		err = errors.Join(err, errors.New("conn is nil; pass goredisconn.New(client) or rueidisconn.New(client)"))
	}
	if err != nil {
		return err
	}

	prefix, id := wire.Prefix(opts.Prefix), wire.NodeID(rand.Uint64())
	events := &queue{prefix: prefix, added: task.NewSignal()}
	monitor := validity.NewMonitor(validity.Config{
		Conn: conn, Prefix: prefix, Heartbeat: opts.Heartbeat, Timeout: opts.RedisTimeout,
		EchoChannel: func(n uint64) string { return prefix.CommandEcho(id, n) },
		Logger:      slog.New(slog.DiscardHandler), // gaps carry the causes
		Listener:    events,
	})
	defer monitor.Close()
	defer context.AfterFunc(ctx, monitor.Stop)()

	// A watch needs fewer commands than a node, so it does not use access.Check.
	if refusal := access.Permanent(conn, link.DoWithin(ctx, opts.RedisTimeout, conn.Check)); refusal != nil {
		return refusal
	}
	err = monitor.Connect()
	for n := 1; n < layoutAttempts && conn.Cluster() && err != nil && access.Permanent(conn, err) == nil; n++ {
		err = monitor.Connect()
	}
	if refusal := access.Permanent(conn, err); refusal != nil {
		return refusal
	}
	events.start(monitor)
	monitor.Start(err)

	for {
		if e, ok := events.next(ctx); !ok || !yield(e, nil) {
			return nil
		}
	}
}
