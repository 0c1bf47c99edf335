package main

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tiercache/tiercache/internal/cli"
	"github.com/tiercache/tiercache/internal/wire"
)

// maxProbes is enough keys to fall in every slot.
const maxProbes = 1 << 18

var errMarkedFailed = errors.New("the Cluster has marked it as failed")

// A topology says which primaries a Redis has.
type topology struct {
	primaries       []*primary
	unassignedSlots int // a Cluster's slots that no primary has
}

// discoverCluster finds the primaries that have slots, and a probe key for each.
//
// It reads CLUSTER SLOTS itself, because the client's routing can mislead. The client sends a slot
// with no known owner to any server. And it goes by CLUSTER SHARDS, which on Redis 8.8 omits the
// slots of a failed primary.
func (d *deployment) discoverCluster(ctx context.Context, cluster *redis.ClusterClient) (topology, error) {
	declared, err := declaredPrimaries(ctx, cluster)
	if err != nil {
		return topology{}, err
	}
	slots, err := d.readSlots(ctx)
	if err != nil {
		return topology{}, err
	}
	found := topology{unassignedSlots: slots.unassigned()}
	feedsOwner, remaining := slots.ownerOf(string(d.prefix.Feeds())), slots.owners()
	for n := uint32(0); n < maxProbes && len(remaining) > 0; n++ {
		key := d.prefix.Probe(n)
		if owner := slots.ownerOf(key); remaining[owner] {
			delete(remaining, owner)
			p, err := primaryAt(ctx, cluster, declared, owner.addr, key)
			if err != nil {
				return topology{}, err
			}
			p.holdsFeeds = owner == feedsOwner
			found.primaries = append(found.primaries, p)
		}
	}
	if len(found.primaries) == 0 {
		return topology{}, errors.New("the Cluster has no primary with slots")
	}
	return found, nil
}

// primaryAt returns the primary that holds key, and whose address in CLUSTER SLOTS is addr. If the
// client knows that it has failed, the primary's err says so.
func primaryAt(ctx context.Context, cluster *redis.ClusterClient, declared []*redis.Client, addr, key string) (*primary, error) {
	client, err := cluster.MasterForKey(ctx, key)
	if err != nil {
		// The client routes nothing to a primary that is marked as failed, and names it only in the error.
		i := slices.IndexFunc(declared, func(c *redis.Client) bool { return cli.Mentions(err, c.String()) })
		if i < 0 || !errors.Is(err, redis.ErrClusterTopologyUnhealthy) {
			return nil, err
		}
		return &primary{name: declared[i].Options().Addr, client: declared[i], key: key, err: errMarkedFailed}, nil
	}
	// The client's choice stands only if it knows no server by addr, as when it has rewritten a loopback address.
	if i := slices.IndexFunc(declared, func(c *redis.Client) bool { return c.NodeAddress() == addr }); i >= 0 {
		client = declared[i]
	}
	return &primary{name: client.Options().Addr, client: client, key: key}, nil
}

// declaredPrimaries includes those that have failed, or have no slots.
func declaredPrimaries(ctx context.Context, cluster *redis.ClusterClient) (clients []*redis.Client, _ error) {
	var mu sync.Mutex // guards clients
	err := cluster.ForEachMaster(ctx, func(_ context.Context, c *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		clients = append(clients, c)
		return nil
	})
	return clients, err
}

// slotRanges is the reply to CLUSTER SLOTS. The first node of each range is its primary.
type slotRanges []redis.ClusterSlot

// A slotOwner is a primary as CLUSTER SLOTS names it. The zero value is the owner of unassigned slots.
type slotOwner struct{ id, addr string }

func ownerOfRange(r redis.ClusterSlot) slotOwner { return slotOwner{r.Nodes[0].ID, r.Nodes[0].Addr} }

// readSlots asks the servers that the user named, and takes the first answer, since some may be
// silent. It asks no others: one that is joining the Cluster, or is cut off from it, has a wrong view.
func (d *deployment) readSlots(ctx context.Context) (_ slotRanges, err error) {
	replies := make(chan *redis.ClusterSlotsCmd, len(d.Client.Addrs))
	for _, addr := range d.Client.Addrs {
		options := d.Client.Simple()
		options.Addr = addr
		go func() {
			server := redis.NewClient(options)
			defer server.Close()                //nolint:errcheck // Nothing is lost.
			replies <- server.ClusterSlots(ctx) //nolint:staticcheck // See discoverCluster for why not CLUSTER SHARDS.
		}()
	}
	for range d.Client.Addrs {
		reply := <-replies
		if err = reply.Err(); err == nil {
			return slices.DeleteFunc(reply.Val(), func(r redis.ClusterSlot) bool { return len(r.Nodes) == 0 }), nil
		}
	}
	return nil, err
}

func (ranges slotRanges) ownerOf(key string) slotOwner {
	slot := wire.Slot(key)
	for _, r := range ranges {
		if r.Start <= slot && slot <= r.End {
			return ownerOfRange(r)
		}
	}
	return slotOwner{}
}

func (ranges slotRanges) owners() map[slotOwner]bool {
	owners := map[slotOwner]bool{}
	for _, r := range ranges {
		owners[ownerOfRange(r)] = true
	}
	return owners
}

func (ranges slotRanges) unassigned() int {
	n := wire.Slots
	for _, r := range ranges {
		n -= r.End - r.Start + 1
	}
	return n
}
