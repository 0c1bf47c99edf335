package validity_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tiercache/tiercache/adapters/embedded"
	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/bus"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/test/netmodel"
	"github.com/tiercache/tiercache/internal/test/redistest"
	"github.com/tiercache/tiercache/internal/test/validitytest"
	"github.com/tiercache/tiercache/internal/validity"
	"github.com/tiercache/tiercache/internal/wire"
)

const (
	prefix    wire.Prefix = "test"
	heartbeat             = time.Second
	timeout               = 200 * time.Millisecond
)

var errBroken = errors.New("broken")

// locked is a value that a test shares with a Monitor's goroutines.
type locked[T any] struct {
	mu    sync.Mutex
	value T
}

func (l *locked[T]) get() T {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.value
}

func (l *locked[T]) set(change func(*T)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.value)
}

// events is what a Listener has been told.
type events struct {
	subjects                []string
	via                     *validity.Epoch
	failovers               []failover
	causes                  []error
	newEpochs, routeChanges int
}

type failover struct {
	link        *link.Link
	confirmedAt clock.Time
}

type listener struct {
	locked[events]
	gate sync.Mutex // a test holds it to keep Received from returning
}

func (l *listener) Received(m wire.Message, via *validity.Epoch) {
	l.gate.Lock()
	defer l.gate.Unlock()
	l.set(func(e *events) { e.subjects, e.via = append(e.subjects, m.Subject), via })
}

func (l *listener) FailedOver(primary *link.Link, confirmedAt clock.Time) {
	l.set(func(e *events) { e.failovers = append(e.failovers, failover{primary, confirmedAt}) })
}

func (l *listener) RoutesChanged() { l.set(func(e *events) { e.routeChanges++ }) }

func (l *listener) Unconfirmed(cause error) {
	l.set(func(e *events) { e.causes = append(e.causes, cause) })
}

func (l *listener) Confirmed(newEpoch bool) {
	if newEpoch {
		l.set(func(e *events) { e.newEpochs++ })
	}
}

// faults is the state of a faultyConn.
type faults struct {
	replicationID string
	silent        bool          // commands get no answer
	subscription  *subscription // the latest
	open          int           // subscriptions that have not been closed
}

// A faultyConn is an embedded server that a test can break.
type faultyConn struct {
	*embedded.Server
	locked[faults]
}

type subscription struct {
	driver.Subscription
	conn  *faultyConn
	ended chan error
	// The conn's mutex guards these.
	lag       time.Duration // of each message
	elsewhere bool          // the primary does not count it as a subscriber
}

func (c *faultyConn) Do(ctx context.Context, commands []driver.Command) []driver.Reply {
	if c.get().silent {
		<-ctx.Done()
		time.Sleep(time.Millisecond)
	}
	replies := c.Server.Do(ctx, commands)
	if fields := replies[len(replies)-1].Array; len(fields) == 5 { // a heartbeat's reply
		c.set(func(f *faults) {
			if fields[1].Text = f.replicationID; f.subscription != nil && f.subscription.elsewhere {
				fields[2].Int = 0
			}
		})
	}
	return replies
}

func (c *faultyConn) Subscribe(ctx context.Context, key string, channels []string, deliver func(driver.Message)) (driver.Subscription, error) {
	s := &subscription{conn: c, ended: make(chan error, 1)}
	var err error
	s.Subscription, err = c.Server.Subscribe(ctx, key, channels, func(m driver.Message) {
		var lag time.Duration
		c.set(func(*faults) { lag = s.lag })
		time.Sleep(lag)
		deliver(m)
	})
	c.set(func(f *faults) { f.subscription = s; f.open++ })
	return s, err
}

func (s *subscription) Ended() <-chan error { return s.ended }

func (s *subscription) Close() {
	s.conn.set(func(f *faults) { f.open-- })
	s.Subscription.Close()
}

// A rig is a Monitor, what it has reported, and a Tracker that relies on it.
type rig struct {
	*validity.Monitor
	events listener
	node   *validitytest.Node
}

func newRig(t *testing.T, conn driver.Conn, heartbeat, timeout time.Duration) *rig {
	r := &rig{node: validitytest.New(maxStaleness)}
	r.Monitor = validity.NewMonitor(validity.Config{
		Conn: conn, Prefix: prefix, EchoChannel: func(n uint64) string { return prefix.Echo(1, n) },
		Heartbeat: heartbeat, Timeout: timeout, Logger: slog.New(slog.DiscardHandler), Listener: &r.events,
	})
	r.node.Primaries = r.Monitor
	t.Cleanup(r.Close)
	return r
}

func (r *rig) connect(t *testing.T) {
	t.Helper()
	if err := r.Connect(); err != nil || !r.Connected() {
		t.Fatalf("Connect = %v, and Connected = %v", err, r.Connected())
	}
	r.Start(nil)
}

// read returns the validity of a read of key that begins now.
func (r *rig) read(key string) *validity.Validity {
	r.node.Heartbeat() // only the Monitor is under test, so the mirror is always recent
	return new(r.node.Snapshot(key).Validity)
}

// withMonitor runs a test on a fake clock. The Monitor is not connected yet.
func withMonitor(t *testing.T, test func(*testing.T, *rig, *faultyConn)) {
	synctest.Test(t, func(t *testing.T) {
		server, err := embedded.Start()
		if err != nil {
			t.Fatal(err)
		}
		defer server.Close()
		conn := &faultyConn{Server: server}
		conn.set(func(f *faults) { f.replicationID = "first" })
		r := newRig(t, conn, heartbeat, timeout)
		test(t, r, conn)
		if r.Close(); conn.get().open != 0 {
			t.Errorf("%d subscriptions are open after Close", conn.get().open)
		}
		time.Sleep(time.Hour)
	})
}

// pass lets time go by, and the Monitor finish what is then due.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestHeartbeatsExtendValidity(t *testing.T) {
	withMonitor(t, func(t *testing.T, r *rig, _ *faultyConn) {
		r.connect(t)
		v := r.read("key")
		if pass(time.Minute); !r.node.CutOff("key") {
			t.Error("heartbeats make up for a mirror that is not synced")
		}
		r.node.Heartbeat()
		wantCountedFrom(t, *v, clock.Now())
		if e := r.events.get(); v.Revoked() || e.newEpochs != 1 || len(e.causes)+len(e.failovers) != 0 {
			t.Errorf("Revoked = %v, after %+v", v.Revoked(), e)
		}
	})
}

func TestHeartbeatWaitsForEarlierMessages(t *testing.T) {
	withMonitor(t, func(t *testing.T, r *rig, conn *faultyConn) {
		r.connect(t)
		start := clock.Now()
		conn.set(func(f *faults) { f.subscription.lag = 100 * time.Millisecond })
		pass(heartbeat - time.Millisecond)
		conn.Do(t.Context(), []driver.Command{
			{Args: []string{"PUBLISH", prefix.Bus(), "another program's"}},
			wire.NewPublisher(prefix, 2).Delete("test:shops:1").InFull(),
		})
		if pass(150 * time.Millisecond); r.ConfirmedAt() != start || len(r.events.get().subjects) != 0 {
			t.Fatalf("confirmed at %v, with %q received", r.ConfirmedAt().Sub(start), r.events.get().subjects)
		}
		pass(200 * time.Millisecond)
		if e := r.events.get(); !slices.Equal(e.subjects, []string{"test:shops:1"}) || e.via != r.StateOf("key").Epoch {
			t.Errorf("received %q, or by another epoch", e.subjects)
		}
		r.node.Heartbeat()
		inEpoch := mustWatch(t, r.node.Tracker, false).ConfirmedAt()
		if sent := start.Add(heartbeat); r.ConfirmedAt() != sent || inEpoch != sent {
			t.Errorf("confirmed %v and %v after the heartbeat was sent", r.ConfirmedAt().Sub(sent), inEpoch.Sub(sent))
		}
	})
}

func TestRule8NewSubscriptionEndsTheEpoch(t *testing.T) {
	cut := func(f *faults) { f.subscription.ended <- errBroken }
	for name, test := range map[string]struct {
		replicationID string
		fault         func(*faults)
		within        time.Duration
		cause         error // nil for any
		failovers     int
	}{
		"a lost connection":          {replicationID: "first", fault: cut, within: 10 * time.Millisecond, cause: errBroken},
		"one with no replication id": {fault: cut, within: 10 * time.Millisecond, cause: errBroken, failovers: 1},
		"a silent subscription":      {replicationID: "first", fault: func(f *faults) { f.subscription.lag = time.Minute }, within: 2*heartbeat + timeout, cause: bus.ErrSilent},
		"one left on another server": {replicationID: "first", fault: func(f *faults) { f.subscription.elsewhere = true }, within: heartbeat, cause: bus.ErrWrongServer},
		"a failover":                 {replicationID: "first", fault: func(f *faults) { f.replicationID = "second" }, within: heartbeat, failovers: 1},
	} {
		t.Run(name, func(t *testing.T) {
			withMonitor(t, func(t *testing.T, r *rig, conn *faultyConn) {
				conn.set(func(f *faults) { f.replicationID = test.replicationID })
				r.connect(t)
				pass(3 * heartbeat)
				before, confirmedAt, coverage := r.read("key"), r.ConfirmedAt(), mustWatch(t, r.node.Tracker, false)
				conn.set(test.fault)
				pass(test.within)

				if !before.Revoked() || !coverage.Ended() || r.read("key").Revoked() || !r.Connected() {
					t.Errorf("Revoked = %v before and %v after, the coverage has Ended = %v, Connected = %v", before.Revoked(), r.read("key").Revoked(), coverage.Ended(), r.Connected())
				}
				pass(3 * heartbeat)
				e := r.events.get()
				if e.newEpochs != 2 || len(e.causes) != 1 || test.cause != nil && !errors.Is(e.causes[0], test.cause) {
					t.Errorf("%d epochs, and the causes %v", e.newEpochs, e.causes)
				}
				if want := slices.Repeat([]failover{{r.Link("key"), confirmedAt}}, test.failovers); !slices.Equal(e.failovers, want) {
					t.Errorf("failovers = %v, want %v", e.failovers, want)
				}
			})
		})
	}
}

func TestSlowHeartbeatKeepsTheEpoch(t *testing.T) {
	withMonitor(t, func(t *testing.T, r *rig, conn *faultyConn) {
		r.connect(t)
		start, v, routeChanges := clock.Now(), r.read("key"), r.events.get().routeChanges
		conn.set(func(f *faults) { f.silent = true })
		pass(time.Minute)
		r.node.Heartbeat()
		wantCountedFrom(t, *v, start)
		if r.Connected() || r.Unreachable() != 1 || r.node.Snapshot("key").UseL2 || !r.node.CutOff("key") {
			t.Errorf("in the outage, Connected = %v, Unreachable = %d, CutOff = %v", r.Connected(), r.Unreachable(), r.node.CutOff("key"))
		}

		conn.set(func(f *faults) { f.silent = false })
		pass(heartbeat)
		r.node.Heartbeat()
		wantCountedFrom(t, *v, r.ConfirmedAt())
		if !r.Connected() || v.Revoked() || r.node.CutOff("key") {
			t.Errorf("after it, Connected = %v, Revoked = %v, CutOff = %v", r.Connected(), v.Revoked(), r.node.CutOff("key"))
		}
		if e := r.events.get(); e.newEpochs != 1 || len(e.failovers) != 0 || e.routeChanges != routeChanges+1 || !errors.Is(e.causes[0], link.ErrSilent) {
			t.Errorf("events = %+v", e)
		}
	})
}

func TestStartsDuringAnOutage(t *testing.T) {
	withMonitor(t, func(t *testing.T, r *rig, conn *faultyConn) {
		conn.set(func(f *faults) { f.silent = true })
		err := r.Connect()
		if !errors.Is(err, link.ErrSilent) || r.Link("key").Err() == nil {
			t.Fatalf("Connect = %v, and the link's Err = %v", err, r.Link("key").Err())
		}
		r.Start(err)
		before := r.read("key")
		conn.set(func(f *faults) { f.silent = false })
		if pass(heartbeat); !r.Connected() || !before.Revoked() {
			t.Errorf("Connected = %v, and a read from before has Revoked = %v", r.Connected(), before.Revoked())
		}
	})
}

func TestADistantPrimaryIsSubscribedToAgain(t *testing.T) {
	// The handshake is TCP, HELLO and the client's other greetings, and two more for TLS.
	for roundTrip, handshake := range map[time.Duration]int{timeout * 2 / 5: 3, timeout * 3 / 5: 3, timeout * 3 / 10: 5} {
		withMonitor(t, func(t *testing.T, _ *rig, conn *faultyConn) {
			network := &netmodel.Conn{Conn: conn, RoundTrip: roundTrip, Handshake: handshake}
			r := newRig(t, network, heartbeat, timeout)
			defer r.Close()
			r.Start(r.Connect())
			for epoch := 1; epoch <= 2; epoch++ {
				pass(5 * heartbeat)
				before := r.events.get()
				pass(time.Minute)
				if e := r.events.get(); !r.Connected() || before.newEpochs != epoch || len(e.causes) != len(before.causes) {
					t.Fatalf("from %v away, Connected = %v, with %d epochs and the failures %v", roundTrip, r.Connected(), e.newEpochs, e.causes)
				}
				network.CloseIdle()
				conn.set(func(f *faults) { f.subscription.ended <- errBroken })
			}
		})
	}
}

func TestCluster(t *testing.T) {
	const key, interval = "test:shops:1", 50 * time.Millisecond
	cluster := redistest.StartCluster(t, 2, 1)
	r := newRig(t, redistest.GoRedis().Dial(t, cluster.Target()), interval, 2*time.Second)
	eventually := func(what string, done func() bool) { redistest.Eventually(t, 30*time.Second, what, done) }
	canWatch := func() bool { _, ok := r.node.Coverage(false); return ok }
	extended := func() bool {
		v := r.read(key)
		before := until(*v)
		time.Sleep(4 * interval)
		r.node.Heartbeat()
		return until(*v) > before && !v.Revoked()
	}

	if r.Link(key).Err() == nil || canWatch() {
		t.Fatal("a key has a primary before Connect")
	}
	r.connect(t)
	epochs := r.Epochs()
	if len(epochs) != 2 || epochs[0].Owns(key) == epochs[1].Owns(key) || !r.StateOf(key).Epoch.Owns(key) || !canWatch() {
		t.Fatal("each key must belong to one of two epochs")
	}
	eventually("heartbeats extend a read", extended)

	r.events.gate.Lock()
	r.Link(key).Run(wire.NewPublisher(prefix, 2).Delete(key)).Reply()
	published := clock.Now()
	if time.Sleep(4 * interval); r.StateOf(key).ConfirmedAt > published {
		t.Error("a heartbeat was confirmed before an earlier message was applied")
	}
	r.events.gate.Unlock()

	source, before := r.Link(key), r.read(key)
	others := slices.DeleteFunc(cluster.Primaries(), func(s *redistest.Server) bool { return s == cluster.Owner(key) })
	migration := cluster.BeginMove(cluster.Slot(key), others[0])
	eventually("a migration ends the epoch", before.Revoked)
	if extended() || canWatch() {
		t.Error("heartbeats cover a slot that is being migrated")
	}
	migration.Finish()
	eventually("the new owner covers the slot", func() bool { return r.Link(key) != source && extended() && canWatch() })
	if failovers := r.events.get().failovers; len(failovers) != 0 {
		t.Errorf("a migration was reported as %d failovers", len(failovers))
	}

	replaced, before := r.Link(key), r.read(key)
	cluster.Failover(cluster.Owner(key))
	eventually("the replica takes over", func() bool { return r.Link(key) != replaced && r.Connected() && before.Revoked() && extended() })
	if !slices.ContainsFunc(r.events.get().failovers, func(f failover) bool { return f.link == replaced }) || replaced.Err() == nil {
		t.Error("the failover was not reported, or the old primary's link is still up")
	}
}
