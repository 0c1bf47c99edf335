package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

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
// It takes the slots from CLUSTER SLOTS, and not from the client, which routes a slot to any server
// if it knows of no owner. On Redis 8.8 that includes the slots of a failed primary, since
// CLUSTER SHARDS leaves them out.
func discoverCluster(ctx context.Context, cluster *redis.ClusterClient, prefix wire.Prefix) (topology, error) {
	declared, err := declaredPrimaries(ctx, cluster)
	if err != nil {
		return topology{}, err
	}
	slots, err := readSlots(ctx, declared)
	if err != nil {
		return topology{}, err
	}
	found := topology{unassignedSlots: slots.unassigned()}
	feedsOwner, remaining := slots.ownerOf(string(prefix.Feeds())), slots.owners()
	for n := uint32(0); n < maxProbes && len(remaining) > 0; n++ {
		key := prefix.Probe(n)
		if owner := slots.ownerOf(key); remaining[owner] {
			delete(remaining, owner)
			p, err := primaryAt(ctx, cluster, declared, owner, key)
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

// primaryAt returns the primary that holds key, and whose address the Cluster gives as addr.
func primaryAt(ctx context.Context, cluster *redis.ClusterClient, declared []*redis.Client, addr, key string) (*primary, error) {
	routed, err := cluster.MasterForKey(ctx, key)
	i := slices.IndexFunc(declared, func(c *redis.Client) bool {
		// A Cluster that does not know its own endpoints gives only the port.
		return c.NodeAddress() == addr || strings.HasPrefix(addr, ":") && strings.HasSuffix(c.NodeAddress(), addr)
	})
	switch {
	case i >= 0 && declared[i] != routed: // the client routes nothing to a failed primary
		return &primary{name: declared[i].Options().Addr, client: declared[i], key: key, err: errMarkedFailed}, nil
	case err != nil:
		return nil, err
	}
	return &primary{name: routed.Options().Addr, client: routed, key: key}, nil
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

// readSlots asks all the servers and takes the first answer, since some may be silent.
func readSlots(ctx context.Context, servers []*redis.Client) (_ slotRanges, err error) {
	replies := make(chan *redis.ClusterSlotsCmd, len(servers))
	for _, server := range servers {
		go func() { replies <- server.ClusterSlots(ctx) }()
	}
	for range servers {
		reply := <-replies
		if err = reply.Err(); err == nil {
			return slices.DeleteFunc(reply.Val(), func(r redis.ClusterSlot) bool { return len(r.Nodes) == 0 }), nil
		}
	}
	return nil, err
}

// ownerOf returns the address of a key's primary, or "" if its slot is unassigned.
func (ranges slotRanges) ownerOf(key string) string {
	slot := wire.Slot(key)
	for _, r := range ranges {
		if r.Start <= slot && slot <= r.End {
			return r.Nodes[0].Addr
		}
	}
	return ""
}

func (ranges slotRanges) owners() map[string]bool {
	owners := map[string]bool{}
	for _, r := range ranges {
		owners[r.Nodes[0].Addr] = true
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
