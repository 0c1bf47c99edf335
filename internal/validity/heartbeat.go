package validity

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/tiercache/tiercache/internal/bus"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/task"
	"github.com/tiercache/tiercache/internal/wire"
)

var (
	errSlotMoved   = errors.New("another primary answered its heartbeat")
	errNewPrimary  = errors.New("the primary has changed")
	errLeftCluster = errors.New("the server is no longer a primary")
)

// A primary is one Redis primary, as this node sees it.
type primary struct {
	monitor *Monitor
	config  *Config
	id      string // its node id, on Cluster
	name    string // for the log
	link    *link.Link
	task    *task.Periodic
	ctx     context.Context // ends when the primary is retired
	stop    context.CancelFunc

	slots       atomic.Pointer[wire.SlotSet] // those that the topology routes to it, on Cluster
	epoch       atomic.Pointer[Epoch]
	confirmed   atomic.Bool // whether its last heartbeat was
	confirmedAt clock.Atomic
	lostAt      clock.Atomic  // when it last lost a subscription
	digest      atomic.Uint64 // a wire.Digest of its replication id
	echoChannel atomic.Pointer[string]
	renewEpoch  atomic.Bool // whether the next heartbeat must begin a new epoch

	// Only heartbeat, whose calls never overlap, uses the rest.
	subscription     *subscription // nil between two subscriptions
	replicationID    string        // in the last reply
	predecessorID    string        // in the last reply
	lostSubscription bool          // whether a subscription was lost after that reply
	probe            uint32        // the number of a probe key that is routed here
}

type subscription struct {
	*bus.Subscription
	echoChannel   string
	replicationID string // the primary's, just before the subscription began
}

func (m *Monitor) newPrimary(id string) *primary {
	p := &primary{monitor: m, config: &m.config, id: id, name: "Redis"}
	if id != "" {
		p.name = "Cluster node " + id
	}
	p.ctx, p.stop = context.WithCancel(m.tasks.Context())
	p.task = task.NewPeriodic(p.name, m.config.Heartbeat, m.config.Logger, p.heartbeat)
	p.link = link.New(m.config.Conn, m.config.Timeout, p.task.Trigger)
	p.link.Follow(m.config.Rules)
	p.epoch.Store(new(Epoch))
	p.echoChannel.Store(new(""))
	p.confirmedAt.Store(clock.Now())
	return p
}

// start repeats the heartbeat. err is the result of the first one.
func (p *primary) start(err error) { p.monitor.tasks.Go(func() { p.task.Repeat(p.ctx, err) }) }

// retire ends all contact with a server that owns no slots any more.
func (p *primary) retire() {
	p.stop()
	p.epoch.Load().End()
	p.link.Trip(errLeftCluster)
	p.link.Close()
}

// heartbeat returns nil if the node has applied every invalidation that the primary
// took before the call. It subscribes first if there is no subscription, or if the
// one that there is turns out to have ended.
func (p *primary) heartbeat(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			p.unconfirmed(err)
		}
	}()
	if p.subscription != nil {
		// If only the script failed, as when Redis is slow, the subscription is kept.
		// A new epoch would empty L1 at the worst moment.
		err := p.confirm(ctx)
		if dropped := p.subscription == nil; !dropped {
			return err
		}
	}
	if err := p.subscribe(ctx); err != nil {
		return err
	}
	return p.confirm(ctx)
}

// subscribe opens a subscription, and with it a new epoch.
func (p *primary) subscribe(ctx context.Context) error {
	key, began := p.probeKey(), clock.Now()
	reply, err := p.runScript(ctx, key, "", "")
	if err != nil {
		return err
	}
	echoChannel := p.config.EchoChannel(p.monitor.subscriptions.Add(1))
	opened, err := bus.Subscribe(ctx, bus.Config{
		Conn: p.config.Conn, Timeout: p.config.Timeout, RoundTrip: clock.Now().Sub(began), Key: key,
		Channel: p.config.Prefix.Bus(), Deliver: p.deliver, EchoChannel: echoChannel, DeliverPrivate: p.deliver, OnLost: p.subscriptionLost,
	})
	if err != nil {
		return err
	}
	if !p.monitor.tasks.Go(func() { <-opened.Done(); opened.Close() }) {
		opened.Close()
	}
	p.subscription = &subscription{Subscription: opened, echoChannel: echoChannel, replicationID: reply.ReplicationID}
	p.echoChannel.Store(&echoChannel)

	// Rule 8. Messages were missed until now, so no later heartbeat may extend the
	// validity of what was read before.
	p.beginEpoch(reply.Self)
	return nil
}

// deliver ignores a message that it cannot parse, as another program's.
func (p *primary) deliver(payload string) {
	if m, ok := wire.ParseMessage(payload); ok {
		p.config.Listener.Received(m, p.epoch.Load())
	}
}

// confirm proves that the subscription has delivered all that was published before
// the call, and records that in the epoch. It drops a subscription that has ended.
func (p *primary) confirm(ctx context.Context) error {
	sent := clock.Now()
	reply, err := p.flushSubscription(ctx)
	if cause := p.subscription.Err(); cause != nil {
		p.dropSubscription(cause)
		return cause
	}
	if err != nil {
		return err
	}

	// A write to a slot that has moved is published on its new primary, so an epoch
	// lasts only while the primary's slots stay the same.
	if p.renewEpoch.Swap(false) || !p.epoch.Load().isFor(reply.Self) {
		p.beginEpoch(reply.Self)
		p.monitor.discovery.Trigger()
	}
	epoch := p.epoch.Load()
	newEpoch := epoch.confirmedAt.Load() == clock.LongAgo
	epoch.Confirm(sent)
	p.confirmed.Store(true)
	p.config.Listener.Confirmed(newEpoch)
	p.confirmedAt.Store(sent) // only now has the listener acted on any failover
	return nil
}

// flushSubscription runs the heartbeat's script, and then waits for something that
// comes behind every earlier message: a nonce that the script publishes. On Cluster,
// where each publication goes to every server, a ping is used in its place.
//
// The subscription ends if it is on the wrong server, or lags by more than a
// heartbeat. It is then quicker to start afresh than to catch up.
func (p *primary) flushSubscription(ctx context.Context) (reply wire.HeartbeatReply, err error) {
	s := p.subscription
	runScript := func(nonce string) error {
		reply, err = p.runScript(ctx, p.probeKey(), s.echoChannel, nonce)
		if err == nil && !reply.Subscribed && s.Err() == nil {
			p.suspectOldPrimary() // it has kept the subscription
		}
		switch {
		case err != nil:
			return err
		case reply.ReplicationID != s.replicationID:
			s.End(errNewPrimary)
		case !reply.Subscribed:
			s.End(bus.ErrWrongServer)
		}
		return s.Err()
	}

	maxLag := p.config.Heartbeat + p.config.Timeout
	switch {
	case s.Err() != nil:
		err = s.Err()
	case !p.monitor.cluster:
		err = s.Echo(maxLag, runScript)
	default:
		if err = runScript(""); err == nil {
			err = s.Ping(maxLag)
		}
	}
	return reply, err
}

// runScript runs the heartbeat's script. The outcome also opens or closes the link's
// breaker, sets its clock, and shows a failover.
func (p *primary) runScript(ctx context.Context, key, echoChannel, nonce string) (wire.HeartbeatReply, error) {
	sent := clock.Now()
	request := wire.Heartbeat(key, echoChannel, nonce, p.monitor.cluster)
	reply, err := wire.ParseHeartbeatReply(p.link.Heartbeat(ctx, request))
	received := clock.Now()
	if err == nil {
		err = p.monitor.addSelf(ctx, key, &reply)
	}
	if err == nil && p.config.Rules.IsReplaced(reply.ReplicationID) {
		err = link.ErrReplaced // a link that is down does not check this itself
	}
	switch {
	case ctx.Err() != nil:
		return reply, ctx.Err()
	case errors.Is(err, link.ErrBusy):
		return reply, err
	case err != nil:
		p.link.Trip(err)
		return reply, err
	case reply.Self.ID != p.id:
		p.probe++
		p.monitor.discovery.Trigger()
		return reply, errSlotMoved
	}
	p.link.Clock.Observe(reply.Time, sent, received)

	// If the server does not give its replication id, any lost subscription may
	// have been a failover.
	suspected := reply.ReplicationID == "" && p.lostSubscription
	if suspected || p.replicationID != "" && reply.ReplicationID != p.replicationID {
		p.suspectOldPrimary()
		p.noteReplacedBy(reply.ReplicationID)
		p.config.Listener.FailedOver(p.link, p.confirmedAt.Load())
	}
	if suspected {
		p.monitor.suspicions.Add(1)
	}
	p.digest.Store(uint64(wire.DigestOf(p.id + reply.ReplicationID)))
	p.replicationID, p.predecessorID, p.lostSubscription = reply.ReplicationID, reply.PredecessorID, false

	if p.link.Err() != nil {
		p.link.Restore()
		p.config.Listener.RoutesChanged()
	}
	return reply, nil
}

// suspectOldPrimary keeps reads away from an old primary that has become a replica, to
// which the client's pool may still have connections. A Cluster's replica redirects them.
func (p *primary) suspectOldPrimary() {
	if !p.monitor.cluster {
		p.config.Rules.CheckPrimary(p.probeKey())
	}
}

// noteReplacedBy keeps calls away from the server of the last heartbeat, which may go on as a primary
// for a while. Otherwise a read could take an old value from it, and put that in L1 under the new epoch.
func (p *primary) noteReplacedBy(replicationID string) {
	switch {
	case p.monitor.cluster:
	case replicationID == "": // it may be the same server, with INFO withdrawn
	case replicationID == p.predecessorID: // it is this heartbeat that has reached the old primary
	default:
		p.config.Rules.NoteReplaced(p.replicationID)
	}
}

func (p *primary) subscriptionLost() {
	p.lostAt.Store(clock.Now())
	p.task.Trigger()
}

func (p *primary) dropSubscription(cause error) {
	p.lostAt.Store(clock.Now())
	if p.ctx.Err() == nil {
		p.config.Logger.Warn("tiercache: subscription lost", "with", p.name, "cause", cause)
	}
	p.subscription, p.lostSubscription = nil, true
	p.unconfirmed(cause)
}

func (p *primary) unconfirmed(cause error) {
	p.confirmed.Store(false)
	p.config.Listener.Unconfirmed(cause)
}

func (p *primary) beginEpoch(self wire.ClusterNode) {
	epoch := new(Epoch)
	epoch.began.Store(clock.Now())
	if p.monitor.cluster {
		epoch.owner = &self
	}
	p.epoch.Swap(epoch).End()
}

// probeKey returns a key that is routed to this primary.
func (p *primary) probeKey() string {
	for slots := p.slots.Load(); ; p.probe++ {
		if key := p.config.Prefix.Probe(p.probe); slots == nil || slots.Has(wire.Slot(key)) {
			return key
		}
	}
}
