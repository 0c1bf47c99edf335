package recipe

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/tiercache/tiercache/driver"
	"github.com/tiercache/tiercache/internal/clock"
	"github.com/tiercache/tiercache/internal/link"
	"github.com/tiercache/tiercache/internal/wire"
)

const (
	// slotRanges is how many links share a Cluster's slots while its layout is unknown.
	slotRanges = 16
	// minLayoutPause is the shortest time between two requests for a Cluster's layout.
	minLayoutPause = time.Second
)

// links carries a Client's calls, so that concurrent ones share round trips and a few
// connections.
//
// On Cluster there is a link for each primary, so that a primary that fails holds up
// only its own keys. The layout (which primary has which slots) is used only to choose
// the link. The Redis client does the routing, so with an outdated layout calls still
// reach the right primary, but may wait behind calls to a failed one.
type links struct {
	conn    driver.Conn
	prefix  wire.Prefix
	timeout time.Duration

	mu         sync.Mutex // guards what follows; nothing waits for Redis under it
	primaries  wire.ClusterView
	byGroup    map[group]*link.Link
	nextLayout clock.Time // the earliest time to ask for the layout again
}

// A group identifies the keys that share a link: those of one primary or, if their
// primary is unknown, of one range of slots. Outside Cluster, all keys are in the zero
// group.
type group struct {
	primary   string
	slotRange int
}

// run waits for the requests' replies, or for ctx to end. The requests for one primary
// share a round trip.
func (l *links) run(ctx context.Context, flow *link.Flow, requests []wire.Request) []driver.Reply {
	byLink := map[*link.Link][]int{} // indexes into requests
	for i, request := range requests {
		to := l.linkTo(request.Key())
		byLink[to] = append(byLink[to], i)
	}
	replies := make([]driver.Reply, len(requests))
	send := func(to *link.Link, indexes []int) {
		calls := make([]*link.Call, len(indexes))
		for n, i := range indexes {
			calls[n] = to.Prepare(requests[i]).In(flow)
		}
		err := link.DoContext(ctx, calls)
		for n, i := range indexes {
			if err != nil {
				calls[n].Abandon() // so that an overloaded link does not send calls whose callers have gone
				replies[i].Err = err
			} else {
				replies[i] = calls[n].Reply()
			}
		}
	}
	// Each link is waited for separately, so that a silent primary does not fail the
	// calls that the others have answered.
	var senders sync.WaitGroup
	for to, indexes := range byLink {
		if len(byLink) == 1 {
			send(to, indexes)
		} else {
			senders.Go(func() { send(to, indexes) })
		}
	}
	senders.Wait()

	if slices.ContainsFunc(replies, unanswered) && l.layoutIsDue() {
		go l.readLayout(context.Background())
	}
	return replies
}

func unanswered(reply driver.Reply) bool { return reply.Err != nil && !link.Answered(reply.Err) }

func (l *links) linkTo(key string) *link.Link {
	l.mu.Lock()
	defer l.mu.Unlock()
	g := l.groupOf(key)
	to := l.byGroup[g]
	if to == nil {
		to = link.NewUnowned(l.conn, l.timeout)
		l.byGroup[g] = to
	}
	// A recipe has no heartbeat to bring the link back up, and no origin to fall back
	// on. So every call tries Redis, even if earlier calls took the link down.
	if to.Err() != nil {
		to.Restore()
	}
	return to
}

func (l *links) groupOf(key string) group {
	if !l.conn.Cluster() {
		return group{}
	}
	slot := wire.Slot(key)
	for i := range l.primaries {
		if l.primaries[i].Slots.Has(slot) {
			return group{primary: l.primaries[i].ID}
		}
	}
	return group{slotRange: slot * slotRanges / wire.Slots}
}

func (l *links) layoutIsDue() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := clock.Now()
	if !l.conn.Cluster() || now < l.nextLayout {
		return false
	}
	l.nextLayout = now.Add(max(l.timeout, minLayoutPause))
	return true
}

// readLayout asks a random primary for the Cluster's layout, and returns within the
// timeout. If that primary does not answer, or the ACL forbids the question, the slots
// stay grouped as they were.
func (l *links) readLayout(ctx context.Context) {
	view, err := wire.ParseClusterView(link.Probe(ctx, l.conn, l.timeout, wire.ViewCluster(l.prefix.Probe(rand.Uint32()))))
	if err != nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.primaries = view
	maps.DeleteFunc(l.byGroup, func(g group, _ *link.Link) bool {
		return !slices.ContainsFunc(view, func(n wire.ClusterNode) bool { return n.ID == g.primary })
	})
}
