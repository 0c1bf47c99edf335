package validity

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/access"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/task"
	"github.com/tiercache/tiercache/internal/topology"
	"github.com/tiercache/tiercache/internal/wire"
)

var errNoOwner = errors.New("no primary is known for the key's slot")

// Config describes a node to its Monitor.
type Config struct {
	Conn   driver.Conn
	Prefix wire.Prefix
	// EchoChannel names the private channel of the monitor's nth subscription.
	EchoChannel func(n uint64) string
	Heartbeat   time.Duration
	Timeout     time.Duration
	Logger      *slog.Logger
	Listener    Listener
	// Rules are for the links. Nil means those of plain Redis.
	Rules *link.Rules
}

// A Listener is told what a Monitor learns. Its methods are called concurrently,
// and must not wait for Redis.
type Listener interface {
	// Received is given each message on the bus or the private channel, with the epoch of the subscription
	// that brought it. On Cluster, each primary's subscription brings a copy.
	// No later heartbeat is confirmed until Received returns.
	Received(m wire.Message, via *Epoch)
	// FailedOver reports that the primary behind a link may have forgotten writes.
	// confirmedAt is when its last confirmed heartbeat was sent.
	FailedOver(primary *link.Link, confirmedAt clock.Time)
	// RoutesChanged reports that a primary is reachable again, or that slots have moved.
	RoutesChanged()
	// Unconfirmed reports a heartbeat that failed, or a subscription that was lost.
	Unconfirmed(cause error)
	// Confirmed reports a confirmed heartbeat, and whether it is its epoch's first.
	Confirmed(newEpoch bool)
}

// A Monitor keeps a link, a subscription and a heartbeat on every primary.
type Monitor struct {
	config        Config
	cluster       bool
	primaries     *topology.Map[*primary]
	discovery     *task.Periodic // runs only on Cluster
	suspicions    atomic.Uint64  // see Identity
	subscriptions atomic.Uint64  // how many have been tried
	tasks         *task.Group
}

// NewMonitor returns a Monitor that the caller must Close. Every primary counts as
// down until Connect.
func NewMonitor(config Config) *Monitor {
	config.Rules = cmp.Or(config.Rules, new(link.Rules))
	m := &Monitor{config: config, cluster: config.Conn.Cluster(), tasks: task.NewGroup()}
	m.discovery = task.NewPeriodic("the Cluster's layout", config.Heartbeat, config.Logger, m.discover)
	if first := m.newPrimary(""); m.cluster {
		first.link.Trip(errNoOwner)
		m.primaries = topology.Cluster(first)
	} else {
		m.primaries = topology.Single(first)
	}
	return m
}

// Connect tries the first heartbeat on every primary.
func (m *Monitor) Connect() error {
	if m.cluster {
		return m.discover(m.tasks.Context())
	}
	only := m.primaries.Primaries()[0]
	return only.heartbeat(only.ctx)
}

// Start keeps the heartbeats going until Close. err is the result of Connect, or
// the reason that it was not called.
func (m *Monitor) Start(err error) {
	if m.cluster {
		m.tasks.Go(func() { m.discovery.Repeat(m.tasks.Context(), err) })
	} else {
		m.primaries.Primaries()[0].start(err)
	}
}

// Stop ends the heartbeats and the subscriptions, and does not wait for them.
func (m *Monitor) Stop() { m.tasks.Stop() }

// Close is Stop, and also waits for the monitor's goroutines and the links' calls.
func (m *Monitor) Close() {
	m.tasks.Close()
	for _, p := range m.primaries.Primaries() {
		p.link.Close()
	}
}

// Link returns the link to the primary that holds a Redis key.
func (m *Monitor) Link(key string) *link.Link {
	p, _ := m.primaries.Locate(key)
	return p.link
}

// EchoChannel returns the private channel of the latest subscription on the primary that
// holds a Redis key. It is empty if there has been none.
func (m *Monitor) EchoChannel(key string) string {
	p, _ := m.primaries.Locate(key)
	return *p.echoChannel.Load()
}

// StateOf implements [Primaries].
func (m *Monitor) StateOf(key string) PrimaryState {
	p, slot := m.primaries.Locate(key)
	epoch := p.epoch.Load()
	if !epoch.covers(slot) {
		epoch = uncovered
	}
	return PrimaryState{Epoch: epoch, Reachable: p.link.Err() == nil, ConfirmedAt: p.confirmedAt.Load(), LostAt: p.lostAt.Load()}
}

// Epochs implements [Primaries].
func (m *Monitor) Epochs() (epochs []*Epoch) {
	for _, p := range m.primaries.Primaries() {
		epochs = append(epochs, p.epoch.Load())
	}
	return epochs
}

// RenewEpochs has each primary begin a new epoch at once, which revokes the validity of
// all that has been read so far. Until then, no heartbeat extends that validity.
func (m *Monitor) RenewEpochs() {
	for _, p := range m.primaries.Primaries() {
		p.renewEpoch.Store(true)
		p.task.Trigger()
	}
}

// Connected reports whether every primary is up, and confirmed its last heartbeat.
func (m *Monitor) Connected() bool {
	return !slices.ContainsFunc(m.primaries.Primaries(), func(p *primary) bool {
		return !p.confirmed.Load() || p.link.Err() != nil
	})
}

// ConfirmedAt returns the oldest of the primaries' last confirmed heartbeats.
func (m *Monitor) ConfirmedAt() clock.Time {
	oldest := clock.Never
	for _, p := range m.primaries.Primaries() {
		oldest = min(oldest, p.confirmedAt.Load())
	}
	return oldest
}

// Unreachable returns the number of primaries whose breaker is open.
func (m *Monitor) Unreachable() (n int) {
	for _, p := range m.primaries.Primaries() {
		if p.link.Err() != nil {
			n++
		}
	}
	return n
}

// Unconfirmed returns the number of primaries that did not confirm their last heartbeat.
func (m *Monitor) Unconfirmed() (n int) {
	for _, p := range m.primaries.Primaries() {
		if !p.confirmed.Load() {
			n++
		}
	}
	return n
}

// AnyKey returns a Redis key on a random primary: one that is up, if it finds one.
func (m *Monitor) AnyKey() (key string) {
	for range 32 {
		if key = m.config.Prefix.Probe(rand.Uint32()); m.Link(key).Err() == nil {
			break
		}
	}
	return key
}

// discover asks one primary for the Cluster's layout, and follows any change. It
// picks the primary at random, because one that has been replaced may not know it.
func (m *Monitor) discover(ctx context.Context) error {
	view, err := m.askView(ctx, m.AnyKey())
	if err != nil {
		m.config.Listener.Unconfirmed(err)
		return err
	}
	change, changed := m.primaries.Compare(view, m.newPrimary)
	if !changed {
		return nil
	}
	for i, p := range change.Primaries {
		p.slots.Store(&change.Nodes[i].Slots)
	}
	err = startAll(change.Added)
	for _, p := range change.Removed {
		m.config.Listener.FailedOver(p.link, p.confirmedAt.Load())
	}
	m.primaries.Apply(change)
	m.config.Listener.RoutesChanged()
	for _, p := range change.Removed {
		p.retire() // only now do its calls have somewhere else to go
	}
	return err
}

// startAll returns when each primary has tried its first heartbeat. Its error holds
// only permanent refusals: a primary that is out of reach logs that itself.
func startAll(primaries []*primary) error {
	refusals := make([]error, len(primaries))
	var first sync.WaitGroup
	for i, p := range primaries {
		first.Go(func() {
			err := p.heartbeat(p.ctx)
			if p.start(err); access.Permanent(p.config.Conn, err) != nil {
				refusals[i] = err
			}
		})
	}
	first.Wait()
	return errors.Join(refusals...)
}
