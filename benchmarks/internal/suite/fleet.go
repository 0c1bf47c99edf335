package suite

import (
	"context"
	"fmt"
	"time"

	"github.com/tiercache/tiercache/benchmarks/internal/contender"
	"github.com/tiercache/tiercache/benchmarks/internal/server"
)

// firstDeleted is the first id that a fleet's goroutines delete. It keeps every key,
// and so every message, the same length.
const firstDeleted = busyGoroutines * 2_000_000

// A fleet is tiercache nodes on one deployment, whose invalidations are followed to
// every node.
type fleet struct {
	redis    *server.Deployment
	origin   *contender.Origin
	nodes    []*contender.Node
	patience time.Duration // for an invalidation to arrive

	// Goroutine g deletes the shops whose id is g, modulo the number of goroutines.
	deliveries [busyGoroutines]delivery
	deleted    [busyGoroutines]int64 // how many each has deleted
}

func openFleet(ctx context.Context, c Config, who contender.Contender, redis *server.Deployment, nodes int) (*fleet, error) {
	f := &fleet{redis: redis, origin: contender.NewOrigin(1), patience: c.Watch}
	for g := range f.deliveries {
		f.deliveries[g] = delivery{sender: g % nodes, copiesEach: len(redis.Servers), copies: make([]int, nodes)}
	}
	setup := contender.Setup{Addr: redis.Servers[0].Addr, Origin: f.origin}
	for n := range nodes {
		node, err := contender.OpenObserved(ctx, who, setup, redis.Cluster, func(id int64, bytes int) {
			f.deliveryOf(id).arrived(n, id, bytes)
		})
		if err != nil {
			f.close()
			return nil, err
		}
		f.nodes = append(f.nodes, node)
	}
	return f, nil
}

func (f *fleet) close() {
	for _, node := range f.nodes {
		node.Close()
	}
}

func (f *fleet) deliveryOf(id int64) *delivery { return &f.deliveries[id%busyGoroutines] }

// deleteNext is a step that invalidates a new key.
func (f *fleet) deleteNext(ctx context.Context, g, _ int) error {
	f.deleted[g]++
	return f.deleteEverywhere(ctx, contender.KeyOf(firstDeleted+f.deleted[g]*busyGoroutines+int64(g)))
}

// deleteEverywhere returns once every node has applied the invalidation, and fails if
// one does not.
func (f *fleet) deleteEverywhere(ctx context.Context, key contender.Key) error {
	d := f.deliveryOf(key.ID)
	done := d.begin(key.ID)
	if err := f.nodes[d.sender].Delete(ctx, key); err != nil {
		return err
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(f.patience):
		return fmt.Errorf("the nodes %v missed the invalidation of %s: it had not arrived after %v", d.awaited(), key.Name, f.patience)
	}
}

// checkArrivalEvicts fails unless an arrival means what the row claims: that the node
// no longer serves the value which it had in L1.
func (f *fleet) checkArrivalEvicts(ctx context.Context) error {
	key := contender.KeyOf(0)
	for _, node := range f.nodes {
		if err := read(ctx, node, key); err != nil {
			return err
		}
	}
	version := f.origin.Write(key.ID)
	if err := f.deleteEverywhere(ctx, key); err != nil {
		return err
	}
	for n, node := range f.nodes {
		got, err := node.Get(ctx, key)
		if err != nil {
			return err
		}
		if got.Version != version {
			return fmt.Errorf("node %d served the old value after the invalidation had arrived", n)
		}
	}
	// The next fleet has a new origin, and must not find this one's value.
	return f.deleteEverywhere(ctx, key)
}

// takeCounts returns what has arrived since it was last called.
func (f *fleet) takeCounts() *deliveryCounts {
	total := new(deliveryCounts)
	for g := range f.deliveries {
		f.deliveries[g].moveCounts(total)
	}
	return total
}
